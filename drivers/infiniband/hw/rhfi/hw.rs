// SPDX-License-Identifier: GPL-2.0

//! The lowest layer: CSR access, resets, the PCIe link, the SBus, firmware, the 8051, the
//! interrupt registers, and the board with its QSFP cage and its thermal sensor.

mod board;
mod chip;
mod dc8051;
mod firmware;
mod host_messages;
pub(crate) mod irq;
pub(crate) mod lcb;
pub(crate) mod parity;
pub(crate) mod pcie;
pub(crate) mod qsfp;
pub(crate) mod rcv_array;
pub(crate) mod resource;
mod sbus;
pub(crate) mod thermal;

pub(crate) use board::Board;
pub(crate) use chip::Chip;
pub(crate) use dc8051::Dc8051;
pub(crate) use firmware::Images;
pub(crate) use host_messages::HostMessages;
