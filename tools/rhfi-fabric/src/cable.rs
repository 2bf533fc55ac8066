// SPDX-License-Identifier: MIT

//! What passes between the two ends of a cable.

use rhfi_wire::{
    header::{Bth, Common, Grh, Lrh, ICRC_LEN},
    Guid, Layout, Vl, Width,
};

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
    /// The packet, with its ICRC.
    pub bytes: Vec<u8>,
    /// The lane whose credits it uses.
    pub vl: Vl,
    /// The link credits that it uses.
    pub credits: u32,
    /// The top bit of its service channel, which the header has no room for.
    pub sc4: bool,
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
    /// A packet.
    Packet(Frame),
    /// The peer has freed the buffer of a packet.
    Credits(Vl, u32),
    /// A message between the two hosts, sent in idle flits.
    Idle(u64),
}

/// The invariant CRC of `packet`: a CRC-32 in which the fields that switches and routers may
/// change count as all ones.
pub fn icrc(packet: &[u8]) -> [u8; ICRC_LEN] {
    let mut rest = packet;
    let mut crc = crc32fast::Hasher::new();
    if let Some(common) = Common::take(&mut rest) {
        let mut masked = [0; Lrh::LEN + Grh::LEN + Bth::LEN];
        let masked = &mut masked[..packet.len() - rest.len()];
        masked.copy_from_slice(&packet[..masked.len()]);
        match common.grh {
            Some(grh) => {
                masked[..Lrh::LEN].fill(u8::MAX);
                Grh {
                    traffic_class: u8::MAX,
                    flow_label: u32::MAX,
                    hop_limit: u8::MAX,
                    ..grh
                }
                .emit(&mut masked[Lrh::LEN..]);
            }
            None => masked[0] |= Vl::MANAGEMENT.get() << 4,
        }
        masked[common.bth_offset() + Bth::CONGESTION_BYTE] = u8::MAX;
        crc.update(masked);
    } else {
        rest = packet;
    }
    crc.update(rest);
    crc.finalize().to_le_bytes()
}
