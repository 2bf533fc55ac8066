// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The register interface of the Omni-Path HFI, for its driver and for its emulator.
//!
//! There is no public specification. Offsets, fields and tuning values are those that Linux's
//! hfi1 driver uses, and the names follow its `chip_registers.h`.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod cce;
pub mod dc;
pub mod firmware;
pub mod pcie;
mod reg;
pub mod rxe;
pub mod sdma;
pub mod txe;

pub use reg::Reg;
pub use rhfi_bits::Field;

/// The size of BAR 0.
pub const BAR_SIZE: usize = 64 << 20;

/// The size of a register.
pub const REG_SIZE: usize = size_of::<u64>();

/// The period of the chip's clock in picoseconds.
pub const CYCLE_PS: u64 = 1242;

rhfi_bits::codes! {
    /// The two forms of the chip, by their PCI device ids.
    pub enum Variant: u16 {
        /// A PCIe card.
        Discrete = 0x24f0,
        /// Part of a processor package.
        Integrated = 0x24f1,
    }
}
