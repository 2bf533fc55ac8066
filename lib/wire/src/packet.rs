// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All the headers of a transport packet, in either format.

mod emit;
mod parse;

use crate::{
    header::{Aeth, AtomicAckEth, AtomicEth, Bth, Deth, Grh, ImmDt, Lrh, Reth, ICRC_LEN},
    header16::{self, Management},
    opcode::{Extensions, Opcode, PacketOp, Place, Transport, With},
    Gid, Layout, Lid, OpaMtu, PKey, Psn, Qpn, Sc, Sl, DWORD, FLIT,
};

#[allow(deprecated)]
pub use crate::compat::DATAGRAM;

/// The format of a packet's link header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// InfiniBand's LRH, which Omni-Path calls 9B.
    #[default]
    B9,
    /// Omni-Path's 16B header, which has room for 24-bit LIDs.
    B16,
}

impl Format {
    /// The length of the link header.
    pub const fn header_len(self) -> usize {
        match self {
            Self::B9 => Lrh::LEN,
            Self::B16 => header16::LEN,
        }
    }

    /// The bytes behind the padding: the ICRC, and in 16B the tail.
    const fn end_len(self) -> usize {
        match self {
            Self::B9 => ICRC_LEN,
            Self::B16 => ICRC_LEN + header16::TAIL_LEN,
        }
    }

    /// A packet's length is a multiple of this.
    const fn unit(self) -> usize {
        match self {
            Self::B9 => DWORD,
            Self::B16 => FLIT,
        }
    }
}

/// What a GRH says, for a port in another subnet or a multicast group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalRoute {
    /// The SGID.
    #[doc(alias = "sgid")]
    pub source: Gid,
    /// The DGID.
    #[doc(alias = "dgid")]
    pub dest: Gid,
    /// TClass, the class of service across subnets.
    pub traffic_class: u8,
    /// FlowLabel, which marks packets that must stay in order.
    pub flow_label: u32,
    /// HopLmt, the most routers to pass.
    pub hop_limit: u8,
}

/// What takes a packet from port to port: its link header, GRH, P_Key and congestion bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// 9B or 16B.
    pub format: Format,
    /// The SC, which in InfiniBand is the VL.
    pub sc: Sc,
    /// The SL. A 16B packet does not carry it.
    pub sl: Sl,
    /// The source LID.
    pub slid: Lid,
    /// The destination LID.
    pub dlid: Lid,
    /// The P_Key.
    pub pkey: PKey,
    /// The GRH, if there is one.
    #[doc(alias = "grh")]
    pub global: Option<GlobalRoute>,
    /// FECN: the packet has met congestion.
    pub fecn: bool,
    /// BECN: its sender has received a packet with FECN set.
    pub becn: bool,
}

/// What the headers of a packet say. The opcode decides which extended ones it has.
///
/// # Examples
///
/// ```
/// use rhfi_wire::{
///     packet::{Format, Headers, Route, UD_SEND_ONLY},
///     Lid, PKey, Qpn,
/// };
///
/// let (slid, dlid) = (Lid::new(1), Lid::new(2));
/// let headers = Headers {
///     route: Route { slid, dlid, pkey: PKey::DEFAULT, ..Route::default() },
///     opcode: UD_SEND_ONLY.raw(),
///     dest_qp: Qpn::new(7),
///     payload_len: 5,
///     ..Headers::default()
/// };
///
/// let mut packet = vec![0; headers.packet_len()];
/// headers.emit(&mut packet).unwrap()[..5].copy_from_slice(b"hello");
/// // LRH, BTH, DETH, padded payload and ICRC.
/// assert_eq!(packet.len(), 8 + 12 + 8 + 8 + 4);
///
/// let parsed = Headers::parse(Format::B9, &packet, packet.len(), false).unwrap();
/// assert_eq!(parsed, headers);
/// assert_eq!(&packet[parsed.header_len()..][..parsed.payload_len], b"hello");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers {
    /// The link header and the GRH.
    pub route: Route,
    /// The BTH's opcode: an [`Opcode`], or [`CNP`](crate::opcode::CNP).
    pub opcode: u8,
    /// The BTH's SE bit, which asks for a completion event.
    pub solicited: bool,
    /// The BTH's AckReq bit.
    pub ack_request: bool,
    /// The BTH's destination QP.
    pub dest_qp: Qpn,
    /// The BTH's PSN.
    pub psn: Psn,
    /// The DETH of a UD packet.
    pub deth: Deth,
    /// The RETH of an RDMA Read, or of the first packet of an RDMA Write.
    pub reth: Reth,
    /// The AtomicETH of a CmpSwap or a FetchAdd.
    pub atomic: AtomicEth,
    /// The AETH of any response but RDMA READ Response Middle.
    pub aeth: Aeth,
    /// The AtomicAckETH of an ATOMIC Acknowledge.
    pub atomic_ack: AtomicAckEth,
    /// The ImmDt or the IETH.
    #[doc(alias = "imm_data", alias = "ieth")]
    pub word: ImmDt,
    /// The bytes of payload, without padding.
    pub payload_len: usize,
}

/// The opcode of a datagram without `imm_data`, and so of every MAD.
pub const UD_SEND_ONLY: Opcode = Opcode {
    transport: Transport::Ud,
    verb: PacketOp::Send,
    place: Place::Only,
    word: With::None,
};
/// A 16B MAD has no BTH to say how much padding it has: hfi1's `OPA_16B_L4_FM_PAD`.
const MANAGEMENT_PAD: usize = FLIT - Format::B16.end_len();

impl Headers {
    /// The longest headers that a packet can have.
    pub const MAX_LEN: usize = header16::LEN + Grh::LEN + Bth::LEN + AtomicEth::LEN;
    /// No packet within InfiniBand's MTUs is longer.
    pub const MAX_PACKET_LEN: usize = Self::max_packet_len(OpaMtu::Bytes4096);

    /// No packet whose payload is within `mtu` is longer.
    pub const fn max_packet_len(mtu: OpaMtu) -> usize {
        mtu.bytes().saturating_add(Self::MAX_LEN + 2 * FLIT)
    }

    /// Whether this is a 16B MAD, which has a [`Management`] header and no GRH, BTH or DETH.
    fn is_management(&self) -> bool {
        self.route.format == Format::B16
            && self.opcode == UD_SEND_ONLY.raw()
            && self.dest_qp.min(self.deth.source_qp) <= Qpn::GSI
    }

    /// Where the BTH starts.
    fn route_len(&self) -> usize {
        let global = self.route.global.filter(|_| !self.is_management());
        self.route
            .format
            .header_len()
            .saturating_add(global.map_or(0, |_| Grh::LEN))
    }

    /// Where the payload starts.
    pub fn header_len(&self) -> usize {
        self.route_len().saturating_add(if self.is_management() {
            Management::LEN
        } else {
            Bth::LEN.saturating_add(Extensions::of(self.opcode).bytes())
        })
    }

    /// The length of the whole packet, with its ICRC.
    pub fn packet_len(&self) -> usize {
        let format = self.route.format;
        let least_pad = if self.is_management() {
            MANAGEMENT_PAD
        } else {
            0
        };
        let len = [self.payload_len, least_pad, format.end_len()]
            .into_iter()
            .fold(self.header_len(), usize::saturating_add);
        len.checked_next_multiple_of(format.unit()).unwrap_or(len)
    }

    fn pad(&self) -> usize {
        [
            self.header_len(),
            self.payload_len,
            self.route.format.end_len(),
        ]
        .into_iter()
        .fold(self.packet_len(), usize::saturating_sub)
    }

    /// The GRH that `route` gives this packet.
    pub fn grh(&self, route: &GlobalRoute) -> Grh {
        Grh {
            version: Grh::VERSION,
            traffic_class: route.traffic_class,
            flow_label: route.flow_label,
            payload_len: self.packet_len().saturating_sub(self.route_len()),
            next: Grh::NEXT_BTH,
            hop_limit: route.hop_limit,
            source_prefix: route.source.prefix,
            source_guid: route.source.guid,
            dest_prefix: route.dest.prefix,
            dest_guid: route.dest.guid,
        }
    }
}
