// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The interface through which PSM2 uses an HFI, `/dev/hfi1_N`, and the checks of all that a process
//! supplies to it.
//!
//! A process gets a *user context*: a send context and a receive context of its own, which it maps.
//! It sends short packets by PIO, where the chip checks them, and long ones by SDMA, where
//! [`sdma`] does. Packets arrive in eager buffers, or in pages for which it has TIDs ([`tid`]).
//!
//! This crate is internal.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod abi;
mod job;
mod policy;
mod refusal;
mod region;
pub mod sdma;
mod shares;
pub mod tid;

pub use job::{Job, Owner, KERNEL_JOB_KEY};
pub use policy::SendPolicy;
pub use refusal::Refusal;
pub use region::Region;
pub use shares::{Resources, Share, Shares};
