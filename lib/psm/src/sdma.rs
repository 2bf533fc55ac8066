// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The SDMA requests of a `writev`.
//!
//! A request is a vector with its [`Head`], up to [`MAX_DATA_VECTORS`] of data, and for expected
//! packets one with a list of TIDs. It becomes packets that all start from one template of headers.
//! The formats are those that hfi1's `hfi1_user_sdma_process_request` reads.

mod packets;

pub use packets::{Packet, Packets};

use crate::{
    abi::SdmaReqInfo,
    refusal::{require, Refusal},
    tid::{self, TID_LEN},
    SendPolicy,
};
use core::ops::Range;
use packets::Template;
use rhfi_bits::Layout;
use rhfi_chip::txe::{Pbc, BLOCK, PBC_LEN};
use rhfi_transport::OpaPortParams;
use rhfi_wire::kdeth;

/// The entries of a completion ring, and so the most requests that a file has under way.
pub const RING_LEN: usize = 128;
/// The most vectors of data in a request.
pub const MAX_DATA_VECTORS: usize = 8;
/// The most data in a request. libpsm2's largest window is 4 MiB.
pub const MAX_DATA: usize = 16 << 20;
/// The bytes of a packet's PBC and headers.
pub const HEADER_LEN: usize = PBC_LEN + kdeth::HEADER_LEN;
/// The bytes of a [`Head`].
pub const HEAD_LEN: usize = SdmaReqInfo::LEN + HEADER_LEN;

rhfi_bits::bitfields! {
    /// [`SdmaReqInfo::ctrl`].
    Ctrl {
        /// A [`Kind`].
        KIND: u8 = 7:4;
        /// The request's vectors, with the first.
        VECTORS: usize = 15:8;
    }
}

rhfi_bits::codes! {
    /// Where a request's payload goes at the receiver.
    pub enum Kind: u8 {
        Expected = 0,
        Eager = 1,
    }
}

/// The first vector of a request.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    info: SdmaReqInfo,
    kind: Kind,
    template: Template,
}

/// What a request's vectors hold, by their indices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vectors {
    /// The data.
    pub data: Range<usize>,
    /// Its bytes in all.
    pub data_len: usize,
    /// The list of TIDs.
    pub tids: Option<usize>,
    /// Where the next request starts.
    pub end: usize,
}

impl Head {
    /// Parses the first [`HEAD_LEN`] bytes of a request.
    pub fn parse(mut bytes: &[u8]) -> Result<Self, Refusal> {
        let info = SdmaReqInfo::take(&mut bytes).ok_or(Refusal::Header)?;
        let kind = Kind::from_raw(Ctrl::KIND.get(Ctrl::from_raw(info.ctrl.into())));
        let (kind, template) = kind.zip(Template::parse(bytes)).ok_or(Refusal::Header)?;
        require(
            usize::from(info.comp_idx) < RING_LEN,
            Refusal::CompletionIndex,
        )?;
        Ok(Self {
            info,
            kind,
            template,
        })
    }

    /// The request's entry of the completion ring.
    pub fn completion_index(&self) -> usize {
        self.info.comp_idx.into()
    }

    /// Sorts the vectors with the lengths `lens`, which start with this one, and may go on to other
    /// requests.
    pub fn vectors(
        &self,
        mut lens: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vectors, Refusal> {
        let end = Ctrl::VECTORS.get(Ctrl::from_raw(self.info.ctrl.into()));
        let expected = self.kind == Kind::Expected;
        let data = 1..end.saturating_sub(expected.into());
        require(
            (1..=lens.len()).contains(&end)
                && (expected.into()..=MAX_DATA_VECTORS).contains(&data.len()),
            Refusal::Vectors,
        )?;

        lens.next();
        let mut data_len = 0usize;
        for len in lens.by_ref().take(data.len()) {
            require(len > 0, Refusal::Vectors)?;
            data_len = data_len.saturating_add(len);
        }
        require(data_len <= MAX_DATA, Refusal::TooLong)?;
        let is_list = |len| (TID_LEN..=tid::MAX_PAIRS * TID_LEN).contains(&len);
        require(
            !expected || lens.next().is_some_and(is_list),
            Refusal::TidList,
        )?;
        Ok(Vectors {
            tids: expected.then_some(data.end),
            data,
            data_len,
            end,
        })
    }

    /// Checks every packet that `data_len` bytes and the list `tids` would make, so that a request is
    /// sent whole or not at all.
    pub fn packets(
        &self,
        (policy, port): (&SendPolicy, &OpaPortParams),
        data_len: usize,
        tids: &[u8],
    ) -> Result<Packets, Refusal> {
        // Other bits but the VL and the SC are dropped: an engine has no PIO credits, no
        // sender may slow the others down, and libpsm2 leaves the top bits uninitialized.
        let forbidden = Pbc::TEST_BAD_ICRC.mask()
            | Pbc::TEST_EBP.mask()
            | Pbc::PACKET_BYPASS.mask()
            | Pbc::INSERT_BYPASS_ICRC.mask();
        let Template {
            pbc,
            lrh,
            bth,
            kdeth,
            ..
        } = &self.template;
        require(*pbc & forbidden == Pbc::ZERO, Refusal::Pbc)?;
        let mtu = policy.check(port, *pbc, (lrh, bth, *kdeth))?;

        let fragsize = usize::from(self.info.fragsize);
        require(fragsize > 0 && fragsize % BLOCK == 0, Refusal::FragSize)?;
        let packets = Packets::new(self, data_len)?;
        let mut rest = packets;
        while let Some((packet, next)) = rest.split_first(tids)? {
            require(packet.data.len() <= fragsize.min(mtu.bytes()), Refusal::Mtu)?;
            rest = next;
        }
        Ok(packets)
    }
}
