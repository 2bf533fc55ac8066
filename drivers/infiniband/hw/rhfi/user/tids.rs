// SPDX-License-Identifier: GPL-2.0

//! A context's expected buffers: pages of its processes to which the chip writes payloads.
//!
//! Nothing is cached, so no MMU notifier is needed: pages stay pinned until their TIDs are freed.

use crate::hw::{rcv_array, Chip};
use core::ops::Range;
use kernel::{alloc::flags::GFP_KERNEL_ACCOUNT, page::PAGE_SIZE, prelude::*, sync::Arc};
use kernel_ext::{
    pinned::{DmaMapping, PinnedPages},
    scope::Scope,
};
use rhfi_chip::rxe::{RcvCtxtCtrl, ARRAY_PAGE};
use rhfi_psm::{
    tid::{self, Tid, TID_LEN},
    Share,
};

static_assert!(PAGE_SIZE == ARRAY_PAGE);

struct Entry {
    subcontext: usize,
    /// Whether the chip has been told to forget it.
    cleared: bool,
    _mapping: DmaMapping,
}

/// The expected entries of `RcvArray` that a context has. Its subcontexts draw on them in common.
pub(super) struct TidTable {
    chip: Arc<Chip>,
    rcv_context: usize,
    indices: Range<usize>,
    /// Empty once the device has gone.
    entries: KVVec<Option<Entry>>,
}

impl TidTable {
    pub(super) fn new(chip: &Arc<Chip>, share: &Share) -> Result<Self> {
        let mut entries = KVVec::with_capacity(share.expected.len(), GFP_KERNEL_ACCOUNT)?;
        for _ in share.expected.clone() {
            entries.push(None, GFP_KERNEL_ACCOUNT)?;
        }
        Ok(Self {
            chip: chip.clone(),
            rcv_context: share.rcv_context,
            indices: share.expected.clone(),
            entries,
        })
    }

    /// Lets the chip write to `pages`, or to as many of the first as there are entries for. Returns
    /// the list of their TIDs, which is not empty.
    pub(super) fn add(
        &mut self,
        scope: &Scope,
        subcontext: usize,
        pages: &Arc<PinnedPages>,
    ) -> Result<KVVec<u8>> {
        let most = (pages.size() / PAGE_SIZE).saturating_mul(TID_LEN);
        let mut list = KVVec::with_capacity(most, GFP_KERNEL_ACCOUNT)?;
        let all = self
            .entries
            .iter_mut()
            .zip(self.indices.clone())
            .enumerate();
        let free = all.filter(|(_, (entry, _))| entry.is_none());
        let mut error = ENOSPC;
        for (run, (number, (entry, index))) in tid::entries(pages.pfns()).zip(free) {
            let tid = Tid::new(number, run.len());
            let added = DmaMapping::new(scope, pages, run).and_then(|mapping| {
                list.extend_from_slice(&tid.to_bytes(), GFP_KERNEL_ACCOUNT)?;
                rcv_array::set(&self.chip, index, mapping.dma_address(), tid.size());
                *entry = Some(Entry {
                    subcontext,
                    cleared: false,
                    _mapping: mapping,
                });
                Ok(())
            });
            if let Err(cause) = added {
                error = cause;
                break;
            }
        }
        (!list.is_empty()).then_some(list).ok_or(error)
    }

    /// Has the chip forget the entry `number`, and says whether it was one of `subcontext`'s.
    fn clear(&mut self, subcontext: usize, number: usize) -> bool {
        let entry = self.entries.get_mut(number).and_then(Option::as_mut);
        let own = entry.filter(|entry| entry.subcontext == subcontext && !entry.cleared);
        let Some((entry, index)) = own.zip(self.indices.clone().nth(number)) else {
            return false;
        };
        rcv_array::clear(&self.chip, index);
        entry.cleared = true;
        true
    }

    /// Unmaps and unpins those of the entries `numbers` that have been cleared.
    fn release(&mut self, numbers: impl Iterator<Item = usize>) {
        // The clears are posted, and a packet may be on its way to the pages.
        self.chip.read(RcvCtxtCtrl(self.rcv_context));
        for number in numbers {
            if let Some(entry) = self.entries.get_mut(number) {
                entry.take_if(|entry| entry.cleared);
            }
        }
    }

    /// Frees the TIDs in `list` up to the first that is not `subcontext`'s, and returns how many.
    pub(super) fn free(&mut self, subcontext: usize, list: &[u8]) -> usize {
        let numbers = || Tid::list(list).map_while(|tid| tid.entry().ok());
        let freed = numbers()
            .take_while(|&number| self.clear(subcontext, number))
            .count();
        self.release(numbers().take(freed));
        freed
    }

    /// Frees every TID of `subcontext`.
    pub(super) fn free_all(&mut self, subcontext: usize) {
        let numbers = 0..self.entries.len();
        for number in numbers.clone() {
            self.clear(subcontext, number);
        }
        self.release(numbers);
    }

    /// Unpins everything for good. The chip must have been stopped.
    pub(super) fn revoke(&mut self) {
        self.entries.clear();
    }
}
