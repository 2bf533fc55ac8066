// SPDX-License-Identifier: GPL-2.0

//! An SDMA engine's descriptor queue.
//!
//! Descriptors are numbered for as long as the device lives, so a number tells whether its packet
//! has left even after a restart. Each has a slot of coherent memory, which holds the PBC and the
//! headers of a packet that starts with it, and the payload too if that fits. A longer payload is
//! read where it is, unless its owner could take it back first. Then it is copied to further slots.
//!
//! Processes and QPs share a descq, and neither can keep the other out of it: see [`user`].

mod user;

use crate::{
    hw::Chip,
    tx::txreq::{TxError, TxReq, MAX_PACKET_LEN},
};
use core::time::Duration;
use kernel::{
    device::{Bound, Device},
    dma::Coherent,
    io::{io_project, io_read, io_write, Io},
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        barrier::{dma_mb, Write},
        Arc,
    },
};
use rdma::{Bytes, Mappings, SgeSegment};
use rhfi_chip::{
    sdma::{
        DescQw0, DescQw1, SendDmaBaseAddr, SendDmaHead, SendDmaHeadAddr, SendDmaLenGen,
        SendDmaTail, DESCQ_GROUP, DESC_LEN, MAX_DESC,
    },
    txe::{Pbc, PBC_LEN},
    REG_SIZE,
};
use rhfi_verbs::Denied;
use rhfi_wire::{packet::Headers, FLIT};
use user::UserShare;

/// The descriptors of a descq.
const LEN: usize = 512;
/// The bytes of each descriptor's slot.
const SLOT: usize = 256;

/// One descriptor in this many interrupts, so a descq that is full always has such a one.
const INTERRUPT_EVERY: u64 = LEN as u64 / 4;
/// Every QP's timer asks whether its engine is stuck, but the chip is asked only this often.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The index and the generation both start again after this many descriptors.
const CYCLE: u64 = LEN as u64 * (DescQw1::GENERATION.max() + 1);

/// The words of a descriptor.
const WORDS: usize = DESC_LEN / REG_SIZE;
/// Behind the descriptors, the word for `SendDmaHeadAddr`. The head is read from its CSR, since
/// the copy there can come later than the interrupt.
const HEAD: usize = LEN * WORDS;
/// A cache line later, the zeros that pad a packet.
const PADDING: usize = HEAD + 8;
const END: usize = PADDING + 2 * FLIT / REG_SIZE;

// A packet takes a descriptor for its headers, one for its padding, at most two for the ends of each
// SGE, and one for each whole page between those.
static_assert!(rdma::MAX_SGE as usize <= (MAX_DESC - 2 - MAX_PACKET_LEN / PAGE_SIZE) / 2);
// A payload that is copied is in one MR, so it has a slot that is not full for each page.
static_assert!(MAX_PACKET_LEN / SLOT + MAX_PACKET_LEN / PAGE_SIZE + 4 <= MAX_DESC);
static_assert!(PBC_LEN + Headers::MAX_LEN <= SLOT);

/// A packet that is in the descq.
pub(in crate::tx) struct Submitted {
    /// The number of the descriptor after its last.
    pub(in crate::tx) end: u64,
    /// Whether the engine will read its payload from the memory of a WQE or an MR.
    pub(in crate::tx) lent: bool,
}

/// What [`Descq::status`] returns.
pub(crate) struct DescqStatus {
    pub(crate) open: bool,
    /// The number of the first descriptor that the chip has not finished.
    pub(crate) head: u64,
    /// That of the first that has not been written.
    pub(crate) tail: u64,
    /// The packets that have found no room.
    pub(crate) times_full: u64,
}

impl DescqStatus {
    /// The place of descriptor `number` in the descq.
    pub(crate) fn index(number: u64) -> usize {
        index(number)
    }
}

pub(super) struct Descq {
    chip: Arc<Chip>,
    engine: usize,
    words: Coherent<[u64; END]>,
    slots: Coherent<[u8]>,
    /// Where the contents of a slot are put together.
    staging: [u8; SLOT],
    /// The streaming mapping of each descriptor that points at a payload.
    mappings: Mappings,
    open: bool,
    /// The first descriptor that the chip is not known to have finished.
    head: u64,
    /// The first that the chip has not been told of.
    published: u64,
    /// The first that has not been written.
    tail: u64,
    /// The end of the last packet with lent memory.
    lent_until: u64,
    /// Whether a completion waits for an unpublished packet, so that the last must interrupt.
    interrupt_due: bool,
    /// The end of the last packet that has so been made to interrupt.
    interrupts_at: u64,
    /// While there are descriptors: the `head` that was last seen, and since when.
    last_progress: Option<(u64, Duration)>,
    /// Until then, [`Self::standstill`] goes by the `head` that it knows.
    next_look: Duration,
    times_full: u64,
    users: UserShare,
}

/// The place of descriptor `number` in the descq.
fn index(number: u64) -> usize {
    number as usize % LEN
}

impl Descq {
    pub(super) fn new(device: &Device<Bound>, chip: &Arc<Chip>, engine: usize) -> Result<Self> {
        Ok(Self {
            chip: chip.clone(),
            engine,
            words: Coherent::zeroed(device, GFP_KERNEL)?,
            slots: Coherent::zeroed_slice(device, LEN * SLOT, GFP_KERNEL)?,
            staging: [0; SLOT],
            mappings: Mappings::new(device, LEN)?,
            open: false,
            head: 0,
            published: 0,
            tail: 0,
            lent_until: 0,
            interrupt_due: false,
            interrupts_at: 0,
            last_progress: None,
            next_look: Duration::ZERO,
            times_full: 0,
            users: UserShare::default(),
        })
    }

    fn dma_address(&self, word: usize) -> u64 {
        self.words
            .dma_address()
            .wrapping_add(word.wrapping_mul(REG_SIZE) as u64)
    }

    /// Gives the descq, which has been flushed, to an engine that has halted.
    pub(super) fn open(&mut self) {
        let (chip, engine) = (&self.chip, self.engine);
        chip.write(SendDmaBaseAddr(engine), self.dma_address(0));
        chip.write(SendDmaHeadAddr(engine), self.dma_address(HEAD));
        let len = SendDmaLenGen::LENGTH.put(LEN / DESCQ_GROUP);
        // The generation is loaded when its check is switched on.
        chip.write(SendDmaLenGen(engine), len);
        chip.write(
            SendDmaLenGen(engine),
            len | SendDmaLenGen::CHECK_GENERATION.mask(),
        );
        chip.write(SendDmaTail(engine), 0);
        self.open = true;
    }

    pub(super) fn close(&mut self) {
        self.open = false;
    }

    /// Counts every descriptor as finished, closes the descq, and goes on from index 0. Says whether
    /// any had not been.
    pub(super) fn flush(&mut self) -> bool {
        let dropped = self.head != self.tail;
        self.advance_head(self.tail);
        let start = self.tail.next_multiple_of(CYCLE);
        (self.head, self.published, self.tail, self.open) = (start, start, start, false);
        dropped
    }

    fn advance_head(&mut self, head: u64) {
        self.mappings.unmap_each((self.head..head).map(index));
        self.users.release(self.head..head);
        self.head = head;
    }

    /// Unmaps what the chip has finished, and returns the number of the first descriptor that it has not.
    pub(super) fn reap(&mut self) -> u64 {
        // An unfreeze or a clean-up, which come after a close, rewind the chip's head.
        if self.open && self.head != self.published {
            let head = self.chip.try_read(SendDmaHead(self.engine)).map(|head| {
                self.head
                    .wrapping_add(index(head.wrapping_sub(self.head)) as u64)
            });
            // A head beyond the tail is nonsense, and the engine will count as stuck.
            self.advance_head(
                head.filter(|&head| head <= self.published)
                    .unwrap_or(self.head),
            );
        }
        self.head
    }

    /// Whether the descriptors before `end` are finished. The chip is asked only if they may be.
    pub(super) fn has_finished(&mut self, end: u64) -> bool {
        self.head >= end || (self.published >= end && self.reap() >= end)
    }

    /// As [`Self::has_finished`], but the chip is not asked if an interrupt is going to tell.
    pub(super) fn is_known_finished(&mut self, end: u64) -> bool {
        self.head >= end || (end > self.interrupts_at && self.has_finished(end))
    }

    pub(super) fn lent_until(&self) -> u64 {
        self.lent_until
    }

    pub(super) fn has_room(&mut self) -> bool {
        let limit = (LEN - MAX_DESC - 1).saturating_sub(self.users.reserve());
        self.has_finished(self.tail.saturating_sub(limit as u64))
    }

    /// For how long the engine has been seen to have descriptors and finish none.
    pub(super) fn standstill(&mut self, now: Duration) -> Duration {
        if now >= self.next_look {
            self.next_look = now.saturating_add(LOOK_EVERY);
            self.reap();
        }
        let head = self.head;
        let progress = self
            .last_progress
            .filter(|&(seen, _)| seen == head)
            .unwrap_or((head, now));
        self.last_progress = (head != self.tail).then_some(progress);
        self.last_progress
            .map_or(Duration::ZERO, |(_, since)| now.saturating_sub(since))
    }

    pub(super) fn status(&mut self) -> DescqStatus {
        DescqStatus {
            head: self.reap(),
            tail: self.tail,
            open: self.open,
            times_full: self.times_full,
        }
    }

    /// The descriptor `number`, if it is between the head and the tail.
    pub(super) fn descriptor(&self, number: u64) -> Result<(DescQw0, DescQw1)> {
        let queued = (self.head..self.tail).contains(&number);
        let word = queued
            .then(|| index(number).wrapping_mul(WORDS))
            .ok_or(ENOENT)?;
        Ok((
            DescQw0::from_raw(u64::from_le(io_read!(self.words, [try: word]))),
            DescQw1::from_raw(u64::from_le(io_read!(self.words, [try: word | 1]))),
        ))
    }

    fn write_qw1(&self, number: u64, flags: DescQw1) -> Result {
        let qw1 = DescQw1::GENERATION.put(number as usize / LEN) | flags;
        io_write!(self.words, [try: index(number).wrapping_mul(WORDS) | 1], qw1.raw().to_le());
        Ok(())
    }

    /// Writes the next descriptor of a packet that has `left` bytes to go.
    fn push(&mut self, address: u64, len: usize, first: bool, left: &mut usize) -> Result {
        *left = left.checked_sub(len).ok_or(EINVAL)?;
        let (number, last) = (self.tail, *left == 0);
        let qw0 = DescQw0::PHY_ADDR.put(address)
            | DescQw0::BYTE_COUNT.put(len)
            | DescQw0::FIRST_DESC.put(first)
            | DescQw0::LAST_DESC.put(last);
        io_write!(self.words, [try: index(number).wrapping_mul(WORDS)], qw0.raw().to_le());
        self.tail = number.wrapping_add(1);
        self.write_qw1(
            number,
            DescQw1::INT_REQ.put(self.tail % INTERRUPT_EVERY == 0),
        )
    }

    /// Adds `len` bytes of `staging` to a packet, from the slot of their descriptor.
    fn push_staged(&mut self, len: usize, first: bool, left: &mut usize) -> Result {
        let start = index(self.tail).wrapping_mul(SLOT);
        let bytes = self.staging.get(..len).ok_or(EINVAL)?;
        io_project!(self.slots, [try: start..start.saturating_add(len)]).copy_from_slice(bytes);
        let address = self.slots.dma_address().wrapping_add(start as u64);
        self.push(address, len, first, left)
    }

    /// Adds a copy of `bytes` to a packet.
    fn push_copy(&mut self, mut bytes: Bytes<'_>, left: &mut usize) -> Result {
        while !bytes.is_empty() {
            let len = bytes.len().min(SLOT);
            let part = self.staging.get_mut(..len).ok_or(EINVAL)?;
            bytes.take(part).ok_or(EINVAL)?;
            self.push_staged(len, false, left)?;
        }
        Ok(())
    }

    /// Adds `segment` to a packet, for the engine to read where it is.
    fn push_lent(&mut self, segment: SgeSegment<'_>, left: &mut usize) -> Result {
        let address = self.mappings.map(index(self.tail), segment)?;
        self.push(address, segment.bytes().len(), false, left)
    }

    /// Ends a packet with the descriptors of its payload, and one for its padding.
    fn push_payload<D: rdma::Driver>(
        &mut self,
        req: &TxReq<'_, '_, D>,
        left: &mut usize,
    ) -> Result<(), TxError> {
        // A DMA mapping that fails loses the packet. It is no fault of the WQE.
        let mut error = TxError::Protection;
        let lent = req.lend_payload(|segment| {
            let pushed = match req.outlasts_dma() {
                true => self.push_lent(segment, left),
                false => self.push_copy(segment.bytes(), left),
            };
            pushed.map_err(|_| {
                error = TxError::Stopped;
                Denied
            })
        });
        lent.map_err(|_| error)?;
        match *left {
            0 => Ok(()),
            padding => self
                .push(self.dma_address(PADDING), padding, false, left)
                .map_err(|_| TxError::Stopped),
        }
    }

    /// Takes back the descriptors from `first` on, of a packet that could not be finished.
    fn take_back(&mut self, first: u64) {
        self.mappings.unmap_each((first..self.tail).map(index));
        self.tail = first;
    }

    /// Writes the descriptors of a packet. `commit` gives its PBC once there is room.
    pub(super) fn submit<D: rdma::Driver>(
        &mut self,
        req: &TxReq<'_, '_, D>,
        commit: impl FnOnce() -> Pbc,
    ) -> Result<Submitted, TxError> {
        self.open.then_some(()).ok_or(TxError::Stopped)?;
        if !self.has_room() {
            self.times_full = self.times_full.wrapping_add(1);
            return Err(TxError::Full);
        }

        let first = self.tail;
        let left = &mut req.len.saturating_add(PBC_LEN);
        let long = req.payload.filter(|_| *left > SLOT);
        let (pbc, rest) = self.staging.split_at_mut(PBC_LEN);
        let len = match long {
            Some(_) => req
                .headers
                .emit(rest)
                .map(|_| req.headers.header_len())
                .ok_or(TxError::Stopped)?,
            None => req.assemble(rest)?.len(),
        };
        pbc.copy_from_slice(&commit().raw().to_le_bytes());

        let pushed = self
            .push_staged(len.saturating_add(PBC_LEN), true, left)
            .map_err(|_| TxError::Stopped);
        if let Err(error) =
            pushed.and_then(|()| long.map_or(Ok(()), |_| self.push_payload(req, left)))
        {
            self.take_back(first);
            return Err(error);
        }
        let lent = long.filter(|_| req.outlasts_dma());
        if let Some(payload) = lent {
            self.lent_until = self.tail;
            self.interrupt_due |= payload.awaited;
        }
        Ok(Submitted {
            end: self.tail,
            lent: lent.is_some(),
        })
    }

    /// Returns the value for `SendDmaTail`, if there are new descriptors.
    pub(super) fn publish(&mut self) -> Option<usize> {
        if !self.open || self.published == self.tail {
            return None;
        }
        if core::mem::take(&mut self.interrupt_due) {
            self.write_qw1(self.tail.wrapping_sub(1), DescQw1::INT_REQ.mask())
                .ok()?;
            self.interrupts_at = self.tail;
        }
        dma_mb(Write);
        self.published = self.tail;
        Some(index(self.tail))
    }
}
