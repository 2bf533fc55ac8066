// SPDX-License-Identifier: GPL-2.0

//! What the driver keeps for a QP, and how the packets of its transport reach the transmit side.

use super::{
    data_path::{CachedParams, DataPath},
    device::IbDevice,
    trace::trace_transport,
};
use crate::{
    qpn::rcv_context_of,
    stats::SwCounter,
    tx::{DescIndex, Doorbells, TxError, TxPath, TxReq},
};
use core::time::Duration;
use kernel::{alloc::flags::GFP_KERNEL_ACCOUNT, prelude::*, sync::Arc};
use rhfi_mgmt::{ConstraintError, Direction};
use rhfi_transport::{
    AckCount, Context, OpaPortParams, Payload, PortCount, QueuePair, RxDrop, Stalled, Trace,
    TxDrop, Wire,
};
use rhfi_verbs::{Budget, QpType};
use rhfi_wire::{packet::Headers, Mtu, OpaMtu, PKey, Qpn, Vl};

pub(super) type Queues<'a> = rdma::Queues<'a, IbDevice>;

/// A QP that has found no room runs again after this long, in case no interrupt wakes it before.
const IOWAIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The driver's part of a QP, which is under that QP's lock.
pub(crate) struct QpPriv {
    pub(super) transport: QueuePair<DescIndex>,
    pub(super) port: CachedParams,
    pub(super) tx_path: TxPath,
    pub(super) qp_type: QpType,
    /// Whether a post may leave its WQEs to the next ACK. Under DIM, that ACK's interrupt is late.
    pub(super) batches: bool,
    /// Whether a packet has found no room since the QP last ran.
    stalled: bool,
}

impl QpPriv {
    /// Not inlined, to keep the QP out of its caller's stack frame.
    #[inline(never)]
    pub(super) fn new(
        path: &DataPath,
        qpn: Qpn,
        qp_type: QpType,
        adaptive: bool,
    ) -> Result<KBox<Self>> {
        let init = try_init!(Self {
            transport: QueuePair::new(qpn, qp_type),
            port: path.copy_params(),
            // QPs that receive in the same context share their send contexts too.
            tx_path: TxPath::new(&path.tx, qpn, rcv_context_of(qpn)),
            qp_type,
            batches: !adaptive,
            stalled: false,
        });
        KBox::init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Calls `action` with the transport and its context. What that sends by SDMA waits for `doorbells`.
    pub(super) fn with_transport<'q, 'd, R>(
        &mut self,
        path: &Arc<DataPath>,
        queues: &mut Queues<'q>,
        doorbells: &mut Doorbells<'d>,
        action: impl FnOnce(
            &mut QueuePair<DescIndex>,
            &mut Context<'_, Queues<'q>, QpWire<'_, 'd>>,
        ) -> R,
    ) -> R {
        path.refresh(&mut self.port);
        let port = &self.port.params;
        let wire = &mut QpWire {
            path,
            port,
            qp_type: self.qp_type,
            tx_path: &mut self.tx_path,
            stalled: &mut self.stalled,
            doorbells,
        };
        action(&mut self.transport, &mut Context { queues, wire, port })
    }

    /// Lets the requester and the responder send, and completes the WQEs that are done.
    pub(super) fn run(
        &mut self,
        path: &Arc<DataPath>,
        queues: &mut Queues<'_>,
        doorbells: &mut Doorbells<'_>,
        budget: &mut Budget,
    ) {
        if let Some(deadline) = self.with_transport(path, queues, doorbells, |transport, cx| {
            transport.run_within(cx, budget)
        }) {
            queues.set_alarm(deadline);
        }
        if core::mem::take(&mut self.stalled) {
            queues.set_alarm(rdma::now().saturating_add(IOWAIT_TIMEOUT));
        }
    }
}

/// Takes the packets of one QP's transport to its transmit path, and its counts to the port's.
pub(super) struct QpWire<'a, 'd> {
    path: &'a Arc<DataPath>,
    port: &'a OpaPortParams,
    qp_type: QpType,
    tx_path: &'a mut TxPath,
    stalled: &'a mut bool,
    doorbells: &'a mut Doorbells<'d>,
}

impl QpWire<'_, '_> {
    fn loop_back(&self, req: &TxReq<'_, '_, IbDevice>, wait: bool) -> Result<(), TxError> {
        self.tx_path
            .loop_back(&self.path.tx, req, wait)
            .map(|()| self.path.schedule_loopback())
    }

    /// Whether the FM has lowered the MTU of `vl` since the QP got its path MTU. The chip would halt
    /// at such a packet.
    fn is_too_long(&self, len: usize, vl: Vl) -> bool {
        len > Mtu::Bytes4096.bytes() && len > self.port.payload_limit(vl).bytes()
    }

    /// Sends an SMP of the driver's own. If there is no room, it is lost, as on any VL15.
    pub(super) fn inject(&mut self, queues: &Queues<'_>, headers: &Headers, smp: &[u8]) {
        let req = &TxReq::new(queues, headers, None, Vl::VL15).with_own_payload(smp);
        let _ = match self.port.loops_back(self.qp_type, headers.route.dlid) {
            true => self.loop_back(req, false),
            false => self.tx_path.send(self.doorbells, req).map(drop),
        };
    }
}

impl<'q> Wire<Queues<'q>> for QpWire<'_, '_> {
    type Ticket = DescIndex;

    fn transmit(
        &mut self,
        queues: &Queues<'q>,
        headers: &Headers,
        payload: Option<Payload>,
    ) -> Result<Option<DescIndex>, Stalled> {
        let route = &headers.route;
        let vl = self.port.channels.sc_to_vl(route.sc);
        let req = &TxReq::new(queues, headers, payload, vl);

        let sent = if self.is_too_long(headers.payload_len, vl) {
            Err(TxError::Stopped)
        } else if self.port.loops_back(self.qp_type, route.dlid) {
            self.loop_back(req, true).map(|()| None)
        } else {
            self.tx_path.send(self.doorbells, req).inspect(|_| {
                // A switch does not send a multicast packet back to its source, so the port's own
                // members get a copy. One that finds no room is lost, as UD allows.
                if route.dlid.is_multicast()
                    && self.path.mcast.members(route, None).next().is_some()
                {
                    let _ = self.loop_back(req, false);
                }
            })
        };
        sent.or_else(|error| match error {
            TxError::Full => {
                *self.stalled = true;
                self.path.stats[SwCounter::IoWait].add(1);
                Err(Stalled::Full)
            }
            TxError::Stopped => {
                self.path.stats.xmit_discard(Some(vl));
                self.trace(queues, Trace::TxDrop(TxDrop::Stopped));
                Ok(None)
            }
            TxError::Protection => Err(Stalled::Denied),
        })
    }

    fn has_left(&mut self, packet: DescIndex) -> bool {
        self.tx_path.has_left(&self.path.tx, packet)
    }

    fn is_queued(&mut self) -> bool {
        self.tx_path.is_queued(&self.path.tx)
    }

    fn opa_vl_mtu(&self, vl: Vl) -> Option<OpaMtu> {
        self.port.opa_vl_mtu(vl)
    }

    fn now(&self) -> Duration {
        rdma::now()
    }

    #[inline(always)]
    fn trace(&mut self, queues: &Queues<'q>, event: Trace<'_>) {
        trace_transport(queues, event);
        if let Trace::RxDrop(packet, RxDrop::PKey) = event {
            self.path.with_traps(|traps| traps.bad_p_key(packet));
        }
    }

    fn note(&mut self, count: PortCount) {
        let stats = &self.path.stats;
        let counter = match count {
            PortCount::NoLink => return stats.xmit_discard(None),
            PortCount::NoPartition => {
                let (pkey, slid) = (PKey::default(), self.port.lid);
                return stats.constraint_error(Direction::Xmit, ConstraintError { pkey, slid });
            }
            PortCount::WrongPKey(slid, pkey) => {
                return stats.constraint_error(Direction::Rcv, ConstraintError { pkey, slid })
            }
            PortCount::WrongQKey => SwCounter::NewQKeyViolations,
            PortCount::Dropped if self.qp_type == QpType::Smi => SwCounter::Vl15Dropped,
            PortCount::Dropped => SwCounter::PktDrop,
            PortCount::Resend => SwCounter::RcResend,
            PortCount::Timeout => SwCounter::RcTimeout,
            PortCount::NotReady => SwCounter::RnrNak,
            PortCount::Duplicate => SwCounter::RcDupReq,
            PortCount::Fecn => SwCounter::Fecn,
            PortCount::Becn => SwCounter::Becn,
        };
        stats[counter].add(1);
    }

    fn note_ack(&mut self, count: AckCount) {
        let counter = match count {
            AckCount::Ack => SwCounter::RcAck,
            AckCount::SequenceNak => SwCounter::SeqNak,
            AckCount::FatalNak => SwCounter::OtherNak,
            AckCount::ImplicitNak => SwCounter::ImplicitNak,
            AckCount::SequenceError => SwCounter::RcSeqError,
        };
        self.path.stats[counter].add(1);
    }
}
