// SPDX-License-Identifier: MIT

//! What passes between the two ends of a cable.

use crate::packet::Packet;
use rhfi_wire::{Guid, Vl, Width};

/// What a port tells its peer about itself during training.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// The node.
    pub guid: Guid,
    /// A mask of widths.
    pub widths: u8,
    /// A mask of speeds.
    pub speeds: u8,
    /// The port's `LocalPhy` setting.
    pub phy: u64,
    /// The port's `LocalFabric` setting.
    pub fabric: u64,
    /// The port's `LocalDevice` setting.
    pub device: u64,
}

/// How a port looks from the other end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// Off, offline or unplugged.
    #[default]
    Silent,
    /// Wanting a link.
    Training(Offer),
    /// Its host has agreed to the link.
    Ready(Offer),
}

/// A packet on the wire.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The packet.
    pub packet: Packet,
    /// The lane whose credits it uses.
    pub vl: Vl,
    /// The link credits that it uses.
    pub credits: u32,

    /// Whether its sender marked it as bad.
    pub spoiled: bool,
}

/// An event that reaches a port from its cable.
#[derive(Clone, Debug)]
pub enum Signal {
    /// The peer's presence has changed.
    Presence(Presence),
    /// Only this many lanes work now.
    Lanes(Width),
    /// The peer sends flow control for this many data lanes from now on.
    DataLanes(u8),
    /// A packet.
    Packet(Frame),
    /// The peer has freed the buffer of a packet.
    Credits(Vl, u32),
    /// A message between the two hosts, sent in idle flits.
    Idle(u64),
}
