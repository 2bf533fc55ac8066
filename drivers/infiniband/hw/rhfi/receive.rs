// SPDX-License-Identifier: GPL-2.0

//! The receive contexts: their rings, and which queue pairs each one serves.
//!
//! Context 0 serves management, multicast groups and all 16B packets.
//! Each completion vector has two of the others: one for the queues that DIM tunes, and one for the
//! rest, which would otherwise keep the first from being moderated.

use crate::chip::Chip;
use core::ops::Range;
use kernel::{
    device::{Bound, Device},
    dma::Coherent,
    io::{io_read, io_write},
    new_spinlock_irq,
    prelude::*,
    sync::{
        barrier::{dma_mb, Full, Read},
        SpinLockIrq,
    },
};
use rdma::Bytes;
use rhfi_chip::{
    cce::Source,
    rxe::{
        self, array, bypass, context, ctrl, eager, head, queue, rhf, timeout, EntrySize,
        Moderation, PacketType,
    },
    Reg, REG_SIZE,
};
use rhfi_wire::{
    header16,
    packet::{Format, Headers},
    Qpn, DWORD,
};

const MAX_VECTORS: u32 = 16;
const CONTEXTS_PER_VECTOR: usize = 2;

/// The header queue of each context.
const ENTRIES: usize = 1024;
const ENTRY_SIZE: EntrySize = EntrySize::Dwords32;
const ENTRY_WORDS: usize = ENTRY_SIZE.dwords() * DWORD / REG_SIZE;

/// The eager buffers of each context.
const BUFFERS: usize = 2 * rxe::ARRAY_GROUP;
const BUFFER_SIZE: usize = 64 << 10;

/// Where the chip splits packets that it does not know, in dwords of header.
const HEADER_DWORDS: u64 = 9;

/// A packet in a context's rings.
pub(crate) struct Packet<'a> {
    /// The receive header flags.
    pub(crate) flags: u64,
    /// What the chip has put in the header queue.
    header: &'a [u8],
    /// The eager buffer from where the rest of the packet starts.
    rest: Bytes<'a>,
}

impl Packet<'_> {
    /// The length with the ICRC.
    pub(crate) fn len(&self) -> usize {
        rhf::DWORDS.get(self.flags).saturating_mul(DWORD)
    }

    /// Returns `None` for a bad packet.
    pub(crate) fn format(&self) -> Option<Format> {
        match PacketType::from_raw(rhf::TYPE.get(self.flags))
            .filter(|_| rhf::ERRORS.get(self.flags) == 0)?
        {
            PacketType::InfiniBand => Some(Format::B9),
            PacketType::Bypass => Some(Format::B16),
            _ => None,
        }
    }

    /// The headers and the payload, unless the packet or the chip's flags make no sense.
    pub(crate) fn parse(&self, format: Format) -> Option<(Headers, Bytes<'_>)> {
        let parse = |bytes| Headers::parse(format, bytes, self.len(), rhf::SC4.get(self.flags));
        let (mut joined, mut rest) = ([0; Headers::MAX_LEN], self.rest);
        let headers = match format {
            Format::B9 => parse(self.header),
            // The chip does not know where the headers of a 16B packet end.
            Format::B16 => {
                let joined = joined.get_mut(..self.len().min(Headers::MAX_LEN))?;
                let (first, others) = joined.split_at_mut_checked(self.header.len())?;
                first.copy_from_slice(self.header);
                rest.take(others)?;
                parse(joined)
            }
        }?;
        let start = headers.header_len().checked_sub(self.header.len())?;
        Some((
            headers,
            self.rest
                .get(start..start.checked_add(headers.payload_len)?)?,
        ))
    }
}

/// How far the driver has read.
struct Cursor {
    running: bool,
    entry: usize,
    /// The sequence number that marks that entry as new.
    sequence: u8,
    /// The eager buffer of the last payload. The chip may fill all before it.
    buffer: usize,
    moderation: Moderation,
}

#[pin_data]
pub(crate) struct Receiver {
    pub(crate) number: usize,
    headers: Coherent<[u64]>,
    buffers: KVec<Coherent<[u8]>>,
    #[pin]
    cursor: SpinLockIrq<Cursor>,
}

impl Receiver {
    fn new(device: &Device<Bound>, number: usize) -> Result<Pin<KBox<Self>>> {
        let mut buffers = KVec::new();
        for _ in 0..BUFFERS {
            buffers.push(
                Coherent::zeroed_slice(device, BUFFER_SIZE, GFP_KERNEL)?,
                GFP_KERNEL,
            )?;
        }
        let cursor = Cursor {
            running: false,
            entry: 0,
            sequence: 0,
            buffer: 0,
            moderation: Moderation::NONE,
        };
        let init = try_pin_init!(Self {
            number,
            headers: Coherent::zeroed_slice(device, ENTRIES * ENTRY_WORDS, GFP_KERNEL)?,
            buffers,
            cursor <- new_spinlock_irq!(cursor),
        });
        KBox::pin_init(init, GFP_KERNEL)
    }

    /// The words of header queue entry `entry`. The last is its flags.
    fn words(entry: usize) -> Range<usize> {
        let first = entry.saturating_mul(ENTRY_WORDS);
        first..first.saturating_add(ENTRY_WORDS)
    }

    fn flags_word(entry: usize) -> usize {
        Self::words(entry).end.saturating_sub(1)
    }

    fn write_head(&self, chip: &Chip, cursor: &Cursor) {
        let dwords = cursor.entry.saturating_mul(ENTRY_SIZE.dwords());
        chip.write(
            Reg::RcvHdrHead(self.number),
            head::HEAD.put(dwords) | head::PACKETS.put(cursor.moderation.packets),
        );
    }

    fn start(&self, chip: &Chip) -> Result {
        let (number, size) = (self.number, rxe::size_code(BUFFER_SIZE));
        let first = number.saturating_mul(BUFFERS);
        for (buffer, index) in self.buffers.iter().zip(first..usize::MAX) {
            let page = buffer.dma_address() >> rxe::ARRAY_PAGE.ilog2();
            chip.write(
                Reg::RcvArray(index),
                array::WRITE.mask() | array::SIZE.put(size) | array::PAGE.put(page),
            );
        }
        chip.write(
            Reg::RcvEgrCtrl(number),
            eager::BASE.put(first / rxe::ARRAY_GROUP)
                | eager::COUNT.put(BUFFERS / rxe::ARRAY_GROUP),
        );
        chip.write(Reg::RcvHdrAddr(number), self.headers.dma_address());
        chip.write(
            Reg::RcvHdrCnt(number),
            queue::ENTRIES.put(ENTRIES / rxe::QUEUE_GROUP),
        );
        chip.write(Reg::RcvHdrEntSize(number), ENTRY_SIZE.raw());
        chip.write(Reg::RcvHdrSize(number), HEADER_DWORDS);

        // The chip starts its sequence again, so old entries could pass for new ones.
        for entry in 0..ENTRIES {
            io_write!(self.headers, [try: Self::flags_word(entry)], 0);
        }
        let cursor = &mut *self.cursor.lock();
        *cursor = Cursor {
            running: true,
            entry: 0,
            sequence: rxe::next_sequence(0),
            buffer: 0,
            ..*cursor
        };
        self.write_head(chip, cursor);
        chip.write(Reg::RcvEgrIndexHead(number), 0);
        chip.write(
            Reg::RcvAvailTimeOut(number),
            timeout::STEPS.put(cursor.moderation.steps),
        );
        let modes = context::ENABLE.mask()
            | context::INTERRUPT.mask()
            | context::WAIT_FOR_BUFFER.mask()
            | context::WAIT_FOR_ENTRY.mask();
        chip.write(
            Reg::RcvCtxtCtrl(number),
            modes | context::BUFFER_SIZE.put(size),
        );
        Ok(())
    }

    pub(crate) fn moderation(&self) -> Moderation {
        self.cursor.lock().moderation
    }

    pub(crate) fn set_moderation(&self, chip: &Chip, moderation: Moderation) {
        let cursor = &mut *self.cursor.lock();
        if core::mem::replace(&mut cursor.moderation, moderation) != moderation {
            chip.write(
                Reg::RcvAvailTimeOut(self.number),
                timeout::STEPS.put(moderation.steps),
            );
            self.write_head(chip, cursor);
        }
    }

    /// The flags of the entry at `cursor`, if the chip has written it.
    fn peek(&self, cursor: &Cursor) -> Result<Option<u64>> {
        let flags = io_read!(self.headers, [try: Self::flags_word(cursor.entry)]);
        Ok((cursor.running && rhf::SEQUENCE.get(flags) == cursor.sequence).then_some(flags))
    }

    /// Passes the packet at `cursor` to `handle` and moves past it; says whether there was one.
    fn take(&self, cursor: &mut Cursor, handle: &mut impl FnMut(&Packet<'_>)) -> Result<bool> {
        let Some(flags) = self.peek(cursor)? else {
            return Ok(false);
        };
        // The flags are the last that the chip writes of a packet.
        dma_mb(Read);
        let mut entry = [0; (ENTRY_WORDS - 1) * REG_SIZE];
        for (bytes, word) in entry
            .chunks_exact_mut(REG_SIZE)
            .zip(Self::words(cursor.entry))
        {
            bytes.copy_from_slice(&io_read!(self.headers, [try: word]).to_ne_bytes());
        }
        let buffer = self
            .buffers
            .get(rhf::BUFFER.get(flags))
            .filter(|_| rhf::HAS_PAYLOAD.get(flags));
        let start = rhf::BUFFER_OFFSET
            .get(flags)
            .saturating_mul(rxe::EAGER_BLOCK);
        let rest = buffer.and_then(|buffer| Bytes::from(buffer).get(start..BUFFER_SIZE));
        handle(&Packet {
            flags,
            header: entry
                .get(rhf::HEADER_OFFSET.get(flags).saturating_mul(DWORD)..)
                .unwrap_or_default(),
            rest: rest.unwrap_or([].as_slice().into()),
        });

        if buffer.is_some() {
            cursor.buffer = rhf::BUFFER.get(flags);
        }
        cursor.entry = cursor.entry.wrapping_add(1) % ENTRIES;
        cursor.sequence = rxe::next_sequence(cursor.sequence);
        Ok(true)
    }

    /// Handles up to `budget` packets, and returns how many there were.
    pub(crate) fn poll(
        &self,
        chip: &Chip,
        budget: usize,
        mut handle: impl FnMut(&Packet<'_>),
    ) -> usize {
        let cursor = &mut *self.cursor.lock();
        let buffer = cursor.buffer;
        let taken = (0..budget)
            .take_while(|_| self.take(cursor, &mut handle) == Ok(true))
            .count();
        if taken > 0 {
            // The chip may reuse the memory as soon as it sees the heads.
            dma_mb(Full);
            if cursor.buffer != buffer {
                chip.write(Reg::RcvEgrIndexHead(self.number), cursor.buffer as u64);
            }
            self.write_head(chip, cursor);
        }
        taken
    }

    /// Returns true if there is no packet, in which case the next one will interrupt.
    pub(crate) fn rearm(&self, chip: &Chip) -> bool {
        let is_empty = || !matches!(self.peek(&self.cursor.lock()), Ok(Some(_)));
        if !is_empty() {
            return false;
        }
        // A packet that came while the interrupt was still set raised none. The read returns only
        // after the writes of every such packet have arrived.
        let source = Source::ReceiveAvailable(self.number);
        chip.write(Reg::CceIntClear(source.word()), source.bit());
        chip.read(Reg::CceIntStatus(source.word()));
        is_empty()
    }
}

pub(crate) struct Receivers(KVec<Pin<KBox<Receiver>>>);

impl Receivers {
    pub(crate) const MANAGEMENT: usize = 0;

    pub(crate) fn new(device: &Device<Bound>, chip: &Chip) -> Result<Self> {
        let fitting = chip
            .checked_read(Reg::RcvContexts)?
            .min((chip.checked_read(Reg::RcvArrayCnt)? as usize / BUFFERS) as u64);
        let vectors = u64::from(kernel::cpu::nr_cpu_ids().min(MAX_VECTORS)).min(
            fitting
                .saturating_sub(1)
                .div_euclid(CONTEXTS_PER_VECTOR as u64),
        );
        if vectors == 0 {
            dev_err!(
                device,
                "the chip has room for only {fitting} receive contexts\n"
            );
            return Err(ENODEV);
        }
        let mut contexts = KVec::new();
        for number in 0..=(vectors as usize).saturating_mul(CONTEXTS_PER_VECTOR) {
            contexts.push(Receiver::new(device, number)?, GFP_KERNEL)?;
        }
        Ok(Self(contexts))
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Receiver> {
        self.0.iter().map(|receiver| &**receiver)
    }

    pub(crate) fn get(&self, number: usize) -> Option<&Receiver> {
        self.0.get(number).map(|receiver| &**receiver)
    }

    /// The number of completion vectors.
    pub(crate) fn vectors(&self) -> usize {
        self.0.len() / CONTEXTS_PER_VECTOR
    }

    /// The context of completion vector `vector`.
    pub(crate) fn of_vector(&self, vector: u32, adaptive: bool) -> usize {
        let before = if adaptive { 0 } else { self.vectors() };
        (vector as usize).saturating_add(before).saturating_add(1)
    }

    /// The context of an entry of the steering table. QP0 and QP1 have the first entry.
    fn steer(&self, index: usize) -> usize {
        let others = self.0.len().saturating_sub(1);
        let other = index
            .checked_sub(1)
            .and_then(|index| index.checked_rem(others));
        other.map_or(Self::MANAGEMENT, |other| other.saturating_add(1))
    }

    /// The context that gets the packets of `qpn`.
    pub(crate) fn of_qp(&self, qpn: Qpn) -> usize {
        self.steer(rxe::qp_map_index(qpn))
    }

    /// Starts the receive engine with every context empty.
    pub(crate) fn start(&self, chip: &Chip) -> Result {
        let table: [u8; rxe::QP_MAP_LEN] = core::array::from_fn(|index| self.steer(index) as u8);
        chip.write_bytes(Reg::RcvQpMapTable, &table);
        chip.write(Reg::RcvVl15, Self::MANAGEMENT as u64);
        chip.write(Reg::RcvMulticast, Self::MANAGEMENT as u64);
        chip.write(
            Reg::RcvBypass,
            bypass::CONTEXT.put(Self::MANAGEMENT as u8)
                | bypass::HEADER_DWORDS.put(header16::LEN / DWORD),
        );
        self.iter().try_for_each(|receiver| receiver.start(chip))?;
        chip.write(
            Reg::RcvCtrl,
            ctrl::PORT.mask() | ctrl::QP_MAP.mask() | ctrl::BYPASS.mask(),
        );
        Ok(())
    }

    pub(crate) fn stop(&self, chip: &Chip) {
        for receiver in self.iter() {
            receiver.cursor.lock().running = false;
            chip.write(Reg::RcvCtxtCtrl(receiver.number), 0);
        }
        chip.write_flushed(Reg::RcvCtrl, 0);
    }
}
