// SPDX-License-Identifier: GPL-2.0

//! A process's receive context: its rcvhdrq, its eager buffers and its page of registers.
//!
//! The process moves the heads itself. If it does not, the chip drops packets, and the link goes on.

use crate::{
    hw::{irq, rcv_array, Chip},
    rx::csrs::{self, ENTRY_SIZE},
};
use kernel::{dma::DmaAddress, prelude::*, sync::Arc};
use kernel_ext::{scope::Scope, user_memory::UserMemory};
use rhfi_chip::{irq::IrqSource, rxe::*};
use rhfi_psm::{Share, Shares};
use rhfi_wire::{JobKey, DWORD};

pub(super) const RCVHDRQ_ENTRIES: usize = 2048;
pub(super) const ENTRY_LEN: usize = ENTRY_SIZE.dwords() * DWORD;
pub(super) const RCVHDRQ_LEN: usize = RCVHDRQ_ENTRIES * ENTRY_LEN;
pub(super) const EAGER_BUFFER_LEN: usize = 64 << 10;
/// libpsm2 maps with `MAP_LOCKED`, so this must be well within an ordinary `RLIMIT_MEMLOCK`.
pub(super) const EAGER_LEN: usize = Shares::EAGER_BUFFERS * EAGER_BUFFER_LEN;

pub(super) struct UserReceive {
    chip: Arc<Chip>,
    share: Share,
    dummy_tail: DmaAddress,
    pub(super) rcvhdrq: UserMemory,
    pub(super) eager: UserMemory,
    pub(super) registers: UserMemory,
}

impl UserReceive {
    pub(super) fn new(
        chip: &Arc<Chip>,
        scope: &Scope,
        share: &Share,
        dummy_tail: DmaAddress,
    ) -> Result<Self> {
        let page = RcvHdrTail(share.rcv_context).offset().ok_or(EINVAL)?;
        Ok(Self {
            rcvhdrq: UserMemory::for_dma(scope, 1, RCVHDRQ_LEN)?,
            eager: UserMemory::for_dma(scope, share.eager.len(), EAGER_BUFFER_LEN)?,
            registers: UserMemory::of_window(
                scope,
                &chip.csrs,
                page..page.saturating_add(USER_PAGE),
            )?,
            chip: chip.clone(),
            share: share.clone(),
            dummy_tail,
        })
    }

    /// Gives the chip the buffers and the job key, and forgets what an earlier process has left.
    pub(super) fn set_up(&self, job_key: JobKey) -> Result {
        let (chip, number) = (&self.chip, self.share.rcv_context);
        let Share {
            eager, expected, ..
        } = &self.share;
        for (buffer, index) in eager.clone().enumerate() {
            let address = self.eager.dma_address(buffer)?;
            rcv_array::set(chip, index, address, EAGER_BUFFER_LEN);
        }
        let rcvhdrq = (self.rcvhdrq.dma_address(0)?, RCVHDRQ_ENTRIES);
        csrs::set_up(chip, number, eager, rcvhdrq, job_key);
        chip.write(RcvHdrTailAddr(number), self.dummy_tail);
        chip.write(
            RcvTidCtrl(number),
            RcvTidCtrl::TID_BASE_INDEX.put(expected.start / ARRAY_GROUP)
                | RcvTidCtrl::TID_PAIR_CNT.put(expected.len() / ARRAY_GROUP),
        );

        let no_flow = TidFlow::SEQ_MISMATCH.mask() | TidFlow::GEN_MISMATCH.mask();
        for flow in (number.saturating_mul(TID_FLOWS)..usize::MAX).take(TID_FLOWS) {
            chip.write(RcvTidFlowTable(flow), no_flow.raw());
        }
        irq::clear(chip, IrqSource::RcvAvail(number));
        irq::clear(chip, IrqSource::RcvUrgent(number));
        Ok(())
    }

    /// Enables the context, which is disabled, with both rings empty. It keeps its TIDs.
    pub(super) fn start(&self) -> Result {
        let (chip, number) = (&self.chip, self.share.rcv_context);
        // The chip starts its sequence again, so old entries could pass for new ones.
        self.rcvhdrq.zero()?;
        chip.write(RcvHdrHead(number), RcvHdrHead::ZERO);
        chip.write(RcvEgrIndexHead(number), 0);
        chip.write(
            RcvCtxtCtrl(number),
            RcvCtxtCtrl::ENABLE.mask()
                | RcvCtxtCtrl::TID_FLOW_ENABLE.mask()
                | RcvCtxtCtrl::EGR_BUF_SIZE.put(size_code(EAGER_BUFFER_LEN)),
        );
        // The process overwrites the moderation's packet count, so the timer has to do.
        chip.write_flushed(
            RcvAvailTimeOut(number),
            RcvAvailTimeOut::RELOAD.put(Moderation::NONE.steps),
        );
        Ok(())
    }

    /// Disables the context. The chip has written its last packet when this returns.
    pub(super) fn stop(&self) {
        csrs::disable(&self.chip, self.share.rcv_context, self.dummy_tail);
        self.chip.read(RcvCtxtCtrl(self.share.rcv_context));
    }

    /// Disables the context, and takes its memory from the chip.
    pub(super) fn tear_down(&self) {
        self.stop();
        for index in self.share.eager.clone() {
            rcv_array::clear(&self.chip, index);
        }
        self.chip
            .write_flushed(RcvHdrAddr(self.share.rcv_context), 0);
    }

    /// Whether a packet has asked for an interrupt since the last call.
    ///
    /// Only this lets the source interrupt again, so no sender can cause more interrupts than the
    /// process has calls of `poll`.
    pub(super) fn take_urgent(&self) -> bool {
        irq::take(&self.chip, IrqSource::RcvUrgent(self.share.rcv_context))
    }

    /// Whether the rcvhdrq has an entry. If not, the next one will interrupt.
    pub(super) fn await_entry(&self) -> bool {
        let (chip, number) = (&self.chip, self.share.rcv_context);
        chip.update(RcvCtxtCtrl(number), RcvCtxtCtrl::INTR_AVAIL, true);
        irq::clear(chip, IrqSource::RcvAvail(number));
        let head = RcvHdrHead::HEAD.get(chip.read(RcvHdrHead(number)));
        chip.read(RcvHdrTail(number)) != head as u64
    }
}
