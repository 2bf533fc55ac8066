// SPDX-License-Identifier: GPL-2.0

//! From a received packet to the QP that its BTH names.

use super::{data_path::DataPath, device::IbDevice};
use crate::{fault::Direction, rx::RxPacket, stats::SwCounter, tx::Doorbells};
use kernel::{prelude::*, sync::Arc};
use rdma::Bytes;
use rhfi_chip::rxe::Rhf;
use rhfi_trace::{trace, BadPacket, Path};
use rhfi_transport::RxDrop;
use rhfi_verbs::Budget;
use rhfi_wire::{packet::Headers, Qpn, Vl};

/// Packets that are handled in one go.
///
/// A QP runs only when a packet for another QP comes, or the batch is dropped. So one ACK covers
/// all its packets in a row, and all ACKs of the batch share their doorbells.
pub(super) struct RxBatch<'a> {
    path: &'a Arc<DataPath>,
    /// The QP of the last packet, which has yet to run.
    current: Option<Arc<rdma::Qp<IbDevice>>>,
    doorbells: Doorbells<'a>,
    /// For what all its QPs send and complete.
    budget: Budget,
    /// How many more copies of multicast packets it may deliver.
    copies: usize,
}

impl<'a> RxBatch<'a> {
    pub(super) fn new(path: &'a Arc<DataPath>, copies: usize) -> Self {
        Self {
            path,
            current: None,
            doorbells: Doorbells::new(&path.tx),
            budget: Budget::default(),
            copies,
        }
    }

    fn run_current(&mut self) {
        if let Some(qp) = self.current.take() {
            qp.with(|queues, qp| qp.run(self.path, queues, &mut self.doorbells, &mut self.budget));
        }
    }

    /// Handles a packet from a receive context, as [`RcvContext::poll`](crate::rx::RcvContext::poll)
    /// asks.
    pub(super) fn receive(&mut self, packet: &RxPacket<'_>, after: Option<Qpn>) -> Option<Qpn> {
        let headers = &mut Headers::default();
        if after.is_some() {
            let payload = packet.parse(packet.format()?, headers)?;
            return self.deliver_to_group(headers, payload, false, after).1;
        }
        let stats = &self.path.stats;
        let Some(format) = packet.format() else {
            trace!(rx_error(
                &self.path.device,
                packet.rhf.raw(),
                BadPacket::Rhf
            ));
            self.report_rhf_error(packet.rhf);
            return None;
        };
        let Some(payload) = packet.parse(format, headers) else {
            trace!(rx_error(
                &self.path.device,
                packet.rhf.raw(),
                BadPacket::Headers
            ));
            stats[SwCounter::PktDrop].add(1);
            return None;
        };
        if self.path.faults.should_fault(Direction::Rx, headers.opcode) {
            trace!(rx_drop(
                &self.path.device,
                headers.dest_qp,
                headers,
                RxDrop::FaultInjection
            ));
            stats.rx_opcodes.count_fault(headers.opcode);
            return None;
        }
        stats.rx_opcodes.count(headers.opcode, packet.len());
        self.deliver(headers, payload, false)
    }

    fn report_rhf_error(&self, rhf: Rhf) {
        if Rhf::DC_ERR.get(rhf) && self.path.faults.settings().suppress_errors {
            return;
        }
        // The sender decides how many there are, so the log gets ever fewer of them.
        let count = self.path.stats[SwCounter::RhfErrors].add(1);
        if count.is_power_of_two() {
            dev_notice!(
                self.path.device,
                "dropped bad packet {count}, with the RHF {:#018x}\n",
                rhf.raw()
            );
        }
    }

    /// Gives a packet to its destination QP, or to each QP of its multicast group. A `looped_back`
    /// one has not come over the link. Returns the last QP that has it, if others may be left.
    pub(super) fn deliver(
        &mut self,
        headers: &Headers,
        payload: Bytes<'_>,
        looped_back: bool,
    ) -> Option<Qpn> {
        let path = self.path;
        trace!(rx(
            &path.device,
            headers,
            self.vl(headers),
            if looped_back {
                Path::Loopback
            } else {
                Path::Link
            }
        ));
        let (delivered, unfinished) = if !headers.route.dlid.is_multicast() {
            (
                self.deliver_to(headers.dest_qp, headers, payload, looped_back),
                None,
            )
        } else if headers.dest_qp == Qpn::MULTICAST {
            self.deliver_to_group(headers, payload, looped_back, None)
        } else {
            (false, None)
        };
        if !delivered {
            trace!(rx_drop(
                &path.device,
                headers.dest_qp,
                headers,
                RxDrop::NoQp
            ));
            path.stats[SwCounter::PktDrop].add(1);
        }
        unfinished
    }

    /// Gives a packet to the members of its group `after` a QPN, until the batch has no copies left.
    /// Returns whether any has it, and the last that has if it stopped early.
    fn deliver_to_group(
        &mut self,
        headers: &Headers,
        payload: Bytes<'_>,
        looped_back: bool,
        after: Option<Qpn>,
    ) -> (bool, Option<Qpn>) {
        let (path, mut delivered) = (self.path, false);
        for qpn in path.mcast.members(&headers.route, after) {
            delivered |= self.deliver_to(qpn, headers, payload, looped_back);
            self.copies = self.copies.saturating_sub(1);
            if self.copies == 0 {
                return (true, Some(qpn));
            }
        }
        (delivered, None)
    }

    /// The VL that the port maps the packet's SC to.
    #[cold]
    fn vl(&self, headers: &Headers) -> Vl {
        self.path.params.lock().channels.sc_to_vl(headers.route.sc)
    }

    /// Says whether there is a QP with the number `qpn`.
    fn deliver_to(
        &mut self,
        qpn: Qpn,
        headers: &Headers,
        payload: Bytes<'_>,
        looped_back: bool,
    ) -> bool {
        if self.current.as_ref().is_none_or(|qp| qp.number() != qpn) {
            self.run_current();
            self.current = self.path.qps.get(qpn);
        }
        let received = self.current.as_ref().and_then(|qp| {
            qp.with(|queues, qp| {
                qp.with_transport(self.path, queues, &mut self.doorbells, |transport, cx| {
                    transport.receive(cx, headers, payload, looped_back)
                })
            })
        });
        received.is_some()
    }
}

impl Drop for RxBatch<'_> {
    fn drop(&mut self) {
        self.run_current();
    }
}
