// SPDX-License-Identifier: GPL-2.0

//! An SDMA engine's descriptors.
//!
//! They are numbered for as long as the device lives. Each has a slot of memory, which holds the
//! PBC and the headers of a packet that starts with it, and the payload too if that fits.

use crate::{
    chip::Chip,
    transmit::{Outgoing, Refusal},
};
use core::time::Duration;
use kernel::{
    device::{Bound, Device},
    dma::Coherent,
    io::{io_project, io_read, io_write, Io},
    prelude::*,
    sync::barrier::{dma_mb, Write},
};
use rdma::Mappings;
use rhfi_chip::{
    sdma::{options, piece, ring, DESCRIPTOR_LEN, MAX_PIECES, RING_GROUP},
    txe::PBC_LEN,
    Reg, REG_SIZE,
};
use rhfi_transport::Payload;
use rhfi_verbs::Denied;
use rhfi_wire::{packet::Headers, FLIT};

const LEN: usize = 512;
const SLOT: usize = 256;
/// A ring that is full has a descriptor that interrupts, since one in this many does.
const INTERRUPT_EVERY: u64 = LEN as u64 / 4;
/// The ring and its generation both start again after this many descriptors.
const CYCLE: u64 = LEN as u64 * (options::GENERATION.max() + 1);

/// The words of the descriptors are followed by the head that the chip writes, and by the zeros
/// that end a packet.
const WORDS: usize = DESCRIPTOR_LEN / REG_SIZE;
const HEAD: usize = LEN * WORDS;
const ZEROS: usize = HEAD + 8;
const END: usize = ZEROS + 2 * FLIT / REG_SIZE;

// Each element of a list gives a packet at most two pieces.
static_assert!(rdma::MAX_SGE as usize <= (MAX_PIECES - 2) / 2);
static_assert!(PBC_LEN + Headers::MAX_LEN <= SLOT);

/// A packet that is in the ring.
pub(crate) struct Submitted {
    /// The number of the descriptor after its last.
    pub(crate) end: u64,
    /// Whether the engine will read its payload from the queue pair's memory.
    pub(crate) lent: bool,
}

pub(super) struct Ring {
    words: Coherent<[u64]>,
    slots: Coherent<[u8]>,
    mappings: Mappings,
    open: bool,
    /// The descriptors that the chip has finished, has been told of, and that have been written.
    finished: u64,
    published: u64,
    written: u64,
    /// The end of the last packet with lent memory.
    lent_until: u64,
    /// Whether the last of the descriptors that are published next is to interrupt.
    interrupt_due: bool,
    /// Since when `finished` is known to have been what.
    standing: Option<(u64, Duration)>,
}

fn index(number: u64) -> usize {
    number as usize % LEN
}

impl Ring {
    pub(super) fn new(device: &Device<Bound>) -> Result<Self> {
        Ok(Self {
            words: Coherent::zeroed_slice(device, END, GFP_KERNEL)?,
            slots: Coherent::zeroed_slice(device, LEN * SLOT, GFP_KERNEL)?,
            mappings: Mappings::new(device, LEN)?,
            open: false,
            finished: 0,
            published: 0,
            written: 0,
            lent_until: 0,
            interrupt_due: false,
            standing: None,
        })
    }

    fn address(&self, word: usize) -> u64 {
        self.words
            .dma_address()
            .wrapping_add(word.wrapping_mul(REG_SIZE) as u64)
    }

    /// Gives the ring, which has been abandoned, to an engine that has halted.
    pub(super) fn open(&mut self, chip: &Chip, engine: usize) -> Result {
        io_write!(self.words, [try: HEAD], 0);
        chip.write(Reg::SendDmaBaseAddr(engine), self.address(0));
        chip.write(Reg::SendDmaHeadAddr(engine), self.address(HEAD));
        let len = ring::DESCRIPTORS.put(LEN / RING_GROUP);
        // The generation is loaded when its check is switched on.
        chip.write(Reg::SendDmaLenGen(engine), len);
        chip.write(
            Reg::SendDmaLenGen(engine),
            len | ring::CHECK_GENERATION.mask(),
        );
        chip.write(Reg::SendDmaTail(engine), 0);
        self.open = true;
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.open = false;
    }

    /// Counts every descriptor as finished, and goes on from the start.
    pub(super) fn abandon(&mut self) {
        self.finish(self.written);
        let start = self.written.next_multiple_of(CYCLE);
        (self.finished, self.published, self.written, self.open) = (start, start, start, false);
    }

    fn finish(&mut self, until: u64) {
        (self.finished..until).for_each(|number| self.mappings.unmap(index(number)));
        self.finished = until;
    }

    fn head(&self) -> Result<u64> {
        Ok(io_read!(self.words, [try: HEAD]))
    }

    /// Returns the number of the first descriptor that is not finished.
    pub(super) fn reap(&mut self) -> u64 {
        if self.finished != self.published {
            let head = self.head().map(|head| {
                self.finished
                    .wrapping_add(index(head.wrapping_sub(self.finished)) as u64)
            });
            // A head beyond the tail is nonsense, and the engine will count as stuck.
            self.finish(
                head.ok()
                    .filter(|&head| head <= self.published)
                    .unwrap_or(self.finished),
            );
        }
        self.finished
    }

    pub(super) fn lent_until(&self) -> u64 {
        self.lent_until
    }

    pub(super) fn has_room(&mut self) -> bool {
        self.written.saturating_sub(self.reap()) < (LEN - MAX_PIECES) as u64
    }

    /// For how long it has been seen to have packets and finish none.
    pub(super) fn standstill(&mut self, now: Duration) -> Duration {
        let finished = self.reap();
        let standing = self
            .standing
            .filter(|&(seen, _)| seen == finished)
            .unwrap_or((finished, now));
        self.standing = (finished != self.written).then_some(standing);
        self.standing
            .map_or(Duration::ZERO, |(_, since)| now.saturating_sub(since))
    }

    fn set_options(&self, number: u64, flags: u64) -> Result {
        let generation = options::GENERATION.put(number as usize / LEN);
        io_write!(self.words, [try: index(number).wrapping_mul(WORDS) | 1], (generation | flags).to_le());
        Ok(())
    }

    /// Writes the next descriptor of a packet that has `left` bytes to go.
    fn describe(&mut self, address: u64, len: usize, first: bool, left: &mut usize) -> Result {
        *left = left.checked_sub(len).ok_or(EINVAL)?;
        let (number, last) = (self.written, *left == 0);
        let place = piece::ADDRESS.put(address)
            | piece::BYTES.put(len)
            | piece::FIRST.put(first)
            | piece::LAST.put(last);
        io_write!(self.words, [try: index(number).wrapping_mul(WORDS)], place.to_le());
        self.written = number.wrapping_add(1);
        self.set_options(
            number,
            options::WRITE_HEAD.put(last)
                | options::INTERRUPT.put(self.written % INTERRUPT_EVERY == 0),
        )
    }

    /// Starts a packet with `bytes`, from the slot of its first descriptor.
    fn describe_front(&mut self, bytes: &[u8], left: &mut usize) -> Result {
        let start = index(self.written).wrapping_mul(SLOT);
        io_project!(self.slots, [try: start..start.saturating_add(bytes.len())])
            .copy_from_slice(bytes);
        self.describe(
            self.slots.dma_address().wrapping_add(start as u64),
            bytes.len(),
            true,
            left,
        )
    }

    fn describe_payload(
        &mut self,
        packet: &Outgoing<'_, '_>,
        payload: Payload,
        left: &mut usize,
    ) -> Result<(), Refusal> {
        // Memory that the device cannot be given now is a loss, not the request's fault.
        let mut refusal = Refusal::Denied;
        let lent = packet.queues.lend(
            payload.buffer,
            payload.offset,
            packet.headers.payload_len,
            |piece| {
                let address = self.mappings.map(index(self.written), piece);
                address
                    .and_then(|address| self.describe(address, piece.bytes().len(), false, left))
                    .map_err(|_| {
                        refusal = Refusal::Closed;
                        Denied
                    })
            },
        );
        lent.map_err(|_| refusal)?;
        match *left {
            0 => Ok(()),
            tail => self
                .describe(self.address(ZEROS), tail, false, left)
                .map_err(|_| Refusal::Closed),
        }
    }

    pub(super) fn submit(&mut self, packet: &Outgoing<'_, '_>) -> Result<Submitted, Refusal> {
        self.open.then_some(()).ok_or(Refusal::Closed)?;
        self.has_room().then_some(()).ok_or(Refusal::Full)?;

        let (mut front, first) = ([0; SLOT], self.written);
        let left = &mut packet.len.saturating_add(PBC_LEN);
        let lent = packet.payload.filter(|_| *left > SLOT);
        let (control, rest) = front.split_at_mut(PBC_LEN);
        let len = match lent {
            Some(_) => packet
                .headers
                .emit(rest)
                .map(|_| packet.headers.header_len())
                .ok_or(Refusal::Closed)?,
            None => packet.assemble(rest)?.len(),
        };
        control.copy_from_slice(&packet.commit().to_le_bytes());
        let front = front
            .get(..len.saturating_add(PBC_LEN))
            .ok_or(Refusal::Closed)?;

        let described = self
            .describe_front(front, left)
            .map_err(|_| Refusal::Closed);
        if let Err(refusal) = described.and_then(|()| {
            lent.map_or(Ok(()), |payload| {
                self.describe_payload(packet, payload, left)
            })
        }) {
            (first..self.written).for_each(|number| self.mappings.unmap(index(number)));
            self.written = first;
            return Err(refusal);
        }
        if let Some(payload) = lent {
            self.lent_until = self.written;
            self.interrupt_due |= payload.awaited;
        }
        Ok(Submitted {
            end: self.written,
            lent: lent.is_some(),
        })
    }

    /// Returns the tail to give the chip, if there are new packets.
    pub(super) fn publish(&mut self) -> Option<usize> {
        if !self.open || self.published == self.written {
            return None;
        }
        if core::mem::take(&mut self.interrupt_due) {
            self.set_options(
                self.written.wrapping_sub(1),
                options::WRITE_HEAD.mask() | options::INTERRUPT.mask(),
            )
            .ok()?;
        }
        dma_mb(Write);
        self.published = self.written;
        Some(index(self.written))
    }
}
