// SPDX-License-Identifier: GPL-2.0

//! The chip's memories that have no valid parity from a reset until they are written.

use super::{chip::Chip, rcv_array};
use kernel::prelude::*;
use rhfi_chip::{cce::CceIntMap, irq::SOURCES, rxe::*, txe::*, Reg, REG_SIZE};

/// Zeroes them all, used or not. PCIe training resets the chip, so this comes after it.
pub(crate) fn init_memories(chip: &Chip) -> Result {
    let count = |csr| chip.checked_read(csr).map(|count| count as usize);
    let (send_contexts, rcv_contexts) = (count(SendContexts)?, count(RcvContexts)?);
    // A count that is out of range is cut to the size of its array.
    let exists = |reg: &Reg| reg.offset().is_some();
    for (array, len) in [
        (CceIntMap as fn(usize) -> Reg, SOURCES / REG_SIZE),
        (SendCtxtCreditReturnAddr, send_contexts),
        (RcvHdrAddr, rcv_contexts),
        (RcvHdrTailAddr, rcv_contexts),
        (RcvTidFlowTable, rcv_contexts.saturating_mul(TID_FLOWS)),
        (RcvQpMapTable, QP_MAP_LEN / REG_SIZE),
    ] {
        (0..len)
            .map(array)
            .take_while(exists)
            .for_each(|reg| chip.write(reg, 0));
    }
    (0..count(RcvArrayCnt)?)
        .take_while(|&index| exists(&RcvArray(index).untyped()))
        .for_each(|index| rcv_array::clear(chip, index));
    chip.check_alive()
}
