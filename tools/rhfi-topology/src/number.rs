// SPDX-License-Identifier: MIT

//! Numbers as the InfiniBand tools write them.

/// Reads decimal, or hexadecimal after `0x`. Returns `None` for anything else, or if it is too big.
pub fn parse_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let number = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    number.ok()?.try_into().ok()
}
