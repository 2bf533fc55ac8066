// SPDX-License-Identifier: MIT

//! A packet in the 9B or the 16B format, its link header and its CRCs.

use rhfi_chip::rxe::RcvBthQp;
use rhfi_wire::{
    header::{Bth, Common, Grh, Lrh, ICRC_LEN},
    header16::{self, first, second},
    kdeth::{qpn, Kdeth},
    Layout, Lid, Sc, Vl, DWORD, FLIT,
};

/// Omni-Path's packet formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 9B, with InfiniBand's headers.
    InfiniBand {
        /// Bit 4 of the SC, for which the LRH has no room.
        sc4: bool,
    },
    /// 16B, a bypass packet: the HFI does not parse or check its transport headers.
    Bypass,
}

/// A whole packet.
#[derive(Clone, Debug)]
pub struct Packet {
    /// Its format.
    pub format: Format,
    /// Its bytes, from the link header to the ICRC and a 16B packet's tail.
    pub bytes: Vec<u8>,
}

/// The fields that the LRH and the 16B header have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LinkHeader {
    pub(crate) sc: Sc,
    /// In bytes, with the ICRC.
    pub(crate) len: usize,
    pub(crate) multicast: bool,
    /// The DLID of a 9B packet.
    pub(crate) dlid: Option<Lid>,
}

fn flits(bytes: &[u8]) -> Option<[u64; 2]> {
    let header = u128::from_le_bytes(*bytes.first_chunk()?);
    Some([header as u64, (header >> u64::BITS) as u64])
}

impl Packet {
    /// The packet that a host hands over as `bytes`. The HFI appends a 9B packet's ICRC, whereas
    /// the host leaves room for a 16B packet's.
    pub fn new(format: Format, mut bytes: Vec<u8>) -> Self {
        if format != Format::Bypass {
            bytes.extend([0; ICRC_LEN]);
        }
        Self { format, bytes }
    }

    /// The link header, or `None` if the packet is too short for its format.
    pub(crate) fn link_header(&self) -> Option<LinkHeader> {
        let covered = self.before_icrc();
        Some(match self.format {
            Format::InfiniBand { sc4 } => {
                let lrh = Lrh::parse(covered.get(..Lrh::LEN + Bth::LEN)?)?;
                LinkHeader {
                    sc: Sc::join(lrh.vl, sc4),
                    len: lrh.dwords * DWORD,
                    multicast: lrh.dlid.is_multicast(),
                    dlid: Some(lrh.dlid),
                }
            }
            Format::Bypass => {
                let [low, high] = flits(covered)?;
                let permissive = low & first::DLID_LOW.mask() == first::DLID_LOW.mask();
                LinkHeader {
                    sc: first::SC.get(low),
                    len: first::FLITS.get(low) * FLIT,
                    multicast: second::DLID_HIGH.get(high) == header16::MULTICAST && !permissive,
                    dlid: None,
                }
            }
        })
    }

    /// The headers up to the BTH, if it is a 9B packet that has one.
    pub(crate) fn common(&self) -> Option<Common> {
        (self.format != Format::Bypass).then(|| Common::take(&mut self.before_icrc()))?
    }

    /// Whether it is a 9B packet whose destination QPN starts with `prefix`.
    pub fn is_kdeth(&self, prefix: RcvBthQp) -> bool {
        self.common()
            .is_some_and(|it| qpn::PREFIX.get(it.bth.dest_qp) == RcvBthQp::KDETH_QP.get(prefix))
    }

    /// What follows the BTH, read as a KDETH header.
    pub(crate) fn kdeth(&self) -> Option<Kdeth> {
        Kdeth::parse(&self.before_icrc()[self.common()?.bth_offset() + Bth::LEN..])
    }

    /// The bytes before the ICRC.
    pub(crate) fn before_icrc(&self) -> &[u8] {
        let tail = if self.format == Format::Bypass {
            header16::TAIL_LEN
        } else {
            0
        };
        &self.bytes[..self.bytes.len().saturating_sub(ICRC_LEN + tail)]
    }

    /// The headers, with ones in the variant fields, which switches and routers may change.
    fn invariant_header(&self) -> Option<Vec<u8>> {
        let covered = self.before_icrc();
        if self.format == Format::Bypass {
            let [low, high] = flits(covered)?;
            let variant = first::BECN.mask()
                | first::FECN.mask()
                | first::SC.mask()
                | first::ROUTING_CONTROL.mask();
            return Some(
                [low | variant, high | second::AGE.mask()]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
        }

        let common = Common::take(&mut &*covered)?;
        let mut header = covered[..common.bth_offset() + Bth::LEN].to_vec();
        match common.grh {
            Some(grh) => {
                header[..Lrh::LEN].fill(u8::MAX);
                Grh {
                    traffic_class: u8::MAX,
                    flow_label: u32::MAX,
                    hop_limit: u8::MAX,
                    ..grh
                }
                .emit(&mut header[Lrh::LEN..]);
            }
            None => header[0] |= Vl::VL15.get() << 4,
        }
        header[common.bth_offset() + Bth::CONGESTION_BYTE] = u8::MAX;
        Some(header)
    }

    fn icrc(&self) -> u32 {
        let header = self.invariant_header().unwrap_or_default();
        let mut crc = crc32fast::Hasher::new();
        crc.update(&header);
        crc.update(&self.before_icrc()[header.len()..]);
        crc.finalize()
    }

    /// Fills in the ICRC, inverted if it is to be `bad`.
    pub fn set_icrc(&mut self, bad: bool) {
        let (crc, at) = (self.icrc(), self.before_icrc().len());
        if let Some(place) = self.bytes[at..].first_chunk_mut() {
            *place = if bad { !crc } else { crc }.to_le_bytes();
        }
    }

    /// Moves a 9B packet to another VL, which its ICRC does not cover.
    pub(crate) fn set_vl(&mut self, vl: Vl) {
        self.format = Format::InfiniBand { sc4: false };
        if let Some(byte) = self.bytes.first_mut() {
            *byte = (vl.get() << 4) | (*byte & 0xf);
        }
    }

    /// Where a KDETH header would start, and the CRC that it should have. No source says how the
    /// chip computes that, so this is the low half of an ICRC that ends with the job key.
    fn hcrc(&self) -> Option<(usize, u16)> {
        let kdeth = Kdeth::HCRC.replace(self.kdeth()?, 0);
        let header = self.invariant_header()?;
        let mut crc = crc32fast::Hasher::new();
        crc.update(&header);
        crc.update(&kdeth.raw().to_le_bytes());
        Some((header.len(), crc.finalize() as u16))
    }

    fn put_hcrc(&mut self, value: impl FnOnce(u16) -> u16) {
        if let Some((kdeth, (at, crc))) = self.kdeth().zip(self.hcrc()) {
            Kdeth::HCRC
                .replace(kdeth, value(crc))
                .emit(&mut self.bytes[at..]);
        }
    }

    /// Fills in the CRC of a KDETH header. The ICRC covers it.
    pub(crate) fn set_hcrc(&mut self) {
        self.put_hcrc(|crc| crc);
    }

    /// Takes that CRC out again. libpsm2's `do_pkt_cksum` needs the header as its sender wrote it.
    pub(crate) fn clear_hcrc(&mut self) {
        self.put_hcrc(|_| 0);
    }

    pub(crate) fn has_good_hcrc(&self) -> bool {
        (self.kdeth().zip(self.hcrc()))
            .is_some_and(|(kdeth, (_, crc))| Kdeth::HCRC.get(kdeth) == crc)
    }

    pub(crate) fn has_good_icrc(&self) -> bool {
        self.bytes[self.before_icrc().len()..].starts_with(&self.icrc().to_le_bytes())
    }
}
