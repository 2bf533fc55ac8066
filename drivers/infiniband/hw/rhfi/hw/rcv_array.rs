// SPDX-License-Identifier: GPL-2.0

//! `RcvArray`, which has the address of every eager buffer and every TID's buffer.

use super::chip::Chip;
use kernel::dma::DmaAddress;
use rhfi_chip::rxe::{size_code, RcvArray, ARRAY_PAGE};

/// Lets the chip write to the buffer of `len` bytes at `address`, through entry `index`.
pub(crate) fn set(chip: &Chip, index: usize, address: DmaAddress, len: usize) {
    chip.write(
        RcvArray(index),
        RcvArray::WRITE_ENABLE.mask()
            | RcvArray::BUF_SIZE.put(size_code(len))
            | RcvArray::ADDR.put(address >> ARRAY_PAGE.ilog2()),
    );
}

/// Takes the buffer from entry `index`. The chip may still write to it, until a CSR has been read.
pub(crate) fn clear(chip: &Chip, index: usize) {
    chip.write(RcvArray(index), RcvArray::WRITE_ENABLE.mask());
}
