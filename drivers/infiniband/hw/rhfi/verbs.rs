// SPDX-License-Identifier: GPL-2.0

//! The adapter as ib_core sees it.

use crate::{
    counters,
    device::Hfi,
    moderation::Cq,
    multicast,
    qp::{self, Qp, Queues, State},
    sdma::Doorbells,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{DeviceAttr, Mad, MadOutcome, PortAttr, QpStatus, NODE_DESC_LEN};
use rhfi_mgmt::{Config, Source, Verdict};
use rhfi_transport::{GIDS, PKEYS};
use rhfi_verbs::{Change, QpState, Service};
use rhfi_wire::{Gid, Lid, Qpn, Speed};

/// About an eighth of a second, as a code of time. It is software that acknowledges.
const ACK_DELAY: u8 = 15;

/// Those of a queue pair's completion queues that arriving packets fill.
fn fed_queues(service: Service, [receives, sends]: [&Cq; 2]) -> (&Cq, Option<&Cq>) {
    (receives, (service == Service::Rc).then_some(sends))
}

impl rdma::Driver for Hfi {
    type Cq = Cq;
    type Qp = KBox<State>;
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
            gids: GIDS as u8,
            max_srq: 1 << 10,
            max_srq_wr: 1 << 17,
            max_mr: 1 << 16,
            max_memberships: multicast::LIMIT,
            ack_delay: ACK_DELAY,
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
            lid: endpoint.lid,
            lmc: endpoint.lmc,
            sm_lid: config.sm_lid,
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

    fn gid(&self, index: usize) -> Option<Gid> {
        self.endpoint.lock().gid(index)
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
            slid: mad.source.map_or(Lid::default(), |source| source.slid),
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
        service: Service,
        cqs: [&Cq; 2],
        adaptive: bool,
    ) -> Result<(Qpn, KBox<State>)> {
        let (receives, sends) = fed_queues(service, cqs);
        // The number decides which context gets the packets, and so which vector interrupts.
        let number = self.qps.reserve(service, |qpn| {
            self.receivers.of_qp(qpn) == self.receivers.of_vector(receives.vector, adaptive)
        })?;
        let context = self.receivers.of_qp(number);
        let created = State::new(self, number, service).and_then(|state| {
            self.moderator.connect(self, context, receives)?;
            let connected =
                sends.map_or(Ok(()), |sends| self.moderator.connect(self, context, sends));
            connected.inspect_err(|_| self.moderator.disconnect(self, context, receives))?;
            Ok((number, state))
        });
        created.inspect_err(|_| self.qps.remove(number))
    }

    fn add_qp(&self, qp: Arc<Qp>) {
        self.qps.insert(qp);
    }

    fn destroy_qp(&self, number: Qpn, service: Service, cqs: [&Cq; 2]) {
        let (receives, sends) = fed_queues(service, cqs);
        for cq in [Some(receives), sends].into_iter().flatten() {
            self.moderator
                .disconnect(self, self.receivers.of_qp(number), cq);
        }
        self.qps.remove(number);
    }

    fn qp_state(qp: &KBox<State>) -> QpState {
        qp.transport.state()
    }

    fn query_qp(&self, qp: &KBox<State>) -> QpStatus {
        let (transport, (send_psn, receive_psn)) = (&qp.transport, qp.transport.psns(&qp.port));
        QpStatus {
            state: transport.state(),
            draining: transport.is_draining(),
            attributes: *transport.attributes(),
            send_psn,
            receive_psn,
        }
    }

    fn modify_qp(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<State>, change: &Change) {
        qp.transport.modify(queues, change);
        self.doorbell(queues, qp);
    }

    fn doorbell(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<State>) {
        qp.run(self, queues, &mut Doorbells::new(self));
    }

    fn expire_qp(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<State>) {
        let doorbells = &mut Doorbells::new(self);
        qp.flow
            .engine()
            .into_iter()
            .for_each(|engine| self.watch(engine));
        qp.enter(self, queues, doorbells, |transport, cx| {
            transport.expire(cx)
        });
        qp.run(self, queues, doorbells);
    }

    fn attach(&self, qp: Qpn, gid: Gid, lid: Lid) -> Result {
        self.groups.attach(qp, gid, lid)
    }

    fn detach(&self, qp: Qpn, gid: Gid, lid: Lid) -> Result {
        self.groups.detach(qp, gid, lid)
    }

    fn fence(&self) {
        self.wait_for_sdma();
    }
}
