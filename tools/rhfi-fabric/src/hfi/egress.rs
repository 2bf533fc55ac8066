// SPDX-License-Identifier: MIT

//! The egress, where packets from PIO and SDMA wait for link credits, and the transmit counters.

use super::{link_credits, rules::Rule, send_checks::Limits, Adapter, Host};
use crate::{
    cable::{Frame, Signal},
    clock::Cycles,
    packet::{Format, Packet},
};
use rhfi_chip::{
    dc::{DccPrfXmitDataCnt, DccPrfXmitMulticastCnt, DccPrfXmitPktsCnt},
    rxe::RcvBthQp,
    txe::*,
};
use rhfi_wire::{PortState, Vl, DWORD, FLIT};
use std::collections::{BTreeMap, VecDeque};

/// The opcodes from here up are the manufacturer's, and those of PSM: `USER_OPCODE_CHECK_VAL`.
const FIRST_KDETH_OPCODE: u8 = 0xc0;

/// A send context or an SDMA engine. Each source's packets leave in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Pio(usize),
    Sdma(usize),
}

/// A packet that has passed its source's checks.
pub(super) struct EgressPacket {
    pub(super) pbc: Pbc,
    /// The PIO blocks or SDMA descriptors that it holds until it has left.
    pub(super) ring_slots: usize,
    pub(super) packet: Packet,
}

#[derive(Default)]
pub(super) struct Egress {
    /// The queue of each source that has packets.
    queues: BTreeMap<Source, VecDeque<EgressPacket>>,
    /// Whether each VL has a packet that waits for link credits, by [`Vl::index`].
    stalled: [bool; Vl::COUNT],
}

impl Egress {
    /// The packets of `source` that have yet to leave.
    pub(super) fn occupancy(&self, source: Source) -> usize {
        self.queues.get(&source).map_or(0, VecDeque::len)
    }
}

/// Splits `buffer` into its PBC and its packet, which gets its CRCs as the PBC says.
fn split_pbc(mut buffer: Vec<u8>, prefix: RcvBthQp) -> Option<(Pbc, Packet)> {
    let pbc = Pbc::from_raw(u64::from_le_bytes(*buffer.first_chunk()?));
    buffer.drain(..PBC_LEN);
    let format = if Pbc::PACKET_BYPASS.get(pbc) {
        Format::Bypass
    } else {
        Format::InfiniBand {
            sc4: Pbc::SC4.get(pbc),
        }
    };
    let mut packet = Packet::new(format, buffer);
    let hcrc_place = packet
        .common()
        .map(|it| it.grh.map_or(IHCRC_LOCAL, |_| IHCRC_GLOBAL));
    if hcrc_place == Some(Pbc::INSERT_HCRC.get(pbc)) && packet.is_kdeth(prefix) {
        packet.set_hcrc();
    }
    if format != Format::Bypass || Pbc::INSERT_BYPASS_ICRC.get(pbc) {
        packet.set_icrc(Pbc::TEST_BAD_ICRC.get(pbc));
    }
    Some((pbc, packet))
}

impl<H: Host> Adapter<H> {
    /// Queues the PBC and packet in `buffer` for [`Self::transmit`], and says whether it did. A
    /// packet that fails a check of its source is dropped, and `SendEgressErrInfo` says why.
    pub(super) fn submit(&mut self, source: Source, buffer: Vec<u8>, ring_slots: usize) -> bool {
        let prefix = self.regs.get(SendBthQp);
        let Some((pbc, packet)) = split_pbc(buffer, prefix) else {
            return false;
        };
        let failed = Limits::of(&self.regs, source).failed(&self.regs, pbc, &packet);
        if failed != SendChecks::ZERO {
            self.stats.disallowed_packets += 1;
            self.regs.update(SendEgressErrInfo, |info| info | failed);
            return false;
        }

        // A process writes its own PBCs, also those that the driver hands to an SDMA engine.
        let is_verbs = !matches!(source, Source::Pio(ctxt) if self.is_user_send_context(ctxt))
            && Pbc::INSERT_HCRC.get(pbc) == IHCRC_NONE
            && packet
                .common()
                .is_some_and(|it| it.bth.opcode < FIRST_KDETH_OPCODE);
        if is_verbs && packet.is_kdeth(prefix) {
            self.violate(Rule::KdethPrefix, source);
        }

        let queue = self.engines.egress.queues.entry(source).or_default();
        queue.push_back(EgressPacket {
            pbc,
            ring_slots,
            packet,
        });
        true
    }

    /// Discards the packets of `source`.
    pub(super) fn flush_egress(&mut self, source: Source) {
        if self.engines.egress.queues.remove(&source).is_some() {
            self.transmit();
        }
    }

    pub(super) fn write_send_ctrl(&mut self, ctrl: SendCtrl) {
        if SendCtrl::CM_RESET.get(ctrl) {
            self.reset_credit_manager();
            self.regs
                .set(SendCtrl, SendCtrl::CM_RESET.replace(ctrl, false));
        }
        let data_vls = SendCtrl::UNSUPPORTED_VL.get(ctrl).trailing_zeros();
        self.outbox.push_back(Signal::DataVls(data_vls as u8));
        self.transmit();
    }

    pub(super) fn regain_link_credits(&mut self, vl: Vl, credits: u32) {
        if let Some(vl_index) = vl.index() {
            self.engines.link_credits.regain(vl_index, credits);
            self.transmit();
        }
    }

    /// Sends all that can leave, a packet from each source in turn.
    pub(super) fn transmit(&mut self) {
        let enabled = SendCtrl::SEND_ENABLE.get(self.regs.get(SendCtrl));
        loop {
            self.engines.egress.stalled = Default::default();
            if !enabled {
                return;
            }
            let sources: Vec<Source> = self.engines.egress.queues.keys().copied().collect();
            let mut progress = false;
            for source in sources {
                progress |= self.transmit_one(source);
            }
            if !progress {
                return;
            }
        }
    }

    /// Sends the first packet of `source`, or drops it if its VL is down. Returns `false` if there
    /// is none, or if it has to wait for link credits.
    fn transmit_one(&mut self, source: Source) -> bool {
        let queue = self.engines.egress.queues.get(&source);
        let Some(first) = queue.and_then(VecDeque::front) else {
            return false;
        };
        let vl = Pbc::VL.get(first.pbc);
        let credits = link_credits::cost(&self.regs, first.packet.bytes.len());
        let vl_index = vl.index().filter(|_| self.vl_is_up(vl));
        let lacks_credits =
            |&index: &usize| !self.engines.link_credits.allow(&self.regs, index, credits);
        if let Some(vl_index) = vl_index.filter(lacks_credits) {
            self.engines.egress.stalled[vl_index] = true;
            return false;
        }

        let queues = &mut self.engines.egress.queues;
        let Some(sent) = queues.get_mut(&source).and_then(VecDeque::pop_front) else {
            return false;
        };
        queues.retain(|_, queue| !queue.is_empty());
        match source {
            Source::Pio(ctxt) => self.pio_sent(ctxt, &sent),
            Source::Sdma(engine) => self.sdma_sent(engine, &sent),
        }
        let Some(vl_index) = vl_index else {
            self.regs.count(TxeCounter::Dropped.reg(), 1);
            return true;
        };

        if !self.consume_link_credits(vl_index, credits) {
            self.lose_link();
            return true;
        }
        self.count_sent(source, vl_index, &sent.packet);
        self.outbox.push_back(Signal::Packet(Frame {
            packet: sent.packet,
            vl,
            credits,
            ebp: Pbc::TEST_EBP.get(sent.pbc),
        }));
        true
    }

    /// VL15 is up with the link. A data VL needs an Active port, and must not be among those that
    /// `pio_send_control` marks as unsupported.
    fn vl_is_up(&self, vl: Vl) -> bool {
        if vl == Vl::VL15 {
            return self.link.is_up();
        }
        let unsupported = SendCtrl::UNSUPPORTED_VL.get(self.regs.get(SendCtrl));
        self.link.logical == PortState::Active && (unsupported >> vl.get()) & 1 == 0
    }

    fn count_sent(&mut self, source: Source, vl_index: usize, packet: &Packet) {
        let len = packet.bytes.len();
        let (dwords, flits) = (len / DWORD, len.div_ceil(FLIT));
        let multicast = packet.link_header().is_some_and(|header| header.multicast);
        self.stats.packets_sent += 1;
        if packet.is_kdeth(self.regs.get(SendBthQp)) {
            match source {
                Source::Pio(_) => self.stats.kdeth_pio_packets += 1,
                Source::Sdma(_) => self.stats.kdeth_sdma_packets += 1,
            }
        }
        for (counter, more) in [
            (TxeCounter::Packets.reg(), 1),
            (TxeCounter::Dwords.reg(), dwords),
            (TxeCounter::VlPackets(vl_index).reg(), 1),
            (TxeCounter::VlFlits(vl_index).reg(), flits),
            (DccPrfXmitPktsCnt, 1),
            (DccPrfXmitDataCnt, flits),
            (DccPrfXmitMulticastCnt, multicast.into()),
        ] {
            self.regs.count(counter, more as u64);
        }
    }

    /// Charges `cycles` that have just passed to the VLs that were waiting for link credits.
    pub(super) fn count_xmit_wait(&mut self, cycles: Cycles) {
        let stalled = self.engines.egress.stalled;
        if stalled.contains(&true) {
            self.add_xmit_wait((0..Vl::COUNT).filter(|&index| stalled[index]), cycles);
        }
    }

    /// Adds `cycles` to the transmit-wait counters of the port and of `vl`.
    pub(crate) fn stall(&mut self, vl: Vl, cycles: Cycles) {
        self.add_xmit_wait(vl.index(), cycles);
    }

    fn add_xmit_wait(&mut self, vl_indices: impl IntoIterator<Item = usize>, cycles: Cycles) {
        let per_vl = vl_indices.into_iter().map(TxeCounter::VlWait);
        for counter in per_vl.chain([TxeCounter::Wait]) {
            self.regs.count(counter.reg(), cycles);
        }
    }
}
