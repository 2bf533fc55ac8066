// SPDX-License-Identifier: MIT

//! What `labctl stats` prints for an HFI. The names of the fields are its JSON keys.

use super::{Adapter, Host, Violation};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The statistics of an HFI. Counts run from the start of the fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// The equalization preset of the last PCIe training, if there has been one.
    pub pcie_pset: Option<u8>,
    /// The PCIe link's generation: 1, 2 or 3.
    pub pcie_generation: u8,
    /// Secondary bus resets with the gasket armed.
    pub pcie_trainings: u64,
    /// The length of the gasket's list of SerDes commands at the last of those.
    pub pcie_serdes_commands: usize,
    /// Whether the HFI may do DMA.
    pub bus_master: bool,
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
    /// Those of the packets received that an RSM rule steered.
    pub rsm_packets: u64,
    /// KDETH packets that left a send context.
    pub kdeth_pio_packets: u64,
    /// KDETH packets that an SDMA engine sent.
    pub kdeth_sdma_packets: u64,
    /// Packets whose header an SDMA engine generated.
    pub ahg_packets: u64,
    /// Packets that failed a check of their send context or SDMA engine.
    pub disallowed_packets: u64,
    /// KDETH packets that were received whole, with any payload in an eager buffer.
    pub kdeth_eager_packets: u64,
    /// KDETH packets whose payload went to the buffers of its TID.
    pub kdeth_expected_packets: u64,
    /// Those of the expected packets that were in order and got no entry in the rcvhdrq.
    pub suppressed_headers: u64,
    /// KDETH packets that asked for the urgent interrupt.
    pub urgent_packets: u64,
    /// KDETH packets dropped for a job key other than their context's.
    pub job_key_drops: u64,
    /// Packets dropped because their rcvhdrq was full.
    pub rcvhdrq_full_drops: u64,
    /// Payloads dropped because the eager buffers were full.
    pub eager_full_drops: u64,
    /// Expected packets whose TID had no buffer, or too small a one.
    pub tid_errors: u64,
    /// Expected packets that were out of their flow's sequence.
    pub flow_sequence_errors: u64,
    /// Expected packets of another generation than their flow's.
    pub flow_generation_errors: u64,
    /// The port's physical state.
    pub link: String,
    /// The active width in physical lanes, while the link is up.
    pub width: Option<u8>,
    /// The receive contexts that are enabled.
    pub receive_contexts: Vec<ContextStats>,
    /// The registers and features that the host has used and that are not modelled.
    pub unmodelled: BTreeSet<String>,
    /// The rules of the chip that the host has broken.
    pub violations: Vec<Violation>,
}

/// The statistics of a receive context. Counts run from the last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextStats {
    /// The receive context's number.
    pub context: usize,
    /// Packets written to its rcvhdrq.
    pub packets: u64,
    /// Receive interrupts that it raised.
    pub interrupts: u64,
    /// The packets after which it interrupts, or zero for no limit.
    pub moderation_packets: u8,
    /// The time after which it interrupts, in steps of 64 cycles, or zero for no limit.
    pub moderation_steps: u8,
}

impl<H: Host> Adapter<H> {
    /// The HFI's statistics. They are the emulator's own, and not the chip's counters.
    pub fn stats(&self) -> Stats {
        Stats {
            pcie_pset: self.pcie_preset,
            pcie_generation: self.config.generation(),
            bus_master: self.config.bus_master(),
            link: format!("{:?}", self.link.physical),
            width: self.link.width.map(|width| width.raw()),
            receive_contexts: self.rcv_ctxt_stats(),
            ..self.stats.clone()
        }
    }
}
