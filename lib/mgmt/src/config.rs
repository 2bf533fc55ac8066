// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An HFI's identity, and what the SM has set of its port.

use crate::{buffers::LinkCredits, hardware::LinkStatus, m_key::Violations};
use rhfi_bits::Bits;
use rhfi_transport::{OpaPortParams, PortParams, SlScVlMap, PKEY_TBL_LEN};
use rhfi_wire::{
    mad::{
        opa::crc,
        smp::{self, capability},
    },
    Gid, Guid, Lid, Mtu, OpaMtu, PKey, PortState, Sc, Sl, Speed, Vl, Width,
};

/// What NodeInfo and NodeDescription say of an HFI.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// NodeGUID, which is also PortGUID and SystemImageGUID.
    pub guid: Guid,
    /// DeviceID.
    pub device_id: u16,
    /// Revision.
    pub revision: u32,
    /// The link credits of the port's receive buffer.
    pub capacity: LinkCredits,
    /// NodeDescription, padded with zeros.
    pub description: [u8; smp::DATA_LEN],
}

impl Node {
    /// VendorID: the OUI at the top of the GUID.
    pub const fn vendor_id(&self) -> u32 {
        (self.guid.get() >> 40) as u32
    }

    /// The NodeDescription "HOST DEVICE", which rdma-ndd sets by default. The host's name loses its
    /// domain, and as much more as `device` needs to fit.
    pub fn description_of(host: &[u8], device: &[u8]) -> [u8; smp::DATA_LEN] {
        // One byte is for the space, and one for a NUL, without which some tools read on.
        let room = (smp::DATA_LEN - 2).saturating_sub(device.len());
        let host = host.iter().take_while(|&&byte| byte != b'.').take(room);
        let mut text = host.chain(b" ").chain(device).take(smp::DATA_LEN - 1);
        core::array::from_fn(|_| text.next().copied().unwrap_or(0))
    }
}

/// The Enabled fields of PortInfo. Masks are of [`Width::bit`], [`Speed::raw`] and [`crc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkPolicy {
    /// LinkWidth.Enabled: the widths that the link may train to.
    pub widths: u8,
    /// LinkSpeed.Enabled.
    pub speeds: u8,
    /// PortLTPCRCMode.Enabled.
    pub crcs: u8,
    /// LinkWidthDowngrade.Enabled: the widths at which a running link may stay up. With none, it
    /// must keep the width that it trained to.
    pub downgrades: u8,
    /// IsActiveOptimizeEnabled: whether an Armed port becomes Active when its neighbor does.
    #[doc(alias = "active_optimize")]
    pub follow_neighbor: bool,
}

impl LinkPolicy {
    /// PortLTPCRCMode.Supported.
    pub(crate) const CRCS: u8 = crc::BITS_14 | crc::BITS_16 | crc::BITS_48;

    /// Whether a link may stay up at its transmit and receive widths (hfi1 chip.c
    /// `apply_link_downgrade_policy`).
    pub fn allows(&self, link: &LinkStatus) -> bool {
        let allowed = if self.downgrades == 0 {
            link.trained_width.bit()
        } else {
            self.downgrades
        };
        [link.rate.width, link.rx_width]
            .iter()
            .all(|width| allowed & width.bit() != 0)
    }
}

/// An entry of a VL arbitration table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VlArbEntry {
    /// The VL.
    pub vl: Vl,
    /// How much it may send in its turn, in units of 64 bytes.
    pub weight: u8,
}

impl Bits for VlArbEntry {
    fn from_bits(bits: u64) -> Self {
        Self {
            vl: Vl::from_bits(bits >> u8::BITS),
            weight: u8::from_bits(bits),
        }
    }

    fn to_bits(self) -> u64 {
        (self.vl.to_bits() << u8::BITS) | self.weight.to_bits()
    }
}

/// The VL arbitration tables, by which the data VLs share the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VlArb {
    /// The low-priority table.
    pub low: [VlArbEntry; Self::ENTRIES],
    /// The high-priority table.
    pub high: [VlArbEntry; Self::ENTRIES],
    /// VLHighLimit: how much high priority may send before low has a turn, in units of 4 KiB.
    pub high_limit: u8,
}

impl VlArb {
    /// VLArbitrationLowCap and VLArbitrationHighCap: the length of each table.
    pub const ENTRIES: usize = 16;
}

/// What the SM has set of a port: PortInfo and the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// The part that the transport needs. Its PortState is not kept up; see [`Self::endpoint`].
    pub(crate) params: PortParams,
    /// The MTUs of `params`, not cut to 4096. See [`Self::set_mtus`].
    pub(crate) opa_mtus: [Option<OpaMtu>; Vl::COUNT],
    /// The MTUCap that an Omni-Path SM is told. It is 4096 unless the driver raises it.
    pub opa_mtu_cap: OpaMtu,
    /// MasterSMLID.
    pub sm_lid: Lid,
    /// MasterSMSL.
    pub sm_sl: Sl,
    /// SubnetTimeOut: a packet crosses the subnet within 4.096 µs times two to this power.
    pub subnet_timeout: u8,
    /// CapabilityMask: bits of [`capability`].
    pub capabilities: u32,
    /// The enabled widths, speeds and CRC modes.
    pub policy: LinkPolicy,
    /// The VL arbitration tables.
    pub arbitration: VlArb,
    /// The M_Key, P_Key and Q_Key violation counters.
    pub violations: Violations,
    /// SCtoVLnt: the VL that the neighbor sends each SC on.
    #[doc(alias = "sc_to_vlnt")]
    pub neighbor_lanes: [Vl; Sc::COUNT],
    /// LedInfo: whether the port's LED is beaconing.
    pub led: bool,
    pub(crate) trap_qp: u32,
    pub(crate) sa_qp: u32,
    pub(crate) local_phy_errors: u8,
    pub(crate) overrun_errors: u8,
}

impl Config {
    /// The MTUCap that an InfiniBand SM is told.
    pub const MAX_MTU: Mtu = Mtu::Bytes4096;

    /// CapabilityMask2.
    pub const CAPABILITIES2: u16 = capability::WIDTH_2X;

    pub(crate) fn new(guid: Guid) -> Self {
        const FAIR_WEIGHT: u8 = (Config::MAX_MTU.bytes() / 64) as u8;
        let data_vl = |index: usize| Vl::new(index as u8 % Vl::DATA_VLS);

        Self {
            params: PortParams {
                state: PortState::Down,
                omni_path: false,
                lid: Lid::default(),
                lmc: 0,
                gid: Gid {
                    prefix: Gid::DEFAULT_PREFIX,
                    guid,
                },
                pkeys: core::array::from_fn::<_, PKEY_TBL_LEN, _>(|index| match index {
                    0 => PKey::DEFAULT,
                    // Omni-Path's tools take a port without this P_Key for InfiniBand's.
                    1 => PKey::LIMITED_DEFAULT,
                    _ => PKey::default(),
                }),
                channels: SlScVlMap::default(),
                operational_vls: Vl::DATA_VLS,
                mtus: [Some(Self::MAX_MTU); Vl::COUNT],
            },
            opa_mtus: [Some(Self::MAX_MTU.into()); Vl::COUNT],
            opa_mtu_cap: Self::MAX_MTU.into(),
            sm_lid: Lid::default(),
            sm_sl: Sl::default(),
            subnet_timeout: 0,
            capabilities: capability::TRAPS
                | capability::MASK_NOTICE
                | capability::SL_MAPPING
                | capability::SYSTEM_GUID
                | capability::EXTENDED_SPEEDS
                | capability::MASK2
                | capability::CLIENT_REREGISTER,
            policy: LinkPolicy {
                widths: Width::ANY,
                speeds: Speed::ANY,
                crcs: LinkPolicy::CRCS,
                downgrades: Width::ANY,
                follow_neighbor: false,
            },
            arbitration: VlArb {
                low: core::array::from_fn(|index| VlArbEntry {
                    vl: data_vl(index),
                    weight: FAIR_WEIGHT,
                }),
                high: Default::default(),
                high_limit: 0,
            },
            violations: Violations::default(),
            neighbor_lanes: SlScVlMap::default().lanes,
            led: false,
            trap_qp: 0,
            sa_qp: 1,
            local_phy_errors: 0,
            overrun_errors: 0,
        }
    }

    /// The port's parameters for the transport, with the PortState of `link`.
    pub fn endpoint(&self, link: &LinkStatus) -> PortParams {
        PortParams {
            state: link.state,
            ..self.params
        }
    }

    /// As [`Self::endpoint`], for a driver that has raised [`Self::opa_mtu_cap`].
    pub fn opa_endpoint(&self, link: &LinkStatus) -> OpaPortParams {
        OpaPortParams::new(self.endpoint(link), self.opa_mtus)
    }

    /// Sets the NeighborMTU of each VL.
    pub(crate) fn set_mtus(&mut self, mtus: [Option<OpaMtu>; Vl::COUNT]) {
        self.opa_mtus = mtus;
        self.params = *OpaPortParams::new(self.params, mtus);
    }
}
