// SPDX-License-Identifier: GPL-2.0

//! Abstractions that a PCI driver needs and the `kernel` crate lacks.
//!
//! Each module says what is missing there. Whatever holds a resource of a device is revoked when
//! the device is unbound, through [`kernel::devres`], so that leaking it does no harm.
//!
//! This crate is internal: it follows the `kernel` crate, and shrinks as that grows.

#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

#[allow(clippy::all, clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#[allow(
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    unreachable_pub
)]
mod bindings {
    pub use kernel::bindings::*;
    include!(concat!(env!("RHFI_BINDINGS"), "/kernel_ext/generated.rs"));
}

pub mod chrdev;
pub mod cpu;
pub mod cred;
pub mod debugfs;
pub mod device;
pub mod fault;
pub mod log;
pub mod msix;
pub mod param;
pub mod pci;
pub mod pci_driver;
pub mod pcie;
pub mod pinned;
pub mod scope;
pub mod table;
pub mod user_memory;
pub mod uts;
pub mod work;
