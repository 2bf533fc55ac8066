// SPDX-License-Identifier: GPL-2.0

//! The start and the stop of a send context, whether the kernel or a process fills it.

use crate::hw::Chip;
use core::ops::Range;
use kernel::{prelude::*, sync::Arc, time::Delta};
use rhfi_chip::txe::*;

const INIT_TIMEOUT: Delta = Delta::from_millis(10);
const HALT_TIMEOUT: Delta = Delta::from_millis(10);

/// The CSRs of one send context.
pub(crate) struct SendCtxtCsrs {
    pub(crate) chip: Arc<Chip>,
    pub(crate) number: usize,
    /// Its part of the chip's PIO memory.
    pub(crate) blocks: Range<usize>,
}

impl SendCtxtCsrs {
    pub(super) fn ctrl(&self) -> SendCtxtCtrl {
        SendCtxtCtrl::BASE.put(self.blocks.start) | SendCtxtCtrl::DEPTH.put(self.blocks.len())
    }

    /// Disables the context, which drops its packets.
    pub(crate) fn disable(&self) {
        self.chip
            .write_flushed(SendCtxtCtrl(self.number), self.ctrl());
    }

    /// Whether the context has had an error. If so, this waits for the halt, which can come later,
    /// and before which the context must not be disabled.
    pub(crate) fn await_failure(&self) -> Result<bool> {
        if self.chip.checked_read(SendCtxtErrStatus(self.number))? == SendCtxtErrStatus::ZERO {
            return Ok(false);
        }
        self.chip.wait_or_go_on(
            "a send context to halt",
            SendCtxtStatus(self.number),
            HALT_TIMEOUT,
            |status| SendCtxtStatus::HALTED.get(status),
        )?;
        Ok(true)
    }

    /// Empties and enables the context, with `configure` in between. All contexts share the CSR for
    /// that, so this needs the restart lock of [`Tx`](super::Tx).
    pub(super) fn restart(&self, configure: impl FnOnce() -> Result) -> Result {
        let (chip, number) = (&self.chip, self.number);
        self.disable();
        // Only a context that is disabled lets go of its errors.
        chip.write(SendCtxtErrClear(number), u64::MAX);
        configure()?;

        chip.write(
            SendPioInitCtxt,
            SendPioInitCtxt::SINGLE_CTXT_INIT.mask() | SendPioInitCtxt::CTXT_NUM.put(number),
        );
        let status = chip.wait("a send context", SendPioInitCtxt, INIT_TIMEOUT, |status| {
            !SendPioInitCtxt::IN_PROGRESS.get(status)
        })?;
        if SendPioInitCtxt::INIT_ERR.get(status) {
            dev_err!(chip.device(), "send context {number} does not start\n");
            return Err(EIO);
        }
        chip.write_flushed(
            SendCtxtCtrl(number),
            self.ctrl() | SendCtxtCtrl::ENABLE.mask(),
        );
        Ok(())
    }
}
