// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attributes that are tables, or other bytes.

use rhfi_bits::{read_be, write_be, Bits};

/// Takes `table`, whose entries are `width` bits each, from `data` if `set`, and then shows it
/// there.
pub(crate) fn exchange<T: Bits>(table: &mut [T], width: usize, set: bool, data: &mut [u8]) {
    let offsets = || (0..usize::MAX).step_by(width);
    if set {
        for (entry, offset) in table.iter_mut().zip(offsets()) {
            *entry = read_be(data, offset, width);
        }
    }
    data.fill(0);
    for (entry, offset) in table.iter().zip(offsets()) {
        write_be(data, offset, width, *entry);
    }
}
