// SPDX-License-Identifier: MIT

//! What `labctl` can ask of a running fabric.
//!
//! The control socket takes a [`Request`] as a line of JSON and answers with a line that holds a
//! [`Reply`].

use clap::{value_parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// An operation on one port.
#[derive(Clone, Debug, Subcommand, Serialize, Deserialize)]
pub enum Request {
    /// Pull or plug the port's cable
    Link {
        /// A device name such as hfi1_0, or a GUID
        port: String,
        /// Whether the cable is plugged in
        state: Plug,
    },
    /// Change the number of working lanes of a running link
    Width {
        /// A device name such as hfi1_0, or a GUID
        port: String,
        /// The lanes that work, until the link next trains
        #[arg(value_parser = value_parser!(u8).range(1..=4))]
        lanes: u8,
    },
    /// Limit the speed of the port's cable, from the link's next training on
    Speed {
        /// A device name such as hfi1_0, or a GUID
        port: String,
        /// The highest rate of a lane, in Gb/s
        limit: SpeedLimit,
    },
    /// Add transmit-wait cycles to a virtual lane and to the port
    Stall {
        /// A device name such as hfi1_0, or a GUID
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
        /// A device name such as hfi1_0, or a GUID
        port: String,
        /// How
        #[command(subcommand)]
        fault: Fault,
    },
    /// Print the emulator's figures for the adapter as JSON
    Stats {
        /// A device name such as hfi1_0, or a GUID
        port: String,
    },
}

impl Request {
    /// The port that it is about.
    pub fn port_mut(&mut self) -> &mut String {
        match self {
            Self::Link { port, .. }
            | Self::Width { port, .. }
            | Self::Speed { port, .. }
            | Self::Stall { port, .. }
            | Self::Fault { port, .. }
            | Self::Stats { port } => port,
        }
    }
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

/// The figures that were asked for, if any, or why the request was refused.
pub type Reply = Result<Option<Stats>, String>;
