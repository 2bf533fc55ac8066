// SPDX-License-Identifier: GPL-2.0

//! The way in: from a receive context's packets to their queue pairs.

use crate::{device::Hfi, fault::Direction, qp::Qp, receive::Packet, sdma::Doorbells};
use kernel::{prelude::*, sync::Arc};
use rdma::Bytes;
use rhfi_chip::rxe::rhf;
use rhfi_wire::{packet::Headers, Qpn};

/// Packets that are handled in one go.
///
/// A queue pair answers only when its run of packets has ended, so one acknowledgement covers them
/// all. Dropping the batch ends the last run.
pub(crate) struct Batch<'a> {
    hfi: &'a Arc<Hfi>,
    current: Option<Arc<Qp>>,
    doorbells: Doorbells<'a>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(hfi: &'a Arc<Hfi>) -> Self {
        Self {
            hfi,
            current: None,
            doorbells: Doorbells::new(hfi),
        }
    }

    fn end_run(&mut self) {
        if let Some(qp) = self.current.take() {
            qp.with(|queues, state| state.run(self.hfi, queues, &mut self.doorbells));
        }
    }

    /// Handles a packet from a receive context.
    pub(crate) fn receive(&mut self, packet: &Packet<'_>) {
        let hfi = self.hfi;
        let Some(format) = packet.format() else {
            return self.report_bad(packet);
        };
        let Some((headers, payload)) = packet.parse(format) else {
            hfi.counts.dropped.add(1);
            return;
        };
        if hfi.faults.strikes(Direction::Rx, headers.opcode) {
            return hfi.received.count_fault(headers.opcode);
        }
        hfi.received.count(headers.opcode, packet.len());
        self.deliver(&headers, payload, false);
    }

    fn report_bad(&self, packet: &Packet<'_>) {
        let hfi = self.hfi;
        if rhf::LINK_ERROR.get(packet.flags) && hfi.faults.settings().suppress_errors {
            return;
        }
        // A peer decides how many there are, so the log gets ever fewer of them.
        let count = hfi.counts.bad_packets.add(1);
        if count.is_power_of_two() {
            dev_notice!(
                hfi.chip.device(),
                "dropped bad packet {count}, with the flags {:#018x}\n",
                packet.flags
            );
        }
    }

    /// Gives a packet to those that it is for. A `local` one has not come over the link.
    pub(crate) fn deliver(&mut self, headers: &Headers, payload: Bytes<'_>, local: bool) {
        let (hfi, mut delivered) = (self.hfi, false);
        if !headers.route.dlid.is_multicast() {
            delivered = self.deliver_to(headers.dest_qp, headers, payload, local);
        } else if headers.dest_qp == Qpn::MULTICAST {
            let next = |after| hfi.groups.next_member(&headers.route, after);
            for member in core::iter::successors(next(None), |&member| next(Some(member))) {
                delivered |= self.deliver_to(member, headers, payload, local);
            }
        }
        if !delivered {
            hfi.counts.dropped.add(1);
        }
    }

    /// Says whether there is such a queue pair.
    fn deliver_to(&mut self, qpn: Qpn, headers: &Headers, payload: Bytes<'_>, local: bool) -> bool {
        if self.current.as_ref().is_none_or(|qp| qp.number() != qpn) {
            self.end_run();
            self.current = self.hfi.qps.get(qpn);
        }
        let received = self.current.as_ref().and_then(|qp| {
            qp.with(|queues, state| {
                state.enter(self.hfi, queues, &mut self.doorbells, |transport, cx| {
                    transport.receive(cx, headers, payload, local)
                })
            })
        });
        received.is_some()
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.end_run();
    }
}
