// SPDX-License-Identifier: MIT

//! Each context's share of `RcvArray` and of the PIO memory.
//!
//! `hfi1_create_ctxtdata` and `init_send_contexts` keep the shares apart. The chip does not, so
//! contexts whose shares overlap would get one another's data.

use super::{
    bar::{PIO_MEM_SIZE, RCV_ARRAY_ENTRIES},
    rules::Rule,
    Adapter, Host,
};
use rhfi_chip::{
    rxe::{self, *},
    txe::{self, *},
};
use std::ops::Range;

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn groups(first: usize, count: usize) -> Range<usize> {
    first * ARRAY_GROUP..(first + count) * ARRAY_GROUP
}

impl<H: Host> Adapter<H> {
    /// The entries of `RcvArray` that are the eager buffers of `ctxt`.
    pub(super) fn eager_entries(&self, ctxt: usize) -> Range<usize> {
        let ctrl = self.regs.get(RcvEgrCtrl(ctxt));
        groups(
            RcvEgrCtrl::EGR_BASE_INDEX.get(ctrl),
            RcvEgrCtrl::EGR_CNT.get(ctrl),
        )
    }

    /// The entries of `RcvArray` that the TIDs of `ctxt` name.
    pub(super) fn expected_entries(&self, ctxt: usize) -> Range<usize> {
        let ctrl = self.regs.get(RcvTidCtrl(ctxt));
        groups(
            RcvTidCtrl::TID_BASE_INDEX.get(ctrl),
            RcvTidCtrl::TID_PAIR_CNT.get(ctrl),
        )
    }

    /// Checks the share of a receive context that has just been enabled.
    pub(super) fn check_rcv_array_share(&mut self, ctxt: usize) {
        let share = |ctxt| [self.eager_entries(ctxt), self.expected_entries(ctxt)];
        let [eager, expected] = share(ctxt);
        let mut taken = (0..rxe::CONTEXTS)
            .filter(|&other| other != ctxt && self.rcv_ctxt_is_enabled(other))
            .flat_map(share)
            .chain(std::iter::once(RCV_ARRAY_ENTRIES..usize::MAX));
        if overlap(&eager, &expected)
            || taken.any(|it| overlap(&it, &eager) || overlap(&it, &expected))
        {
            self.violate(Rule::RcvArrayOverlap, RcvCtxtCtrl(ctxt));
        }
    }

    /// Checks the share of a send context that has just been enabled.
    pub(super) fn check_pio_share(&mut self, ctxt: usize) {
        let share = |ctxt| {
            let ctrl = self.regs.get(SendCtxtCtrl(ctxt));
            let base = SendCtxtCtrl::BASE.get(ctrl);
            base..base + SendCtxtCtrl::DEPTH.get(ctrl)
        };
        let own = share(ctxt);
        let mut taken = (0..txe::CONTEXTS)
            .filter(|&other| other != ctxt && self.send_context_is_enabled(other))
            .map(share)
            .chain(std::iter::once(PIO_MEM_SIZE / BLOCK..usize::MAX));
        if taken.any(|it| overlap(&it, &own)) {
            self.violate(Rule::PioOverlap, SendCtxtCtrl(ctxt));
        }
    }
}
