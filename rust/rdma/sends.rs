// SPDX-License-Identifier: GPL-2.0

//! Send queues.

use crate::{bindings, wr::Posted};
use core::ops::Range;
use kernel::prelude::*;
use rhfi_verbs::{Key, Serial, Sge};

/// The outstanding requests. Each is in the slot that the low bits of its number name.
pub(crate) struct Sends {
    /// A request, and where its list is in `sges`.
    slots: KVVec<(Posted, Range<usize>)>,
    sges: KVVec<Sge>,
    max_wr: u32,
    max_sge: usize,
    oldest: Serial,
    end: Serial,
}

impl Sends {
    pub(crate) fn new(max_wr: u32, max_sge: u32) -> Result<Self> {
        let (slots, max_sge) = (
            max_wr.checked_next_power_of_two().ok_or(EINVAL)? as usize,
            max_sge as usize,
        );
        Ok(Self {
            slots: KVVec::from_elem((Posted::empty(0), 0..0), slots, GFP_KERNEL)?,
            sges: KVVec::from_elem(
                Sge::default(),
                slots.checked_mul(max_sge).ok_or(EINVAL)?,
                GFP_KERNEL,
            )?,
            max_wr,
            max_sge,
            oldest: Serial(0),
            end: Serial(0),
        })
    }

    fn slot(&self, number: Serial) -> usize {
        number.0 as usize & self.slots.len().wrapping_sub(1)
    }

    pub(crate) fn outstanding(&self) -> (Serial, Serial) {
        (self.oldest, self.end)
    }

    pub(crate) fn get(&self, number: Serial) -> Option<(&Posted, &[Sge])> {
        let outstanding = number.since(self.oldest) < self.end.since(self.oldest);
        let (posted, list) = self.slots.get(self.slot(number)).filter(|_| outstanding)?;
        Some((posted, self.sges.get(list.clone())?))
    }

    /// Fails with `ENOMEM`, as the verbs do, if the queue is full.
    pub(crate) fn push(&mut self, posted: Posted, list: &[bindings::ib_sge]) -> Result {
        if self.end.since(self.oldest) >= self.max_wr {
            return Err(ENOMEM);
        }
        let slot = self.slot(self.end);
        let first = slot.saturating_mul(self.max_sge);
        let place = first..first.saturating_add(list.len().min(self.max_sge));
        for (own, sge) in self
            .sges
            .get_mut(place.clone())
            .ok_or(EINVAL)?
            .iter_mut()
            .zip(list)
        {
            *own = Sge {
                address: sge.addr,
                len: sge.length,
                key: Key(sge.lkey),
            };
        }
        *self.slots.get_mut(slot).ok_or(EINVAL)? = (posted, place);
        self.end = self.end.plus(1);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<&Posted> {
        let (posted, _) = self
            .slots
            .get(self.slot(self.oldest))
            .filter(|_| self.oldest != self.end)?;
        self.oldest = self.oldest.plus(1);
        Some(posted)
    }

    pub(crate) fn clear(&mut self) {
        (self.oldest, self.end) = (Serial(0), Serial(0));
    }
}
