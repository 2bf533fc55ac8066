// SPDX-License-Identifier: GPL-2.0

//! The adapter as ib_core sees it.

use crate::{
    counters,
    device::Hfi,
    moderation::Cq,
    qp::{self, Qp},
    receive::Receivers,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{DeviceAttr, Mad, MadOutcome, PortAttr, QpKind, NODE_DESC_LEN};
use rhfi_mgmt::{Config, Source, Verdict};
use rhfi_transport::PKEYS;
use rhfi_wire::{Lid, Qpn, Speed};

impl rdma::Driver for Hfi {
    type Cq = Cq;
    type Module = crate::LocalModule;

    /// `RDMA_DRIVER_HFI1`, and the interface of its provider.
    const ID: u32 = 15;
    const ABI_VERSION: u32 = 2;
    const OMNI_PATH: bool = true;
    const COUNTERS: &'static [&'static CStr] = counters::NAMES;

    fn device_attr(&self) -> DeviceAttr {
        DeviceAttr {
            guid: self.node.guid.get(),
            description: self.node.description,
            vendor_id: self.node.vendor_id(),
            part_id: self.node.device_id.into(),
            revision: self.node.revision,
            firmware: self.firmware_version,
            vectors: self.receivers.vectors() as u32,
            pkeys: PKEYS as u16,
            max_pd: 1 << 16,
            max_ah: 1 << 16,
            max_cq: 2 * qp::LIMIT,
            max_cqe: 1 << 20,
            max_qp: qp::LIMIT,
            max_qp_wr: 1 << 14,
        }
    }

    fn set_node_description(self: &Arc<Self>, text: &[u8; NODE_DESC_LEN]) {
        self.with_port(|port| port.agent.node.description = *text);
    }

    fn port_attr(&self) -> PortAttr {
        let port = &mut *self.port.lock();
        port.collect_violations(self);
        let (endpoint, link, config) = (port.endpoint(), port.link.status(), &port.agent.config);
        PortAttr {
            state: link.state.raw(),
            phys_state: link.phys.raw(),
            gid_prefix: endpoint.gid.prefix,
            lid: endpoint.lid.get(),
            lmc: endpoint.lmc,
            sm_lid: config.sm_lid.get(),
            sm_sl: config.sm_sl.get(),
            subnet_timeout: config.subnet_timeout,
            capabilities: config.capabilities,
            capabilities2: Config::CAPABILITIES2,
            max_mtu: Config::MAX_MTU.raw(),
            active_mtu: endpoint.mtu().raw(),
            vl_cap: Config::VL_CAP,
            active_width: link.infiniband_width(),
            full_speed: link.rate.speed == Speed::Gbps25,
            pkey_violations: config.violations.p_key,
            qkey_violations: config.violations.q_key,
        }
    }

    fn modify_capabilities(self: &Arc<Self>, set: u32, clear: u32) {
        self.with_port(|port| {
            port.agent.config.capabilities = (port.agent.config.capabilities | set) & !clear
        });
    }

    fn pkey(&self, index: u16) -> Option<u16> {
        self.endpoint
            .lock()
            .pkeys
            .get(usize::from(index))
            .map(|pkey| pkey.get())
    }

    fn read_counters(&self, values: &mut [u64]) {
        let counts = self
            .port
            .lock()
            .link
            .counters
            .named(&self.chip, &self.counts);
        values
            .iter_mut()
            .zip(counts)
            .for_each(|(value, count)| *value = count);
    }

    fn process_mad(self: &Arc<Self>, mad: Mad<'_>) -> MadOutcome {
        let source = Source {
            slid: Lid::new(mad.source.map_or(0, |source| source.slid as u16)),
            pkey_index: mad.source.map_or(0, |source| source.pkey_index),
            trusted: mad.trusted,
        };
        let verdict = self.with_port(|port| {
            let (agent, mut access) = port.split(self);
            agent.process(&mut access, &source, mad.request, mad.reply)
        });
        match verdict {
            Verdict::Reply { len, pkey_index } => MadOutcome::Reply { len, pkey_index },
            Verdict::Drop => MadOutcome::Drop,
            Verdict::Pass => MadOutcome::Pass,
        }
    }

    fn create_cq(&self, vector: u32) -> Result<Cq> {
        self.moderator.add(vector)
    }

    fn moderate_cq(&self, cq: &Cq, count: u16, micros: u16) {
        self.moderator.modify(self, cq, count, micros);
    }

    fn destroy_cq(&self, cq: &Cq) {
        self.moderator.remove(cq);
    }

    fn create_qp(
        &self,
        kind: QpKind,
        recv_cq: &Cq,
        create: impl FnOnce(u32) -> Result<Arc<Qp>>,
    ) -> Result<Arc<Qp>> {
        let fixed = match kind {
            QpKind::Smi => Some(Qpn::SMI),
            QpKind::Gsi => Some(Qpn::GSI),
            QpKind::Ud => None,
        };
        // The number decides which context gets the packets, and so which vector interrupts.
        let on_vector = |qpn| self.receivers.of_qp(qpn) == Receivers::of_vector(recv_cq.vector);
        self.qps.insert(fixed, on_vector, |number| {
            let qp = create(number)?;
            self.moderator
                .connect(self, self.receivers.of_qp(Qpn::new(number)), recv_cq)?;
            Ok(qp)
        })
    }

    fn destroy_qp(&self, qp: &Qp) {
        let qpn = Qpn::new(qp.number());
        self.qps.remove(qpn);
        self.moderator
            .disconnect(self, self.receivers.of_qp(qpn), qp.recv_cq());
    }

    fn doorbell(&self, qp: &Qp) {
        self.send(qp);
    }
}
