// SPDX-License-Identifier: GPL-2.0

//! What a receive context shows of itself in counters and in debugfs.

use super::{RcvContext, RxPacket, ENTRY_DWORDS, RCVHDRQ_ENTRIES};
use kernel::sync::barrier::{dma_mb, Read};
use rhfi_chip::rxe::{next_rcv_seq, Rhf};
use rhfi_wire::packet::Headers;

/// What [`RcvContext::status`] returns.
pub(crate) struct ContextStatus {
    /// The entries of the rcvhdrq.
    pub(crate) entries: usize,
    /// The size of each, in dwords.
    pub(crate) entry_dwords: usize,
    /// The next entry to read, in dwords.
    pub(crate) head: usize,
    /// The entries since the probe that have had a packet.
    pub(crate) packets: u64,
    /// Those that have had an invalid RHF.
    pub(crate) invalid: u64,
}

impl RcvContext {
    pub(crate) fn status(&self) -> ContextStatus {
        let state = &*self.state.lock();
        ContextStatus {
            entries: RCVHDRQ_ENTRIES,
            entry_dwords: ENTRY_DWORDS,
            head: state.head.saturating_mul(ENTRY_DWORDS),
            packets: state.packets,
            invalid: state.invalid,
        }
    }

    /// The place in dwords and the headers of the entry `distance` after the head, if a good packet
    /// waits there.
    pub(crate) fn peek(&self, distance: u8) -> Option<(usize, Headers)> {
        let state = &*self.state.lock();
        let entry = state.head.saturating_add(distance.into()) % RCVHDRQ_ENTRIES;
        let seq = (0..distance).fold(state.seq, |seq, _| next_rcv_seq(seq));
        let is_new = |&rhf: &Rhf| state.enabled && Rhf::RCV_SEQ.get(rhf) == seq;
        let rhf = self.rhf(entry).ok().filter(is_new)?;
        dma_mb(Read);
        let mut headers = Headers::default();
        let parse = |packet: &RxPacket<'_>| packet.parse(packet.format()?, &mut headers).map(drop);
        self.with_packet(entry, rhf, parse).ok()??;
        Some((entry.saturating_mul(ENTRY_DWORDS), headers))
    }
}
