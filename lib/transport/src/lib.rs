// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Transport rules, free of I/O: how datagrams are addressed, and which are accepted.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod endpoint;
pub mod qpn;
pub mod ud;

pub use endpoint::{Channels, Endpoint, NO_PARTITION, PKEYS};
