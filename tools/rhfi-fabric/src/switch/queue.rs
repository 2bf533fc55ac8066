// SPDX-License-Identifier: MIT

//! The output queue of each data VL, with its link credits, HOQLife and PortXmitWait, and the pace
//! of the link that the VLs share.
//!
//! A packet waits at its output port, and holds credits of its input port. So congestion spreads
//! backwards, and a credit loop can deadlock.

use super::{
    arbiter::Arbiter,
    forward::Hops,
    partitions::{Check, Offender},
    port::INFINITE_HOQ_LIFE,
    DropReason, Subnet, Task, Timer,
};
use crate::{
    cable::{Frame, Signal},
    clock::Cycles,
};
use rhfi_chip::{txe::LINK_CREDITS, CYCLE_PS};
use rhfi_mgmt::ib::Counter;
use rhfi_topology::{End, Rate};
use rhfi_wire::{PortState, Sl, Vl, FLIT};
use std::{collections::VecDeque, sync::Arc};

/// vAU: a credit stands for a flit, doubled this many times.
pub(super) const ALLOCATION_UNIT: u8 = 3;

/// Each VL's part of the neighbor's receive buffer: three of the longest packets.
const VL_CREDITS: u32 = LINK_CREDITS as u32 / Vl::COUNT as u32;

/// A longer packet would wait for its credits for ever, and block its VL.
pub(super) const MAX_PACKET_LEN: usize = VL_CREDITS as usize * (FLIT << ALLOCATION_UNIT);

/// HOQLife is 4.096 µs times a power of two.
const HOQ_LIFE_UNIT_PS: u64 = 4_096_000;

/// How far a link may run ahead of its rate: 20 µs, or 250 kB at 100 Gb/s. A guest sends in bursts
/// that its host's scheduler makes, and would otherwise wait for a timer at every packet.
const BURST: Cycles = 20_000_000 / CYCLE_PS;

/// The time that a packet of `len` bytes takes on a link.
fn wire_time(len: usize, rate: Rate) -> Cycles {
    const PS_PER_MICRO: u64 = 1_000_000;
    (len as u64 * u64::from(u8::BITS) * PS_PER_MICRO).div_ceil(u64::from(rate.mbps()) * CYCLE_PS)
}

/// The credits of an input port that are returned when the last copy of a packet has left.
pub(super) struct HeldCredits {
    end: End,
    /// The port's LinkDownedCounter. If the link has gone down since, the credits are void.
    link_downed: u64,
    vl: Vl,
    credits: u32,
}

/// A packet in an output queue.
pub(super) struct QueuedPacket {
    pub(super) frame: Frame,
    pub(super) hops: Hops,
    pub(super) held: Arc<HeldCredits>,
}

#[derive(Default)]
struct VlQueue {
    packets: VecDeque<QueuedPacket>,
    /// When the first packet reached the head of the queue.
    head_since: Cycles,
    /// The credits that the neighbor has yet to return.
    credits_used: u32,
    /// Whether its first packet waits for more than its turn on a busy link.
    stalled: bool,
}

impl VlQueue {
    fn has_credits(&self) -> bool {
        let head = self.packets.front();
        head.is_some_and(|it| self.credits_used + it.frame.credits <= VL_CREDITS)
    }
}

/// The output queues of a port's data VLs, and the fill of its receive buffer.
#[derive(Default)]
pub(super) struct Queues {
    vls: [VlQueue; Vl::DATA_VLS as usize],
    /// The credits held by the packets that have arrived at this port.
    credits_held: u32,
    /// When PortXmitWait was last brought up to date.
    counted_at: Cycles,
    hoq_timer_armed: bool,
    arbiter: Arbiter,
    /// When the link, at its rate, will have carried all that has been sent.
    busy_until: Cycles,
}

impl Subnet {
    fn queues(&mut self, end: End) -> &mut Queues {
        if self.port(end).queues.is_none() {
            self.port_mut(end).queues = Some(Box::new(Queues {
                counted_at: self.now,
                arbiter: self.arbiter(end),
                ..Queues::default()
            }));
        }
        self.port_mut(end).queues.get_or_insert_default()
    }

    /// Starts the arbitration of `end` anew, after a change of its tables.
    pub(super) fn rearbitrate(&mut self, end: End) {
        if self.port(end).queues.is_some() {
            self.queues(end).arbiter = self.arbiter(end);
            self.tasks.push_back(Task::Transmit(end));
        }
    }

    /// Takes the room for `frame` in the receive buffer of `end`.
    pub(super) fn hold_credits(&mut self, end: End, frame: &Frame) -> Arc<HeldCredits> {
        self.queues(end).credits_held += frame.credits;
        Arc::new(HeldCredits {
            end,
            link_downed: self.port(end).counters.total(Counter::LinkDowned),
            vl: frame.vl,
            credits: frame.credits,
        })
    }

    /// Whether the neighbor has sent more than the receive buffer of `end` holds.
    pub(super) fn is_overrun(&mut self, end: End) -> bool {
        self.queues(end).credits_held > LINK_CREDITS.into()
    }

    /// Frees the room of a packet, unless a copy of it is still queued.
    pub(super) fn release_credits(&mut self, held: Arc<HeldCredits>) {
        let Some(held) = Arc::into_inner(held) else {
            return;
        };
        if held.link_downed == self.port(held.end).counters.total(Counter::LinkDowned) {
            self.queues(held.end).credits_held -= held.credits;
            self.return_credits(held.end, held.vl, held.credits);
        }
    }

    /// Returns credits from `end` to its neighbor.
    pub(super) fn return_credits(&mut self, end: End, vl: Vl, credits: u32) {
        let Some(peer) = self.peer(end).filter(|_| credits != 0) else {
            return;
        };
        if let Some(guest) = self.guest(peer.node) {
            self.signals
                .push_back((guest, Signal::Credits(vl, credits)));
        } else if let Some(queue) = self.queues(peer).vls.get_mut(usize::from(vl.get())) {
            queue.credits_used = queue.credits_used.saturating_sub(credits);
            if !queue.packets.is_empty() {
                self.tasks.push_back(Task::Transmit(peer));
            }
        }
    }

    /// Queues a packet from `input` at the port `output`, on the VL of its `sl`. An error is a drop
    /// at the input port.
    pub(super) fn enqueue(
        &mut self,
        input: End,
        output: u8,
        sl: Sl,
        mut packet: QueuedPacket,
    ) -> Result<(), DropReason> {
        let (end, now) = (input.with_port(output), self.now);
        if self.state(end) != PortState::Active {
            self.discard(end, DropReason::PortState);
            return Ok(());
        }
        let offender = || Offender::of(&packet.frame.packet);
        if let Err(reason) = self.enforce(end, Check::Outbound, offender) {
            self.discard(end, reason);
            return Ok(());
        }
        // This also drops an SL that is mapped to VL15.
        let vl = self.sl_to_vl(input, output, sl);
        if vl.get() >= self.port(end).data_vls() {
            return Err(DropReason::NoVl);
        }
        let frame = &mut packet.frame;
        frame.packet.set_vl(vl);
        frame.vl = vl;
        frame.credits = frame.packet.bytes.len().div_ceil(FLIT << ALLOCATION_UNIT) as u32;

        let queue = &mut self.queues(end).vls[usize::from(vl.get())];
        if queue.packets.is_empty() {
            queue.head_since = now;
        }
        queue.packets.push_back(packet);
        self.tasks.push_back(Task::Transmit(end));
        Ok(())
    }

    /// Takes the packet that `end` is to send now, if it has one with credits and its link has room.
    fn dequeue(&mut self, end: End) -> Option<QueuedPacket> {
        let (now, port) = (self.now, self.port(end));
        let (rate, high_limit) = (port.rate?, port.info.vl_high_limit);
        let queues = self.queues(end);
        let ready = queues.vls.each_ref().map(VlQueue::has_credits);
        let due = queues.busy_until.saturating_sub(BURST);
        if due > now {
            if ready.contains(&true) {
                self.departures.insert((due, end));
            }
            return None;
        }
        let queue = &mut queues.vls[queues.arbiter.choose(&ready, high_limit)?];
        let packet = queue.packets.pop_front()?;
        let len = packet.frame.packet.bytes.len();
        queue.credits_used += packet.frame.credits;
        queue.head_since = now;
        queues.arbiter.charge(len);
        queues.busy_until = queues.busy_until.max(now) + wire_time(len, rate);
        Some(packet)
    }

    /// Sends the packets that `end` can, and starts the HOQLife timer for the rest.
    pub(super) fn transmit(&mut self, end: End) {
        self.count_xmit_wait(end);
        while let Some(packet) = self.dequeue(end) {
            self.carry(end, packet.frame, packet.hops);
            self.release_credits(packet.held);
        }
        let Queues { vls, arbiter, .. } = self.queues(end);
        for (vl, queue) in vls.iter_mut().enumerate() {
            let may_send = queue.has_credits() && arbiter.serves(vl);
            queue.stalled = !queue.packets.is_empty() && !may_send;
        }

        let life = self.hoq_life(end);
        let queues = self.queues(end);
        let waiting = queues.vls.iter().filter(|queue| !queue.packets.is_empty());
        let oldest = waiting.map(|queue| queue.head_since).min();
        if let Some((since, life)) = oldest.zip(life).filter(|_| !queues.hoq_timer_armed) {
            queues.hoq_timer_armed = true;
            self.timers.insert((since + life, Timer::HoqLife(end)));
        }
    }

    /// How long a packet may stay at the head of a queue of `end`.
    fn hoq_life(&self, end: End) -> Option<Cycles> {
        let life = self.port(end).info.head_of_queue_life;
        (life < INFINITE_HOQ_LIFE).then(|| (HOQ_LIFE_UNIT_PS << life) / CYCLE_PS)
    }

    /// Drops the packets that have outlived HOQLife at `end`.
    pub(super) fn expire_hoq_life(&mut self, end: End) {
        self.count_xmit_wait(end);
        let (now, life) = (self.now, self.hoq_life(end));
        let queues = self.queues(end);
        queues.hoq_timer_armed = false;
        let expire = |queue: &mut VlQueue| {
            life.filter(|life| queue.head_since + life <= now)?;
            queue.head_since = now;
            queue.packets.pop_front()
        };
        let expired: Vec<_> = queues.vls.iter_mut().filter_map(expire).collect();
        for packet in expired {
            self.discard(end, DropReason::HoqLife);
            self.release_credits(packet.held);
        }
        self.transmit(end);
    }

    /// Drops the queued packets, and resets the credits, of a link that has gone up or down.
    pub(super) fn flush(&mut self, end: End) {
        self.count_xmit_wait(end);
        let queues = self.port_mut(end).queues.take();
        for packet in queues
            .into_iter()
            .flat_map(|it| it.vls)
            .flat_map(|it| it.packets)
        {
            self.discard(end, DropReason::PortState);
            self.release_credits(packet.held);
        }
    }

    /// Brings PortXmitWait and PortVLXmitWait up to the present.
    pub(super) fn count_xmit_wait(&mut self, end: End) {
        let now = self.now;
        let port = self.port_mut(end);
        let Some(queues) = &mut port.queues else {
            return;
        };
        let cycles = now - std::mem::replace(&mut queues.counted_at, now);
        let mut stalled = (Vl::ALL.into_iter().zip(&queues.vls))
            .filter_map(|(vl, queue)| queue.stalled.then_some(vl))
            .peekable();
        if stalled.peek().is_some() {
            port.counters.add_xmit_wait(stalled, cycles);
        }
    }

    /// Adds `cycles` to the transmit-wait counters of the port and of `vl`.
    pub(crate) fn stall(&mut self, end: End, vl: Vl, cycles: Cycles) {
        self.port_mut(end).counters.add_xmit_wait([vl], cycles);
    }
}
