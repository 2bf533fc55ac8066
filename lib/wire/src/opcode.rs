// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The opcodes of the BTH, as `<rdma/ib_pack.h>` lists them, and the syndromes of the AETH.

use crate::{
    header::{Aeth, AtomicAckEth, AtomicEth, Deth, ImmDt, Reth},
    Layout,
};

#[allow(deprecated)]
pub use crate::compat::{Verb, Word, CONGESTION_NOTICE};

/// The opcode of a congestion notification packet, which returns a BECN to a UC or UD QP.
pub const CNP: u8 = 0x80;

const TRANSPORT_MASK: u8 = 0xe0;

rhfi_bits::codes! {
    /// The transport service, which is the top three bits of an opcode.
    pub enum Transport: u8 {
        /// Reliable connected.
        Rc = 0x00,
        /// Unreliable connected.
        Uc = 0x20,
        /// Unreliable datagram.
        Ud = 0x60,
    }

    /// The code of a NAK. All but the first put the QP in its error state.
    pub enum Nak: u8 {
        /// PSN sequence error.
        Sequence = 0,
        /// Invalid request.
        InvalidRequest = 1,
        /// Remote access error.
        Access = 2,
        /// Remote operational error.
        Operation = 3,
    }
}

/// The operation that an opcode names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketOp {
    /// SEND.
    Send,
    /// RDMA WRITE.
    Write,
    /// RDMA READ Request.
    Read,
    /// CmpSwap.
    CompareSwap,
    /// FetchAdd.
    FetchAdd,
    /// RDMA READ Response.
    ReadResponse,
    /// Acknowledge, whose AETH makes it an ACK, an RNR NAK or a NAK.
    Ack,
    /// ATOMIC Acknowledge.
    AtomicAck,
}

/// Where a packet stands in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    First,
    Middle,
    Last,
    Only,
}

impl Place {
    /// The place of a packet that starts its message or not, and ends it or not.
    pub const fn new(starts: bool, ends: bool) -> Self {
        match (starts, ends) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    /// Whether no packet of the message comes before.
    pub const fn starts(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    /// Whether none comes after.
    pub const fn ends(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// Whether an opcode is one "with Immediate" or "with Invalidate".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum With {
    /// Neither.
    None,
    /// The packet has an ImmDt.
    Immediate,
    /// The packet has an IETH.
    Invalidate,
}

/// A BTH opcode taken apart, such as RC, SEND, Last, with Immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode {
    /// The transport service.
    pub transport: Transport,
    /// The operation.
    pub verb: PacketOp,
    /// First, Middle, Last or Only.
    pub place: Place,
    /// Whether an ImmDt or an IETH follows.
    pub word: With,
}

macro_rules! operations {
    ($($code:literal $op:ident $place:ident $with:ident,)*) => {
        impl Opcode {
            const fn decode(raw: u8) -> Option<Self> {
                let Some(transport) = Transport::from_raw(raw & TRANSPORT_MASK) else {
                    return None;
                };
                let (verb, place, word) = match raw & !TRANSPORT_MASK {
                    $($code => (PacketOp::$op, Place::$place, With::$with),)*
                    _ => return None,
                };
                let opcode = Self { transport, verb, place, word };
                if opcode.suits_transport() { Some(opcode) } else { None }
            }

            /// The BTH's value. Parts that do not go together give one that is reserved.
            pub const fn raw(self) -> u8 {
                self.transport.raw() | match (self.verb, self.place, self.word) {
                    $((PacketOp::$op, Place::$place, With::$with) => $code,)*
                    _ => !TRANSPORT_MASK,
                }
            }
        }
    };
}

operations! {
    0x00 Send First None,
    0x01 Send Middle None,
    0x02 Send Last None,
    0x03 Send Last Immediate,
    0x04 Send Only None,
    0x05 Send Only Immediate,
    0x06 Write First None,
    0x07 Write Middle None,
    0x08 Write Last None,
    0x09 Write Last Immediate,
    0x0a Write Only None,
    0x0b Write Only Immediate,
    0x0c Read Only None,
    0x0d ReadResponse First None,
    0x0e ReadResponse Middle None,
    0x0f ReadResponse Last None,
    0x10 ReadResponse Only None,
    0x11 Ack Only None,
    0x12 AtomicAck Only None,
    0x13 CompareSwap Only None,
    0x14 FetchAdd Only None,
    0x16 Send Last Invalidate,
    0x17 Send Only Invalidate,
}

/// What each opcode means. A packet's is asked about many times on its way.
#[allow(clippy::indexing_slicing)] // The compiler evaluates it.
static OPCODES: [(Option<Opcode>, Extensions); 1 << u8::BITS] = {
    let (mut table, mut raw) = ([(None, Extensions::NONE); 1 << u8::BITS], 0);
    while raw < table.len() {
        if let Some(opcode) = Opcode::decode(raw as u8) {
            table[raw] = (Some(opcode), Extensions::new(opcode));
        }
        raw += 1;
    }
    table
};

impl Opcode {
    /// The parts of `raw`, if its transport has such an operation.
    pub fn from_raw(raw: u8) -> Option<Self> {
        OPCODES.get(usize::from(raw))?.0
    }

    const fn suits_transport(&self) -> bool {
        match self.transport {
            Transport::Rc => true,
            _ if matches!(self.word, With::Invalidate) => false,
            Transport::Uc => matches!(self.verb, PacketOp::Send | PacketOp::Write),
            Transport::Ud => matches!((self.verb, self.place), (PacketOp::Send, Place::Only)),
        }
    }

    /// Whether it goes from a responder to a requester.
    pub const fn is_response(self) -> bool {
        matches!(
            self.verb,
            PacketOp::ReadResponse | PacketOp::Ack | PacketOp::AtomicAck
        )
    }
}

/// The extended transport headers that a packet has, in their order.
#[derive(Clone, Copy)]
pub(crate) struct Extensions {
    pub(crate) deth: bool,
    pub(crate) reth: bool,
    pub(crate) atomic: bool,
    pub(crate) aeth: bool,
    pub(crate) atomic_ack: bool,
    pub(crate) imm_or_ieth: bool,
    bytes: u8,
}

impl Extensions {
    const NONE: Self = Self {
        deth: false,
        reth: false,
        atomic: false,
        aeth: false,
        atomic_ack: false,
        imm_or_ieth: false,
        bytes: 0,
    };

    #[allow(clippy::arithmetic_side_effects)] // The compiler evaluates it.
    const fn new(opcode: Opcode) -> Self {
        let deth = matches!(opcode.transport, Transport::Ud);
        let reth = matches!(opcode.verb, PacketOp::Write | PacketOp::Read) && opcode.place.starts();
        let atomic = matches!(opcode.verb, PacketOp::CompareSwap | PacketOp::FetchAdd);
        let aeth = opcode.is_response() && !matches!(opcode.place, Place::Middle);
        let atomic_ack = matches!(opcode.verb, PacketOp::AtomicAck);
        let imm_or_ieth = !matches!(opcode.word, With::None);
        let bytes = deth as usize * Deth::LEN
            + reth as usize * Reth::LEN
            + atomic as usize * AtomicEth::LEN
            + aeth as usize * Aeth::LEN
            + atomic_ack as usize * AtomicAckEth::LEN
            + imm_or_ieth as usize * ImmDt::LEN;
        Self {
            deth,
            reth,
            atomic,
            aeth,
            atomic_ack,
            imm_or_ieth,
            bytes: bytes as u8,
        }
    }

    /// An unknown opcode has none.
    pub(crate) fn of(raw: u8) -> &'static Self {
        OPCODES
            .get(usize::from(raw))
            .map_or(&Self::NONE, |it| &it.1)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.into()
    }
}

/// The syndrome of an AETH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syndrome {
    /// An ACK of every packet up to and including its PSN.
    Ack,
    /// An RNR NAK: the packet with its PSN found no receive WQE. This is the timer code.
    #[doc(alias = "RnrNak")]
    NotReady(u8),
    /// A NAK of the packet with its PSN.
    Nak(Nak),
}

impl Syndrome {
    const VALUE: u8 = 0x1f;
    const RNR_NAK: u8 = 0x20;
    const NAK: u8 = 0x60;
    /// The credit count that turns end-to-end flow control off: rdmavt's `IB_AETH_CREDIT_INVAL`.
    const NO_CREDITS: u8 = Self::VALUE;

    /// The meaning of [`Aeth::syndrome`], if it has one.
    pub fn from_raw(raw: u8) -> Option<Self> {
        match raw & !Self::VALUE {
            0 => Some(Self::Ack),
            Self::RNR_NAK => Some(Self::NotReady(raw & Self::VALUE)),
            Self::NAK => Nak::from_raw(raw & Self::VALUE).map(Self::Nak),
            _ => None,
        }
    }

    /// The reverse of [`Self::from_raw`].
    pub const fn raw(self) -> u8 {
        match self {
            Self::Ack => Self::NO_CREDITS,
            Self::NotReady(timer) => Self::RNR_NAK | (timer & Self::VALUE),
            Self::Nak(nak) => Self::NAK | nak.raw(),
        }
    }
}
