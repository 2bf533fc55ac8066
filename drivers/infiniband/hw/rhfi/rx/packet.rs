// SPDX-License-Identifier: GPL-2.0

//! A packet as the chip leaves it: part in a rcvhdrq entry, and the rest in an eager buffer.

use rdma::Bytes;
use rhfi_chip::rxe::{RcvType, Rhf};
use rhfi_wire::{
    packet::{Format, Headers},
    DWORD,
};

/// A received packet. It is valid until its context's head moves on.
pub(crate) struct RxPacket<'a> {
    pub(crate) rhf: Rhf,
    /// A copy of what the chip has put in the rcvhdrq.
    pub(super) header: &'a [u8],
    /// The eager buffer, from where the rest of the packet starts.
    pub(super) eager: Bytes<'a>,
}

impl RxPacket<'_> {
    /// The length with the ICRC.
    pub(crate) fn len(&self) -> usize {
        Rhf::PKT_LEN.get(self.rhf).saturating_mul(DWORD)
    }

    /// Whether it is a 9B or a 16B packet. Returns `None` if the RHF has an error or a KDETH type.
    pub(crate) fn format(&self) -> Option<Format> {
        match RcvType::from_raw(Rhf::RCV_TYPE.get(self.rhf))
            .filter(|_| Rhf::ERRORS.get(self.rhf) == 0)?
        {
            RcvType::Ib => Some(Format::B9),
            RcvType::Bypass => Some(Format::B16),
            RcvType::Expected | RcvType::Eager | RcvType::Error => None,
        }
    }

    /// Fills in `headers` and returns the payload, unless they make no sense or disagree with the RHF.
    pub(crate) fn parse(&self, format: Format, headers: &mut Headers) -> Option<Bytes<'_>> {
        let mut parse = |bytes: &[u8]| {
            headers.parse_in_place(format, bytes, self.len(), Rhf::SC4.get(self.rhf))
        };
        match format {
            Format::B9 => parse(self.header),
            // The chip does not know where the headers of a 16B packet end.
            Format::B16 => {
                let (mut joined, mut eager) = ([0; Headers::MAX_LEN], self.eager);
                let joined = joined.get_mut(..self.len().min(Headers::MAX_LEN))?;
                let (first, others) = joined.split_at_mut_checked(self.header.len())?;
                first.copy_from_slice(self.header);
                eager.take(others)?;
                parse(joined)
            }
        }?;
        let start = headers.header_len().checked_sub(self.header.len())?;
        self.eager
            .get(start..start.checked_add(headers.payload_len)?)
    }
}
