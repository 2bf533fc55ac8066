// SPDX-License-Identifier: GPL-2.0

//! The HFI as ib_core sees it.

use super::{
    data_path::DataPath,
    mcast::MAX_MCAST_QP_ATTACH,
    send::{QpPriv, Queues},
    sysfs,
    trace::trace_wq,
};
use crate::{
    hw::Chip,
    link::{Port, DEVICE_COUNTER_NAMES, PORT_COUNTER_NAMES},
    qpn::MAX_QP,
    rx::{Cq, CqProfile, Moderator, Rx},
    tx::{Doorbells, MAX_MTU},
};
use kernel::{prelude::*, sync::Arc};
use rdma::{DeviceAttr, Mad, MadOutcome, PortAttr, QpStatus, WqEvent, NODE_DESC_LEN};
use rhfi_mgmt::{Config, Source, Verdict};
use rhfi_trace::trace;
use rhfi_transport::{QpError, GID_TBL_LEN, PKEY_TBL_LEN};
use rhfi_verbs::{Budget, QpModify, QpState, QpType};
use rhfi_wire::{Gid, Lid, OpaMtu, PortState, Qpn, Sl, Speed, Vl};

/// 4.096 µs times two to this power, about an eighth of a second. It is software that sends ACKs.
const LOCAL_CA_ACK_DELAY: u8 = 15;

/// The parts of an HFI that verbs reach.
pub(crate) struct IbDevice {
    pub(crate) chip: Arc<Chip>,
    pub(crate) path: Arc<DataPath>,
    pub(crate) port: Arc<Port<DataPath>>,
    pub(crate) rx: Arc<Rx>,
    pub(crate) moderator: Arc<Moderator>,
    /// The 8051 firmware's major, minor and patch version.
    pub(crate) fw_ver: [u8; 3],
}

/// The CQs of a QP that arriving packets fill. On an RC QP, ACKs complete send WQEs.
fn moderated_cqs(qp_type: QpType, [recv_cq, send_cq]: [&Cq; 2]) -> (&Cq, Option<&Cq>) {
    (recv_cq, (qp_type == QpType::Rc).then_some(send_cq))
}

impl rdma::Driver for IbDevice {
    type Cq = Cq;
    type Qp = KBox<QpPriv>;
    type Module = crate::LocalModule;

    /// `RDMA_DRIVER_HFI1`, so that rdma-core's hfi1verbs provider serves the device.
    const ID: u32 = 15;
    const ABI_VERSION: u32 = 2;
    const OMNI_PATH: bool = true;
    const OPA_MTU: Option<OpaMtu> = Some(MAX_MTU);
    const COUNTERS: &'static [&'static CStr] = PORT_COUNTER_NAMES;
    const DEVICE_COUNTERS: &'static [&'static CStr] = DEVICE_COUNTER_NAMES;
    const DEVICE_ATTRS: &'static [&'static CStr] = sysfs::DEVICE_ATTRS;
    const PORT_TABLES: &'static [rdma::PortTable] = sysfs::PORT_TABLES;

    fn device_attr(&self) -> DeviceAttr {
        let node = self.port.query(|port| *port.node());
        DeviceAttr {
            guid: node.guid.get(),
            description: node.description,
            vendor_id: node.vendor_id(),
            part_id: node.device_id.into(),
            revision: node.revision,
            firmware: self.fw_ver,
            vectors: self.rx.num_comp_vectors() as u32,
            pkeys: PKEY_TBL_LEN as u16,
            gids: GID_TBL_LEN as u8,
            max_pd: 1 << 16,
            max_ah: 1 << 16,
            max_cq: 2 * MAX_QP,
            max_cqe: 1 << 20,
            max_qp: MAX_QP,
            max_qp_wr: 1 << 14,
            max_srq: 1 << 10,
            max_srq_wr: 1 << 17,
            max_mr: 1 << 16,
            max_memberships: MAX_MCAST_QP_ATTACH,
            ack_delay: LOCAL_CA_ACK_DELAY,
        }
    }

    fn set_node_description(self: &Arc<Self>, node_desc: &[u8; NODE_DESC_LEN]) {
        self.port
            .modify(|agent| agent.node.description = *node_desc);
    }

    fn port_attr(&self) -> PortAttr {
        self.port.query(|port| {
            let (params, link, config) = (port.params(), port.link_status(), port.config());
            PortAttr {
                state: link.state.raw(),
                phys_state: link.phys.raw(),
                lid: params.lid,
                lmc: params.lmc,
                sm_lid: config.sm_lid,
                sm_sl: config.sm_sl.get(),
                subnet_timeout: config.subnet_timeout,
                capabilities: config.capabilities,
                capabilities2: Config::CAPABILITIES2,
                max_mtu: Config::MAX_MTU.raw(),
                active_mtu: params.mtu().raw(),
                vl_cap: Config::VL_CAP,
                active_width: link.infiniband_width(),
                full_speed: link.rate.speed == Speed::Gbps25,
                pkey_violations: config.violations.p_key,
                qkey_violations: config.violations.q_key,
            }
        })
    }

    fn modify_capabilities(self: &Arc<Self>, set: u32, clear: u32) {
        self.port
            .modify(|agent| agent.config.capabilities = (agent.config.capabilities | set) & !clear);
    }

    fn pkey(&self, index: u16) -> Option<u16> {
        self.path
            .params
            .lock()
            .pkeys
            .get(usize::from(index))
            .map(|pkey| pkey.get())
    }

    fn gid(&self, index: usize) -> Option<Gid> {
        self.path.params.lock().gid(index)
    }

    /// Nothing is known of the tables until the SM has configured the port.
    fn sl_has_vl(&self, sl: Sl) -> bool {
        let params = self.path.params.lock();
        !matches!(params.state, PortState::Armed | PortState::Active)
            || params.data_sc(sl).is_some()
    }

    fn read_counters(&self, values: &mut [u64]) {
        self.port.read_hw_counters(values);
    }

    fn read_device_counter(&self, index: usize) -> Option<u64> {
        self.port.read_device_counter(index)
    }

    fn show_device_attr(&self, index: usize, out: &mut dyn core::fmt::Write) -> Result {
        sysfs::show_device_attr(self, index, out)
    }

    fn query_port_table(&self, table: usize, index: u8) -> Option<u64> {
        sysfs::query_port_table(&self.path.params.lock(), table, index)
    }

    fn process_mad(self: &Arc<Self>, mad: Mad<'_>) -> MadOutcome {
        let source = Source {
            slid: mad.source.map_or(Lid::default(), |source| source.slid),
            pkey_index: mad.source.map_or(0, |source| source.pkey_index),
            trusted: mad.trusted,
        };
        match self.port.process_mad(&source, mad.request, mad.reply) {
            Verdict::Reply { len, pkey_index } => MadOutcome::Reply { len, pkey_index },
            Verdict::Drop => MadOutcome::Drop,
            Verdict::Pass => MadOutcome::Pass,
        }
    }

    fn create_cq(&self, comp_vector: u32) -> Result<Cq> {
        self.moderator.add_cq(comp_vector)
    }

    fn moderate_cq(&self, cq: &Cq, cq_count: u16, cq_period: u16) {
        self.moderator.modify_cq(
            cq,
            CqProfile {
                cq_count,
                cq_period,
            },
        );
    }

    fn count_completion(cq: &Cq, raises_event: bool) {
        cq.counts.count(raises_event);
    }

    fn destroy_cq(&self, cq: &Cq) {
        self.moderator.remove_cq(cq);
    }

    fn create_qp(
        &self,
        qp_type: QpType,
        cqs: [&Cq; 2],
        adaptive: bool,
    ) -> Result<(Qpn, KBox<QpPriv>)> {
        // The QPN decides which receive context gets the packets, and so which vector interrupts.
        let reserve = |rcv_context| self.path.qps.reserve(qp_type, rcv_context);
        let moderated = moderated_cqs(qp_type, cqs);
        let qpn = self.moderator.attach_qp(moderated, adaptive, reserve)?;
        QpPriv::new(&self.path, qpn, qp_type, adaptive)
            .map(|qp| (qpn, qp))
            .inspect_err(|_| self.destroy_qp(qpn, qp_type, cqs))
    }

    fn add_qp(&self, qp: Arc<rdma::Qp<Self>>) {
        self.path.qps.insert(qp);
    }

    fn destroy_qp(&self, qpn: Qpn, qp_type: QpType, cqs: [&Cq; 2]) {
        self.moderator.detach_qp(moderated_cqs(qp_type, cqs), qpn);
        self.path.qps.remove(qpn);
    }

    fn qp_state(qp: &KBox<QpPriv>) -> QpState {
        qp.transport.state()
    }

    fn query_qp(&self, qp: &KBox<QpPriv>) -> QpStatus {
        let (transport, (sq_psn, rq_psn)) = (&qp.transport, qp.transport.psns(&qp.port.params));
        QpStatus {
            state: transport.state(),
            draining: transport.is_draining(),
            attributes: *transport.attributes(),
            send_psn: sq_psn,
            receive_psn: rq_psn,
        }
    }

    fn modify_qp(
        self: &Arc<Self>,
        queues: &mut Queues<'_>,
        qp: &mut KBox<QpPriv>,
        modify: &QpModify,
    ) {
        if modify.state == QpState::Error && qp.transport.state() != QpState::Error {
            trace!(qp_error(
                &self.path.device,
                queues.qpn(),
                modify.state,
                QpError::ModifyQp
            ));
        }
        qp.transport.modify(queues, modify);
        self.doorbell(queues, qp);
    }

    /// One above the MTU of the QP's VL is cut to that, as in hfi1 qp.c `mtu_from_qp`.
    fn set_opa_path_mtu(&self, qp: &mut KBox<QpPriv>, mtu: OpaMtu) {
        let port = self.path.params.lock();
        let vl = port.data_vl(qp.transport.attributes().address.sl);
        let vl = vl.unwrap_or(Vl::VL15);
        qp.transport.set_path_mtu(mtu.min(port.payload_limit(vl)));
    }

    fn opa_path_mtu(qp: &KBox<QpPriv>) -> Option<OpaMtu> {
        Some(qp.transport.path_mtu())
    }

    fn doorbell(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<QpPriv>) {
        let doorbells = &mut Doorbells::new(&self.path.tx);
        qp.run(&self.path, queues, doorbells, &mut Budget::default());
    }

    fn sends_posted(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<QpPriv>) {
        if !(qp.batches && qp.transport.can_batch(queues)) {
            self.doorbell(queues, qp);
        }
    }

    fn expire_qp(self: &Arc<Self>, queues: &mut Queues<'_>, qp: &mut KBox<QpPriv>) {
        let (path, doorbells) = (&self.path, &mut Doorbells::new(&self.path.tx));
        if let Some(engine) = qp.tx_path.sdma_engine() {
            path.check_sdma_engine(engine);
        }
        qp.with_transport(path, queues, doorbells, |transport, cx| {
            transport.expire(cx)
        });
        qp.run(path, queues, doorbells, &mut Budget::default());
    }

    fn attach(&self, qpn: Qpn, mgid: Gid, mlid: Lid) -> Result {
        self.path.mcast.attach(qpn, mgid, mlid)
    }

    fn detach(&self, qpn: Qpn, mgid: Gid, mlid: Lid) -> Result {
        self.path.mcast.detach(qpn, mgid, mlid)
    }

    fn fence(&self) {
        self.path.tx.fence();
    }

    #[inline(always)]
    fn trace(queues: &Queues<'_>, event: WqEvent<'_>) {
        trace_wq(queues, event);
    }

    #[inline(always)]
    fn trace_srq_recv(self: &Arc<Self>, wr_id: u64, num_sge: usize) {
        trace!(post_srq_recv(&self.path.device, wr_id, num_sge));
    }
}
