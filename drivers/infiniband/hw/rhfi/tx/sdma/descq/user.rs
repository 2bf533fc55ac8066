// SPDX-License-Identifier: GPL-2.0

//! The packets of processes in a descq.
//!
//! All processes together hold at most half of its descriptors, so QPs always get some. Once a
//! process has used it, QPs leave room for a packet in turn.

use super::{index, Descq, LEN, PADDING};
use crate::tx::txreq::TxError;
use core::ops::Range;
use kernel::prelude::*;
use rdma::SgeSegment;
use rhfi_chip::sdma::MAX_DESC;
use rhfi_wire::DWORD;

const MAX_HELD: usize = LEN / 2;
const WORD_BITS: usize = u64::BITS as usize;

static_assert!(MAX_HELD + 2 * MAX_DESC < LEN - 1);

/// The descriptors that processes hold.
#[derive(Default)]
pub(super) struct UserShare {
    /// A bit for each place of the descq.
    places: [u64; LEN / WORD_BITS],
    held: usize,
    ever_used: bool,
}

impl UserShare {
    /// Marks the descriptors `numbers` as held or not.
    fn mark(&mut self, numbers: Range<u64>, held: bool) {
        for place in numbers.map(index) {
            if let Some(word) = self.places.get_mut(place / WORD_BITS) {
                let bit = 1 << (place % WORD_BITS);
                *word = if held { *word | bit } else { *word & !bit };
            }
        }
        self.held = self.places.iter().map(|it| it.count_ones() as usize).sum();
    }

    /// The chip has finished the descriptors `numbers`.
    #[inline]
    pub(super) fn release(&mut self, numbers: Range<u64>) {
        if self.held > 0 {
            self.mark(numbers, false);
        }
    }

    /// The descriptors that QPs leave free.
    pub(super) fn reserve(&self) -> usize {
        if self.ever_used {
            MAX_DESC
        } else {
            0
        }
    }
}

impl Descq {
    fn has_room_for_user(&self, count: usize) -> bool {
        let in_use = self.tail.wrapping_sub(self.head) as usize;
        self.users.held.saturating_add(count) <= MAX_HELD && in_use.saturating_add(count) < LEN
    }

    /// Writes the descriptors of a process's packet, and returns the number after their last.
    pub(in crate::tx::sdma) fn submit_for_user<'a>(
        &mut self,
        header: &[u8],
        mut payload: impl Iterator<Item = SgeSegment<'a>> + Clone,
    ) -> Result<u64, TxError> {
        // There is one for the header, and may be one for the padding.
        let (count, len) = payload.clone().fold((2usize, 0usize), |(count, len), it| {
            (
                count.saturating_add(1),
                len.saturating_add(it.bytes().len()),
            )
        });
        (self.open && count <= MAX_DESC)
            .then_some(())
            .ok_or(TxError::Stopped)?;
        self.users.ever_used = true;
        if !self.has_room_for_user(count) {
            self.reap();
        }
        if !self.has_room_for_user(count) {
            self.times_full = self.times_full.wrapping_add(1);
            return Err(TxError::Full);
        }

        let first = self.tail;
        let left = &mut len.next_multiple_of(DWORD).saturating_add(header.len());
        let staged = self.staging.get_mut(..header.len());
        staged.ok_or(TxError::Stopped)?.copy_from_slice(header);
        let pushed = self
            .push_staged(header.len(), true, left)
            .and_then(|()| payload.try_for_each(|segment| self.push_lent(segment, left)))
            .and_then(|()| match *left {
                0 => Ok(()),
                padding => self.push(self.dma_address(PADDING), padding, false, left),
            });
        if pushed.is_err() {
            self.take_back(first);
            return Err(TxError::Stopped);
        }
        self.users.mark(first..self.tail, true);
        self.interrupt_due = true;
        Ok(self.tail)
    }
}
