// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Bit fields against a model that moves one bit at a time.

use proptest::prelude::*;
use rhfi_bits::{read_be, write_be, Field};

fn bit(bytes: &[u8], index: usize) -> u64 {
    u64::from((bytes[index / 8] >> (7 - index % 8)) & 1)
}

proptest! {
    #[test]
    fn a_field_changes_only_its_own_bits(word: u64, value: u64, a in 0..64u32, b in 0..64u32) {
        let (high, low) = (a.max(b), a.min(b));
        let new = Field::<u64>::new(high, low).replace(word, value);
        for index in 0..64 {
            let wanted = if (low..=high).contains(&index) { value >> (index - low) } else { word >> index };
            prop_assert_eq!((new >> index) & 1, wanted & 1);
        }
    }

    #[test]
    fn wire_fields_are_big_endian(old: [u8; 16], value: u64, offset in 0..64usize, width in 1..=57usize) {
        let mut new = old;
        write_be(&mut new, offset, width, value);
        let field = offset..offset + width;
        let written = field.clone().fold(0, |word, index| (word << 1) | bit(&new, index));
        prop_assert_eq!(written, value & ((1 << width) - 1));
        prop_assert_eq!(read_be::<u64>(&new, offset, width), written);
        prop_assert!((0..128).all(|index| field.contains(&index) || bit(&new, index) == bit(&old, index)));
    }
}
