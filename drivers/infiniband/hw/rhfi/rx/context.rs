// SPDX-License-Identifier: GPL-2.0

//! A receive context: its receive header queue (rcvhdrq) and its eager buffers.

mod status;

use super::{
    csrs::{self, ENTRY_SIZE},
    packet::RxPacket,
};
use crate::hw::{irq, rcv_array, Chip};
use kernel::{
    device::{Bound, Device},
    dma::{Coherent, DmaAddress},
    io::{io_read, io_write},
    new_spinlock_irq,
    prelude::*,
    sync::{
        barrier::{dma_mb, Full, Read},
        Arc, SpinLockIrq,
    },
};
use rdma::Bytes;
use rhfi_chip::{irq::IrqSource, rxe::*, REG_SIZE};
use rhfi_psm::KERNEL_JOB_KEY;
use rhfi_wire::{Qpn, DWORD};

/// The control context. It alone can get an entry with an invalid RHF, so it goes by the tail that
/// the chip writes to memory.
pub(super) const CTRL_CONTEXT: usize = 0;

const RCVHDRQ_ENTRIES: usize = 1024;
const ENTRY_DWORDS: usize = ENTRY_SIZE.dwords();
const ENTRY_WORDS: usize = ENTRY_DWORDS * DWORD / REG_SIZE;

/// Behind the entries, the word to which the chip writes its tail.
const TAIL: usize = RCVHDRQ_ENTRIES * ENTRY_WORDS;
/// A cache line later, where a context that is being disabled writes it instead.
const DUMMY_TAIL: usize = TAIL + 8;

/// An interrupt pushes the chip's writes to memory. So an entry that the chip has written and that
/// does not show after this many is invalid.
const MAX_FORCED: u8 = 8;

/// The eager buffers of each context, and so its entries of `RcvArray`.
pub(super) const EAGER_BUFFERS: usize = 2 * ARRAY_GROUP;
const EAGER_BUFFER_SIZE: usize = 64 << 10;

/// How far the driver has read.
struct State {
    enabled: bool,
    /// The next entry of the rcvhdrq.
    head: usize,
    /// The [`Rhf::RCV_SEQ`] that marks that entry as new.
    seq: u8,
    /// The eager buffer of the last payload. The chip may fill all before it.
    eager_head: usize,
    moderation: Moderation,
    /// The interrupts that have been forced for the entry at the head.
    forced: u8,
    /// If that entry is a multicast packet which only some QPs have had, the last of them.
    delivered_to: Option<Qpn>,
    /// The entries since the probe that have had a packet.
    packets: u64,
    /// Those that have had an invalid RHF.
    invalid: u64,
}

#[pin_data]
pub(crate) struct RcvContext {
    chip: Arc<Chip>,
    pub(crate) number: usize,
    rcvhdrq: Coherent<[u64; DUMMY_TAIL + 1]>,
    eager_buffers: KVec<Coherent<[u8]>>,
    #[pin]
    state: SpinLockIrq<State>,
}

/// The first word of an entry of the rcvhdrq.
fn first_word(entry: usize) -> usize {
    (entry % RCVHDRQ_ENTRIES).wrapping_mul(ENTRY_WORDS)
}

/// The word of an entry's RHF, which is its last.
fn rhf_word(entry: usize) -> usize {
    first_word(entry).wrapping_add(ENTRY_WORDS - 1)
}

impl RcvContext {
    pub(super) fn new<'a>(
        device: &'a Device<Bound>,
        chip: &'a Arc<Chip>,
        number: usize,
    ) -> impl PinInit<Self, Error> + 'a {
        let eager_buffers = move || {
            let mut buffers = KVec::new();
            for _ in 0..EAGER_BUFFERS {
                buffers.push(
                    Coherent::zeroed_slice(device, EAGER_BUFFER_SIZE, GFP_KERNEL)?,
                    GFP_KERNEL,
                )?;
            }
            Ok::<_, Error>(buffers)
        };
        try_pin_init!(Self {
            chip: chip.clone(),
            number,
            eager_buffers: eager_buffers()?,
            rcvhdrq: Coherent::zeroed(device, GFP_KERNEL)?,
            state <- new_spinlock_irq!(State {
                enabled: false,
                head: 0,
                seq: 0,
                eager_head: 0,
                moderation: Moderation::NONE,
                forced: 0,
                delivered_to: None,
                packets: 0,
                invalid: 0,
            }),
        })
    }

    fn address_of(&self, word: usize) -> DmaAddress {
        let offset = word.wrapping_mul(REG_SIZE) as u64;
        self.rcvhdrq.dma_address().wrapping_add(offset)
    }

    /// A word that nobody reads, for the tail of a context that is being disabled.
    pub(super) fn dummy_tail(&self) -> DmaAddress {
        self.address_of(DUMMY_TAIL)
    }

    /// One CSR holds both the head and the packet count of the moderation.
    fn write_head(&self, state: &State) {
        let dwords = state.head.saturating_mul(ENTRY_DWORDS);
        self.chip.write(
            RcvHdrHead(self.number),
            RcvHdrHead::HEAD.put(dwords) | RcvHdrHead::COUNTER.put(state.moderation.packets),
        );
    }

    fn write_timeout(&self, state: &State) {
        self.chip.write(
            RcvAvailTimeOut(self.number),
            RcvAvailTimeOut::RELOAD.put(state.moderation.steps),
        );
    }

    /// Enables the context with both rings empty. It keeps its moderation.
    pub(super) fn start(&self) -> Result {
        let (chip, number, size) = (&self.chip, self.number, size_code(EAGER_BUFFER_SIZE));
        let first = number.saturating_mul(EAGER_BUFFERS);
        let eager = first..first.saturating_add(EAGER_BUFFERS);
        for (buffer, index) in self.eager_buffers.iter().zip(eager.clone()) {
            rcv_array::set(chip, index, buffer.dma_address(), EAGER_BUFFER_SIZE);
        }
        let rcvhdrq = (self.address_of(0), RCVHDRQ_ENTRIES);
        // A process can address any context of its peer, but cannot send with this job key.
        csrs::set_up(chip, number, &eager, rcvhdrq, KERNEL_JOB_KEY);
        chip.write(RcvHdrTailAddr(number), self.address_of(TAIL));
        io_write!(self.rcvhdrq, [try: TAIL], 0);

        // The chip starts its sequence again, so old entries could pass for new ones.
        for entry in 0..RCVHDRQ_ENTRIES {
            io_write!(self.rcvhdrq, [try: rhf_word(entry)], 0);
        }
        let state = &mut *self.state.lock();
        *state = State {
            enabled: true,
            head: 0,
            seq: next_rcv_seq(0),
            eager_head: 0,
            forced: 0,
            delivered_to: None,
            ..*state
        };
        self.write_head(state);
        chip.write(RcvEgrIndexHead(number), 0);
        chip.write(
            RcvCtxtCtrl(number),
            RcvCtxtCtrl::ENABLE.mask()
                | RcvCtxtCtrl::INTR_AVAIL.mask()
                | RcvCtxtCtrl::DONT_DROP_EGR_FULL.mask()
                | RcvCtxtCtrl::DONT_DROP_RHQ_FULL.mask()
                | RcvCtxtCtrl::TAIL_UPD.put(number == CTRL_CONTEXT)
                | RcvCtxtCtrl::EGR_BUF_SIZE.put(size),
        );
        // A context that was disabled while it waited for room still waits, until its head moves.
        // The value is that of hfi1's `hfi1_rcvctrl()`.
        if chip.read(RcvCtxtStatus(number)) != 0 {
            chip.write(RcvHdrHead(number), RcvHdrHead::HEAD.put(0x10));
        }
        // The moderation takes effect only if it is written after the enable.
        self.write_timeout(state);
        self.write_head(state);
        Ok(())
    }

    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        (state.enabled, state.delivered_to) = (false, None);
        drop(state);
        csrs::disable(&self.chip, self.number, self.dummy_tail());
    }

    pub(crate) fn moderation(&self) -> Moderation {
        self.state.lock().moderation
    }

    pub(super) fn set_moderation(&self, moderation: Moderation) {
        let state = &mut *self.state.lock();
        if core::mem::replace(&mut state.moderation, moderation) != moderation {
            self.write_timeout(state);
            self.write_head(state);
        }
    }

    fn rhf(&self, entry: usize) -> Result<Rhf> {
        Ok(Rhf::from_raw(
            io_read!(self.rcvhdrq, [try: rhf_word(entry)]),
        ))
    }

    /// Whether `tail`, as the chip counts it, is past the head.
    fn is_behind(state: &State, tail: u64) -> bool {
        tail as usize / ENTRY_DWORDS % RCVHDRQ_ENTRIES != state.head
    }

    /// Whether the chip has written the entry at the head.
    #[inline(always)]
    fn has_entry(&self, state: &State) -> Result<bool> {
        let written = if self.number == CTRL_CONTEXT {
            Self::is_behind(state, io_read!(self.rcvhdrq, [try: TAIL]))
        } else {
            Rhf::RCV_SEQ.get(self.rhf(state.head)?) == state.seq
        };
        Ok(state.enabled && (written || state.forced >= MAX_FORCED))
    }

    /// Moves past the entry at the head, if there is one, and says whether it has. A valid one is
    /// first passed to `handle`, which may keep it there.
    fn take(
        &self,
        state: &mut State,
        handle: &mut impl FnMut(&RxPacket<'_>, Option<Qpn>) -> Option<Qpn>,
    ) -> Result<bool> {
        if !self.has_entry(state)? {
            return Ok(false);
        }
        // The RHF and the tail are the last that the chip writes of a packet.
        dma_mb(Read);
        let rhf = self.rhf(state.head)?;
        if Rhf::RCV_SEQ.get(rhf) == state.seq {
            self.deliver(state, rhf, handle)?;
            if state.delivered_to.is_some() {
                return Ok(false);
            }
            state.packets = state.packets.wrapping_add(1);
        } else {
            state.invalid = state.invalid.wrapping_add(1);
        }
        state.head = state.head.wrapping_add(1) % RCVHDRQ_ENTRIES;
        state.seq = next_rcv_seq(state.seq);
        (state.forced, state.delivered_to) = (0, None);
        Ok(true)
    }

    /// Passes `handle` the packet in the entry `index`, whose RHF is `rhf`.
    #[inline(always)]
    fn with_packet<R>(
        &self,
        index: usize,
        rhf: Rhf,
        handle: impl FnOnce(&RxPacket<'_>) -> R,
    ) -> Result<R> {
        // The headers are at the end of the entry, and the words before them hold nothing.
        let header_start = Rhf::HDRQ_OFFSET.get(rhf).saturating_mul(DWORD);
        let (mut entry, first) = ([[0; REG_SIZE]; ENTRY_WORDS - 1], first_word(index));
        for word in header_start / REG_SIZE..entry.len() {
            *entry.get_mut(word).ok_or(EINVAL)? =
                io_read!(self.rcvhdrq, [try: first | word]).to_ne_bytes();
        }
        let start = Rhf::EGR_OFFSET.get(rhf).saturating_mul(EAGER_BLOCK);
        let eager = self
            .eager_buffer(rhf)
            .and_then(|buffer| Bytes::from(buffer).get(start..EAGER_BUFFER_SIZE));
        Ok(handle(&RxPacket {
            rhf,
            header: entry.as_flattened().get(header_start..).unwrap_or_default(),
            eager: eager.unwrap_or([].as_slice().into()),
        }))
    }

    fn eager_buffer(&self, rhf: Rhf) -> Option<&Coherent<[u8]>> {
        self.eager_buffers
            .get(Rhf::EGR_INDEX.get(rhf))
            .filter(|_| Rhf::USE_EGR_BFR.get(rhf))
    }

    /// Passes the packet at the head, whose RHF is `rhf`, to `handle`.
    fn deliver(
        &self,
        state: &mut State,
        rhf: Rhf,
        handle: &mut impl FnMut(&RxPacket<'_>, Option<Qpn>) -> Option<Qpn>,
    ) -> Result {
        let after = state.delivered_to;
        state.delivered_to = self.with_packet(state.head, rhf, |packet| handle(packet, after))?;
        if self.eager_buffer(rhf).is_some() {
            state.eager_head = Rhf::EGR_INDEX.get(rhf);
        }
        Ok(())
    }

    /// Passes up to `budget` packets to `handle`, with interrupts off, and returns how many.
    ///
    /// If `handle` returns a QPN, it is not done with the packet. That spends all of the budget, and
    /// the next call passes it the packet again, with that QPN.
    pub(crate) fn poll(
        &self,
        budget: usize,
        mut handle: impl FnMut(&RxPacket<'_>, Option<Qpn>) -> Option<Qpn>,
    ) -> usize {
        let state = &mut *self.state.lock();
        let eager_head = state.eager_head;
        let taken = (0..budget)
            .take_while(|_| self.take(state, &mut handle) == Ok(true))
            .count();
        if taken > 0 {
            // The chip may reuse the memory as soon as it sees the heads.
            dma_mb(Full);
            if state.eager_head != eager_head {
                self.chip
                    .write(RcvEgrIndexHead(self.number), state.eager_head as u64);
            }
            self.write_head(state);
        }
        state.delivered_to.map_or(taken, |_| budget)
    }

    /// Returns true if the rcvhdrq is empty, in which case the next packet will interrupt.
    pub(crate) fn rearm(&self) -> bool {
        let (state, source) = (&mut *self.state.lock(), IrqSource::RcvAvail(self.number));
        if self.has_entry(state) == Ok(true) {
            return false;
        }
        // A packet that came while the source was still set raised no interrupt, so look again.
        // Nothing but an interrupt is sure to push it to memory, but the tail's CSR counts it.
        irq::clear(&self.chip, source);
        let tail = self.chip.try_read(RcvHdrTail(self.number));
        if self.has_entry(state) == Ok(true) {
            return false;
        }
        if state.enabled && tail.is_some_and(|tail| Self::is_behind(state, tail)) {
            state.forced = state.forced.saturating_add(1);
            irq::force(&self.chip, source);
        }
        true
    }

    /// Has the chip interrupt again, for packets that have been left in the rcvhdrq.
    pub(crate) fn retrigger(&self) {
        irq::retrigger(&self.chip, IrqSource::RcvAvail(self.number));
    }
}
