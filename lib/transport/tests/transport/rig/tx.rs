// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A transmit path that collects packets.

use super::WorkQueues;
use rhfi_transport::{
    AckCount, Payload, PortCount, QpError, RetryCause, RxDrop, Stalled, Trace, TxDrop, Wire,
};
use rhfi_verbs::{Access, QpState};
use rhfi_wire::{
    packet::{Format, Headers},
    OpaMtu, Vl,
};
use std::time::Duration;

/// The bytes of a packet as they are on the link.
#[derive(Clone, Debug)]
pub(crate) struct Packet(Format, Vec<u8>);

impl Packet {
    pub(crate) fn new(headers: &Headers, payload: &[u8]) -> Self {
        let mut bytes = vec![0; headers.packet_len()];
        headers.emit(&mut bytes).unwrap()[..payload.len()].copy_from_slice(payload);
        Self(headers.route.format, bytes)
    }

    pub(crate) fn headers(&self) -> Headers {
        Headers::parse(self.0, &self.1, self.1.len(), false).unwrap()
    }

    pub(crate) fn payload(&self) -> &[u8] {
        let headers = self.headers();
        &self.1[headers.header_len()..][..headers.payload_len]
    }

    /// A packet with these headers after `edit`, and a payload of zeros.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Headers)) -> Self {
        let mut headers = self.headers();
        edit(&mut headers);
        Self::new(&headers, &[])
    }
}

/// A [`Trace`] that borrows nothing. A packet is known by its PSN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traced {
    Started { wqe: u32, psn: u32, psns: u32 },
    Retry(u32, RetryCause, u8),
    Dropped(u32, RxDrop),
    Unsent(TxDrop),
    Failed(QpState, QpError),
}

#[derive(Default)]
pub(crate) struct TxPath {
    pub(crate) now: Duration,
    pub(crate) opa_mtu: Option<OpaMtu>,
    /// How many more packets it takes.
    pub(crate) credits: usize,
    /// How many payloads the DMA gets through before it stalls, if it does.
    pub(crate) dma_limit: Option<usize>,
    /// The answer of [`Wire::is_queued`], and how often it has been given.
    pub(crate) queued: bool,
    pub(super) queue_checks: usize,
    /// [`Payload::awaited`] of each packet that had a payload.
    pub(crate) awaited: Vec<bool>,
    pub(crate) counts: Vec<PortCount>,
    pub(crate) acks: Vec<AckCount>,
    pub(crate) traced: Vec<Traced>,
    pub(super) sent: Vec<Packet>,
}

impl Wire<WorkQueues> for TxPath {
    /// The payloads up to and with this one.
    type Ticket = usize;

    fn transmit(
        &mut self,
        wq: &WorkQueues,
        headers: &Headers,
        payload: Option<Payload>,
    ) -> Result<Option<usize>, Stalled> {
        assert_eq!(payload.is_some(), headers.payload_len > 0);
        let credits = self.credits.checked_sub(1).ok_or(Stalled::Full)?;
        let range = payload.map_or(Ok(0..0), |it| {
            wq.locate(
                it.buffer,
                it.offset,
                headers.payload_len,
                Access::REMOTE_READ,
            )
        });
        let bytes = &wq.memory[range.map_err(|_| Stalled::Denied)?];
        self.credits = credits;
        self.sent.push(Packet::new(headers, bytes));
        self.awaited.extend(payload.map(|it| it.awaited));
        Ok(payload.map(|_| self.awaited.len()))
    }

    fn has_left(&mut self, ticket: usize) -> bool {
        self.dma_limit.is_none_or(|limit| ticket <= limit)
    }

    fn is_queued(&mut self) -> bool {
        self.queue_checks += 1;
        self.queued
    }

    fn opa_vl_mtu(&self, _: Vl) -> Option<OpaMtu> {
        self.opa_mtu
    }

    fn now(&self) -> Duration {
        self.now
    }

    fn note(&mut self, event: PortCount) {
        self.counts.push(event);
    }

    fn note_ack(&mut self, event: AckCount) {
        self.acks.push(event);
    }

    fn trace(&mut self, _: &WorkQueues, event: Trace<'_>) {
        self.traced.push(match event {
            Trace::SendStarted { wqe, psn, psns } => Traced::Started {
                wqe: wqe.0,
                psn: psn.get(),
                psns,
            },
            Trace::Retry { psn, cause, used } => Traced::Retry(psn.get(), cause, used),
            Trace::RxDrop(headers, reason) => Traced::Dropped(headers.psn.get(), reason),
            Trace::TxDrop(reason) => Traced::Unsent(reason),
            Trace::Failed(state, error) => Traced::Failed(state, error),
        });
    }
}
