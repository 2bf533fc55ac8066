// SPDX-License-Identifier: GPL-2.0

//! A driver for the Omni-Path host fabric interface (HFI).
//!
//! Locks are taken in this order:
//!
//! 1. [`Hfi::port`](device::Hfi::port) or the lock of [`moderation::Moderator`], which sleep
//! 2. a receive context
//! 3. a queue pair
//! 4. a send context, an SDMA engine or the loopback queue
//!
//! The other locks are leaves. All but the first kind turn interrupts off.

#![forbid(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

mod chip;
mod counters;
mod dc8051;
mod debugfs;
mod deliver;
mod device;
mod driver;
mod fault;
mod firmware;
mod irq;
mod link;
mod loopback;
mod moderation;
mod multicast;
mod pcie;
mod pio;
mod port;
mod qp;
mod receive;
mod sbus;
mod sdma;
mod settings;
mod transmit;
mod verbs;
mod waiters;

use kernel::{driver::Registration, firmware::ModInfoBuilder, pci, prelude::*, InPlaceModule};

module! {
    type: Rhfi,
    name: "rhfi",
    description: "Omni-Path host fabric interface driver, in Rust",
    license: "GPL v2",
}

kernel::module_firmware!(FirmwareFiles);

struct FirmwareFiles<const N: usize>;

impl<const N: usize> FirmwareFiles<N> {
    const fn create(module: &'static CStr) -> ModInfoBuilder<N> {
        let mut files = ModInfoBuilder::new(module);
        let mut kinds = rhfi_chip::firmware::Kind::ALL.as_slice();
        while let [kind, rest @ ..] = kinds {
            if let Ok(name) = kind.file_name().to_str() {
                files = files.new_entry().push(name);
            }
            kinds = rest;
        }
        files
    }
}

#[pin_data]
struct Rhfi {
    // The devices go before the directory that they are in.
    #[pin]
    _driver: Registration<pci::Adapter<driver::PciDriver>>,
    _debugfs: kernel::debugfs::Dir,
}

impl InPlaceModule for Rhfi {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _debugfs: kernel::debugfs::Dir::new(debugfs::ROOT),
            _driver <- Registration::new(driver::NAME, module),
        })
    }
}
