// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Omni-Path attributes PortInfo and PortStateInfo.
//!
//! A rule that cites nothing else is from hfi1 `__subn_set_opa_portinfo`, and the port's fixed
//! values are from `__subn_get_opa_portinfo`.

use crate::{
    agent::{Agent, PORT},
    config::{Config, LinkPolicy, VlArb},
    hardware::{Hardware, LinkStatus, MediaStatus},
    link_state::LinkRequest,
    request::{ensure, Request, RESP_TIME_VALUE},
};
use rhfi_bits::{write_be, Field};
use rhfi_wire::{
    mad::{
        opa::{media, modifier, LinkDownReason, PortInfo, PortStateInfo, PHYS_OFFLINE},
        smp::capability,
        Status,
    },
    Layout, Lid, OpaMtu, PhysState, PortState, Sl, Speed, Vl, Width,
};

/// In a Set of an Enabled mask: leave it as it is.
const NO_CHANGE: u16 = 0;
/// The same: enable all that is supported (`OPA_LINK_WIDTH_RESET_OLD`, `OPA_LINK_WIDTH_RESET`).
const ALL_SUPPORTED: [u16; 2] = [0xff, 0xffff];

/// PortLinkMode: Omni-Path.
const OMNI_PATH_MODE: u8 = 4;
/// PortPacketFormats: 9B and 16B.
const FORMATS: u16 = (1 << 1) | (1 << 3);
/// FlitControl: the flit distance mode.
const INTERLEAVE_MODE_1: u8 = 1;
/// CapabilityMask3: IsSharedSpaceSupported, for credits that the VLs share.
const SHARED_SPACE: u16 = 1 << 3;
/// The top bits of a LID that are ones in a multicast LID, and the further ones in a collective.
const MULTICAST_BITS: u8 = 4;
const COLLECTIVE_BITS: u8 = 1;
/// The link transfer packets (LTPs) that the replay buffer holds.
const REPLAY_DEPTH: u8 = 0x80;
/// LinkInitReason until the FM sets another.
const INIT_REASON_LINK_UP: u8 = 1;

/// The Enabled mask after a Set of `new`, which may have only supported bits.
fn enable(new: u16, supported: u8) -> Result<u8, Status> {
    let mask = if ALL_SUPPORTED.contains(&new) {
        supported.into()
    } else {
        new
    };
    u8::try_from(mask)
        .ok()
        .filter(|mask| mask & !supported == 0)
        .ok_or(Status::BadValue)
}

/// A LID or MasterSMLID: unicast, or zero for none.
fn unicast(lid: u32) -> Result<Lid, Status> {
    ensure(lid == 0 || Lid::new(lid).is_unicast()).map(|()| Lid::new(lid))
}

/// The part of [`PortInfo::neighbor_mtus`] for `vl`.
fn mtu_field(vl: Vl) -> Field<u8> {
    let low = u32::from(Vl::VL15.get().saturating_sub(vl.get())).saturating_mul(4);
    Field::new(low.saturating_add(3), low)
}

/// PortPhysicalState. InfiniBand has no Offline, and shows such a port as Polling.
fn phys_state(link: &LinkStatus, offline_reason: Option<u8>) -> u8 {
    match (link.phys, offline_reason) {
        (PhysState::Polling, Some(_)) => PHYS_OFFLINE,
        (phys, _) => phys.raw(),
    }
}

impl LinkPolicy {
    fn updated(mut self, info: &PortInfo) -> Result<Self, Status> {
        for (mask, new, supported) in [
            (&mut self.widths, info.width_enabled, Width::ANY),
            (&mut self.speeds, info.speed_enabled, Speed::ANY),
            (&mut self.crcs, info.crc_enabled.into(), Self::CRCS),
        ] {
            if new != NO_CHANGE {
                *mask = enable(new, supported)?;
            }
        }
        // In LinkWidthDowngrade.Enabled, zero is a value: it allows no downgrade.
        self.downgrades = enable(info.downgrade_enabled, Width::ANY)?;
        self.follow_neighbor = info.follow_neighbor;
        Ok(self)
    }
}

impl Config {
    /// The settings after a Set of `info`.
    fn updated_by_opa(mut self, info: &PortInfo) -> Result<Self, Status> {
        self.policy = self.policy.updated(info)?;
        // Each VL has its own NeighborMTU.
        let mut mtus = self.opa_mtus;
        for (mtu, vl) in mtus.iter_mut().zip(Vl::ALL) {
            let code = mtu_field(vl).get(info.neighbor_mtus);
            *mtu = OpaMtu::from_raw(code).filter(|&mtu| mtu <= self.opa_mtu_cap);
            ensure(mtu.is_some() || code == 0)?;
        }
        self.set_mtus(mtus);
        let params = &mut self.params;
        ensure(info.operational_vls <= Vl::DATA_VLS && usize::from(info.sm_sl) < Sl::COUNT)?;
        // OperationalVLs is a count, not a code as in InfiniBand, and zero is no change.
        if info.operational_vls != 0 {
            params.operational_vls = info.operational_vls;
        }
        params.gid.prefix = info.gid_prefix;
        params.lid = unicast(info.lid)?;
        params.lmc = info.lmc;
        params.omni_path = true;

        self.sm_lid = unicast(info.sm_lid)?;
        self.sm_sl = Sl::new(info.sm_sl);
        self.subnet_timeout = info.subnet_timeout;
        self.arbitration.high_limit = u8::try_from(info.vl_high_limit).unwrap_or(u8::MAX);
        (self.trap_qp, self.sa_qp) = (info.trap_qp, info.sa_qp);
        self.violations.reset(
            info.m_key_violations,
            info.p_key_violations,
            info.q_key_violations,
        );
        Ok(self)
    }
}

/// The fields of PortInfo that the FM sets and that last only until the link goes down.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::agent) struct LinkFlags {
    /// The [`LinkStatus::downs`] that this is about.
    downs: u64,
    /// IsSMConfigurationStarted.
    sm_config_started: bool,
    /// Whether the FM has cleared LinkDownReason, by setting it to zero.
    down_reason_cleared: bool,
    /// LinkInitReason. A Set of zero is no change.
    init_reason: Option<u8>,
}

impl Agent {
    /// Resets the flags if the link has gone down, and takes the modifier's StartSMConfiguration.
    fn update_link_flags(&mut self, link: &LinkStatus, request: &Request) {
        if self.link_flags.downs != link.downs {
            self.link_flags = LinkFlags {
                downs: link.downs,
                ..LinkFlags::default()
            };
        }
        self.link_flags.sm_config_started |= link.state == PortState::Init
            && modifier::START_CONFIGURATION.get(request.modifier.into());
    }

    /// Moves the port to the states of a Set. Armed needs IsSMConfigurationStarted, and Active
    /// needs NeighborNormal (hfi1 `set_port_states`).
    fn set_states(
        &self,
        port: &mut impl Hardware,
        state: u8,
        phys_state: u8,
    ) -> Result<(), Status> {
        let link = port.link();
        let Some(request) = LinkRequest::of(link.state, state, phys_state)? else {
            return Ok(());
        };
        ensure(match request {
            LinkRequest::Arm => self.link_flags.sm_config_started,
            LinkRequest::Activate => link.neighbor.is_some_and(|neighbor| neighbor.normal),
            LinkRequest::Poll | LinkRequest::Disable => true,
        })?;
        Ok(port.request(request)?)
    }

    fn states(&self, link: &LinkStatus) -> PortStateInfo {
        let while_up = |width: Width| link.neighbor.map_or(0, |_| width.bit().into());
        PortStateInfo {
            led: self.config.led,
            configuration_started: self.link_flags.sm_config_started,
            neighbor_normal: link.neighbor.is_some_and(|neighbor| neighbor.normal),
            phys_state: link.phys.raw(),
            state: link.state.raw(),
            tx_width: while_up(link.rate.width),
            rx_width: while_up(link.rx_width),
        }
    }

    pub(super) fn port_state_info(
        &mut self,
        port: &mut impl Hardware,
        request: &Request,
        data: &mut [u8],
    ) -> Result<(), Status> {
        self.update_link_flags(&port.link(), request);
        let wanted = PortStateInfo::parse(data).filter(|_| request.set);
        let result = wanted.map_or(Ok(()), |info| {
            self.set_states(port, info.state, info.phys_state)
        });
        let (mut info, reason) = (self.states(&port.link()), port.media().offline_reason);
        info.phys_state = phys_state(&port.link(), reason);
        info.emit(data);
        write_be(
            data,
            media::STATE_OFFLINE_REASON,
            media::BITS,
            reason.unwrap_or(0),
        );
        result
    }

    pub(super) fn opa_port_info(
        &mut self,
        port: &mut impl Hardware,
        request: &Request,
        data: &mut [u8],
    ) -> Result<(), Status> {
        self.update_link_flags(&port.link(), request);
        let wanted = PortInfo::parse(data).filter(|_| request.set);
        let result = wanted
            .as_ref()
            .map_or(Ok(()), |info| self.set_opa_port_info(port, info));

        let mut info = self.get_opa_port_info(&port.link());
        // IBA o14-12.2.1.
        info.client_reregister =
            result.is_ok() && wanted.is_some_and(|info| info.client_reregister);
        if !request.show_m_key {
            info.m_key = 0;
        }
        let MediaStatus {
            port_type,
            offline_reason,
        } = port.media();
        info.phys_state = phys_state(&port.link(), offline_reason);
        info.emit(data);
        write_be(data, media::PORT_TYPE, media::BITS, port_type);
        write_be(
            data,
            media::OFFLINE_REASON,
            media::BITS,
            offline_reason.unwrap_or(0),
        );
        result
    }

    /// Applies all of `info`, or nothing if any of it is invalid.
    fn set_opa_port_info(
        &mut self,
        port: &mut impl Hardware,
        info: &PortInfo,
    ) -> Result<(), Status> {
        let config = self.config.updated_by_opa(info)?;
        // A port that is Armed or Active cannot do without a LID.
        ensure(info.lid != 0 || port.link().state <= PortState::Init)?;
        self.set_states(port, info.state, info.phys_state)?;

        self.config = config;
        self.m_key
            .set(info.m_key, info.m_key_protection, info.m_key_lease);
        self.client_reregister |= info.client_reregister;
        self.link_flags.down_reason_cleared |= info.down_reason == 0;
        if info.init_reason != 0 {
            self.link_flags.init_reason = Some(info.init_reason);
        }
        Ok(())
    }

    fn get_opa_port_info(&self, link: &LinkStatus) -> PortInfo {
        let (config, credits, states) = (&self.config, &self.node.capacity, self.states(link));
        let (params, policy, neighbor) = (
            &config.params,
            &config.policy,
            link.neighbor.unwrap_or_default(),
        );
        let while_up = |bit: u8| link.neighbor.map_or(0, |_| bit);
        let opa_params = config.opa_endpoint(link);
        let mtu = |vl| mtu_field(vl).put(opa_params.opa_vl_mtu(vl).map_or(0, OpaMtu::raw));
        PortInfo {
            lid: params.lid.get(),
            vl_cap: Vl::DATA_VLS,
            vl_high_limit: config.arbitration.high_limit.into(),
            vl_high_cap: VlArb::ENTRIES as u8,
            vl_low_cap: VlArb::ENTRIES as u8,
            led: states.led,
            configuration_started: states.configuration_started,
            neighbor_normal: states.neighbor_normal,
            phys_state: states.phys_state,
            state: states.state,
            collective_bits: COLLECTIVE_BITS,
            multicast_bits: MULTICAST_BITS,
            m_key_protection: self.m_key.protection,
            lmc: params.lmc,
            sm_sl: config.sm_sl.get(),
            init_reason: self.link_flags.init_reason.unwrap_or(INIT_REASON_LINK_UP),
            enforce_inbound: true,
            enforce_outbound: true,
            operational_vls: params.operational_vls,
            m_key_violations: config.violations.m_key,
            p_key_violations: config.violations.p_key,
            q_key_violations: config.violations.q_key,
            trap_qp: config.trap_qp,
            sa_qp: config.sa_qp,
            neighbor_port: neighbor.port,
            down_reason: link
                .down_reason
                .filter(|_| !self.link_flags.down_reason_cleared)
                .map_or(0, LinkDownReason::raw),
            client_reregister: false,
            subnet_timeout: config.subnet_timeout,
            speed_supported: Speed::ANY.into(),
            speed_enabled: policy.speeds.into(),
            speed_active: while_up(link.rate.speed.raw()).into(),
            width_supported: Width::ANY.into(),
            width_enabled: policy.widths.into(),
            width_active: while_up(link.trained_width.bit()).into(),
            downgrade_supported: Width::ANY.into(),
            downgrade_enabled: policy.downgrades.into(),
            tx_width: states.tx_width,
            rx_width: states.rx_width,
            mode_supported: OMNI_PATH_MODE,
            mode_enabled: OMNI_PATH_MODE,
            mode_active: OMNI_PATH_MODE,
            crc_supported: LinkPolicy::CRCS,
            crc_enabled: policy.crcs,
            crc_active: while_up(link.crc),
            follow_neighbor: policy.follow_neighbor,
            formats_supported: FORMATS,
            formats_enabled: FORMATS,
            interleave_supported: INTERLEAVE_MODE_1,
            interleave_enabled: INTERLEAVE_MODE_1,
            m_key_lease: self.m_key.lease,
            vl15_credits: credits.vl15_credits,
            credit_unit: credits.credit_unit,
            allocation_unit: credits.allocation_unit,
            sm_lid: config.sm_lid.get(),
            m_key: self.m_key.key,
            gid_prefix: params.gid.prefix,
            neighbor_mtus: Vl::ALL.into_iter().fold(0, |all, vl| all | mtu(vl)),
            neighbor_guid: neighbor.guid,
            capabilities: config.capabilities & !capability::INFINIBAND_ONLY,
            capabilities3: SHARED_SPACE,
            buffer_credits: credits.credits,
            replay_depth: REPLAY_DEPTH,
            management_allowed: neighbor.allows_management,
            neighbor_unauthenticated: neighbor.unauthenticated,
            neighbor_type: neighbor.node_type,
            mtu_cap: config.opa_mtu_cap.raw(),
            response_time: RESP_TIME_VALUE,
            local_port: PORT,
        }
    }
}
