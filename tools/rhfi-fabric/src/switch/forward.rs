// SPDX-License-Identifier: MIT

//! A packet's way over a link, and through a switch by its LFT or MFT.

use super::{
    datagram::MAX_SWITCHES,
    partitions::{Check, Offender},
    queue::{HeldCredits, QueuedPacket, MAX_PACKET_LEN},
    transit::Transit,
    DropReason, Subnet, Task,
};
use crate::{
    cable::{Frame, Signal},
    packet::Format,
};
use rhfi_mgmt::ib::Counter;
use rhfi_topology::End;
use rhfi_wire::{header::Lrh, mad::subnet::Trap, Layout, PortState, Vl};
use rustc_hash::FxHashSet;
use std::sync::{Arc, Mutex};

/// The switches that a packet has passed, by which forwarding loops are found.
#[derive(Clone, Default)]
pub(super) struct Hops {
    switches: u8,
    /// The switches that have had any copy of a multicast packet.
    visited: Option<Arc<Mutex<FxHashSet<usize>>>>,
}

impl Subnet {
    /// Carries a packet from the port `from` to its neighbor.
    pub(super) fn carry(&mut self, from: End, mut frame: Frame, hops: Hops) {
        let Some(to) = self.peer(from).filter(|&to| self.port(to).rate.is_some()) else {
            return;
        };
        let multicast = frame.packet.link_header().is_some_and(|it| it.multicast);
        let crossed = self.cross_link(from, to, frame.packet.bytes.len(), multicast);
        match (crossed, self.guest(to.node)) {
            (Ok(()), None) => self.accept(to, frame, hops),
            (Ok(()) | Err(DropReason::Corrupt), Some(guest)) => {
                if crossed.is_err() {
                    frame.packet.set_icrc(true);
                }
                self.signals.push_back((guest, Signal::Packet(frame)));
            }
            (Err(_), _) => self.return_credits(to, frame.vl, frame.credits),
        }
    }

    /// Counts a packet of `len` bytes at both ends of a cable, which may lose or corrupt it.
    pub(super) fn cross_link(
        &mut self,
        from: End,
        to: End,
        len: usize,
        multicast: bool,
    ) -> Result<(), DropReason> {
        self.port_mut(from).counters.count_xmit(len, multicast);
        let cable = self.port(from).cable;
        let draw = if cable.drop + cable.corrupt > 0.0 {
            self.rng.f32()
        } else {
            1.0
        };
        if draw < cable.drop {
            return Err(self.discard(from, DropReason::Lost));
        }
        let port = self.port_mut(to);
        if draw >= cable.drop + cable.corrupt {
            port.counters.count_rcv(len, multicast);
            port.phy_errors = port.phy_errors.saturating_sub(1);
            return Ok(());
        }
        port.counters.add(Counter::SymbolErrors, 1);
        port.phy_errors += 1;
        if port.phy_errors > port.info.phy_error_limit {
            port.phy_errors = 0;
            port.counters.add(Counter::LocalLinkIntegrityErrors, 1);
            self.tasks.push_back(Task::Trap(to, Trap::LinkIntegrity));
        }
        Err(self.discard(to, DropReason::Corrupt))
    }

    /// Takes a packet into the receive buffer of a port that has no guest.
    fn accept(&mut self, end: End, frame: Frame, hops: Hops) {
        let held = self.hold_credits(end, &frame);
        if let Err(reason) = self.relay(end, frame, hops, &held) {
            self.discard(end, reason);
        }
        self.release_credits(held);
    }

    /// Checks a packet that has arrived at `end`, and queues it at each of its output ports.
    fn relay(
        &mut self,
        end: End,
        frame: Frame,
        mut hops: Hops,
        held: &Arc<HeldCredits>,
    ) -> Result<(), DropReason> {
        if self.is_overrun(end) {
            self.tasks.push_back(Task::Trap(end, Trap::BufferOverrun));
            return Err(DropReason::Overrun);
        }
        let packet = &frame.packet;
        let whole = packet
            .link_header()
            .is_some_and(|it| it.len == packet.bytes.len() && it.len <= MAX_PACKET_LEN);
        let lrh = Lrh::parse(&packet.bytes).filter(|_| whole && packet.format != Format::Bypass);
        let lrh = lrh.ok_or(DropReason::Malformed)?;
        if frame.ebp {
            return Err(DropReason::Corrupt);
        }
        if lrh.vl != Vl::VL15 && self.state(end) < PortState::Armed {
            return Err(DropReason::PortState);
        }
        self.enforce(end, Check::Inbound, || Offender::of(packet))?;

        let switch = self.nodes[end.node].switch.as_deref();
        let Some(switch) = switch.filter(|_| lrh.vl != Vl::VL15 && !self.has_lid(end, lrh.dlid))
        else {
            // An SMP, or a packet for this node.
            if self.has_lid(end, lrh.dlid) {
                self.enforce(end, Check::EndPort, || Offender::of(packet))?;
            }
            // If `route_mad` drops it, it counts that itself.
            let _ = self.route_mad(end, Transit::parse(packet)?, true);
            return Ok(());
        };
        hops.switches += 1;
        if hops.switches == MAX_SWITCHES {
            return Err(DropReason::Loop);
        }
        if !lrh.dlid.is_multicast() {
            let port = switch.route(lrh.dlid).filter(|&port| port != 0);
            let held = held.clone();
            let queued = QueuedPacket { frame, hops, held };
            return self.enqueue(end, port.ok_or(DropReason::NoRoute)?, lrh.sl, queued);
        }

        let members = switch.members(lrh.dlid);
        let visited = hops.visited.get_or_insert_default();
        if !visited
            .lock()
            .is_ok_and(|mut visited| visited.insert(end.node))
        {
            return Err(DropReason::Loop);
        }
        let mut result = if members.is_empty() {
            Err(DropReason::NoRoute)
        } else {
            Ok(())
        };
        for port in members.into_iter().filter(|&port| port != end.port) {
            let copy = QueuedPacket {
                frame: frame.clone(),
                hops: hops.clone(),
                held: held.clone(),
            };
            result = result.and(self.enqueue(end, port, lrh.sl, copy));
        }
        result
    }
}
