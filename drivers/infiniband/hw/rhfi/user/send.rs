// SPDX-License-Identifier: GPL-2.0

//! A process's send context: its PIO windows, its credits, and the checks that the chip makes.

use crate::{
    hw::Chip,
    tx::{SendCtxtCsrs, Tx},
};
use kernel::{io::poll::read_poll_timeout, page::PAGE_SIZE, prelude::*, sync::Arc, time::Delta};
use kernel_ext::{scope::Scope, user_memory::UserMemory};
use rhfi_chip::{txe::*, REG_SIZE};
use rhfi_psm::{SendPolicy, Share};
use rhfi_transport::PortParams;

/// The chip returns credits when it has freed this part of the blocks. libpsm2 fills at most half of
/// them with one packet, so it never waits for credits that are held back.
const THRESHOLD_PART: usize = 3;
/// How long the last packets of a process are given to leave.
const DRAIN_TIMEOUT: Delta = Delta::from_millis(100);
const DRAIN_PAUSE: Delta = Delta::from_micros(100);

pub(super) struct UserSend {
    csrs: SendCtxtCsrs,
    pub(super) window: UserMemory,
    pub(super) sop_window: UserMemory,
    /// A page of its own, so that a process cannot watch another's traffic.
    pub(super) credits: UserMemory,
}

impl UserSend {
    pub(super) fn new(chip: &Arc<Chip>, scope: &Scope, share: &Share) -> Result<Self> {
        let window = |base: usize| {
            let start = base | share.send_context.saturating_mul(PIO_WINDOW);
            let end = start.saturating_add(share.blocks.len().saturating_mul(BLOCK));
            UserMemory::of_window(scope, &chip.pio_buffers, start..end)
        };
        Ok(Self {
            window: window(0)?,
            sop_window: window(START_OF_PACKET)?,
            credits: UserMemory::for_dma(scope, 1, PAGE_SIZE)?,
            csrs: SendCtxtCsrs {
                chip: chip.clone(),
                number: share.send_context,
                blocks: share.blocks.clone(),
            },
        })
    }

    /// Where the [`CreditReturn`] is in its page.
    pub(super) fn credit_offset(&self) -> usize {
        (self.csrs.number % CREDIT_LINE).saturating_mul(REG_SIZE)
    }

    /// Has the chip halt the context at the first packet that `policy` forbids.
    pub(super) fn enforce(&self, policy: &SendPolicy, port: &PortParams) {
        let SendCtxtCsrs { chip, number, .. } = &self.csrs;
        let pkey = policy.pkey(port).unwrap_or_default();
        chip.write(SendCtxtCheckVl(*number), ALL_BUT_DATA_VLS);
        chip.write(SendCtxtCheckOpcode(*number), SendPolicy::opcodes());
        chip.write(SendCtxtCheckJobKey(*number), policy.job_keys());
        chip.write(SendCtxtCheckSlid(*number), SendPolicy::slids(port));
        chip.write(
            SendCtxtCheckPartitionKey(*number),
            SendCtxtCheckPartitionKey::VALUE.put(pkey),
        );
        chip.write_flushed(SendCtxtCheckEnable(*number), policy.checks(port));
    }

    /// Whether the context has halted for an error.
    pub(super) fn has_failed(&self) -> Result<bool> {
        self.csrs.await_failure()
    }

    /// Empties and enables the context. It keeps its checks.
    pub(super) fn restart(&self, tx: &Tx) -> Result {
        let (chip, number) = (&self.csrs.chip, self.csrs.number);
        tx.restart_user_context(&self.csrs, || {
            self.credits.store(self.credit_offset(), 0)?;
            chip.write(
                SendCtxtCreditReturnAddr(number),
                self.credits.dma_address(0)?,
            );
            chip.write(
                SendCtxtCreditCtrl(number),
                SendCtxtCreditCtrl::THRESHOLD.put(self.csrs.blocks.len() / THRESHOLD_PART),
            );
            Ok(())
        })
    }

    /// Has the chip return the credits that it holds. It does so when the CSR goes from 0 to 1.
    pub(super) fn force_credit_return(&self) {
        let force = SendCtxtCreditForce(self.csrs.number);
        self.csrs.chip.write_flushed(force, 1);
        self.csrs.chip.write(force, 0);
    }

    /// Gives the packets in the context some time to leave. A chip that has gone reads as halted.
    pub(super) fn drain(&self) {
        let status = || Ok(self.csrs.chip.read(SendEgressCtxtStatus(self.csrs.number)));
        let is_empty = |&status: &SendEgressCtxtStatus| {
            SendEgressCtxtStatus::HALTED.get(status)
                || SendEgressCtxtStatus::PACKET_OCCUPANCY.get(status) == 0
        };
        // What is left then is dropped, as the link could have dropped it.
        let _ = read_poll_timeout(status, is_empty, DRAIN_PAUSE, DRAIN_TIMEOUT);
    }

    /// Disables the context. The chip then writes no more credits.
    pub(super) fn stop(&self) {
        // A failure has been logged, and the context must be disabled all the same.
        let _ = self.csrs.await_failure();
        self.csrs.disable();
    }
}
