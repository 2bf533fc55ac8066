// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a node is, and what its port has been told.

use crate::LinkStatus;
use rhfi_transport::{Endpoint, PKEYS};
use rhfi_wire::{
    mad::smp::{self, capability},
    Gid, Guid, Lid, Mtu, PKey, PortState, Sl, Speed, Vl, Width,
};

/// The identity of a node.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// The GUID of the node, of its port and of its system image.
    pub guid: Guid,
    /// The vendor's number for the device.
    pub device_id: u16,
    /// The revision of the device.
    pub revision: u32,
    /// Free text, filled up with zeros.
    pub description: [u8; smp::DATA_LEN],
}

impl Node {
    /// The vendor, which is the top of the GUID.
    pub const fn vendor_id(&self) -> u32 {
        (self.guid.get() >> 40) as u32
    }
}

/// The rates that a link may train to, as masks of [`Width::bit`] and [`Speed::raw`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkPolicy {
    /// The widths.
    pub widths: u8,
    /// The speeds.
    pub speeds: u8,
}

/// A lane's turn in an arbitration table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArbitrationEntry {
    /// The lane.
    pub vl: Vl,
    /// How much it may send, in units of 64 bytes.
    pub weight: u8,
}

/// How the data lanes share the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arbitration {
    /// The turns of low priority.
    pub low: [ArbitrationEntry; Self::ENTRIES],
    /// The turns of high priority.
    pub high: [ArbitrationEntry; Self::ENTRIES],
    /// How much high priority may send before low priority has a turn, in units of 4 KiB.
    pub high_limit: u8,
}

impl Arbitration {
    /// The length of each table.
    pub const ENTRIES: usize = 16;
}

/// Packets refused for their keys. Each count stops at its largest value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Violations {
    /// Wrong management keys.
    pub m_key: u16,
    /// Wrong partition keys.
    pub p_key: u16,
    /// Wrong queue keys.
    pub q_key: u16,
}

/// The settings of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// What the transport works with. Its state is not kept up; see [`Self::endpoint`].
    pub(crate) endpoint: Endpoint,
    /// The address of the subnet manager.
    pub sm_lid: Lid,
    /// The service level that reaches it.
    pub sm_sl: Sl,
    /// The longest way through the subnet takes 4.096 µs times two to this power.
    pub subnet_timeout: u8,
    /// Bits of [`capability`].
    pub capabilities: u32,
    /// Applies from the next training on.
    pub policy: LinkPolicy,
    /// How the data lanes share the link.
    pub arbitration: Arbitration,
    /// Packets refused for their keys.
    pub violations: Violations,
    pub(crate) phy_error_limit: u8,
    pub(crate) overrun_limit: u8,
}

impl Config {
    /// The largest payload that the port supports.
    pub const MAX_MTU: Mtu = Mtu::Bytes4096;

    /// Bits of the second capability mask.
    pub const CAPABILITIES2: u16 = capability::WIDTH_2X;

    pub(crate) fn new(guid: Guid) -> Self {
        const FAIR_WEIGHT: u8 = (Config::MAX_MTU.bytes() / 64) as u8;
        let data_lane = |index: usize| Vl::new((index % Vl::DATA_LANES as usize) as u8);

        Self {
            endpoint: Endpoint {
                state: PortState::Down,
                lid: Lid::default(),
                lmc: 0,
                gid: Gid {
                    prefix: Gid::DEFAULT_PREFIX,
                    guid,
                },
                pkeys: core::array::from_fn::<_, PKEYS, _>(|index| match index {
                    0 => PKey::DEFAULT,
                    _ => PKey::default(),
                }),
                lanes: core::array::from_fn(data_lane),
                operational_vls: Vl::DATA_LANES,
                mtu: Self::MAX_MTU,
            },
            sm_lid: Lid::default(),
            sm_sl: Sl::default(),
            subnet_timeout: 0,
            capabilities: capability::SL_MAPPING
                | capability::SYSTEM_GUID
                | capability::EXTENDED_SPEEDS
                | capability::MASK2
                | capability::CLIENT_REREGISTER,
            policy: LinkPolicy {
                widths: Width::ANY,
                speeds: Speed::ANY,
            },
            arbitration: Arbitration {
                low: core::array::from_fn(|index| ArbitrationEntry {
                    vl: data_lane(index),
                    weight: FAIR_WEIGHT,
                }),
                high: Default::default(),
                high_limit: 0,
            },
            violations: Violations::default(),
            phy_error_limit: 0,
            overrun_limit: 0,
        }
    }

    /// What the transport needs to know of the port while its link is as `link` says.
    pub fn endpoint(&self, link: &LinkStatus) -> Endpoint {
        Endpoint {
            state: link.state,
            ..self.endpoint
        }
    }
}
