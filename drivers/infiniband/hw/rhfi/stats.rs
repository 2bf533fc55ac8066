// SPDX-License-Identifier: GPL-2.0

//! What the driver counts in software, on any CPU and under no lock.

use core::mem::discriminant;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rhfi_chip::{irq::ErrorBlock, txe};
use rhfi_mgmt::{ConstraintError, Direction};
use rhfi_wire::{Lid, PKey, Vl};

/// A count that many CPUs add to. It wraps.
pub(crate) struct Count(Atomic<u64>);

impl Default for Count {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Count {
    /// Returns the new count.
    pub(crate) fn add(&self, more: usize) -> u64 {
        self.0
            .fetch_add(more as u64, Relaxed)
            .wrapping_add(more as u64)
    }

    pub(crate) fn sub(&self, less: usize) {
        self.add(less.wrapping_neg());
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Returns the count, and starts again from zero.
    pub(crate) fn take(&self) -> u64 {
        self.0.xchg(0, Relaxed)
    }
}

/// A counter of the port that the chip does not keep.
#[derive(Clone, Copy)]
pub(crate) enum SwCounter {
    /// Packets not sent because the link or their VL was down.
    XmitDiscards,
    /// Packets not sent because their entry of the P_Key table was empty.
    XmitConstraintErrors,
    /// Packets dropped on arrival for their P_Key.
    RcvConstraintErrors,
    /// SMPs that QP0 could not take.
    Vl15Dropped,
    /// Other good packets that no QP could take.
    PktDrop,
    /// Packets whose RHF had an error.
    RhfErrors,
    /// Packets that had to wait for PIO credits, SDMA descriptors or the loopback queue.
    IoWait,
    /// Those of them that waited for PIO credits.
    PioWait,
    /// Those that were for SDMA, and waited for a PIO packet of their QP to leave.
    PioDrain,
    /// Those that waited for an SDMA engine.
    DmaWait,
    /// Packets that the port has sent to itself.
    LoopPackets,
    /// Times that the link came up.
    LinkUps,
    /// MSI-X interrupts.
    Interrupts,
    /// Times that a receive context had more packets than one budget.
    RcvLimit,
    /// ACKs received, with the responses that have an AETH.
    RcAck,
    /// NAKs received for a PSN sequence error.
    SeqNak,
    /// Other NAKs received, but for RNR NAKs.
    OtherNak,
    /// Times that an RC requester went back because a response was missing.
    ImplicitNak,
    /// NAKs sent for a PSN sequence error.
    RcSeqError,
    /// Times that an RC requester went back to an earlier PSN.
    RcResend,
    /// Expiries of an RC requester's local ACK timeout.
    RcTimeout,
    /// RNR NAKs received.
    RnrNak,
    /// Duplicate requests at an RC responder.
    RcDupReq,
    /// Packets received with the FECN bit.
    Fecn,
    /// Packets received with the BECN bit.
    Becn,
    /// P_Key violations that the SMA has yet to add to PortInfo.
    NewPKeyViolations,
    /// Q_Key violations that the SMA has yet to add to PortInfo.
    NewQKeyViolations,
}

impl SwCounter {
    const COUNT: usize = Self::NewQKeyViolations as usize + 1;
}

/// The traffic of one BTH opcode in one direction.
#[derive(Default)]
pub(crate) struct OpcodeRow {
    pub(crate) packets: Count,
    pub(crate) bytes: Count,
    /// The packets that fault injection struck.
    pub(crate) faults: Count,
}

/// A row for every opcode.
pub(crate) struct OpcodeStats(KVec<OpcodeRow>);

impl OpcodeStats {
    fn new() -> Result<Self> {
        let mut rows = KVec::new();
        for _ in 0..=u8::MAX {
            rows.push(OpcodeRow::default(), GFP_KERNEL)?;
        }
        Ok(Self(rows))
    }

    pub(crate) fn count(&self, opcode: u8, bytes: usize) {
        if let Some(row) = self.0.get(usize::from(opcode)) {
            row.packets.add(1);
            row.bytes.add(bytes);
        }
    }

    pub(crate) fn count_fault(&self, opcode: u8) {
        self.0.get(usize::from(opcode)).map(|row| row.faults.add(1));
    }

    /// The rows, from opcode 0 on.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &OpcodeRow> {
        self.0.iter()
    }
}

/// How often each bit of each block's error status has been found set.
pub(crate) struct ErrorStats {
    /// [`u64::BITS`] for each of [`Self::BLOCKS`].
    bits: KVec<Count>,
    /// The errors of each SDMA engine, whatever their bits.
    engines: [Count; txe::SDMA_ENGINES],
}

impl ErrorStats {
    /// All SDMA engines count as the first, and so do all send contexts.
    const BLOCKS: [ErrorBlock; 9] = {
        use ErrorBlock::*;
        [
            Cce,
            Receive,
            Misc,
            Pio,
            Sdma,
            Egress,
            Send,
            SdmaEngine(0),
            SendContext(0),
        ]
    };

    fn new() -> Result<Self> {
        let all = Self::BLOCKS.len().saturating_mul(u64::BITS as usize);
        let mut bits = KVec::with_capacity(all, GFP_KERNEL)?;
        while bits.push_within_capacity(Count::default()).is_ok() {}
        Ok(Self {
            bits,
            engines: Default::default(),
        })
    }

    /// The counts of `block`, from bit 0 on.
    pub(crate) fn bits(&self, block: ErrorBlock) -> &[Count] {
        let mut blocks = Self::BLOCKS
            .iter()
            .zip(self.bits.chunks(u64::BITS as usize));
        let found = blocks.find(|(it, _)| discriminant(*it) == discriminant(&block));
        found.map_or(&[], |(_, counts)| counts)
    }

    pub(crate) fn of_engine(&self, engine: usize) -> Option<&Count> {
        self.engines.get(engine)
    }

    pub(crate) fn count(&self, block: ErrorBlock, errors: u64) {
        for (count, bit) in self.bits(block).iter().zip(0..u64::BITS) {
            count.add(usize::from(errors >> bit & 1 != 0));
        }
        if let ErrorBlock::SdmaEngine(engine) = block {
            self.of_engine(engine).map(|count| count.add(1));
        }
    }
}

/// The first packet with a constraint error, for Omni-Path's ErrorInfo attribute: zero, or
/// [`Self::PRESENT`], its P_Key and its SLID.
struct FirstError(Atomic<u64>);

impl FirstError {
    const PRESENT: u64 = 1 << (u16::BITS + u32::BITS);

    fn offer(&self, ConstraintError { pkey, slid }: ConstraintError) {
        let word = Self::PRESENT | (u64::from(pkey.get()) << u32::BITS) | u64::from(slid.get());
        // If there is a first one already, it stays.
        let _ = self.0.cmpxchg(0, word, Relaxed);
    }

    fn get(&self, clear: bool) -> Option<ConstraintError> {
        let word = if clear {
            self.0.xchg(0, Relaxed)
        } else {
            self.0.load(Relaxed)
        };
        (word != 0).then_some(ConstraintError {
            pkey: PKey::new((word >> u32::BITS) as u16),
            slid: Lid::new(word as u32),
        })
    }
}

/// A port's software counters. Index it with a [`SwCounter`].
pub(crate) struct Stats {
    counts: [Count; SwCounter::COUNT],
    /// The part of [`SwCounter::XmitDiscards`] whose VL was known, by [`Vl::index`].
    vl_discards: [Count; Vl::COUNT],
    first_xmit_error: FirstError,
    first_rcv_error: FirstError,
    pub(crate) tx_opcodes: OpcodeStats,
    pub(crate) rx_opcodes: OpcodeStats,
    pub(crate) errors: ErrorStats,
    /// The user contexts that the device has.
    pub(crate) user_contexts: Count,
    /// Those of them that are assigned.
    pub(crate) open_contexts: Count,
}

#[expect(
    clippy::indexing_slicing,
    reason = "there is an element for each variant"
)]
impl core::ops::Index<SwCounter> for Stats {
    type Output = Count;

    fn index(&self, counter: SwCounter) -> &Count {
        &self.counts[counter as usize]
    }
}

impl Stats {
    /// Not inlined, to keep the counts out of the probe's stack frame.
    #[inline(never)]
    pub(crate) fn new() -> Result<Arc<Self>> {
        let stats = Self {
            counts: Default::default(),
            vl_discards: Default::default(),
            first_xmit_error: FirstError(Atomic::new(0)),
            first_rcv_error: FirstError(Atomic::new(0)),
            tx_opcodes: OpcodeStats::new()?,
            rx_opcodes: OpcodeStats::new()?,
            errors: ErrorStats::new()?,
            user_contexts: Count::default(),
            open_contexts: Count::default(),
        };
        Ok(Arc::new(stats, GFP_KERNEL)?)
    }

    /// Counts a packet that was not sent, or was dropped on arrival, for its P_Key.
    pub(crate) fn constraint_error(&self, direction: Direction, error: ConstraintError) {
        match direction {
            Direction::Xmit => {
                self[SwCounter::XmitConstraintErrors].add(1);
                self.first_xmit_error.offer(error);
            }
            Direction::Rcv => {
                self[SwCounter::NewPKeyViolations].add(1);
                self[SwCounter::RcvConstraintErrors].add(1);
                self.first_rcv_error.offer(error);
            }
        }
    }

    /// The first packet with a constraint error. With `clear`, the next takes its place.
    pub(crate) fn first_constraint_error(
        &self,
        direction: Direction,
        clear: bool,
    ) -> Option<ConstraintError> {
        match direction {
            Direction::Xmit => self.first_xmit_error.get(clear),
            Direction::Rcv => self.first_rcv_error.get(clear),
        }
    }

    /// Counts a packet that was not sent because the link or its VL was down.
    pub(crate) fn xmit_discard(&self, vl: Option<Vl>) {
        self[SwCounter::XmitDiscards].add(1);
        vl.and_then(|vl| self.vl_discards.get(vl.index()?))
            .map(|count| count.add(1));
    }

    pub(crate) fn vl_discards(&self, vl: Vl) -> u64 {
        vl.index()
            .and_then(|index| self.vl_discards.get(index))
            .map_or(0, Count::get)
    }
}
