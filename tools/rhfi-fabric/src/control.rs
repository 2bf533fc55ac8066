// SPDX-License-Identifier: MIT

//! What `labctl` can ask of a running fabric.
//!
//! The control socket takes a [`Request`] as a line of JSON and answers with a line that holds a
//! [`Reply`].

use crate::subnet::Cause;
use clap::{value_parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const PORT: &str = "A device such as hfi1_0, NODE:PORT from the topology, or a GUID";
const NODE: &str = "A node of the topology, by name, description or GUID";

/// An operation on the fabric.
#[derive(Clone, Debug, Subcommand, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Request {
    /// Pull or plug the port's cable
    Link {
        #[arg(help = PORT)]
        port: String,
        /// Whether the cable is plugged in
        state: Plug,
    },
    /// Pull or plug all the cables of a switch
    Switch {
        #[arg(help = NODE)]
        node: String,
        /// Whether they are plugged in
        state: Plug,
    },
    /// Change the number of working lanes of a running link
    Width {
        #[arg(help = PORT)]
        port: String,
        /// The lanes that work, until the link next trains
        #[arg(value_parser = value_parser!(u8).range(1..=4))]
        lanes: u8,
    },
    /// Limit the speed of the port's cable, from the link's next training on
    Speed {
        #[arg(help = PORT)]
        port: String,
        /// The highest rate of a lane, in Gb/s
        limit: SpeedLimit,
    },
    /// Drop or corrupt a share of the packets on the port's cable; with neither, mend it
    Loss {
        #[arg(help = PORT)]
        port: String,
        /// The packets that vanish, each way
        #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
        drop: f32,
        /// The packets that arrive damaged, each way
        #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
        corrupt: f32,
    },
    /// Make a node stop answering management; it still forwards and sends traps
    Mute {
        #[arg(help = NODE)]
        node: String,
        /// Whether it is mute
        #[arg(default_value = "on")]
        state: Toggle,
    },
    /// Make a node report one of its ports to the subnet manager
    Trap {
        #[arg(help = PORT)]
        port: String,
        /// 128 link state, 129 link integrity, 130 buffer overrun or 131 flow control
        #[arg(value_parser = value_parser!(u16).range(128..=131))]
        number: u16,
        /// How many times
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=100_000))]
        count: u32,
    },
    /// Add transmit-wait cycles to a virtual lane and to the port
    Stall {
        #[arg(help = PORT)]
        port: String,
        /// The lane: 0 to 7, or 15
        #[arg(long)]
        vl: u8,
        /// The cycles to add
        #[arg(long)]
        cycles: u64,
    },
    /// Make the adapter misbehave
    Fault {
        #[arg(help = PORT)]
        port: String,
        /// How
        #[command(subcommand)]
        fault: Fault,
    },
    /// Print the emulator's figures for the port as JSON
    Stats {
        #[arg(help = PORT)]
        port: String,
    },
    /// Print the fabric as SVG, with the state and the load of each link
    Draw,
}

impl Request {
    /// The name of the port or node that it is about.
    pub fn target_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Link { port, .. }
            | Self::Width { port, .. }
            | Self::Speed { port, .. }
            | Self::Loss { port, .. }
            | Self::Trap { port, .. }
            | Self::Stall { port, .. }
            | Self::Fault { port, .. }
            | Self::Stats { port } => Some(port),
            Self::Switch { node, .. } | Self::Mute { node, .. } => Some(node),
            Self::Draw => None,
        }
    }
}

/// Whether something applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Toggle {
    /// It does
    On,
    /// It no longer does
    Off,
}

/// The two states of a cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Plug {
    /// Pulled
    Down,
    /// Plugged in
    Up,
}

/// The best speed that a cable carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum SpeedLimit {
    /// Half speed
    #[value(name = "12.5")]
    Half,
    /// Full speed
    #[value(name = "25")]
    Full,
}

/// A way for an adapter to misbehave. It outlasts resets.
#[derive(Clone, Copy, Debug, Subcommand, Serialize, Deserialize)]
pub enum Fault {
    /// Registers read as all ones and ignore writes
    Dead {
        /// Register accesses that still work first
        #[arg(long, default_value_t = 0)]
        after: u64,
    },
    /// A share of what the chip writes to memory is nonsense
    Garble {
        /// That share
        #[arg(long, default_value_t = 10, value_parser = value_parser!(u8).range(1..=100))]
        percent: u8,
    },
    /// The 8051 never finishes a command
    Mailbox,
    /// The running link is downgraded to no lanes at all, once
    NoLanes,
    /// PCIe training to 8 GT/s fails
    Gen3 {
        /// How many trainings fail
        #[arg(long, default_value_t = u32::MAX)]
        count: u32,
    },
    /// End all faults
    None,
}

/// The figures of an adapter. Counts run from the start of the fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// The equalization preset of the last PCIe training, if there has been one.
    pub pcie_pset: Option<u8>,
    /// The PCIe link's generation: 1, 2 or 3.
    pub pcie_generation: u8,
    /// Bus resets with the gasket armed.
    pub pcie_trainings: u64,
    /// The length of the gasket's list of SerDes commands at the last of those.
    pub pcie_serdes_commands: usize,
    /// Function-level resets.
    pub function_resets: u64,
    /// Reads of BAR 0.
    pub mmio_reads: u64,
    /// Writes to BAR 0.
    pub mmio_writes: u64,
    /// MSI-X messages.
    pub interrupts: u64,
    /// Packets put on the cable.
    pub packets_sent: u64,
    /// Packets taken from the cable.
    pub packets_received: u64,
    /// Those of the packets sent that an SDMA engine fetched.
    pub sdma_packets: u64,
    /// Those of the packets received that were in the 16B format.
    pub packets_16b: u64,
    /// Those of the packets received that a rule of receive side mapping steered.
    pub rsm_packets: u64,
    /// The physical state of the link.
    pub link: String,
    /// The lanes in use, while the link is up.
    pub width: Option<u8>,
    /// The receive contexts that are enabled.
    pub receive_contexts: Vec<ContextStats>,
    /// The registers and features that the host has used and that are not modelled.
    pub unmodelled: BTreeSet<String>,
}

/// The figures of a receive context. Counts run from the last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextStats {
    /// Its number.
    pub context: usize,
    /// Packets written to its rings.
    pub packets: u64,
    /// Interrupts that it raised for them.
    pub interrupts: u64,
    /// It interrupts after this many packets.
    pub moderation_packets: u8,
    /// Or after this many steps of 64 cycles.
    pub moderation_steps: u8,
}

/// The figures of a port that has no guest. Counts run from the start of the fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortStats {
    /// The physical state of the link.
    pub link: String,
    /// The logical state of the port.
    pub state: String,
    /// The width and speed, while the link is up.
    pub rate: Option<String>,
    /// The LID of the port, or of its switch.
    pub lid: u32,
    /// Packets put on the cable.
    pub packets_sent: u64,
    /// Packets taken from the cable.
    pub packets_received: u64,
    /// The cycles in which a packet has waited for credits.
    pub wait_cycles: u64,
    /// The packets that came to an end here, by cause.
    pub drops: BTreeMap<Cause, u64>,
}

/// What a request has to show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// Nothing.
    Done,
    /// The figures of a guest's adapter.
    Adapter(Box<Stats>),
    /// Those of any other port.
    Port(PortStats),
    /// SVG.
    Picture(String),
}

/// The answer, or why the request was refused.
pub type Reply = Result<Answer, String>;
