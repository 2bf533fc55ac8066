// SPDX-License-Identifier: GPL-2.0

//! A copy of a QP's state, so that debugfs can show it without the QP's lock.

use super::data_path::DataPath;
use crate::qpn::QpIndex;
use rdma::QueueInfo;
use rhfi_transport::Progress;
use rhfi_verbs::{QpAttr, QpState, QpType, Queues as _, WqeIndex};
use rhfi_wire::{OpaMtu, Qpn, Vl};

/// What [`DataPath::snapshot`] returns.
pub(crate) struct QpSnapshot {
    pub(crate) qpn: Qpn,
    pub(crate) qp_type: QpType,
    pub(crate) state: QpState,
    pub(crate) attr: QpAttr,
    pub(crate) path_mtu: OpaMtu,
    pub(crate) progress: Progress,
    pub(crate) queues: QueueInfo,
    /// The oldest outstanding send WQE, and the next to be posted.
    pub(crate) outstanding: (WqeIndex, WqeIndex),
    /// The `enum ib_wr_opcode` of the first of those, if there is one.
    pub(crate) opcode: Option<u32>,
    /// The send context for the QP's SL.
    pub(crate) send_context: usize,
    /// The SDMA engine for that. VL15 has none.
    pub(crate) sdma_engine: Option<usize>,
    /// Whether a packet of the QP is in a descq.
    pub(crate) in_descq: bool,
    /// Whether the QP is on an iowait list.
    pub(crate) waiting: bool,
}

impl DataPath {
    /// The state of the QP at `index`, if there is one.
    pub(crate) fn snapshot(&self, index: QpIndex) -> Option<QpSnapshot> {
        self.qps.at(index)?.with(|queues, qp| {
            self.refresh(&mut qp.port);
            let (port, attr) = (&qp.port.params, *qp.transport.attributes());
            let vl = port
                .data_vl(attr.address.sl)
                .filter(|_| qp.qp_type != QpType::Smi);
            let outstanding = queues.outstanding();
            let oldest = queues.request(outstanding.0);
            QpSnapshot {
                qpn: queues.qpn(),
                qp_type: qp.qp_type,
                state: qp.transport.state(),
                attr,
                progress: qp.transport.progress(port),
                queues: queues.info(),
                outstanding,
                opcode: oldest.map(|wr| rhfi_trace::wr_opcode(&wr.operation)),
                path_mtu: qp.transport.path_mtu(),
                send_context: qp.tx_path.context_of(vl.unwrap_or(Vl::VL15)),
                sdma_engine: vl.map(|vl| qp.tx_path.engine_of(&self.tx, vl)),
                in_descq: qp.tx_path.is_queued(&self.tx),
                waiting: qp.tx_path.is_waiting(&self.tx),
            }
        })
    }
}
