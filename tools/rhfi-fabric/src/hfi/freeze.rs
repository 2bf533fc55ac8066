// SPDX-License-Identifier: MIT

//! The SPC freeze, which halts the send contexts and the SDMA engines, and drops received packets.

use super::{fault::Wait, rules::Rule, Adapter, Host};
use rhfi_chip::{
    cce::{CceCtrl, CceStatus},
    sdma::SendDmaCtrl,
    txe::*,
};

impl<H: Host> Adapter<H> {
    pub(super) fn write_cce_ctrl(&mut self, ctrl: CceCtrl) {
        if CceCtrl::SPC_FREEZE.get(ctrl) {
            self.freeze();
        }
        if CceCtrl::SPC_UNFREEZE.get(ctrl) && self.engines.frozen {
            self.unfreeze();
        }
    }

    /// The status lags behind, also behind the interrupt of an error: see `sdma_freeze_notify`.
    pub(super) fn freeze(&mut self) {
        if !std::mem::replace(&mut self.engines.frozen, true) {
            self.engines.freeze_shown = self.timing.late(self.now);
            self.halt_send_contexts();
            self.stop_sdma_engines();
            self.deliver();
        }
    }

    /// It restarts nothing, and rewinds each descq: see `sdma_sw_clean_up_task`.
    fn unfreeze(&mut self) {
        self.engines.frozen = false;
        self.engines.freeze_shown = self.timing.late(self.now);
        for engine in 0..SDMA_ENGINES {
            if SendDmaCtrl::ENABLE.get(self.regs.get(SendDmaCtrl(engine))) {
                self.violate(Rule::EnabledAtUnfreeze, SendDmaCtrl(engine));
            }
            self.rewind_descq(engine);
        }
        for ctxt in 0..CONTEXTS {
            // `pio_freeze` leaves a process's context for the process to reset.
            let is_user = self.is_user_send_context(ctxt);
            if SendCtxtCtrl::ENABLE.get(self.regs.get(SendCtxtCtrl(ctxt))) && !is_user {
                self.violate(Rule::EnabledAtUnfreeze, SendCtxtCtrl(ctxt));
            }
        }
    }

    pub(super) fn cce_status(&mut self) -> CceStatus {
        let shown = self.engines.freeze_shown.read(self.now);
        if self.engines.frozen == shown && !self.faults.times_out(Wait::Freeze) {
            CceStatus::FROZE.mask()
        } else {
            CceStatus::ZERO
        }
    }
}
