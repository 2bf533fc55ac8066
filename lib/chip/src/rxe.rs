// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The receive engine.
//!
//! A receive context has two rings in host memory. The header queue gets an entry for each packet,
//! which ends in its headers and its receive header flags (RHF). Payloads are packed into the
//! eager buffers.

use crate::CYCLE_PS;
use rhfi_wire::Qpn;

rhfi_bits::fields! {
    /// [`Reg::RcvCtrl`](crate::Reg::RcvCtrl).
    ctrl {
        PORT: bool = 0;
        QP_MAP: bool = 1;
        BYPASS: bool = 4;
        /// Applies the rules of receive side mapping (RSM).
        RSM: bool = 5;
    }

    /// [`Reg::RcvBypass`](crate::Reg::RcvBypass): where packets go that are not in the 9B format.
    bypass {
        CONTEXT: u8 = 7:0;
        HEADER_DWORDS: usize = 20:16;
    }

    /// [`Reg::RcvRsmCfg`](crate::Reg::RcvRsmCfg).
    rsm_rule {
        /// A rule is on if the bit of its own number is set.
        ENABLE: u8 = 3:0;
        /// Where the rule's entries start in [`Reg::RcvRsmMapTable`](crate::Reg::RcvRsmMapTable).
        FIRST_ENTRY: u8 = 39:32;
        /// A [`PacketType`](super::PacketType).
        TYPE: u8 = 62:60;
    }

    /// [`Reg::RcvRsmSelect`](crate::Reg::RcvRsmSelect). A place counts 64 for each big-endian word
    /// of the header, plus a bit of that word. The two indices are joined by exclusive or.
    rsm_select {
        FIELD1: usize = 8:0;
        FIELD2: usize = 24:16;
        INDEX1: usize = 40:32;
        INDEX1_WIDTH: u8 = 47:44;
        INDEX2: usize = 56:48;
        INDEX2_WIDTH: u8 = 63:60;
    }

    /// [`Reg::RcvRsmMatch`](crate::Reg::RcvRsmMatch).
    rsm_match {
        MASK1: u8 = 7:0;
        VALUE1: u8 = 15:8;
        MASK2: u8 = 23:16;
        VALUE2: u8 = 31:24;
    }

    /// [`Reg::RcvCtxtCtrl`](crate::Reg::RcvCtxtCtrl).
    context {
        ENABLE: bool = 0;
        ONE_PACKET_PER_BUFFER: bool = 1;
        /// Stall the link instead of dropping packets when the eager buffers are full.
        WAIT_FOR_BUFFER: bool = 2;
        /// The same when the header queue is full.
        WAIT_FOR_ENTRY: bool = 3;
        INTERRUPT: bool = 5;
        WRITE_TAIL: bool = 6;
        /// As [`size_code`](super::size_code) gives it.
        BUFFER_SIZE: u8 = 10:8;
    }

    /// [`Reg::RcvEgrCtrl`](crate::Reg::RcvEgrCtrl): the context's part of the receive array, in
    /// [`ARRAY_GROUP`](super::ARRAY_GROUP)s.
    eager {
        BASE: usize = 12:0;
        COUNT: usize = 40:32;
    }

    /// [`Reg::RcvHdrCnt`](crate::Reg::RcvHdrCnt).
    queue {
        /// In [`QUEUE_GROUP`](super::QUEUE_GROUP)s.
        ENTRIES: usize = 8:0;
    }

    /// [`Reg::RcvHdrHead`](crate::Reg::RcvHdrHead).
    head {
        /// In dwords.
        HEAD: usize = 18:0;
        /// Interrupt after this many packets.
        PACKETS: u8 = 39:32;
    }

    /// [`Reg::RcvAvailTimeOut`](crate::Reg::RcvAvailTimeOut).
    timeout {
        /// Interrupt this many [`TIMER_STEP`](super::TIMER_STEP)s after a packet.
        STEPS: u8 = 7:0;
    }

    /// [`Reg::RcvArray`](crate::Reg::RcvArray).
    array {
        /// The buffer's address in [`ARRAY_PAGE`](super::ARRAY_PAGE)s.
        PAGE: u64 = 35:0;
        /// As [`size_code`](super::size_code) gives it; zero is no buffer.
        SIZE: u8 = 39:36;
        WRITE: bool = 63;
    }

    /// The receive header flags.
    rhf {
        /// The packet's length with its ICRC.
        DWORDS: usize = 11:0;
        /// A [`PacketType`](super::PacketType).
        TYPE: u8 = 14:12;
        HAS_PAYLOAD: bool = 15;
        BUFFER: usize = 26:16;
        /// The top bit of the service channel.
        SC4: bool = 27;
        /// Runs from 1 to [`MAX_SEQUENCE`](super::MAX_SEQUENCE), and so marks a new entry.
        SEQUENCE: u8 = 31:28;
        /// In [`EAGER_BLOCK`](super::EAGER_BLOCK)s.
        BUFFER_OFFSET: usize = 43:32;
        /// In dwords from the start of the entry.
        HEADER_OFFSET: usize = 52:44;
        ERRORS: u16 = 63:53;
        /// The sender marked the packet as bad.
        LINK_ERROR: bool = 55;
        LENGTH_ERROR: bool = 60;
        ICRC_ERROR: bool = 63;
    }
}

rhfi_bits::codes! {
    /// How the chip has classified a packet.
    pub enum PacketType: u8 {
        Expected = 0,
        Eager = 1,
        InfiniBand = 2,
        Error = 3,
        Bypass = 4,
    }

    /// The sizes of a header queue entry, for [`Reg::RcvHdrEntSize`](crate::Reg::RcvHdrEntSize).
    pub enum EntrySize: u64 {
        Dwords2 = 1,
        Dwords16 = 2,
        Dwords32 = 4,
    }

    /// Elements of [`Reg::RcvCounter32`](crate::Reg::RcvCounter32).
    pub enum Counter32: usize {
        LengthErrors = 0,
        ShortErrors = 2,
        IcrcErrors = 6,
        BadPackets = 9,
        BufferOverflows = 10,
    }

    /// Elements of [`Reg::RcvCounter64`](crate::Reg::RcvCounter64).
    pub enum Counter64: usize {
        Packets = 0,
        Dwords = 1,
    }
}

impl EntrySize {
    /// The size in dwords.
    pub const fn dwords(self) -> usize {
        match self {
            Self::Dwords2 => 2,
            Self::Dwords16 => 16,
            Self::Dwords32 => 32,
        }
    }
}

/// The most receive contexts that a chip has.
pub const CONTEXTS: usize = 160;
/// The receive array is shared out in groups of this many entries.
pub const ARRAY_GROUP: usize = 8;
/// Eager buffers are aligned to, and at least, this many bytes.
pub const ARRAY_PAGE: usize = 4096;
/// A header queue's length is a multiple of this.
pub const QUEUE_GROUP: usize = 32;
/// Payloads are aligned to this many bytes.
pub const EAGER_BLOCK: usize = 64;
/// The last sequence number of the receive header flags.
pub const MAX_SEQUENCE: u8 = 13;
/// The cycles in a step of the moderation timer.
pub const TIMER_STEP: u64 = 64;
/// The number of rules for receive side mapping.
pub const RSM_RULES: usize = 4;
/// The length of the table that steers queue pairs to contexts.
pub const QP_MAP_LEN: usize = 256;

/// The sequence number after `sequence`; the first is the one after zero.
pub const fn next_sequence(sequence: u8) -> u8 {
    (sequence % MAX_SEQUENCE).wrapping_add(1)
}

/// The code of a buffer of `bytes`, which is a power of two of at least [`ARRAY_PAGE`].
pub const fn size_code(bytes: usize) -> u8 {
    (bytes / (ARRAY_PAGE / 2)).trailing_zeros() as u8
}

/// The entry of the steering table that `qpn` uses.
pub const fn qp_map_index(qpn: Qpn) -> usize {
    (qpn.get() >> 1) as usize % QP_MAP_LEN
}

/// When a receive context interrupts: after so many packets, or so long after the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moderation {
    /// For [`head::PACKETS`].
    pub packets: u8,
    /// For [`timeout::STEPS`].
    pub steps: u8,
}

impl Moderation {
    /// An interrupt for every packet.
    pub const NONE: Self = Self {
        packets: 1,
        steps: 1,
    };

    /// The nearest setting that the chip has. Neither part is ever zero, which would switch it
    /// off and could leave packets waiting for ever.
    pub fn new(packets: u16, micros: u16) -> Self {
        const PS_PER_MICRO: u64 = 1_000_000;
        let steps = u64::from(micros).saturating_mul(PS_PER_MICRO) / (TIMER_STEP * CYCLE_PS);
        Self {
            packets: u8::try_from(packets).unwrap_or(u8::MAX).max(1),
            steps: u8::try_from(steps).unwrap_or(u8::MAX).max(1),
        }
    }

    /// The strongest setting that holds nothing back longer than either of two.
    pub fn weaker(self, other: Self) -> Self {
        Self {
            packets: self.packets.min(other.packets),
            steps: self.steps.min(other.steps),
        }
    }

    /// The timer's length in nanoseconds.
    pub fn nanos(self) -> u64 {
        u64::from(self.steps).saturating_mul(TIMER_STEP * CYCLE_PS) / 1000
    }
}
