// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An HFI as an InfiniBand CA with one port.
//!
//! InfiniBand has neither 3X nor 12.5 Gb/s: they are shown as 2X and as FDR.

use super::{Agent, PORT};
use crate::{
    config::{Config, VlArb},
    hardware::{Hardware, LinkStatus},
    ib::{self, Counts, ManagedNode, PortUpdate, Priority, Table},
    link_state::Failed,
    m_key::{MKey, Violations},
    table,
};
use core::time::Duration;
use rhfi_counters::{Counter, Waits};
use rhfi_transport::{SlScVlMap, PKEY_TBL_LEN};
use rhfi_wire::{
    mad::{
        opa,
        smp::{speed, width, NodeInfo, NodeType, PortInfo},
    },
    PhysState, Sc, Sl, Speed, Vl, Width,
};

/// The bits in an entry of the P_Key and VL arbitration tables, and of the SL-to-VL table.
const ENTRY_BITS: usize = u16::BITS as usize;
const VL_BITS: usize = 4;

/// Pairs of an InfiniBand bit and the Omni-Path bits that it stands for.
type Translation = [(u8, u8)];

const WIDTHS: &Translation = &[
    (width::X1, Width::X1.bit()),
    (width::X2, Width::X2.bit() | Width::X3.bit()),
    (width::X4, Width::X4.bit()),
];
const SPEEDS: &Translation = &[
    (speed::FDR, Speed::Gbps12_5.raw()),
    (speed::EDR, Speed::Gbps25.raw()),
];

fn to_ib(translation: &Translation, opa_mask: u8) -> u8 {
    let pairs = translation.iter().filter(|(_, opa)| opa_mask & opa != 0);
    pairs.fold(0, |mask, (ib, _)| mask | ib)
}

fn to_opa(translation: &Translation, ib_mask: u8) -> u8 {
    let pairs = translation.iter().filter(|(ib, _)| ib_mask & ib != 0);
    pairs.fold(0, |mask, (_, opa)| mask | opa)
}

impl LinkStatus {
    /// LinkWidthActive, as a bit of InfiniBand's [`width`].
    pub fn infiniband_width(&self) -> u8 {
        to_ib(WIDTHS, self.rate.width.bit())
    }
}

impl Config {
    /// InfiniBand's PortInfo:VLCap.
    pub const VL_CAP: u8 = ib::vl_code(Vl::DATA_VLS);
}

/// The HFI's counter behind one of InfiniBand's, if it has one (hfi1 `pma_get_ib_portcounters`).
fn hfi_counter(counter: ib::Counter) -> Option<Counter> {
    use ib::Counter::*;
    Some(match counter {
        SymbolErrors | LinkErrorRecoveries | RcvSwitchRelayErrors | LocalLinkIntegrityErrors => {
            return None
        }
        LinkDowned => Counter::LinkDowns,
        RcvErrors => Counter::RcvErrors,
        RcvRemotePhysicalErrors => Counter::RcvRemoteErrors,
        XmitDiscards => Counter::XmitDiscards,
        XmitConstraintErrors => Counter::XmitConstraintErrors,
        RcvConstraintErrors => Counter::RcvConstraintErrors,
        ExcessiveBufferOverruns => Counter::BufferOverruns,
        Vl15Dropped => Counter::Vl15Dropped,
        XmitData => Counter::XmitDwords,
        RcvData => Counter::RcvDwords,
        XmitPkts => Counter::XmitPackets,
        RcvPkts => Counter::RcvPackets,
        UnicastXmitPkts => Counter::XmitUnicast,
        UnicastRcvPkts => Counter::RcvUnicast,
        MulticastXmitPkts => Counter::XmitMulticast,
        MulticastRcvPkts => Counter::RcvMulticast,
    })
}

/// The agent's state together with its port, for the time of one MAD.
pub(super) struct HfiNode<'a, H> {
    pub(super) agent: &'a mut Agent,
    pub(super) port: &'a mut H,
}

impl<H: Hardware> ManagedNode for HfiNode<'_, H> {
    const ALL_PORT_SELECT: bool = false;

    fn now(&self) -> Duration {
        self.port.now()
    }

    fn node_info(&self) -> NodeInfo {
        let node = &self.agent.node;
        NodeInfo {
            // The highest that the port knows, which is how Omni-Path's tools recognise it.
            base_version: opa::VERSION,
            class_version: opa::VERSION,
            node_type: NodeType::Adapter.raw(),
            ports: PORT,
            system_guid: node.guid,
            node_guid: node.guid,
            port_guid: node.guid,
            partitions: PKEY_TBL_LEN as u16,
            device_id: node.device_id,
            revision: node.revision,
            local_port: PORT,
            vendor_id: node.vendor_id(),
        }
    }

    fn node_description(&self) -> &[u8] {
        &self.agent.node.description
    }

    fn port_info(&self, _port: u8) -> PortInfo {
        let (config, m_key, link) = (&self.agent.config, &self.agent.m_key, self.port.link());
        let params = &config.params;
        PortInfo {
            m_key: m_key.key,
            gid_prefix: params.gid.prefix,
            lid: params.lid,
            sm_lid: config.sm_lid,
            capabilities: config.capabilities,
            m_key_lease: m_key.lease,
            width_enabled: to_ib(WIDTHS, config.policy.widths),
            width_supported: to_ib(WIDTHS, Width::ANY),
            width_active: link.infiniband_width(),
            speed_supported: speed::UP_TO_QDR,
            state: link.state.raw(),
            phys_state: link.phys.raw(),
            down_default: PhysState::Polling.raw(),
            m_key_protection: m_key.protection,
            lmc: params.lmc,
            speed_active: speed::QDR,
            speed_enabled: speed::UP_TO_QDR,
            neighbor_mtu: params.mtu().raw(),
            sm_sl: config.sm_sl,
            vl_cap: Config::VL_CAP,
            vl_high_limit: config.arbitration.high_limit,
            vl_high_cap: VlArb::ENTRIES as u8,
            vl_low_cap: VlArb::ENTRIES as u8,
            mtu_cap: Config::MAX_MTU.raw(),
            operational_vls: ib::vl_code(params.operational_vls),
            m_key_violations: config.violations.m_key,
            p_key_violations: config.violations.p_key,
            q_key_violations: config.violations.q_key,
            guid_cap: 1,
            subnet_timeout: config.subnet_timeout,
            response_time: ib::RESP_TIME_VALUE,
            phy_error_limit: config.local_phy_errors,
            overrun_limit: config.overrun_errors,
            capabilities2: Config::CAPABILITIES2,
            extended_speed_active: to_ib(SPEEDS, link.rate.speed.raw()),
            extended_speed_supported: to_ib(SPEEDS, Speed::ANY),
            extended_speed_enabled: to_ib(SPEEDS, config.policy.speeds),
            ..PortInfo::default()
        }
    }

    /// The link has only extended speeds. So LinkSpeedEnabled has no effect, and disabling the
    /// extended speeds leaves the slowest.
    fn set_port_info(&mut self, _port: u8, update: &PortUpdate) -> Result<(), Failed> {
        if let Some(request) = update.link {
            self.port.request(request)?;
        }
        let config = &mut self.agent.config;
        if let Some(widths) = update.width_enabled {
            config.policy.widths = to_opa(WIDTHS, widths);
        }
        match update.speed_ext_enabled {
            Some(speed::EXTENDED_DISABLED) => config.policy.speeds = Speed::Gbps12_5.raw(),
            Some(speeds) => config.policy.speeds = to_opa(SPEEDS, speeds),
            None => {}
        }
        if let Some(code) = update.operational_vls {
            config.params.operational_vls = ib::data_vls(code);
        }
        config.set_mtus([Some(update.neighbor_mtu.into()); Vl::COUNT]);
        config.params.omni_path = false;
        config.arbitration.high_limit = update.vl_high_limit;
        config.local_phy_errors = update.local_phy_errors;
        config.overrun_errors = update.overrun_errors;
        if let Some(update) = &update.end_port {
            config.params.gid.prefix = update.gid_prefix;
            config.params.lid = update.lid;
            config.params.lmc = update.lmc;
            config.sm_lid = update.sm_lid;
            config.sm_sl = update.sm_sl;
            config.subnet_timeout = update.subnet_timeout;
            self.agent.client_reregister |= update.client_reregister;
        }
        Ok(())
    }

    fn m_key(&mut self, _port: u8) -> (&mut MKey, &mut Violations) {
        (&mut self.agent.m_key, &mut self.agent.config.violations)
    }

    fn table(&self, table: Table, data: &mut [u8]) {
        let config = &self.agent.config;
        match table {
            Table::PKey { .. } => table::emit(&config.params.pkeys, ENTRY_BITS, data),
            Table::SlToVl { .. } => {
                let map = &config.params.channels;
                table::emit(&map.of_level.map(|sc| map.sc_to_vl(sc)), VL_BITS, data);
            }
            Table::VlArb { priority, .. } => match priority {
                Priority::Low => table::emit(&config.arbitration.low, ENTRY_BITS, data),
                Priority::High => table::emit(&config.arbitration.high, ENTRY_BITS, data),
            },
        }
    }

    fn set_table(&mut self, table: Table, data: &[u8]) {
        let config = &mut self.agent.config;
        match table {
            Table::PKey { .. } => table::parse(&mut config.params.pkeys, ENTRY_BITS, data),
            // Each SC is the VL of its number again, whatever an Omni-Path FM had made of it.
            Table::SlToVl { .. } => {
                let mut vls = [Vl::default(); Sl::COUNT];
                table::parse(&mut vls, VL_BITS, data);
                let map = &mut config.params.channels;
                *map = SlScVlMap::default();
                for (sc, vl) in map.of_level.iter_mut().zip(vls) {
                    *sc = Sc::join(vl, false);
                }
                config.neighbor_lanes = map.lanes;
            }
            Table::VlArb { priority, .. } => match priority {
                Priority::Low => table::parse(&mut config.arbitration.low, ENTRY_BITS, data),
                Priority::High => table::parse(&mut config.arbitration.high, ENTRY_BITS, data),
            },
        }
    }

    fn counters(&mut self, _port: u8, clear: impl Iterator<Item = ib::Counter>) -> Counts {
        let (totals, cleared_at) = (self.port.totals(None), &mut self.agent.cleared_at);
        for counter in clear.filter_map(hfi_counter) {
            cleared_at[counter] = totals[counter];
        }
        Counts::from_fn(|counter| {
            hfi_counter(counter).map_or(0, |it| totals[it].saturating_sub(cleared_at[it]))
        })
    }

    fn xmit_wait(&mut self, _port: u8) -> Waits {
        self.port.xmit_wait()
    }

    fn clear_xmit_wait(&mut self, _port: u8, total: bool, vl_mask: u32) {
        self.port.clear_xmit_wait(total, vl_mask);
    }
}
