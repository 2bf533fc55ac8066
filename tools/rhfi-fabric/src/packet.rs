// SPDX-License-Identifier: MIT

//! What the link layer makes of a packet, in either format.

use rhfi_wire::{
    header::{Bth, Common, Grh, Lrh, ICRC_LEN},
    header16::{self, first, second},
    Layout, Sc, Vl, DWORD, FLIT,
};

/// The two kinds of packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 9B, with InfiniBand's headers.
    InfiniBand {
        /// The top bit of the service channel, which those have no room for.
        sc4: bool,
    },
    /// 16B, which bypasses most of what the chip does with a packet.
    Bypass,
}

/// A whole packet.
#[derive(Clone, Debug)]
pub struct Packet {
    /// How to read it.
    pub format: Format,
    /// With the ICRC.
    pub bytes: Vec<u8>,
}

/// What a packet's first header says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) sc: Sc,
    pub(crate) len: usize,
    pub(crate) multicast: bool,
}

fn flits(bytes: &[u8]) -> Option<[u64; 2]> {
    let header = u128::from_le_bytes(*bytes.first_chunk()?);
    Some([header as u64, (header >> u64::BITS) as u64])
}

impl Packet {
    /// The packet that a host hands over as `bytes`. Only a 16B one has room for its ICRC.
    pub fn new(format: Format, mut bytes: Vec<u8>) -> Self {
        if format != Format::Bypass {
            bytes.extend([0; ICRC_LEN]);
        }
        Self { format, bytes }
    }

    /// Returns `None` if the packet is too short to be one.
    pub(crate) fn route(&self) -> Option<Route> {
        let covered = self.covered();
        Some(match self.format {
            Format::InfiniBand { sc4 } => {
                let lrh = Lrh::parse(covered.get(..Lrh::LEN + Bth::LEN)?)?;
                Route {
                    sc: Sc::join(lrh.vl, sc4),
                    len: lrh.dwords * DWORD,
                    multicast: lrh.dlid.is_multicast(),
                }
            }
            Format::Bypass => {
                let [low, high] = flits(covered)?;
                let permissive = low & first::DLID_LOW.mask() == first::DLID_LOW.mask();
                Route {
                    sc: first::SC.get(low),
                    len: first::FLITS.get(low) * FLIT,
                    multicast: second::DLID_HIGH.get(high) == header16::MULTICAST && !permissive,
                }
            }
        })
    }

    /// The bytes before the ICRC.
    pub(crate) fn covered(&self) -> &[u8] {
        let tail = if self.format == Format::Bypass {
            header16::TAIL_LEN
        } else {
            0
        };
        &self.bytes[..self.bytes.len().saturating_sub(ICRC_LEN + tail)]
    }

    /// The front of the packet, with ones in the fields that switches and routers may change.
    fn invariant_header(&self) -> Option<Vec<u8>> {
        let covered = self.covered();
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
            None => header[0] |= Vl::MANAGEMENT.get() << 4,
        }
        header[common.bth_offset() + Bth::CONGESTION_BYTE] = u8::MAX;
        Some(header)
    }

    fn icrc(&self) -> u32 {
        let header = self.invariant_header().unwrap_or_default();
        let mut crc = crc32fast::Hasher::new();
        crc.update(&header);
        crc.update(&self.covered()[header.len()..]);
        crc.finalize()
    }

    /// Fills in the invariant CRC, or a `wrong` one.
    pub fn seal(&mut self, wrong: bool) {
        let (crc, at) = (self.icrc(), self.covered().len());
        if let Some(place) = self.bytes[at..].first_chunk_mut() {
            *place = if wrong { !crc } else { crc }.to_le_bytes();
        }
    }

    /// Moves a 9B packet to another lane, which its ICRC does not cover.
    pub(crate) fn set_lane(&mut self, vl: Vl) {
        self.format = Format::InfiniBand { sc4: false };
        if let Some(byte) = self.bytes.first_mut() {
            *byte = (vl.get() << 4) | (*byte & 0xf);
        }
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.bytes[self.covered().len()..].starts_with(&self.icrc().to_le_bytes())
    }
}
