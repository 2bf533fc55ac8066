// SPDX-License-Identifier: GPL-2.0

//! A driver for the Omni-Path host fabric interface (HFI).
//!
//! Each line uses only those below it, and is given only the parts that it needs:
//!
//! | Module | Holds |
//! |---|---|
//! | [`driver`] | Probe and removal, which put the parts together |
//! | [`debugfs`], [`irq`] | The files in debugfs; the MSI-X handlers |
//! | [`verbs`], [`user`] | What ib_core calls, with QPs and multicast groups; `/dev/hfi1_N` |
//! | [`link`] | The media, LNI, the port's state, link credits, the SMA's and PMA's view |
//! | [`tx`], [`rx`] | PIO and SDMA; receive contexts and their moderation |
//! | [`fault`], [`qpn`], [`stats`] | Fault injection; what a QPN is made of; software counters |
//! | [`hw`] | CSRs, resets, PCIe, the SBus, firmware, the 8051, the board |
//!
//! Locks are taken in this order:
//!
//! 1. the [`link::Port`], or the [`rx::Moderator`]
//! 2. the table of [`user::UserContexts`]
//! 3. a user context, or the list of SDMA queues and then one of those
//! 4. the restart lock of [`tx::Tx`]
//! 5. a receive context
//! 6. a QP
//! 7. a send context, an SDMA engine or the loopback queue
//!
//! The first four are mutexes. The others turn interrupts off, and locks not listed are leaves.

#![forbid(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

mod debugfs;
mod driver;
mod fault;
mod hw;
mod irq;
mod link;
mod qpn;
mod rx;
mod stats;
mod tx;
mod user;
mod verbs;

use kernel::{driver::Registration, firmware::ModInfoBuilder, prelude::*, InPlaceModule};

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
        let mut kinds = rhfi_chip::firmware::FirmwareKind::ALL.as_slice();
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
    _driver: Registration<kernel_ext::pci_driver::Adapter<driver::PciDriver>>,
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
