// SPDX-License-Identifier: MIT

//! Automatic header generation (AHG): an SDMA engine keeps a packet's header, and puts edited
//! copies of it before later packets.
//!
//! `_sdma_txreq_ahgadd` lays out the edits. They do not change what is kept: `set_txreq_header_ahg`
//! edits the lengths of only those packets that differ from the first.

use rhfi_chip::{
    sdma::{AhgUpdate, DescQw1, HeaderMode, SendDmaEngErrStatus as Error, AHG_DWORDS, AHG_ENTRIES},
    Field,
};
use rhfi_wire::DWORD;

/// The headers that one engine has kept, each with its PBC.
#[derive(Default)]
pub(super) struct Headers([Vec<u8>; AHG_ENTRIES]);

/// The descriptors behind a packet's first that hold edits, or `None` if it generates no header.
pub(super) fn edit_descriptors(mode: HeaderMode) -> Option<usize> {
    match mode {
        HeaderMode::NoAhg | HeaderMode::Copy => None,
        HeaderMode::Update1 => Some(0),
        HeaderMode::Update2 => Some(1),
        HeaderMode::Update3 => Some(2),
    }
}

/// The bytes of header that `first`, a packet's first descriptor, speaks of.
fn header_len(first: DescQw1) -> usize {
    match DescQw1::HEADER_DWS.get(first) {
        0 => AHG_DWORDS * DWORD,
        dwords => dwords * DWORD,
    }
}

/// Makes `edit` to `header`, if it is enabled.
pub(super) fn apply(header: &mut [u8], edit: AhgUpdate) -> Result<(), Field<bool, Error>> {
    if !AhgUpdate::ENABLE.get(edit) {
        return Ok(());
    }
    let dword = header
        .get_mut(AhgUpdate::INDEX.get(edit) * DWORD..)
        .and_then(<[u8]>::first_chunk_mut)
        .ok_or(Error::HEADER_ADDRESS)?;
    let (start, len) = match (
        AhgUpdate::FIELD_START.get(edit),
        AhgUpdate::FIELD_LEN.get(edit),
    ) {
        (start, 0) => (start, u16::BITS),
        both => both,
    };
    let field = Field::<u16, u32>::new(start + len - 1, start);
    *dword = field
        .replace(u32::from_le_bytes(*dword), AhgUpdate::VALUE.get(edit))
        .to_le_bytes();
    Ok(())
}

impl Headers {
    /// Keeps the start of `buffer`, a PBC and its packet, where its `first` descriptor says.
    pub(super) fn keep(&mut self, first: DescQw1, buffer: &[u8]) {
        let len = header_len(first).min(buffer.len());
        self.0[DescQw1::HEADER_INDEX.get(first)] = buffer[..len].to_vec();
    }

    /// The header that a packet's `first` descriptor asks for, with that descriptor's own edit.
    pub(super) fn generate(&self, first: DescQw1) -> Result<Vec<u8>, Field<bool, Error>> {
        let kept = &self.0[DescQw1::HEADER_INDEX.get(first)];
        if kept.is_empty() {
            return Err(Error::HEADER_SELECT);
        }
        let mut header = kept
            .get(..header_len(first))
            .ok_or(Error::HEADER_LENGTH)?
            .to_vec();
        apply(&mut header, DescQw1::HEADER_UPDATE1.get(first))?;
        Ok(header)
    }
}
