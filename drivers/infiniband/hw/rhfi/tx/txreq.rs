// SPDX-License-Identifier: GPL-2.0

//! A packet on its way to the chip, and what PIO and SDMA have in common.

use crate::{
    fault::{Direction, Faults},
    stats::Stats,
};
use rdma::{Bytes, Queues, SgeSegment};
use rhfi_chip::txe::{Pbc, SendChecks, IHCRC_NONE, PBC_LEN};
use rhfi_transport::Payload;
use rhfi_verbs::Denied;
use rhfi_wire::{
    header::ICRC_LEN,
    packet::{Format, Headers},
    OpaMtu, Vl, DWORD,
};

/// The largest payload that can be sent.
pub(crate) const MAX_MTU: OpaMtu = OpaMtu::Bytes10240;
pub(super) const MAX_PACKET_LEN: usize = Headers::max_packet_len(MAX_MTU);

/// What a send context or an SDMA engine is to check of each packet.
pub(super) fn send_checks() -> SendChecks {
    SendChecks::ENABLE.mask()
        | SendChecks::VL.mask()
        | SendChecks::TOO_SMALL_IB.mask()
        | SendChecks::BAD_PKT_LEN.mask()
        | SendChecks::TOO_LONG_IB.mask()
        | SendChecks::TOO_SMALL_BYPASS.mask()
        | SendChecks::BYPASS_BAD_PKT_LEN.mask()
        | SendChecks::TOO_LONG_BYPASS.mask()
}

/// Why a packet was not taken.
pub(crate) enum TxError {
    /// There is no room. The QP is on an iowait list, and an interrupt will tell of room.
    Full,
    /// The send context or SDMA engine is not running, so the packet is lost.
    Stopped,
    /// The lkey or rkey of the payload does not let it be read.
    Protection,
}

impl From<Denied> for TxError {
    fn from(_: Denied) -> Self {
        Self::Protection
    }
}

/// A packet to send: its headers, and where its payload is in the memory of a QP of the driver `D`.
pub(crate) struct TxReq<'a, 'q, D: rdma::Driver> {
    pub(super) headers: &'a Headers,
    pub(super) payload: Option<Payload>,
    pub(super) vl: Vl,
    /// The bytes that the chip is given behind the PBC.
    pub(super) len: usize,
    queues: &'a Queues<'q, D>,
    /// The payload of a packet that comes from the driver, and not from a WQE.
    own_payload: &'a [u8],
}

impl<'a, 'q, D: rdma::Driver> TxReq<'a, 'q, D> {
    pub(crate) fn new(
        queues: &'a Queues<'q, D>,
        headers: &'a Headers,
        payload: Option<Payload>,
        vl: Vl,
    ) -> Self {
        // The chip adds the ICRC to a 9B packet, and fills in that of a 16B packet.
        let len = match headers.route.format {
            Format::B9 => headers.packet_len().saturating_sub(ICRC_LEN),
            Format::B16 => headers.packet_len(),
        };
        Self {
            headers,
            payload,
            vl,
            len,
            queues,
            own_payload: &[],
        }
    }

    /// Gives a packet for VL15 that has no payload in the QP's memory these `bytes`.
    pub(crate) fn with_own_payload(self, own_payload: &'a [u8]) -> Self {
        Self {
            own_payload,
            ..self
        }
    }

    /// Counts the packet, lets fault injection see it, and returns its PBC. Call this once there is
    /// room, so that a packet that waits is not counted twice.
    pub(super) fn commit(&self, stats: &Stats, faults: &Faults) -> Pbc {
        let (opcode, route) = (self.headers.opcode, &self.headers.route);
        let len = self.len.saturating_add(PBC_LEN);
        stats.tx_opcodes.count(opcode, len);
        let fault = faults.should_fault(Direction::Tx, opcode);
        if fault {
            stats.tx_opcodes.count_fault(opcode);
        }

        let bypass = route.format == Format::B16;
        Pbc::LENGTH_DWS.put(len / DWORD)
            | Pbc::VL.put(self.vl)
            | Pbc::SC4.put(!bypass && route.sc.split().1)
            | Pbc::PACKET_BYPASS.put(bypass)
            | Pbc::INSERT_BYPASS_ICRC.put(bypass)
            | Pbc::INSERT_HCRC.put(IHCRC_NONE)
            | Pbc::TEST_EBP.put(fault)
    }

    /// Copies the payload to `out`, which is as long as it.
    pub(super) fn read_payload(&self, out: &mut [u8]) -> Result<(), Denied> {
        match self.payload {
            Some(payload) => self.queues.read(payload.buffer, payload.offset, out),
            None if out.is_empty() => Ok(()),
            None => Bytes::from(self.own_payload).take(out).ok_or(Denied),
        }
    }

    /// Whether the payload's memory stays lent until an SDMA engine has read it.
    pub(super) fn outlasts_dma(&self) -> bool {
        self.payload
            .is_some_and(|payload| self.queues.outlasts_dma(payload.buffer))
    }

    /// Lends `visit` each segment of the payload.
    pub(super) fn lend_payload(
        &self,
        visit: impl FnMut(SgeSegment<'_>) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        self.payload.map_or(Ok(()), |payload| {
            self.queues.lend(
                payload.buffer,
                payload.offset,
                self.headers.payload_len,
                visit,
            )
        })
    }

    /// Puts the headers, the payload and the padding together at the front of `out`.
    pub(super) fn assemble<'o>(&self, out: &'o mut [u8]) -> Result<&'o [u8], TxError> {
        let out = out.get_mut(..self.len).ok_or(TxError::Stopped)?;
        let rest = self
            .headers
            .emit(out)
            .and_then(|rest| rest.split_at_mut_checked(self.headers.payload_len));
        let (payload, padding) = rest.ok_or(TxError::Stopped)?;
        padding.fill(0);
        self.read_payload(payload)?;
        Ok(out)
    }
}
