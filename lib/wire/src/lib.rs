// SPDX-License-Identifier: GPL-2.0 OR MIT

//! InfiniBand and Omni-Path packet and management datagram (MAD) formats.
//!
//! Omni-Path's 9B packets have InfiniBand's headers, with the service channel (SC) where InfiniBand
//! has the virtual lane (VL). Its 16B packets replace the LRH, to make room for 24-bit LIDs.
//!
//! Where a field is not named as the specification or Linux names it, its documentation gives that
//! name, and so does a search alias. "hfi1" is Linux's `drivers/infiniband/hw/hfi1`, and "rxe" its
//! `drivers/infiniband/sw/rxe`.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod compat;
pub mod header;
pub mod header16;
mod id;
pub mod kdeth;
mod link;
pub mod mad;
pub mod opcode;
pub mod packet;

pub use id::{Gid, Guid, Lid, PKey, Psn, QKey, Qpn, Sc, Sl, Vl};
pub use kdeth::JobKey;
pub use link::{LinkRate, Mtu, OpaMtu, PhysState, PortState, Speed, Width};
pub use rhfi_bits::Layout;

/// The unit of packet lengths, in bytes.
pub const DWORD: usize = size_of::<u32>();
/// The unit that Omni-Path links carry, in bytes.
pub const FLIT: usize = size_of::<u64>();
