// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The receive engine (RXE).
//!
//! A receive context has two rings in host memory. Its receive header queue (rcvhdrq) gets an entry
//! for each packet, which ends in the packet's headers and its receive header flags ([`Rhf`]).
//! Payloads are packed into its eager buffers, which `RcvArray` lists. That of an expected packet
//! goes instead to the entries of `RcvArray` that its TID names.

use crate::{reg::registers, Csr, CYCLE_PS};
use rhfi_wire::{JobKey, Psn, Qpn};

registers! {
    /// Switches the receive engine and its ways of steering on.
    RcvCtrl @ 0x100_0000 {
        PORT_ENABLE: bool = 0;
        QP_MAP_ENABLE: bool = 1;
        BYPASS_ENABLE: bool = 4;
        /// Applies the rules of receive side mapping (RSM).
        RSM_ENABLE: bool = 5;
        /// PSNs have 31 bits.
        EXTENDED_PSN_ENABLE: bool = 6;
    }

    RcvStatus @ 0x100_0008;
    RcvContexts @ 0x100_0010;
    RcvArrayCnt @ 0x100_0018;

    /// Which packets are KDETH packets, as PSM and TID RDMA send them.
    RcvBthQp @ 0x100_0028 {
        /// The top byte of their destination QPN.
        KDETH_QP: u8 = 23:16;
    }

    RcvMulticast @ 0x100_0030;

    /// Where bypass packets go, which are those that are not in the 9B format.
    RcvBypass @ 0x100_0038 {
        CONTEXT: u8 = 7:0;
        /// The dwords of each that go to the rcvhdrq.
        HDR_SIZE: usize = 20:16;
    }

    RcvVl15 @ 0x100_0048;
    RcvErrInfo @ 0x100_0050;

    /// The errors of the receive engine.
    RcvErrStatus @ 0x100_0060 {
        QP_MAP_TABLE_UNC: bool = 6;
        LOOKUP_RCV_ARRAY_UNC: bool = 42;
        DMA_CSR_UNC: bool = 60;
        CSR_PARITY: bool = 63;
    }

    RcvErrMask @ 0x100_0068;
    RcvErrClear @ 0x100_0070;

    /// A byte for each [`qp_map_index`], which holds a receive context.
    RcvQpMapTable @ 0x100_0100 [32; 8];

    RcvPartitionKey @ 0x100_0200 [4; 8];

    /// See [`RxeCounter`].
    RcvCounter32 @ 0x100_0400 [24; 8];

    /// See [`RxeCounter`].
    RcvCounter64 @ 0x100_0500 [2; 8];

    /// The packets that an RSM rule applies to.
    RcvRsmCfg @ 0x100_0600 [4; 8] {
        /// A rule is on if the bit of its own number is set.
        ENABLE: u8 = 3:0;
        /// Where the rule's entries start in `RcvRsmMapTable`.
        OFFSET: u8 = 39:32;
        /// A [`RcvType`].
        PACKET_TYPE: u8 = 62:60;
    }

    /// The header bits that an RSM rule looks at. An offset counts 64 for each big-endian word of
    /// the header, plus a bit of that word. The two indices are joined by exclusive or.
    RcvRsmSelect @ 0x100_0700 [4; 8] {
        FIELD1_OFFSET: usize = 8:0;
        FIELD2_OFFSET: usize = 24:16;
        INDEX1_OFFSET: usize = 40:32;
        INDEX1_WIDTH: u8 = 47:44;
        INDEX2_OFFSET: usize = 56:48;
        INDEX2_WIDTH: u8 = 63:60;
    }

    /// The values that an RSM rule's two fields must have.
    RcvRsmMatch @ 0x100_0800 [4; 8] {
        MASK1: u8 = 7:0;
        VALUE1: u8 = 15:8;
        MASK2: u8 = 23:16;
        VALUE2: u8 = 31:24;
    }

    RcvRsmMapTable @ 0x100_0900 [32; 8];

    /// A receive context's modes.
    RcvCtxtCtrl @ 0x110_0000 [160; 0x100] {
        ENABLE: bool = 0;
        ONE_PACKET_PER_EGR_BUFFER: bool = 1;
        /// Stall the link instead of dropping packets when the eager buffers are full.
        DONT_DROP_EGR_FULL: bool = 2;
        /// Stall the link instead of dropping packets when the rcvhdrq is full.
        DONT_DROP_RHQ_FULL: bool = 3;
        /// Check the PSN of each expected packet against its [`TidFlow`].
        TID_FLOW_ENABLE: bool = 4;
        INTR_AVAIL: bool = 5;
        /// Write the rcvhdrq's tail to `RcvHdrTailAddr`.
        TAIL_UPD: bool = 6;
        /// As [`size_code`] gives it.
        EGR_BUF_SIZE: u8 = 10:8;
    }

    /// Not zero while the context waits for room in its rcvhdrq.
    RcvCtxtStatus @ 0x110_0008 [160; 0x100];

    /// The entries of `RcvArray` that are a context's eager buffers, in [`ARRAY_GROUP`]s.
    RcvEgrCtrl @ 0x110_0010 [160; 0x100] {
        EGR_BASE_INDEX: usize = 12:0;
        EGR_CNT: usize = 40:32;
    }

    /// The entries of `RcvArray` that are a context's expected buffers, in [`ARRAY_GROUP`]s.
    RcvTidCtrl @ 0x110_0018 [160; 0x100] {
        TID_BASE_INDEX: usize = 12:0;
        /// In spite of its name it counts groups too: see hfi1's `hfi1_rcvctrl`.
        TID_PAIR_CNT: usize = 40:32;
    }

    /// The job key that a context's KDETH packets must have.
    RcvKeyCtrl @ 0x110_0020 [160; 0x100] {
        JOB_KEY: JobKey = 15:0;
        JOB_KEY_ENABLE: bool = 33;
    }

    RcvHdrAddr @ 0x110_0028 [160; 0x100];

    /// The length of a context's rcvhdrq.
    RcvHdrCnt @ 0x110_0030 [160; 0x100] {
        /// In [`RCVHDRQ_GROUP`]s of entries.
        CNT: usize = 8:0;
    }

    /// Takes an [`EntrySize`].
    RcvHdrEntSize @ 0x110_0038 [160; 0x100];

    /// The dwords behind the BTH of a KDETH packet that go to the rcvhdrq, up to [`MAX_HDR_SIZE`].
    RcvHdrSize @ 0x110_0040 [160; 0x100];

    RcvHdrTailAddr @ 0x110_0048 [160; 0x100];

    /// The timer of a context's interrupt moderation.
    RcvAvailTimeOut @ 0x110_0050 [160; 0x100] {
        /// Interrupt this many [`TIMER_STEP`]s after a packet.
        RELOAD: u8 = 7:0;
    }

    /// The packets that a context has dropped because its rcvhdrq was full.
    RcvHdrOvflCnt @ 0x110_0058 [160; 0x100];

    /// The receive buffers of all contexts.
    RcvArray @ 0x120_0000 [65536; 8] {
        /// The buffer's DMA address in [`ARRAY_PAGE`]s.
        ADDR: u64 = 35:0;
        /// As [`size_code`] gives it; zero is no buffer.
        BUF_SIZE: u8 = 39:36;
        WRITE_ENABLE: bool = 63;
    }

    /// Where the next entry of a context's rcvhdrq goes, in dwords. It starts the [`USER_PAGE`].
    RcvHdrTail @ 0x130_0000 [160; 0x1000];

    /// How far the host has read a context's rcvhdrq, and the count of its interrupt moderation.
    RcvHdrHead @ 0x130_0008 [160; 0x1000] {
        /// In dwords.
        HEAD: usize = 18:0;
        /// Interrupt after this many packets.
        COUNTER: u8 = 39:32;
    }

    /// The eager buffer that the chip fills next. It is read-only.
    RcvEgrIndexTail @ 0x130_0010 [160; 0x1000];

    /// The first eager buffer that the host has not given back, up to [`MAX_EGR_INDEX`].
    RcvEgrIndexHead @ 0x130_0018 [160; 0x1000];

    /// How much of the buffer at `RcvEgrIndexTail` is used, in [`EAGER_BLOCK`]s. It is read-only.
    RcvEgrOffsetTail @ 0x130_0020 [160; 0x1000];

    /// The [`TID_FLOWS`] of each context in turn. Each is a [`TidFlow`].
    RcvTidFlowTable @ 0x130_0800 [160; 0x1000; 32];
}

rhfi_bits::bitfields! {
    /// The receive header flags, which end each entry of a rcvhdrq.
    Rhf {
        /// The packet's dwords, with its ICRC.
        PKT_LEN: usize = 11:0;
        /// A [`RcvType`].
        RCV_TYPE: u8 = 14:12;
        /// Part of the packet is in an eager buffer.
        USE_EGR_BFR: bool = 15;
        EGR_INDEX: usize = 26:16;
        /// The top bit of the SC.
        SC4: bool = 27;
        /// Runs from 1 to [`MAX_RCV_SEQ`], and so marks a new entry.
        RCV_SEQ: u8 = 31:28;
        /// In [`EAGER_BLOCK`]s.
        EGR_OFFSET: usize = 43:32;
        /// Where the headers start, in dwords from the start of the entry.
        HDRQ_OFFSET: usize = 52:44;
        ERRORS: u16 = 63:53;
        /// The link layer found the packet bad, as it does when the sender has marked it so.
        DC_ERR: bool = 55;
        /// What is wrong with a packet of [`RcvType::Error`], such as [`KHDR_HCRC_ERR`], or with one
        /// of [`RcvType::Expected`], such as [`FLOW_SEQ_ERR`].
        RCV_TYPE_ERR: u8 = 58:56;
        /// The payload had no place: its TID was not valid, or the eager buffers were full.
        TID_ERR: bool = 59;
        LEN_ERR: bool = 60;
        ICRC_ERR: bool = 63;
    }

    /// An entry of `RcvTidFlowTable`, which follows the PSNs of one stream of expected packets.
    TidFlow {
        /// The generation and the sequence number that the next packet must have.
        PSN: Psn = 30:0;
        VALID: bool = 32;
        /// Leave out the rcvhdrq entry of a packet that is in order and allows it.
        HDR_SUPP_ENABLE: bool = 33;
        /// Go on taking packets after a wrong sequence number.
        KEEP_AFTER_SEQ_ERR: bool = 34;
        /// Deliver the header of a packet of another generation.
        KEEP_ON_GEN_ERR: bool = 35;
        /// Deliver its payload too.
        KEEP_PAYLOAD_ON_GEN_ERR: bool = 36;
        /// There has been a wrong sequence number. Writing the bit clears it.
        SEQ_MISMATCH: bool = 37;
        /// There has been a wrong generation. Writing the bit clears it.
        GEN_MISMATCH: bool = 38;
    }
}

rhfi_bits::codes! {
    /// How the chip has classified a packet.
    pub enum RcvType: u8 {
        Expected = 0,
        Eager = 1,
        Ib = 2,
        Error = 3,
        Bypass = 4,
    }

    /// The sizes of a rcvhdrq entry.
    pub enum EntrySize: u64 {
        Dwords2 = 1,
        Dwords16 = 2,
        Dwords32 = 4,
    }
}

/// What the receive engine counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RxeCounter {
    /// Packets whose length is not the one in their header.
    LengthErrors,
    /// Packets too short for their headers.
    ShortErrors,
    /// Packets with a wrong ICRC.
    IcrcErrors,
    /// Packets that their sender marked as bad.
    BadPackets,
    /// Packets that overran the receive buffer.
    BufferOverflows,
    /// Stalls of a receive context for want of eager buffers.
    EagerStalls,
    /// Eager packets that found the eager buffers full.
    TidFull,
    /// Expected packets whose TID was not valid.
    TidInvalid,
    /// Expected packets of another generation than their flow's.
    FlowGenMismatches,
    /// Expected packets out of their flow's sequence.
    FlowSeqMismatches,
    /// Packets received.
    Packets,
    /// Dwords received.
    Dwords,
}

impl RxeCounter {
    /// The register that holds the count.
    pub const fn reg(self) -> Csr<u64> {
        match self {
            Self::LengthErrors => RcvCounter32(0),
            Self::ShortErrors => RcvCounter32(2),
            Self::IcrcErrors => RcvCounter32(6),
            Self::BadPackets => RcvCounter32(9),
            Self::BufferOverflows => RcvCounter32(10),
            Self::TidFull => RcvCounter32(18),
            Self::TidInvalid => RcvCounter32(19),
            Self::FlowGenMismatches => RcvCounter32(20),
            Self::EagerStalls => RcvCounter32(22),
            Self::FlowSeqMismatches => RcvCounter32(23),
            Self::Packets => RcvCounter64(0),
            Self::Dwords => RcvCounter64(1),
        }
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
/// The [`RcvBthQp::KDETH_QP`] that PSM sends to. After a reset it is zero, which verbs' QPNs match.
pub const KDETH_QP_PREFIX: u8 = 0x80;
/// The entries of `RcvTidFlowTable` for each context.
pub const TID_FLOWS: usize = 32;
/// The [`Rhf::RCV_TYPE_ERR`] of a KDETH header whose CRC is wrong.
pub const KHDR_HCRC_ERR: u8 = 3;
/// The [`Rhf::RCV_TYPE_ERR`] of a KDETH packet that is shorter than its headers.
pub const KHDR_MIN_LEN_ERR: u8 = 2;
/// The [`Rhf::RCV_TYPE_ERR`] of a KDETH header of an unknown version.
pub const KHDR_KVER_ERR: u8 = 4;
/// The [`Rhf::RCV_TYPE_ERR`] of an expected packet that is out of its flow's sequence.
pub const FLOW_SEQ_ERR: u8 = 2;
/// The [`Rhf::RCV_TYPE_ERR`] of an expected packet of another generation than its flow's.
pub const FLOW_GEN_ERR: u8 = 4;
/// The size of the page that starts at a context's `RcvHdrTail`, which a process may be given.
pub const USER_PAGE: usize = 4096;
/// The mask of `RcvHdrSize`.
pub const MAX_HDR_SIZE: u64 = 0x1f;
/// The mask of `RcvEgrIndexHead`.
pub const MAX_EGR_INDEX: u64 = 0x7ff;
/// `RcvArray` is shared out in groups of this many entries.
pub const ARRAY_GROUP: usize = 8;
/// Eager buffers are aligned to, and at least, this many bytes.
pub const ARRAY_PAGE: usize = 4096;
/// A rcvhdrq's length is a multiple of this.
pub const RCVHDRQ_GROUP: usize = 32;
/// Payloads are aligned to this many bytes.
pub const EAGER_BLOCK: usize = 64;
/// The highest [`Rhf::RCV_SEQ`].
pub const MAX_RCV_SEQ: u8 = 13;
/// The cycles in a step of the moderation timer.
pub const TIMER_STEP: u64 = 64;
/// The number of rules for receive side mapping.
pub const RSM_RULES: usize = 4;
/// The entries of `RcvQpMapTable`, which steers QPs to receive contexts.
pub const QP_MAP_LEN: usize = 256;

/// The [`Rhf::RCV_SEQ`] after `seq`. A context's first is the one after zero.
pub const fn next_rcv_seq(seq: u8) -> u8 {
    (seq % MAX_RCV_SEQ).wrapping_add(1)
}

/// The code of a buffer of `bytes`, which is a power of two of at least [`ARRAY_PAGE`].
pub const fn size_code(bytes: usize) -> u8 {
    (bytes / (ARRAY_PAGE / 2)).trailing_zeros() as u8
}

/// The entry of `RcvQpMapTable` that `qpn` uses.
pub const fn qp_map_index(qpn: Qpn) -> usize {
    (qpn.get() >> 1) as usize % QP_MAP_LEN
}

/// When a receive context interrupts: after so many packets, or so long after the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moderation {
    /// For [`RcvHdrHead::COUNTER`].
    pub packets: u8,
    /// For [`RcvAvailTimeOut::RELOAD`].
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
