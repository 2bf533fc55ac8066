// SPDX-License-Identifier: GPL-2.0

//! A queue of fixed capacity.

use kernel::prelude::*;

/// First in, first out, with no allocation after it is made. The default has no room at all.
pub(crate) struct Ring<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self {
            slots: KVVec::new(),
            head: 0,
            len: 0,
        }
    }
}

impl<T> Ring<T> {
    pub(crate) fn new(capacity: u32) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity as usize, GFP_KERNEL)?;
        for _ in 0..capacity {
            slots.push(None, GFP_KERNEL)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn slot(&self, place: usize) -> Option<usize> {
        self.head.checked_add(place)?.checked_rem(self.slots.len())
    }

    /// Fails with `ENOMEM`, as the verbs do, if the ring is full.
    pub(crate) fn push(&mut self, item: T) -> Result {
        let slot = self
            .slot(self.len)
            .and_then(|slot| self.slots.get_mut(slot));
        *slot.filter(|slot| slot.is_none()).ok_or(ENOMEM)? = Some(item);
        self.len = self.len.saturating_add(1);
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        self.head = self.slot(1)?;
        self.len = self.len.saturating_sub(1);
        Some(item)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for _ in 0..self.len {
            if let Some(item) = self.pop().filter(&mut keep) {
                // The item has just made room for itself.
                let _ = self.push(item);
            }
        }
    }
}
