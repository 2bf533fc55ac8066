// SPDX-License-Identifier: GPL-2.0

//! The CSRs that every receive context needs, whether the kernel or a process reads it.

use crate::hw::Chip;
use core::ops::Range;
use kernel::dma::DmaAddress;
use rhfi_chip::rxe::*;
use rhfi_wire::{kdeth, JobKey};

/// The size of an entry of every rcvhdrq.
pub(crate) const ENTRY_SIZE: EntrySize = EntrySize::Dwords32;

/// Gives the context `number`, which is disabled, the entries of `RcvArray` with its `eager` buffers,
/// a rcvhdrq of so many `entries`, and the job key without which it drops a KDETH packet.
pub(crate) fn set_up(
    chip: &Chip,
    number: usize,
    eager: &Range<usize>,
    (rcvhdrq, entries): (DmaAddress, usize),
    job_key: JobKey,
) {
    chip.write(
        RcvEgrCtrl(number),
        RcvEgrCtrl::EGR_BASE_INDEX.put(eager.start / ARRAY_GROUP)
            | RcvEgrCtrl::EGR_CNT.put(eager.len() / ARRAY_GROUP),
    );
    chip.write(RcvHdrAddr(number), rcvhdrq);
    chip.write(
        RcvHdrCnt(number),
        RcvHdrCnt::CNT.put(entries / RCVHDRQ_GROUP),
    );
    chip.write(RcvHdrEntSize(number), ENTRY_SIZE.raw());
    chip.write(RcvHdrSize(number), kdeth::HEADER_DWORDS as u64);
    chip.write(
        RcvKeyCtrl(number),
        RcvKeyCtrl::JOB_KEY.put(job_key) | RcvKeyCtrl::JOB_KEY_ENABLE.mask(),
    );
}

/// Disables the context `number`. The chip wants that done with tail updates on, so it is given
/// `dummy_tail` to write to.
pub(crate) fn disable(chip: &Chip, number: usize, dummy_tail: DmaAddress) {
    chip.write(RcvHdrTailAddr(number), dummy_tail);
    chip.write(RcvCtxtCtrl(number), RcvCtxtCtrl::TAIL_UPD.mask());
}
