// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a QP needs from its driver.

use crate::{config::QpConfig, PortParams, RxDrop, Trace, TxDrop};
use core::time::Duration;
use rhfi_verbs::{Buffer, Queues};
use rhfi_wire::{packet::Headers, Lid, OpaMtu, PKey, Sc, Vl};

/// Where the payload of an outgoing packet is. Its length is [`Headers::payload_len`].
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    /// The SGEs of a send WQE, or the MR that an RDMA Read names.
    pub buffer: Buffer,
    /// The offset of the payload in `buffer`.
    pub offset: u32,
    /// Whether a send completion will wait for this packet's DMA, so that the driver should call
    /// [`QueuePair::run`](crate::QueuePair::run) when the DMA has finished.
    pub awaited: bool,
}

/// Why [`Wire::transmit`] did not take a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stalled {
    /// The transmit path is out of credits or descriptors. The driver calls
    /// [`QueuePair::run`](crate::QueuePair::run) when it has some.
    Full,
    /// The payload failed the check of its L_Key or R_Key.
    Denied,
}

/// An event of a QP that its port's counters record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortCount {
    /// A packet was discarded, because the port's state forbids it or its SL maps to no data VL.
    #[doc(alias = "PortXmitDiscards")]
    NoLink,
    /// A packet was discarded, because its `pkey_index` names an empty entry of the P_Key table.
    #[doc(alias = "PortXmitConstraintErrors")]
    NoPartition,
    /// A P_Key violation: the SLID and the P_Key of the packet that was dropped.
    #[doc(alias = "bad_pkey_cntr")]
    WrongPKey(Lid, PKey),
    /// A Q_Key violation.
    #[doc(alias = "qkey_viol_cntr")]
    WrongQKey,
    /// An incoming packet was dropped for any other reason.
    Dropped,
    /// The requester started to retransmit, other than after an RNR NAK.
    Resend,
    /// The local ACK timeout expired.
    Timeout,
    /// The requester received an RNR NAK.
    #[doc(alias = "rnr_nak")]
    NotReady,
    /// The responder received a duplicate request.
    Duplicate,
    /// A packet arrived with FECN set: it met congestion on its way here.
    Fecn,
    /// A packet arrived with BECN set: one from this port met congestion.
    Becn,
}

/// An acknowledgement, or the lack of one, that a port may count too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckCount {
    /// The requester received an ACK, or a response that has an AETH.
    Ack,
    /// The requester received a NAK for a PSN sequence error.
    SequenceNak,
    /// The requester received any other NAK, which is fatal.
    FatalNak,
    /// The requester retransmitted, because a response showed that an earlier one was lost.
    ImplicitNak,
    /// The responder NAKed a PSN sequence error.
    SequenceError,
}

/// A driver's transmit path, with its clock and its counters. `Q` is its [`Queues`].
#[doc(alias = "TxPath")]
pub trait Wire<Q> {
    /// Identifies a packet whose payload the hardware may still be reading, as the index of its
    /// DMA descriptor does.
    #[doc(alias = "descriptor")]
    type Ticket: Copy;

    /// Queues a packet, which the fabric may then lose. The packets of a QP must leave in order.
    ///
    /// Returns a ticket if the payload will be read later by DMA, and `None` if it has been copied.
    #[doc(alias = "xmit", alias = "send")]
    fn transmit(
        &mut self,
        queues: &Q,
        headers: &Headers,
        payload: Option<Payload>,
    ) -> Result<Option<Self::Ticket>, Stalled>;

    /// Whether the DMA of the packet with `ticket`, and so of every one before it, has finished.
    #[doc(alias = "tx_done")]
    fn has_left(&mut self, ticket: Self::Ticket) -> bool;

    /// Whether a packet of the QP still waits its turn in the transmit path. Such time does not
    /// count towards the local ACK timeout, so the wait must have an end.
    fn is_queued(&mut self) -> bool {
        false
    }

    /// The MTU of `vl`, for a port where that may be more than the 4096 which [`PortParams`] shows.
    fn opa_vl_mtu(&self, _vl: Vl) -> Option<OpaMtu> {
        None
    }

    /// Monotonic time.
    fn now(&self) -> Duration;

    /// Increments the port's counter for `event`.
    #[doc(alias = "counter_inc")]
    fn note(&mut self, event: PortCount);

    /// As [`Self::note`], for a port that counts acknowledgements.
    fn note_ack(&mut self, _event: AckCount) {}

    /// Tells of `event`, for a trace. Some events come with every WQE, so this should be inlined.
    fn trace(&mut self, _queues: &Q, _event: Trace<'_>) {}
}

/// Everything outside a QP that a call on it may use.
pub struct Context<'a, Q, W> {
    /// The QP's send and receive queues, and the MRs of its protection domain.
    pub queues: &'a mut Q,
    /// The transmit path.
    pub wire: &'a mut W,
    /// The parameters of the QP's port.
    pub port: &'a PortParams,
}

impl<Q: Queues, W: Wire<Q>> Context<'_, Q, W> {
    #[inline(always)]
    pub(crate) fn trace(&mut self, event: Trace<'_>) {
        self.wire.trace(self.queues, event);
    }

    /// Whether a datagram of `len` bytes is within the MTU of the VL that `sc` maps to.
    pub(crate) fn fits(&self, sc: Sc, len: usize) -> bool {
        let opa_mtu = || self.wire.opa_vl_mtu(self.port.channels.sc_to_vl(sc));
        self.port.fits(sc, len) || opa_mtu().is_some_and(|mtu| len <= mtu.bytes())
    }

    /// Counts and traces a packet that has arrived and is dropped.
    pub(crate) fn drop_rx(&mut self, headers: &Headers, reason: RxDrop) {
        self.wire.note(reason.count(headers));
        self.trace(Trace::RxDrop(headers, reason));
    }

    /// Counts and traces a packet that cannot be routed.
    pub(crate) fn drop_tx(&mut self, reason: TxDrop) {
        self.wire.note(reason.count());
        self.trace(Trace::TxDrop(reason));
    }

    /// Sends a packet of an RC or UC QP to the remote QP. One that the port cannot route counts as
    /// sent and lost, so that an RC requester times out when its link is down.
    pub(crate) fn send_to_remote_qp(
        &mut self,
        qp: &mut QpConfig,
        headers: &mut Headers,
        payload: Option<Payload>,
    ) -> Result<Option<W::Ticket>, Stalled> {
        let attr = &qp.attr;
        match self.port.route(qp.qp_type, &attr.address, attr.pkey_index) {
            Ok(route) => headers.route = route,
            Err(discard) => {
                self.drop_tx(discard);
                return Ok(None);
            }
        }
        (headers.dest_qp, headers.route.becn) = (attr.dest_qp, qp.becn_due);
        let ticket = self.wire.transmit(
            self.queues,
            headers,
            payload.filter(|_| headers.payload_len > 0),
        )?;
        qp.becn_due = false;
        Ok(ticket)
    }
}
