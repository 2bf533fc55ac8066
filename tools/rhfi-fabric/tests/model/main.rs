// SPDX-License-Identifier: MIT

//! The chip model, programmed through its registers with no guest.

mod agent_queues;
mod agents;
mod ahg;
mod arbitration;
mod asic;
mod board;
mod data;
mod expected;
mod kdeth;
mod keys;
mod link;
mod partitions;
mod pcie;
mod receive;
mod record;
mod rig;
mod rules;
mod sdma;
mod send_checks;
mod star;
mod strict;
mod switches;
