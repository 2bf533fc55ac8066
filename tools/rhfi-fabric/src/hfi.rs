// SPDX-License-Identifier: MIT

//! The emulated HFI: its state, its resets, and its end of the cable.
//!
//! `bar` hands each register access to the block that it concerns. A packet leaves through `pio` or
//! `sdma`, then `send_checks`, `egress` and `link_credits`. It arrives through `ingress`,
//! `steering`, `receive` with `eager` or `expected`, and `moderation`. Where a comment names a C
//! function, that is where Linux's hfi1 driver shows the behaviour.

mod ahg;
mod asic;
mod bar;
mod config;
mod dc8051;
mod eager;
mod egress;
mod expected;
mod fault;
mod firmware;
mod freeze;
mod gasket;
mod host;
mod i2c;
mod ingress;
mod interrupts;
mod link;
mod link_credits;
mod messages;
mod moderation;
mod module;
mod neighbor;
mod parity;
mod pio;
mod qsfp;
mod receive;
mod recorder;
mod regs;
mod rules;
mod sbus;
mod sdma;
mod send_checks;
mod serdes;
mod shares;
mod stats;
mod steering;
mod thermal;
mod timing;
mod unmodelled;

pub use config::CONFIG_SIZE;
pub use fault::{Block, Fault, Wait};
pub use host::{BadAddress, Host};
pub use module::{Module, ModuleKind};
pub use neighbor::Neighbor;
pub use parity::parity_memories;
pub use rules::{Rule, Violation};
pub use stats::{ContextStats, Stats};
pub use timing::Timing;

use crate::{
    cable::{Device, Signal},
    clock::Cycles,
    record::Record,
};
use regs::Registers;
use rhfi_chip::{
    asic::{AsicQsfpIn, AsicQsfpOut},
    cce::CceDcCtrl,
    Variant,
};
use rhfi_wire::{Guid, PortState};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

/// The transmit and receive engines (TXE and RXE), which a function-level reset clears.
#[derive(Default)]
struct Engines {
    /// An SPC freeze is in force.
    frozen: bool,
    freeze_shown: timing::Late,
    pio: pio::Pio,
    sdma: sdma::Sdma,
    egress: egress::Egress,
    link_credits: link_credits::LinkCredits,
    receive: receive::Receive,
}

/// An Omni-Path HFI.
///
/// Its host reaches it through configuration space and BAR 0, and its neighbor through [`Device`].
///
/// ```
/// use rhfi_chip::{cce::*, Variant};
/// use rhfi_fabric::{Adapter, BadAddress, Host};
/// use rhfi_wire::Guid;
///
/// /// A host with no memory, which notes the MSI-X vectors that fire.
/// struct Vectors(Vec<usize>);
///
/// impl Host for Vectors {
///     fn read(&self, _: u64, _: &mut [u8]) -> Result<(), BadAddress> {
///         Err(BadAddress)
///     }
///
///     fn write(&mut self, _: u64, _: &[u8]) -> Result<(), BadAddress> {
///         Err(BadAddress)
///     }
///
///     fn interrupt(&mut self, vector: usize) {
///         self.0.push(vector);
///     }
/// }
///
/// const PCI_COMMAND: usize = 0x04;
/// const PCI_COMMAND_MASTER: u8 = 0x04;
///
/// let mut hfi = Adapter::new("hfi1_0", Variant::Discrete, Guid::new(1), Vectors(vec![]));
/// hfi.write_config(PCI_COMMAND, &[PCI_COMMAND_MASTER]);
///
/// // Map interrupt source 0 to vector 1, unmask it and force it.
/// for reg in [CceIntMap(0), CceIntMask(0), CceIntForce(0)] {
///     hfi.write_bar(reg.offset().unwrap(), &1u64.to_le_bytes());
/// }
/// assert_eq!(hfi.host.0, [1]);
/// ```
pub struct Adapter<H> {
    /// The computer that the HFI is plugged into.
    pub host: H,
    name: String,
    variant: Variant,
    guid: Guid,
    now: Cycles,
    config: config::ConfigSpace,
    /// The CSRs outside the ASIC block.
    regs: Registers,
    asic: Arc<Mutex<asic::Asic>>,
    /// Whether this is the second HFI of that ASIC.
    is_hfi1: bool,
    cage: qsfp::Cage,
    heat: thermal::Heat,
    engines: Engines,
    /// The equalization preset of the last PCIe training.
    pcie_preset: Option<u8>,
    firmware: firmware::Firmware,
    dc8051: dc8051::Dc8051,
    link: link::Link,
    /// The signals that [`Device::poll_transmit`] has yet to give to the cable.
    outbox: VecDeque<Signal>,
    stats: Stats,
    faults: fault::Faults,
    timing: Timing,
    recorder: Option<recorder::Recorder>,
    /// It takes effect at the next VerifyCap.
    pub(crate) neighbor: Neighbor,
}

impl<H: Host> Adapter<H> {
    /// An HFI that has just been powered up.
    pub fn new(name: impl Into<String>, variant: Variant, guid: Guid, host: H) -> Self {
        let mut adapter = Self {
            host,
            name: name.into(),
            variant,
            guid,
            now: 0,
            config: config::ConfigSpace::new(variant),
            regs: Registers::default(),
            asic: Arc::default(),
            is_hfi1: false,
            cage: qsfp::Cage::new(Module::default()),
            heat: thermal::Heat::default(),
            engines: Engines::default(),
            pcie_preset: None,
            firmware: firmware::Firmware::default(),
            dc8051: dc8051::Dc8051::default(),
            link: link::Link::default(),
            outbox: VecDeque::new(),
            stats: Stats::default(),
            faults: fault::Faults::default(),
            timing: Timing::PROMPT,
            recorder: None,
            neighbor: Neighbor::default(),
        };
        adapter.power_up();
        adapter
    }

    /// Gives the HFI delays. It starts with [`Timing::PROMPT`].
    pub fn set_timing(&mut self, timing: Timing) {
        self.timing = timing;
    }

    /// The HFI's name in the fabric.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The HFI's node GUID.
    pub fn guid(&self) -> Guid {
        self.guid
    }

    /// The port's logical state.
    pub(crate) fn port_state(&self) -> PortState {
        self.link.logical
    }

    /// Starts a new recording of the host's accesses.
    pub(crate) fn start_recording(&mut self) {
        self.recorder = Some(recorder::Recorder::default());
    }

    /// What has been recorded up to the end of `phase`, which is now.
    pub(crate) fn record(&self, phase: String) -> Option<Record> {
        Some(self.recorder.as_ref()?.record(phase))
    }

    /// A power-on reset. Only the statistics, the board and the injected faults outlast it.
    pub fn power_up(&mut self) {
        self.reset_function();
        self.config = config::ConfigSpace::new(self.variant);
        self.firmware = firmware::Firmware::default();
        self.pcie_preset = None;
        self.power_up_asic();
        self.follow_asic();
    }

    /// A function-level reset (FLR). It drives the outputs of both cages low: see `init_chip`.
    fn function_level_reset(&mut self) {
        self.stats.function_resets += 1;
        self.reset_function();
        for cage in [0, 1] {
            self.asic().regs.set(AsicQsfpOut(cage), AsicQsfpIn::ZERO);
        }
        self.follow_asic();
    }

    /// What every reset does. It spares the ASIC block and the PCIe link, and leaves the
    /// link layer in reset, until the host releases it as `init_chip` does.
    fn reset_function(&mut self) {
        self.reset_dc();
        self.link.stuck_state = None;
        self.engines = Engines::default();
        self.regs = Registers::default();
        self.regs.set(CceDcCtrl, CceDcCtrl::DC_RESET.mask());
        self.config.reset_function();
    }
}

impl<H: Host> Device for Adapter<H> {
    type Connector = ();

    fn advance(&mut self, now: Cycles) {
        if let Some(elapsed) = now.checked_sub(self.now) {
            self.now = now;
            self.count_xmit_wait(elapsed);
            self.expire_held_writes();
            self.expire_rcv_timers();
            self.expire_sdma_timers();
            self.expire_module_timer();
            self.expire_lni_timer();
        }
    }

    fn deadline(&self) -> Option<Cycles> {
        [
            self.engines.receive.batches.deadline(),
            self.engines.sdma.deadline(),
            self.engines.receive.held_until,
            self.link.deadline,
            self.cage.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn receive(&mut self, (): (), signal: Signal) {
        match signal {
            Signal::Training(neighbor) => self.see_neighbor(neighbor),
            Signal::DataVls(_) => {}
            _ if !self.link.is_up() => {}
            Signal::Width(width) => self.set_active_width(width),
            Signal::Packet(frame) => self.receive_packet(frame),
            Signal::Credits(vl, credits) => self.regain_link_credits(vl, credits),
            Signal::Idle(message) => self.receive_idle_message(message),
        }
    }

    fn poll_transmit(&mut self) -> Option<((), Signal)> {
        self.outbox.pop_front().map(|signal| ((), signal))
    }
}
