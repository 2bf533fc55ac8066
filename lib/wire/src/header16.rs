// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header of Omni-Path's 16B packets, which is two little-endian flits.

use crate::Sc;

/// The length of the header.
pub const LEN: usize = 2 * crate::FLIT;
/// A packet ends in its ICRC and this many bytes for the link layer.
pub const TAIL_LEN: usize = 1;
/// The value of [`second::DLID_HIGH`] in the address of a multicast group.
pub const MULTICAST: u8 = 0xf;

rhfi_bits::fields! {
    /// The first flit.
    first {
        SLID_LOW: u32 = 19:0;
        /// The length of the whole packet.
        FLITS: usize = 30:20;
        BECN: bool = 31;
        DLID_LOW: u32 = 51:32;
        SC: super::Sc = 56:52;
        ROUTING_CONTROL: u8 = 59:57;
        FECN: bool = 60;
    }

    /// The second flit.
    second {
        DLID_HIGH: u8 = 15:12;
        AGE: u8 = 55:48;
    }
}
