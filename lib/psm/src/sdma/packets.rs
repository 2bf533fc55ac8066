// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The packets of an SDMA request, and the headers of each.

use super::{Head, Kind, HEADER_LEN};
use crate::{
    refusal::{require, Refusal},
    tid::Tid,
};
use core::ops::Range;
use rhfi_bits::Layout;
use rhfi_chip::txe::{Pbc, IHCRC_LOCAL};
use rhfi_wire::{
    header::{Bth, Lrh, ICRC_LEN},
    kdeth::{self, psn, Kdeth, TidCtrl, LARGE_UNIT, SMALL_UNIT},
    Psn, Vl, DWORD,
};

/// The bytes of PSM's own header that the driver leaves alone.
const OPAQUE_LEN: usize = kdeth::HEADER_LEN - kdeth::OFFSET - Kdeth::LEN - size_of::<u32>();
/// An expected packet with no more payload than this keeps its header, since the chip would
/// otherwise hide a memory error in it: hfi1's `user_sdma_send_pkts`.
const MAX_UNSUPPRESSED: usize = 32;

/// The PBC and the headers of a request's first packet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Template {
    pub(super) pbc: Pbc,
    pub(super) lrh: Lrh,
    pub(super) bth: Bth,
    pub(super) kdeth: Kdeth,
    opaque: [u8; OPAQUE_LEN],
    /// The last dword: where the payload is in its message.
    message_offset: u32,
}

impl Template {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (pbc, mut bytes) = bytes.split_first_chunk()?;
        let (lrh, bth) = (Lrh::take(&mut bytes)?, Bth::take(&mut bytes)?);
        let kdeth = Kdeth::take(&mut bytes)?;
        let (opaque, bytes) = bytes.split_first_chunk()?;
        Some(Self {
            pbc: Pbc::from_raw(u64::from_le_bytes(*pbc)),
            lrh,
            bth,
            kdeth,
            opaque: *opaque,
            message_offset: u32::from_le_bytes(*bytes.first_chunk()?),
        })
    }

    /// The bytes for a packet with `len` of data. Reserved bits become zero.
    fn emit(mut self, len: usize) -> Option<[u8; HEADER_LEN]> {
        let dwords = |headers: usize| headers.saturating_add(len).div_ceil(DWORD);
        self.lrh.dwords = dwords(kdeth::HEADER_LEN + ICRC_LEN);
        let pbc = (self.pbc & (Pbc::VL.mask() | Pbc::SC4.mask()))
            | Pbc::INSERT_HCRC.put(IHCRC_LOCAL)
            | Pbc::LENGTH_DWS.put(dwords(HEADER_LEN));

        let mut bytes = [0; HEADER_LEN];
        let (first, rest) = bytes.split_first_chunk_mut()?;
        *first = pbc.raw().to_le_bytes();
        let rest = self.kdeth.emit(self.bth.emit(self.lrh.emit(rest)?)?)?;
        let (opaque, rest) = rest.split_first_chunk_mut()?;
        (*opaque, *rest.first_chunk_mut()?) = (self.opaque, self.message_offset.to_le_bytes());
        Some(bytes)
    }
}

/// A packet of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    /// Its PBC and its headers.
    pub header: [u8; HEADER_LEN],
    /// Its part of the request's data. Zeros must follow that, up to a whole dword.
    pub data: Range<usize>,
}

/// A byte of the receiver's expected buffers.
#[derive(Clone, Copy, Debug)]
struct Place {
    /// In the list of TIDs.
    index: usize,
    offset: usize,
}

/// The packets of a request that have yet to be sent.
#[derive(Clone, Copy, Debug)]
pub struct Packets {
    template: Template,
    fragsize: usize,
    count: u16,
    /// The data of the first, which the process has chosen.
    first_len: usize,
    data_len: usize,
    /// How many packets and how much data have been sent.
    sent: (u16, usize),
    /// For expected packets, where the next goes.
    place: Option<Place>,
}

impl Packets {
    pub(super) fn new(head: &Head, data_len: usize) -> Result<Self, Refusal> {
        let (template, count) = (head.template, head.info.npkts);
        let len = template.lrh.dwords.saturating_mul(DWORD);
        let in_lrh = len.checked_sub(kdeth::HEADER_LEN + ICRC_LEN);
        let in_pbc = Pbc::LENGTH_DWS.get(template.pbc).saturating_mul(DWORD);
        let stated = in_lrh.filter(|_| in_lrh == in_pbc.checked_sub(HEADER_LEN));
        let first_len = match (count, stated.ok_or(Refusal::Lengths)?) {
            // libpsm2 rounds the length of a lone packet down to dwords.
            (1, stated) if stated.abs_diff(data_len) < DWORD => data_len,
            (2.., stated @ 1..) => stated,
            _ => return Err(Refusal::Lengths),
        };
        Ok(Self {
            template,
            fragsize: head.info.fragsize.into(),
            count,
            first_len,
            data_len,
            sent: (0, 0),
            place: (head.kind == Kind::Expected).then(|| Place {
                index: 0,
                offset: template.kdeth.byte_offset(),
            }),
        })
    }

    /// The VL of them all, which is a data VL.
    pub fn vl(&self) -> Vl {
        Pbc::VL.get(self.template.pbc)
    }

    /// The next packet and those after it, unless all have been sent.
    ///
    /// With the list of `tids` that [`Head::packets`] has been given, this does not fail.
    pub fn split_first(&self, tids: &[u8]) -> Result<Option<(Packet, Self)>, Refusal> {
        let (number, start) = self.sent;
        let left = self.data_len.saturating_sub(start);
        let Some(later) = self.count.saturating_sub(number).checked_sub(1) else {
            return require(left == 0, Refusal::Lengths).map(|()| None);
        };
        let mut len = match number {
            0 => self.first_len,
            _ => left.min(self.fragsize),
        };
        require(len <= left && (len > 0 || number == 0), Refusal::Lengths)?;

        let (mut header, mut rest) = (self.template, *self);
        if number > 0 {
            header.message_offset = header.message_offset.wrapping_add(start as u32);
            header.bth.ack_request = later == 0;
            header.bth.psn = match self.place {
                Some(_) => psn::advance(header.bth.psn, number.into()),
                None => Psn::new(header.bth.psn.get().wrapping_add(number.into())),
            };
        }
        if let Some(place) = &mut rest.place {
            let (kdeth, room) = place.enter(tids, header.kdeth).ok_or(Refusal::TidList)?;
            if number == 0 {
                let target = |it: Kdeth| {
                    (
                        Kdeth::TID.get(it),
                        Kdeth::TID_CTRL.get(it),
                        it.byte_offset(),
                    )
                };
                require(
                    len <= room && target(kdeth) == target(header.kdeth),
                    Refusal::TidList,
                )?;
            } else {
                header.kdeth = kdeth;
                len = len.min(room);
            }
            if (number > 0 && later == 0) || len <= MAX_UNSUPPRESSED {
                header.kdeth = Kdeth::SUPPRESS_HEADER.replace(header.kdeth, false);
            }
            place.offset = place.offset.saturating_add(len);
        }

        rest.sent = (number.saturating_add(1), start.saturating_add(len));
        let packet = Packet {
            header: header.emit(len).ok_or(Refusal::Header)?,
            data: start..rest.sent.1,
        };
        Ok(Some((packet, rest)))
    }
}

impl Place {
    /// Moves on to the next TID if this one is full. Returns `kdeth` aimed at the place, and the
    /// bytes that its TID has from there on.
    fn enter(&mut self, tids: &[u8], kdeth: Kdeth) -> Option<(Kdeth, usize)> {
        let tid = |index: usize| {
            let from = tids.get(index.checked_mul(crate::tid::TID_LEN)?..)?;
            Tid::list(from).next()
        };
        if self.offset == tid(self.index)?.size() {
            (self.index, self.offset) = (self.index.saturating_add(1), 0);
        }
        let tid = tid(self.index).filter(|&tid| Tid::CTRL.get(tid) != TidCtrl::Eager)?;
        let room = tid
            .size()
            .checked_sub(self.offset)
            .filter(|&room| room > 0)?;

        let large = self.offset / SMALL_UNIT > Kdeth::OFFSET.max() as usize;
        let units = match large {
            true => self.offset / LARGE_UNIT,
            false => self.offset / SMALL_UNIT,
        };
        let kdeth = Kdeth::OFFSET_MODE.replace(Kdeth::OFFSET.replace(kdeth, units), large);
        let kdeth = Kdeth::TID.replace(kdeth, Tid::PAIR.get(tid));
        let kdeth = Kdeth::TID_CTRL.replace(kdeth, Tid::CTRL.get(tid));
        (kdeth.byte_offset() == self.offset).then_some((kdeth, room))
    }
}
