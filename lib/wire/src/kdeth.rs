// SPDX-License-Identifier: GPL-2.0 OR MIT

//! KDETH packets, which PSM sends to the receive context of a process and not to a QP.
//!
//! They are 9B packets, and PSM gives them no GRH. The BTH is followed by a [`Kdeth`] and then by
//! software's own header, and its QPN and PSN are split into fields of their own. The layouts are
//! those of hfi1's exp_rcv.h and of libpsm2's opa_user.h.

use crate::{
    header::{Bth, Lrh},
    Layout, Psn, Qpn, DWORD,
};
use rhfi_bits::{Bits, Field};

/// A job key (J_Key), which keeps the packets of one user from the contexts of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "jkey")]
pub struct JobKey(u16);

impl JobKey {
    /// The job key whose number is `raw`.
    #[inline]
    pub const fn new(raw: u16) -> Self {
        Self(raw)
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u16 {
        self.0
    }
}

impl Bits for JobKey {
    #[inline]
    fn from_bits(bits: u64) -> Self {
        Self(Bits::from_bits(bits))
    }

    #[inline]
    fn to_bits(self) -> u64 {
        self.0.into()
    }
}

/// The TID control: which entries of a TID's pair of buffers take the payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TidCtrl {
    /// Neither: the payload goes to an eager buffer.
    #[default]
    Eager = 0,
    /// The first.
    Even = 1,
    /// The second.
    Odd = 2,
    /// Both, end to end.
    Both = 3,
}

impl Bits for TidCtrl {
    #[inline]
    fn from_bits(bits: u64) -> Self {
        match bits & 0b11 {
            0 => Self::Eager,
            1 => Self::Even,
            2 => Self::Odd,
            _ => Self::Both,
        }
    }

    #[inline]
    fn to_bits(self) -> u64 {
        self as u64
    }
}

rhfi_bits::bitfields! {
    /// The part of the KDETH header that the chip reads. Unlike InfiniBand's headers, it is a
    /// little-endian word. In an eager packet, software has the bits of the offset and the TID.
    Kdeth {
        /// Where the payload goes in its TID's buffers. See [`Kdeth::byte_offset`].
        OFFSET: usize = 14:0;
        /// OM: the offset counts [`LARGE_UNIT`]s, and not [`SMALL_UNIT`]s.
        OFFSET_MODE: bool = 15;
        /// A pair of the receive context's expected buffers.
        TID: usize = 25:16;
        TID_CTRL: TidCtrl = 27:26;
        /// Raise the receive context's urgent interrupt.
        INTERRUPT: bool = 28;
        /// SH: the receiver need not write the header to its rcvhdrq.
        SUPPRESS_HEADER: bool = 29;
        /// KVer: [`VERSION`].
        VERSION: u8 = 31:30;
        JOB_KEY: JobKey = 47:32;
        /// The header's CRC, which the sending chip fills in.
        HCRC: u16 = 63:48;
    }
}

/// Where the [`Kdeth`] starts in a packet with no GRH.
pub const OFFSET: usize = Lrh::LEN + Bth::LEN;
/// The dwords behind the BTH in PSM's packets: the [`Kdeth`], and seven of software's.
pub const HEADER_DWORDS: usize = 9;
/// The length of all the headers of PSM's packets.
pub const HEADER_LEN: usize = OFFSET + HEADER_DWORDS * DWORD;
/// The only [`Kdeth::VERSION`].
pub const VERSION: u8 = 1;
/// The bytes that [`Kdeth::OFFSET`] counts without [`Kdeth::OFFSET_MODE`].
pub const SMALL_UNIT: usize = 4;
/// The bytes that it counts with it.
pub const LARGE_UNIT: usize = 64;

impl Kdeth {
    /// The bytes that [`Self::OFFSET`] counts in this header.
    pub fn offset_unit(self) -> usize {
        if Self::OFFSET_MODE.get(self) {
            LARGE_UNIT
        } else {
            SMALL_UNIT
        }
    }

    /// Where the payload goes in its TID's buffers, in bytes.
    pub fn byte_offset(self) -> usize {
        Self::OFFSET.get(self).saturating_mul(self.offset_unit())
    }
}

impl Layout for Kdeth {
    const LEN: usize = size_of::<u64>();

    fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_raw(u64::from_le_bytes(*bytes.first_chunk()?)))
    }

    fn emit<'a>(&self, bytes: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (word, rest) = bytes.split_first_chunk_mut()?;
        *word = self.raw().to_le_bytes();
        Some(rest)
    }
}

/// The fields of a KDETH packet's destination QPN.
pub mod qpn {
    use super::{Field, Qpn};

    /// The receive context.
    pub const CONTEXT: Field<usize, Qpn> = Field::new(7, 0);
    /// Which of the processes that share the context. Only software reads it.
    pub const SUBCONTEXT: Field<usize, Qpn> = Field::new(10, 8);
    /// The TID flow of an expected packet.
    pub const FLOW: Field<usize, Qpn> = Field::new(15, 11);
    /// What tells a KDETH packet from a verbs packet.
    pub const PREFIX: Field<u8, Qpn> = Field::new(23, 16);
}

/// The fields of an expected packet's PSN.
pub mod psn {
    use super::{Field, Psn};

    /// Counts the packets of a TID flow. It wraps with no carry into the generation.
    pub const SEQUENCE: Field<u32, Psn> = Field::new(10, 0);
    /// The receiver changes it to disown the packets that are on their way.
    pub const GENERATION: Field<u32, Psn> = Field::new(30, 11);

    /// The PSN that is `packets` after `psn` in its TID flow.
    pub fn advance(psn: Psn, packets: u32) -> Psn {
        SEQUENCE.replace(psn, SEQUENCE.get(psn).wrapping_add(packets))
    }
}
