// SPDX-License-Identifier: MIT

//! Receive contexts: each packet's headers and RHF go to the rcvhdrq, and its payload to an eager
//! or an expected buffer. `hfi1_get_header` and `get_egrbuf` show how the host finds them from the
//! RHF.

use super::{
    eager::{EagerTail, NoPlace},
    ingress::IngressPacket,
    moderation::Batches,
    parity::POISON,
    rules::Rule,
    Adapter, Host,
};
use crate::{
    cable::{Frame, Signal},
    clock::Cycles,
};
use rhfi_chip::{cce::CceIntStatus, irq::IrqSource, rxe::*, Reg};
use rhfi_wire::{header::ICRC_LEN, kdeth::Kdeth, Vl, DWORD};
use std::{collections::VecDeque, ops::RangeInclusive};

const RHF_LEN: usize = size_of::<Rhf>();

/// One packet in this many that cannot interrupt is slow to show in memory, and for how long.
const HELD_ONE_IN: u32 = 16;
const HELD_FOR: RangeInclusive<Cycles> = 1000..=4000;

/// The control context, which `hfi1_create_kctxt` says can get an entry with an invalid RHF.
const CTRL_CONTEXT: usize = 0;
const INVALID_RHF_ONE_IN: u32 = 64;

#[derive(Clone, Default)]
pub(super) struct RcvContext {
    /// Where the next rcvhdrq entry goes, in dwords.
    tail: usize,
    /// The [`Rhf::RCV_SEQ`] of the last entry.
    seq: u8,
    pub(super) eager: EagerTail,
    /// It has found its rcvhdrq full, and waits for the head to move. This outlasts a disable,
    /// which `hfi1_rcvctrl` works around.
    pub(super) blocked: bool,
    pub(super) packets: u64,
    pub(super) interrupts: u64,
}

/// The receive engine's state.
pub(super) struct Receive {
    pub(super) contexts: Vec<RcvContext>,
    pub(super) batches: Batches,
    /// The RHFs and tails that are on their way to memory, with their addresses. Only an
    /// interrupt is sure to push them there, as `check_packet_present` says.
    held: Vec<(u64, u64)>,
    /// When they arrive without one.
    pub(super) held_until: Option<Cycles>,
    /// The chip's receive buffer: packets that wait for room in their context, by [`Vl::index`].
    rbuf: [VecDeque<IngressPacket>; Vl::COUNT],
}

impl Default for Receive {
    fn default() -> Self {
        Self {
            contexts: vec![RcvContext::default(); CONTEXTS],
            batches: Batches::default(),
            held: Vec::new(),
            held_until: None,
            rbuf: Default::default(),
        }
    }
}

impl Receive {
    pub(super) fn flush_rbuf(&mut self) {
        self.rbuf = Default::default();
    }
}

/// What becomes of a packet that cannot be written to its context.
enum Undelivered {
    /// It stays in the receive buffer until there is room, and stalls its VL.
    Wait,
    Drop,
}

impl<H: Host> Adapter<H> {
    pub(super) fn write_rcv_ctrl(&mut self, [old, new]: [RcvCtrl; 2]) {
        if RcvCtrl::PORT_ENABLE.get(new) && !RcvCtrl::PORT_ENABLE.get(old) {
            self.check_memories();
        }
        self.deliver();
    }

    /// Enabling or disabling a context rewinds its rcvhdrq and its eager buffers.
    pub(super) fn write_rcv_ctxt_ctrl(&mut self, ctxt: usize, [old, new]: [RcvCtxtCtrl; 2]) {
        match [old, new].map(|ctrl| RcvCtxtCtrl::ENABLE.get(ctrl)) {
            // The moderation takes effect only if it is written afterwards: see `hfi1_rcvctrl`.
            [false, true] => {
                self.check_rcv_array_share(ctxt);
                self.regs.set(RcvAvailTimeOut(ctxt), RcvAvailTimeOut::ZERO);
                self.regs.update(RcvHdrHead(ctxt), |head| {
                    RcvHdrHead::COUNTER.replace(head, 0)
                });
            }
            [true, false] => self.finish_rcv_ctxt(ctxt, new),
            _ => return self.deliver(),
        }
        let context = &mut self.engines.receive.contexts[ctxt];
        *context = RcvContext {
            blocked: context.blocked,
            packets: context.packets,
            interrupts: context.interrupts,
            ..RcvContext::default()
        };
        self.engines.receive.batches.trim(ctxt, 0);
        self.deliver();
    }

    pub(super) fn rcv_ctxt_is_enabled(&self, ctxt: usize) -> bool {
        RcvCtxtCtrl::ENABLE.get(self.regs.get(RcvCtxtCtrl(ctxt)))
    }

    /// Notes a new value of `reg`, one of those that `hfi1_rcvctrl` and `user_init` set before the
    /// enable.
    pub(super) fn change_rcv_ctxt(&mut self, reg: Reg) {
        if self.rcv_ctxt_is_enabled(reg.index()) {
            self.violate(Rule::ChangedWhileEnabled, reg);
        }
    }

    /// A context that is disabled writes its tail once more, for which `hfi1_rcvctrl` gives it a
    /// dummy address. Before a reset, `init_chip` switches the whole RXE off instead.
    fn finish_rcv_ctxt(&mut self, ctxt: usize, ctrl: RcvCtxtCtrl) {
        if RcvCtxtCtrl::TAIL_UPD.get(ctrl) {
            self.write_tail(ctxt);
        } else if self.regs.get(RcvCtrl) != RcvCtrl::ZERO {
            self.violate(Rule::DisableWithoutTail, RcvCtxtCtrl(ctxt));
        }
        self.land_held_writes();
    }

    /// Writes a word that tells the host of a packet, behind those that are held.
    fn announce(&mut self, address: u64, word: u64) {
        if self.engines.receive.held_until.is_some() {
            self.engines.receive.held.push((address, word));
        } else {
            self.dma_write(address, &word.to_le_bytes());
        }
    }

    pub(super) fn land_held_writes(&mut self) {
        if self.engines.receive.held_until.take().is_some() {
            for (address, word) in std::mem::take(&mut self.engines.receive.held) {
                self.dma_write(address, &word.to_le_bytes());
            }
        }
    }

    pub(super) fn expire_held_writes(&mut self) {
        if self
            .engines
            .receive
            .held_until
            .is_some_and(|due| due <= self.now)
        {
            self.land_held_writes();
        }
    }

    fn write_tail(&mut self, ctxt: usize) {
        let address = self.read_checked(RcvHdrTailAddr(ctxt));
        self.announce(address, self.rcvhdrq_tail(ctxt));
    }

    pub(super) fn rcvhdrq_tail(&self, ctxt: usize) -> u64 {
        self.engines.receive.contexts[ctxt].tail as u64
    }

    /// The dwords of an entry and of the whole rcvhdrq, if the host has set both validly.
    fn rcvhdrq_dwords(&self, ctxt: usize) -> Option<(usize, usize)> {
        let entry = EntrySize::from_raw(self.regs.get(RcvHdrEntSize(ctxt)))?.dwords();
        let entries = RcvHdrCnt::CNT.get(self.regs.get(RcvHdrCnt(ctxt))) * RCVHDRQ_GROUP;
        (entries != 0).then_some((entry, entry * entries))
    }

    /// The dwords from the head of the rcvhdrq to its tail.
    fn unread_dwords(&self, ctxt: usize, queue_dwords: usize) -> usize {
        let head = RcvHdrHead::HEAD.get(self.regs.get(RcvHdrHead(ctxt))) % queue_dwords;
        (self.engines.receive.contexts[ctxt].tail + queue_dwords - head) % queue_dwords
    }

    pub(super) fn write_rcvhdrq_head(&mut self, ctxt: usize, [old, new]: [RcvHdrHead; 2]) {
        let moved = RcvHdrHead::HEAD.get(old) != RcvHdrHead::HEAD.get(new);
        if moved && self.rcv_ctxt_is_enabled(ctxt) {
            self.engines.receive.contexts[ctxt].blocked = false;
        }
        if let Some((entry_dwords, queue_dwords)) = self.rcvhdrq_dwords(ctxt) {
            let unread = self.unread_dwords(ctxt, queue_dwords) / entry_dwords;
            self.engines.receive.batches.trim(ctxt, unread);
        }
        self.deliver();
    }

    /// Takes a packet from the link.
    pub(super) fn receive_packet(&mut self, frame: Frame) {
        let (vl, credits) = (frame.vl, frame.credits);
        match self.classify(frame) {
            Some(packet) => {
                self.engines.receive.rbuf[packet.vl_index].push_back(packet);
                self.deliver();
            }
            None => self.outbox.push_back(Signal::Credits(vl, credits)),
        }
    }

    /// Empties the receive buffer as far as the contexts have room, and returns the link credits.
    pub(super) fn deliver(&mut self) {
        for vl_index in 0..Vl::COUNT {
            while let Some(packet) = self.engines.receive.rbuf[vl_index].pop_front() {
                if let Err(Undelivered::Wait) = self.write_packet(&packet) {
                    self.engines.receive.rbuf[vl_index].push_front(packet);
                    break;
                }
                let Frame { vl, credits, .. } = packet.frame;
                self.outbox.push_back(Signal::Credits(vl, credits));
            }
        }
    }

    fn write_packet(&mut self, packet: &IngressPacket) -> Result<(), Undelivered> {
        let ctxt = packet.ctxt;
        let ctrl = self.regs.get(RcvCtxtCtrl(ctxt));
        let receiving = RcvCtrl::PORT_ENABLE.get(self.regs.get(RcvCtrl)) && !self.engines.frozen;
        let (entry_dwords, queue_dwords) = self
            .rcvhdrq_dwords(ctxt)
            .filter(|_| receiving && RcvCtxtCtrl::ENABLE.get(ctrl))
            .ok_or(Undelivered::Drop)?;
        if !self.admits_job_key(packet) {
            self.stats.job_key_drops += 1;
            return Err(Undelivered::Drop);
        }
        let header = &packet.frame.packet.bytes[..packet.header_len];
        let rhf_offset = entry_dwords * DWORD - RHF_LEN;
        let header_offset = rhf_offset
            .checked_sub(header.len())
            .ok_or(Undelivered::Drop)?;

        let is_expected = Rhf::RCV_TYPE.get(packet.rhf) == RcvType::Expected.raw();
        let mut verdict = (packet.kdeth.filter(|_| is_expected))
            .map(|(bth, kdeth)| self.judge_expected(packet, bth, kdeth));
        if let Some(headless) = verdict.take_if(|it| it.header.is_none()) {
            self.carry_out(packet, headless);
            self.raise_urgent(packet);
            return Ok(());
        }

        let room = (queue_dwords - 1 - self.unread_dwords(ctxt, queue_dwords)) / entry_dwords;
        let dont_drop = RcvCtxtCtrl::DONT_DROP_RHQ_FULL.get(ctrl);
        let blocked = &mut self.engines.receive.contexts[ctxt].blocked;
        *blocked = dont_drop && (*blocked || room == 0);
        if *blocked {
            return Err(Undelivered::Wait);
        }
        if room == 0 {
            self.stats.rcvhdrq_full_drops += 1;
            self.regs.count(RcvHdrOvflCnt(ctxt), 1);
            return Err(Undelivered::Drop);
        }
        let placed = match verdict {
            Some(verdict) => {
                let errors = verdict.header.unwrap_or_default();
                self.carry_out(packet, verdict);
                errors
            }
            None => self.write_eager(packet, ctrl)?,
        };
        let mut rhf = packet.rhf | placed | Rhf::HDRQ_OFFSET.put(header_offset / DWORD);

        let source = IrqSource::RcvAvail(ctxt);
        let silent = self.regs.get(CceIntStatus(source.word())) & source.bit() != 0;
        if silent && self.engines.receive.held_until.is_none() && self.timing.one_in(HELD_ONE_IN) {
            self.engines.receive.held_until = Some(self.now + self.timing.delay(HELD_FOR));
        }
        if ctxt == CTRL_CONTEXT && room > 1 && self.timing.one_in(INVALID_RHF_ONE_IN) {
            let (entry, _) = self.take_entry(ctxt, entry_dwords, queue_dwords);
            let invalid = Rhf::RCV_SEQ.replace(Rhf::from_raw(POISON), 0);
            self.announce(entry.wrapping_add(rhf_offset as u64), invalid.raw());
        }
        let (entry, seq) = self.take_entry(ctxt, entry_dwords, queue_dwords);
        self.engines.receive.contexts[ctxt].packets += 1;

        // `hfi1_packet_present` goes by the RHF's sequence number or by the tail, so those go last.
        self.dma_write(entry.wrapping_add(header_offset as u64), header);
        rhf = rhf | Rhf::RCV_SEQ.put(seq);
        self.announce(entry.wrapping_add(rhf_offset as u64), rhf.raw());
        if RcvCtxtCtrl::TAIL_UPD.get(ctrl) {
            self.write_tail(ctxt);
        }
        self.moderate(ctxt);
        self.raise_urgent(packet);
        Ok(())
    }

    /// The check that `hfi1_set_ctxt_jkey` enables. Only a KDETH packet has a job key.
    fn admits_job_key(&self, packet: &IngressPacket) -> bool {
        let ctrl = self.regs.get(RcvKeyCtrl(packet.ctxt));
        (packet
            .kdeth
            .filter(|_| RcvKeyCtrl::JOB_KEY_ENABLE.get(ctrl)))
        .is_none_or(|(_, kdeth)| Kdeth::JOB_KEY.get(kdeth) == RcvKeyCtrl::JOB_KEY.get(ctrl))
    }

    /// Raises the interrupt that `is_rcv_urgent_int` takes, if a KDETH packet asks for it.
    fn raise_urgent(&mut self, packet: &IngressPacket) {
        if packet
            .kdeth
            .is_some_and(|(_, kdeth)| Kdeth::INTERRUPT.get(kdeth))
        {
            self.stats.urgent_packets += 1;
            self.raise(IrqSource::RcvUrgent(packet.ctxt));
        }
    }

    /// Moves the tail past an entry, and returns the entry's address and sequence number.
    fn take_entry(&mut self, ctxt: usize, entry_dwords: usize, queue_dwords: usize) -> (u64, u8) {
        let rcvhdrq = self.read_checked(RcvHdrAddr(ctxt));
        let context = &mut self.engines.receive.contexts[ctxt];
        let entry = rcvhdrq.wrapping_add((context.tail * DWORD) as u64);
        context.tail = (context.tail + entry_dwords) % queue_dwords;
        context.seq = next_rcv_seq(context.seq);
        (entry, context.seq)
    }

    /// Writes what follows the headers to an eager buffer, unless that is only the ICRC. Returns
    /// the fields of the RHF that say where.
    fn write_eager(
        &mut self,
        packet: &IngressPacket,
        ctrl: RcvCtxtCtrl,
    ) -> Result<Rhf, Undelivered> {
        let rest = &packet.frame.packet.bytes[packet.header_len..];
        let place = (rest.len() > ICRC_LEN).then(|| self.allocate_eager(packet.ctxt, rest.len()));
        let rhf = match place {
            None => Rhf::ZERO,
            Some(Ok((address, rhf))) => {
                self.write_payload(packet, address, rest);
                rhf
            }
            Some(Err(NoPlace::Unfit)) => return Err(Undelivered::Drop),
            Some(Err(NoPlace::Full)) if RcvCtxtCtrl::DONT_DROP_EGR_FULL.get(ctrl) => {
                return Err(Undelivered::Wait)
            }
            Some(Err(NoPlace::Full)) => return self.drop_payload(packet),
        };
        let is_whole = packet.kdeth.is_some() && Rhf::ERRORS.get(packet.rhf) == 0;
        self.stats.kdeth_eager_packets += u64::from(is_whole);
        Ok(rhf)
    }

    /// Counts a packet that finds the eager buffers full. A KDETH packet keeps its header, from
    /// which libpsm2's `ips_proto_process_packet_error` makes a NAK.
    fn drop_payload(&mut self, packet: &IngressPacket) -> Result<Rhf, Undelivered> {
        self.stats.eager_full_drops += 1;
        if packet.kdeth.is_some() {
            self.regs.count(RxeCounter::TidFull.reg(), 1);
            Ok(Rhf::TID_ERR.mask())
        } else {
            self.regs.count(RxeCounter::BufferOverflows.reg(), 1);
            Err(Undelivered::Drop)
        }
    }

    /// Writes `bytes` of `packet` to a buffer of `RcvArray`.
    pub(super) fn write_payload(&mut self, packet: &IngressPacket, address: u64, bytes: &[u8]) {
        if self.try_dma_write(address, bytes).is_err() && packet.kdeth.is_some() {
            self.violate(Rule::UnmappedBuffer, RcvCtxtCtrl(packet.ctxt));
        }
    }
}
