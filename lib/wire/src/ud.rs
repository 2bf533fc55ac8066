// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unreliable datagram packets.

use crate::{
    header::{opcode, Bth, Common, Deth, Grh, Immediate, Lrh, NextHeader, ICRC_LEN},
    Gid, Layout, Lid, Mtu, PKey, Psn, QKey, Qpn, Sc, Sl, DWORD,
};

/// The way to a port in another subnet, or to a multicast group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GlobalRoute {
    /// The sending port.
    pub source: Gid,
    /// The receiving port or group.
    pub dest: Gid,
    /// The class of service across subnets.
    pub traffic_class: u8,
    /// Marks packets that must stay in order.
    pub flow_label: u32,
    /// The most routers to pass.
    pub hop_limit: u8,
}

/// What the headers of a datagram say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Datagram {
    /// Its service channel, which in InfiniBand is its lane.
    pub sc: Sc,
    /// Its service level.
    pub sl: Sl,
    /// The sending port.
    pub slid: Lid,
    /// The receiving port.
    pub dlid: Lid,
    /// The global route, if it has one.
    pub global: Option<GlobalRoute>,
    /// Its partition.
    pub pkey: PKey,
    /// The key that the receiving queue pair must have.
    pub qkey: QKey,
    /// The sending queue pair.
    pub source_qp: Qpn,
    /// The receiving queue pair.
    pub dest_qp: Qpn,
    /// Its number among the sender's packets.
    pub psn: Psn,
    /// Whether it asks for a completion event.
    pub solicited: bool,
    /// Immediate data.
    pub immediate: Option<u32>,
    /// The bytes of payload, without padding.
    pub payload_len: usize,
}

impl Datagram {
    /// The longest headers that a datagram can have.
    pub const MAX_HEADER_LEN: usize = Lrh::LEN + Grh::LEN + Bth::LEN + Deth::LEN + Immediate::LEN;

    /// The longest datagram, without its ICRC.
    pub const MAX_LEN: usize = Self::MAX_HEADER_LEN + Mtu::Bytes4096.bytes();

    /// The opcode of its base transport header.
    pub const fn opcode(&self) -> u8 {
        match self.immediate {
            Some(_) => opcode::UD_SEND_IMMEDIATE,
            None => opcode::UD_SEND,
        }
    }

    const fn pad(&self) -> usize {
        self.payload_len.wrapping_neg() % DWORD
    }

    /// The bytes from the base transport header up to and including the ICRC.
    const fn transport_len(&self) -> usize {
        match self.immediate {
            Some(_) => Bth::LEN + Deth::LEN + Immediate::LEN + ICRC_LEN,
            None => Bth::LEN + Deth::LEN + ICRC_LEN,
        }
        .saturating_add(self.payload_len)
        .saturating_add(self.pad())
    }

    /// The length of the whole packet, with its ICRC.
    pub const fn packet_len(&self) -> usize {
        self.transport_len().saturating_add(match self.global {
            Some(_) => Lrh::LEN + Grh::LEN,
            None => Lrh::LEN,
        })
    }

    /// Its global route header, if it has one.
    pub fn grh(&self) -> Option<Grh> {
        self.global.map(|route| Grh {
            version: Grh::VERSION,
            traffic_class: route.traffic_class,
            flow_label: route.flow_label,
            payload_len: self.transport_len(),
            next: Grh::NEXT_BTH,
            hop_limit: route.hop_limit,
            source_prefix: route.source.prefix,
            source_guid: route.source.guid,
            dest_prefix: route.dest.prefix,
            dest_guid: route.dest.guid,
        })
    }

    /// Builds the packet, without its ICRC, at the front of `buffer`; `fill` writes the payload.
    /// Returns `None` if `buffer` is too short.
    pub fn emit<'a>(&self, buffer: &'a mut [u8], fill: impl FnOnce(&mut [u8])) -> Option<&'a [u8]> {
        let packet = buffer.get_mut(..self.packet_len().checked_sub(ICRC_LEN)?)?;
        let next = self.global.map_or(NextHeader::Bth, |_| NextHeader::Grh);
        let lrh = Lrh {
            vl: self.sc.split().0,
            version: 0,
            sl: self.sl,
            next: next.raw(),
            dlid: self.dlid,
            dwords: self.packet_len() / DWORD,
            slid: self.slid,
        };
        let bth = Bth {
            opcode: self.opcode(),
            solicited: self.solicited,
            pad: self.pad(),
            pkey: self.pkey,
            dest_qp: self.dest_qp,
            psn: self.psn,
            ..Bth::default()
        };
        let deth = Deth {
            qkey: self.qkey,
            source_qp: self.source_qp,
        };

        let mut rest = lrh.emit(packet)?;
        if let Some(grh) = self.grh() {
            rest = grh.emit(rest)?;
        }
        rest = deth.emit(bth.emit(rest)?)?;
        if let Some(value) = self.immediate {
            rest = Immediate { value }.emit(rest)?;
        }
        let (payload, pad) = rest.split_at_mut_checked(self.payload_len)?;
        fill(payload);
        pad.fill(0);
        Some(packet)
    }

    /// Reads a datagram's headers: `common`, and the `rest` that follows them. Returns `None` if
    /// it is no datagram or its lengths disagree with `packet_len`, which includes the ICRC.
    /// The top bit of the service channel, `sc4`, travels outside the packet.
    pub fn parse(common: &Common, mut rest: &[u8], packet_len: usize, sc4: bool) -> Option<Self> {
        let Common { lrh, grh, bth } = common;
        let deth = Deth::take(&mut rest)?;
        let immediate = match bth.opcode {
            opcode::UD_SEND => None,
            opcode::UD_SEND_IMMEDIATE => Some(Immediate::take(&mut rest)?.value),
            _ => return None,
        };
        let datagram = Self {
            sc: Sc::join(lrh.vl, sc4),
            sl: lrh.sl,
            slid: lrh.slid,
            dlid: lrh.dlid,
            global: grh.map(|grh| GlobalRoute {
                source: Gid {
                    prefix: grh.source_prefix,
                    guid: grh.source_guid,
                },
                dest: Gid {
                    prefix: grh.dest_prefix,
                    guid: grh.dest_guid,
                },
                traffic_class: grh.traffic_class,
                flow_label: grh.flow_label,
                hop_limit: grh.hop_limit,
            }),
            pkey: bth.pkey,
            qkey: deth.qkey,
            source_qp: deth.source_qp,
            dest_qp: bth.dest_qp,
            psn: bth.psn,
            solicited: bth.solicited,
            immediate,
            payload_len: packet_len
                .checked_sub(common.payload_offset())?
                .checked_sub(bth.pad)?
                .checked_sub(ICRC_LEN)?,
        };
        let consistent = lrh.version == 0
            && bth.version == 0
            && lrh.dwords.checked_mul(DWORD) == Some(packet_len)
            && datagram.grh() == *grh;
        consistent.then_some(datagram)
    }
}
