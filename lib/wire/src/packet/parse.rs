// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the bytes of a received packet to [`Headers`].

use super::{Format, GlobalRoute, Headers, Route, MANAGEMENT_PAD, UD_SEND_ONLY};
use crate::{
    header::{Bth, Deth, Grh, Lnh, Lrh},
    header16::{self, first, second, L4Type, Management, LOW_LID_BITS},
    opcode::Extensions,
    Gid, Layout, Lid, QKey, Sc, DWORD, FLIT,
};

fn take_if<T: Layout>(present: bool, header: &mut T, bytes: &mut &[u8]) -> Option<()> {
    if present {
        *header = T::take(bytes)?;
    }
    Some(())
}

impl Headers {
    /// Reads the headers at the front of a packet of `packet_len` bytes. Returns `None` if they
    /// make no sense or disagree with that. The top bit of a 9B packet's SC, `sc4`, travels outside
    /// it.
    pub fn parse(format: Format, bytes: &[u8], packet_len: usize, sc4: bool) -> Option<Self> {
        let mut headers = Self::default();
        headers.parse_in_place(format, bytes, packet_len, sc4)?;
        Some(headers)
    }

    /// As [`Self::parse`], without the copies that it costs to return so large a value. After a
    /// failure `self` holds nothing of use.
    pub fn parse_in_place(
        &mut self,
        format: Format,
        mut bytes: &[u8],
        packet_len: usize,
        sc4: bool,
    ) -> Option<()> {
        let bytes = &mut bytes;
        let (route, next, claimed_len) = match format {
            Format::B9 => take_9b(bytes, sc4)?,
            Format::B16 => take_16b(bytes)?,
        };
        *self = Self {
            route,
            ..Self::default()
        };
        let grh = if next == L4Type::Grh {
            Some(Grh::take(bytes)?)
        } else {
            None
        };
        self.route.global = grh.map(|grh| GlobalRoute {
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
        });

        let pad = if next == L4Type::Management {
            let Management { dest_qp, source_qp } = Management::take(bytes)?;
            (self.opcode, self.dest_qp, self.deth) = (
                UD_SEND_ONLY.raw(),
                dest_qp,
                Deth {
                    qkey: QKey::GSI,
                    source_qp,
                },
            );
            MANAGEMENT_PAD
        } else {
            self.take_transport(bytes)?
        };
        self.payload_len = [self.header_len(), pad, format.end_len()]
            .into_iter()
            .try_fold(packet_len, usize::checked_sub)?;

        let consistent = claimed_len == packet_len
            && self.packet_len() == packet_len
            && self.is_management() == (next == L4Type::Management)
            && self.route.global.map(|global| self.grh(&global)) == grh;
        consistent.then_some(())
    }

    /// Reads the BTH and the extended headers, and returns the length of the padding.
    fn take_transport(&mut self, bytes: &mut &[u8]) -> Option<usize> {
        let bth = Bth::take(bytes).filter(|bth| bth.version == 0)?;
        let has = Extensions::of(bth.opcode);
        (self.opcode, self.solicited, self.ack_request) =
            (bth.opcode, bth.solicited, bth.ack_request);
        (self.dest_qp, self.psn) = (bth.dest_qp, bth.psn);
        take_if(has.deth, &mut self.deth, bytes)?;
        take_if(has.reth, &mut self.reth, bytes)?;
        take_if(has.atomic, &mut self.atomic, bytes)?;
        take_if(has.aeth, &mut self.aeth, bytes)?;
        take_if(has.atomic_ack, &mut self.atomic_ack, bytes)?;
        take_if(has.imm_or_ieth, &mut self.word, bytes)?;

        if self.route.format == Format::B16 {
            return Some(if bth.migrated {
                bth.pad | DWORD
            } else {
                bth.pad
            });
        }
        (self.route.pkey, self.route.fecn, self.route.becn) = (bth.pkey, bth.fecn, bth.becn);
        Some(bth.pad)
    }
}

/// Reads an LRH: the route, what follows it, and the length of the packet.
fn take_9b(bytes: &mut &[u8], sc4: bool) -> Option<(Route, L4Type, usize)> {
    let lrh = Lrh::take(bytes).filter(|lrh| lrh.version == 0)?;
    let next = match Lnh::from_raw(lrh.next)? {
        Lnh::Bth => L4Type::Bth,
        Lnh::Grh => L4Type::Grh,
    };
    let route = Route {
        sc: Sc::join(lrh.vl, sc4),
        sl: lrh.sl,
        slid: lrh.slid,
        dlid: lrh.dlid,
        ..Route::default()
    };
    Some((route, next, lrh.dwords.checked_mul(DWORD)?))
}

/// As [`take_9b`], for a 16B header.
fn take_16b(bytes: &mut &[u8]) -> Option<(Route, L4Type, usize)> {
    let (header, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    let header = u128::from_le_bytes(*header);
    let (low, high) = (header as u64, (header >> u64::BITS) as u64);
    let lid = |low: u32, high: u8| Lid::from_16b(low | (u32::from(high) << LOW_LID_BITS));
    let route = Route {
        format: Format::B16,
        sc: first::SC.get(low),
        slid: lid(first::SLID_LOW.get(low), second::SLID_HIGH.get(high)),
        dlid: lid(first::DLID_LOW.get(low), second::DLID_HIGH.get(high)),
        pkey: second::PKEY.get(high),
        fecn: first::FECN.get(low),
        becn: first::BECN.get(low),
        ..Route::default()
    };
    let next = L4Type::from_raw(second::NEXT.get(high))
        .filter(|_| first::L2.get(low) == header16::L2_16B)?;
    Some((route, next, first::FLITS.get(low).checked_mul(FLIT)?))
}
