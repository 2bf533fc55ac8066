// SPDX-License-Identifier: MIT

//! A model of Omni-Path adapters, InfiniBand switches and the cables between them.
//!
//! The model does no I/O and reads no clock. Its caller supplies register accesses and the time,
//! and a [`Host`] for each adapter's memory and interrupts.

pub mod cable;
pub mod chip;
pub mod clock;
pub mod control;
mod fabric;
pub mod ibsim;
pub mod packet;
pub mod standin;
pub mod subnet;

pub use chip::{Adapter, BadAddress, Host};
pub use fabric::Fabric;
