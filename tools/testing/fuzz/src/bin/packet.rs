// SPDX-License-Identifier: MIT

//! Headers that can be parsed lie within their packet, and are written as they were read.

#![no_main]

use rhfi_wire::{
    kdeth::{self, Kdeth},
    packet::{Format, Headers},
    Layout,
};

libfuzzer_sys::fuzz_target!(|input: (bool, bool, u16, &[u8])| {
    let (is_16b, sc4, len, bytes) = input;
    let format = if is_16b { Format::B16 } else { Format::B9 };
    if let Some(headers) = Headers::parse(format, bytes, len.into(), sc4) {
        assert!(
            headers.header_len() <= bytes.len()
                && headers.header_len() + headers.payload_len <= len.into()
        );
        let mut again = vec![0; headers.packet_len()];
        if headers.emit(&mut again).is_some() {
            assert_eq!(
                Headers::parse(format, &again, again.len(), sc4),
                Some(headers)
            );
        }
    }

    if let Some(header) = Kdeth::parse(bytes) {
        let mut again = [0; Kdeth::LEN];
        assert!(header.emit(&mut again).is_some() && bytes.starts_with(&again));
        assert!(header.byte_offset() <= Kdeth::OFFSET.max() as usize * kdeth::LARGE_UNIT);
    }
});
