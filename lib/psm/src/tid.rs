// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Expected receives: how a process's buffer becomes entries of `RcvArray`, and their TIDs.
//!
//! A receiver tells its sender the TIDs, and the chip then writes each payload straight to its place.

use crate::{
    abi::TidInfo,
    refusal::{require, Refusal},
};
use core::ops::Range;
use rhfi_chip::rxe::ARRAY_PAGE;
use rhfi_wire::kdeth::{Kdeth, TidCtrl};

/// The most TIDs of a context, and so of a list. Each names a pair of entries.
pub const MAX_PAIRS: usize = Kdeth::TID.max() as usize + 1;
/// The most expected entries of a context.
pub const MAX_ENTRIES: usize = 2 * MAX_PAIRS;
/// The most pages of an entry: hfi1's `MAX_EXPECTED_BUFFER`.
pub const MAX_PAGES: usize = (2 << 20) / ARRAY_PAGE;
/// The bytes of a [`Tid`] in a list.
pub const TID_LEN: usize = size_of::<u32>();

rhfi_bits::bitfields! {
    /// An expected buffer, as a process knows it. It has 32 bits.
    Tid {
        PAGES: usize = 10:0;
        CTRL: TidCtrl = 21:20;
        PAIR: usize = 31:22;
    }
}

impl Tid {
    /// The TID of a context's expected `entry`.
    pub fn new(entry: usize, pages: usize) -> Self {
        let ctrl = match entry % 2 {
            0 => TidCtrl::Even,
            _ => TidCtrl::Odd,
        };
        Self::PAIR.put(entry / 2) | Self::CTRL.put(ctrl) | Self::PAGES.put(pages)
    }

    /// The expected entry, if the TID names just one.
    pub fn entry(self) -> Result<usize, Refusal> {
        let even = Self::PAIR.get(self).saturating_mul(2);
        match Self::CTRL.get(self) {
            TidCtrl::Even => Ok(even),
            TidCtrl::Odd => Ok(even | 1),
            TidCtrl::Eager | TidCtrl::Both => Err(Refusal::UnknownTid),
        }
    }

    /// The size of the buffer.
    pub fn size(self) -> usize {
        Self::PAGES.get(self).saturating_mul(ARRAY_PAGE)
    }

    /// Its form in a list.
    pub fn to_bytes(self) -> [u8; TID_LEN] {
        (self.raw() as u32).to_le_bytes()
    }

    /// The TIDs in a process's list.
    pub fn list(bytes: &[u8]) -> impl Iterator<Item = Self> + '_ {
        let words = bytes.chunks_exact(TID_LEN).filter_map(<[u8]>::first_chunk);
        words.map(|&word| Self::from_raw(u32::from_le_bytes(word).into()))
    }
}

/// The bytes to pin for a `TID_UPDATE` of a context with so many expected `entries`.
pub fn buffer_len(info: &TidInfo, entries: usize) -> Result<usize, Refusal> {
    let pages = (info.length as usize).div_ceil(ARRAY_PAGE);
    require(
        info.vaddr as usize % ARRAY_PAGE == 0 && (1..=entries).contains(&pages),
        Refusal::Buffer,
    )?;
    Ok(pages.saturating_mul(ARRAY_PAGE))
}

/// The bytes of the list of a `TID_FREE` of a context with so many expected `entries`.
pub fn list_len(info: &TidInfo, entries: usize) -> Result<usize, Refusal> {
    let count = info.tidcnt as usize;
    require(count <= entries, Refusal::UnknownTid)?;
    Ok(count.saturating_mul(TID_LEN))
}

/// Cuts the pages with the frame numbers `pfns` into as few entries as it can, and returns the
/// indices of each one's pages. An entry is contiguous, and its size is a power of two.
pub fn entries(
    mut pfns: impl Iterator<Item = usize> + Clone,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0usize;
    core::iter::from_fn(move || {
        let first = pfns.clone().next()?;
        let ahead = pfns.clone().zip(first..=usize::MAX).take(MAX_PAGES);
        let contiguous = ahead.take_while(|(pfn, due)| pfn == due).count();
        let pages = 1usize << contiguous.checked_ilog2()?;
        pfns.nth(pages.saturating_sub(1));
        let end = start.saturating_add(pages);
        Some(core::mem::replace(&mut start, end)..end)
    })
}
