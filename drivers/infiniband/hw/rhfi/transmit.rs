// SPDX-License-Identifier: GPL-2.0

//! The way out: which of the chip's paths a packet takes, and what is counted of it.

use crate::{
    device::Hfi,
    fault::Direction,
    pio,
    qp::Queues,
    sdma::{self, Engine},
    waiters::Line,
};
use core::time::Duration;
use kernel::sync::Arc;
use rhfi_chip::txe::{self, pbc, PBC_LEN};
use rhfi_mgmt::Offender;
use rhfi_transport::{Endpoint, Incident, Payload, Stalled, Wire};
use rhfi_verbs::{Denied, Service};
use rhfi_wire::{
    header::ICRC_LEN,
    packet::{Format, Headers},
    PKey, Qpn, Vl, DWORD,
};

kernel_ext::module_params! {
    PIO_THRESHOLD: "pio_threshold" = 56, "Packets of up to this many bytes go by PIO, not by SDMA (default 56, which is one block)";
}

/// Each data lane has this many send contexts and SDMA engines, which its queue pairs share out.
pub(crate) const SIDES: usize = 2;

/// After a long packet, this many short ones in a row go by SDMA too. To change paths, a queue pair
/// has to wait for the old one.
const SETTLE: u8 = 16;

/// Why a path has not taken a packet.
pub(crate) enum Refusal {
    /// There is no room. It will interrupt when there is.
    Full,
    /// It is not running.
    Closed,
    /// The payload may not be read.
    Denied,
}

impl From<Denied> for Refusal {
    fn from(_: Denied) -> Self {
        Self::Denied
    }
}

/// A packet on its way to the chip.
pub(crate) struct Outgoing<'a, 'q> {
    pub(crate) headers: &'a Headers,
    pub(crate) queues: &'a Queues<'q>,
    pub(crate) payload: Option<Payload>,
    /// The bytes that the chip is given behind the PBC.
    pub(crate) len: usize,
    control: u64,
    hfi: &'a Hfi,
}

impl Outgoing<'_, '_> {
    /// Counts the packet, and returns its PBC. This is for a path that has room.
    pub(crate) fn commit(&self) -> u64 {
        let (hfi, opcode) = (self.hfi, self.headers.opcode);
        hfi.sent.count(opcode, self.len.saturating_add(PBC_LEN));
        let spoil = hfi.faults.strikes(Direction::Tx, opcode);
        if spoil {
            hfi.sent.count_fault(opcode);
        }
        self.control | pbc::SPOIL.put(spoil)
    }

    /// Fills `out`, which is as long as the payload.
    pub(crate) fn read_payload(&self, out: &mut [u8]) -> Result<(), Denied> {
        self.payload.map_or(Ok(()), |payload| {
            self.queues.read(payload.buffer, payload.offset, out)
        })
    }

    /// Puts the whole packet together at the front of `out`.
    pub(crate) fn assemble<'o>(&self, out: &'o mut [u8]) -> Result<&'o [u8], Refusal> {
        let out = out.get_mut(..self.len).ok_or(Refusal::Closed)?;
        let rest = self
            .headers
            .emit(out)
            .and_then(|rest| rest.split_at_mut_checked(self.headers.payload_len));
        let (payload, tail) = rest.ok_or(Refusal::Closed)?;
        tail.fill(0);
        self.read_payload(payload)?;
        Ok(out)
    }
}

/// A packet in an SDMA engine: the engine, and the number of the descriptor after its last.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(usize, u64);

/// Where a queue pair's last packet went.
#[derive(Clone, Copy)]
enum Path {
    /// The send context, and the number of the block after the packet's last.
    Pio(usize, u64),
    Sdma(Ticket),
}

/// What keeps a queue pair's packets in order.
pub(crate) struct Flow {
    number: Qpn,
    service: Service,
    side: usize,
    last: Option<Path>,
    /// The last packet whose payload an engine reads from the queue pair's memory.
    lent: Option<Ticket>,
    /// The short packets that are yet to go by SDMA.
    settling: u8,
    stalled: bool,
}

impl Flow {
    /// Queue pairs whose packets arrive in the same receive `context` also send on the same side.
    pub(crate) fn new(number: Qpn, service: Service, context: usize) -> Self {
        Self {
            number,
            service,
            side: context % SIDES,
            last: None,
            lent: None,
            settling: 0,
            stalled: false,
        }
    }

    /// Whether a packet has found no room since this was last asked.
    pub(crate) fn take_stall(&mut self) -> bool {
        core::mem::take(&mut self.stalled)
    }

    /// The engine that it may be waiting for.
    pub(crate) fn engine(&self) -> Option<usize> {
        self.lent.map(|Ticket(engine, _)| engine)
    }
}

/// The wire of a queue pair that is locked.
pub(crate) struct Outlet<'a> {
    pub(crate) hfi: &'a Arc<Hfi>,
    pub(crate) port: &'a Endpoint,
    pub(crate) flow: &'a mut Flow,
    /// A bit for each engine that has yet to be told of its new packets.
    pub(crate) unrung: &'a mut u16,
}

impl<'a> Outlet<'a> {
    fn engine(&self, number: usize) -> Result<&'a Engine, Refusal> {
        self.hfi.engines.get(number).ok_or(Refusal::Closed)
    }

    fn wait(&self, line: Line) {
        self.hfi.waiters.join(line, self.flow.number);
    }

    fn is_done(&self, Ticket(engine, end): Ticket, wait: impl FnOnce()) -> bool {
        self.engine(engine)
            .map_or(true, |engine| engine.has_finished(end, wait))
    }

    fn by_pio(
        &mut self,
        context: usize,
        packet: &Outgoing<'_, '_>,
    ) -> Result<Option<Ticket>, Refusal> {
        let end = self
            .hfi
            .contexts
            .send(&self.hfi.chip, context, packet, || self.wait(Line::Pio))?;
        self.flow.last = Some(Path::Pio(context, end));
        Ok(None)
    }

    fn by_sdma(
        &mut self,
        number: usize,
        packet: &Outgoing<'_, '_>,
    ) -> Result<Option<Ticket>, Refusal> {
        let hfi = self.hfi;
        if let Some(Path::Pio(context, end)) = self.flow.last {
            hfi.contexts
                .check_sent(&hfi.chip, context, end, || self.wait(Line::Pio))?;
        }
        // A ticket stands for the earlier ones too, so those must be of the same engine.
        if let Some(lent @ Ticket(other, _)) = self.flow.lent.filter(|lent| lent.0 != number) {
            self.is_done(lent, || self.wait(Line::Sdma(other)))
                .then_some(())
                .ok_or(Refusal::Full)?;
        }
        *self.unrung |= 1u16.wrapping_shl(number as u32);
        let sdma::Submitted { end, lent } = self
            .engine(number)?
            .submit(packet, || self.wait(Line::Sdma(number)))?;
        let ticket = Ticket(number, end);
        self.flow.last = Some(Path::Sdma(ticket));
        self.flow.lent = lent.then_some(ticket).or(self.flow.lent);
        Ok(lent.then_some(ticket))
    }

    fn by_link(&mut self, vl: Vl, packet: &Outgoing<'_, '_>) -> Result<Option<Ticket>, Refusal> {
        if vl == Vl::MANAGEMENT {
            return self.by_pio(pio::MANAGEMENT, packet);
        }
        let number = usize::from(vl.get())
            .saturating_mul(SIDES)
            .saturating_add(self.flow.side);
        let short = packet.len <= PIO_THRESHOLD.get() as usize;
        self.flow.settling = if short {
            self.flow.settling.saturating_sub(1)
        } else {
            SETTLE
        };
        let behind_sdma =
            || matches!(self.flow.last, Some(Path::Sdma(last)) if !self.is_done(last, || ()));
        if self.flow.settling == 0 && !behind_sdma() {
            self.by_pio(number, packet)
        } else {
            self.by_sdma(number, packet)
        }
    }
}

impl<'q> Wire<Queues<'q>> for Outlet<'_> {
    type Ticket = Ticket;

    fn transmit(
        &mut self,
        queues: &Queues<'q>,
        headers: &Headers,
        payload: Option<Payload>,
    ) -> Result<Option<Ticket>, Stalled> {
        let (hfi, route) = (self.hfi, &headers.route);
        let (vl, bypass) = (
            self.port.channels.lane(route.sc),
            route.format == Format::B16,
        );
        // The chip adds the ICRC to a 9B packet, and fills in that of a 16B packet.
        let len = headers
            .packet_len()
            .saturating_sub(if bypass { 0 } else { ICRC_LEN });
        let control = pbc::DWORDS.put(len.saturating_add(PBC_LEN) / DWORD)
            | pbc::VL.put(vl)
            | pbc::SC4.put(!bypass && route.sc.split().1)
            | pbc::BYPASS.put(bypass)
            | pbc::BYPASS_ICRC.put(bypass)
            | pbc::HEADER_CRC.put(txe::NO_HEADER_CRC);
        let packet = &Outgoing {
            headers,
            queues,
            payload,
            len,
            control,
            hfi,
        };

        let taken = if self.port.loops_back(self.flow.service, route.dlid) {
            hfi.loop_back(packet, || self.wait(Line::Loopback))
                .map(|()| None)
        } else {
            self.by_link(vl, packet).inspect(|_| {
                // A switch does not send a group's packet back. A copy that finds no room is lost.
                if route.dlid.is_multicast() && hfi.groups.next_member(route, None).is_some() {
                    let _ = hfi.loop_back(packet, || ());
                }
            })
        };
        taken.or_else(|refusal| match refusal {
            Refusal::Full => {
                self.flow.stalled = true;
                hfi.counts.lane_waits.add(1);
                Err(Stalled::Full)
            }
            Refusal::Closed => {
                hfi.counts.discard(Some(vl));
                Ok(None)
            }
            Refusal::Denied => Err(Stalled::Denied),
        })
    }

    fn has_left(&mut self, ticket: Ticket) -> bool {
        self.is_done(ticket, || self.wait(Line::Sdma(ticket.0)))
    }

    fn now(&self) -> Duration {
        rdma::now()
    }

    fn note(&mut self, incident: Incident) {
        let counts = &self.hfi.counts;
        let tally = match incident {
            Incident::NoLink => return counts.discard(None),
            Incident::NoPartition => {
                let offender = Offender {
                    pkey: PKey::default(),
                    slid: self.port.lid,
                };
                return counts
                    .constraint_errors(rhfi_mgmt::Direction::Xmit)
                    .add(offender);
            }
            Incident::WrongPKey(slid, pkey) => {
                return counts.refuse_partition(Offender { pkey, slid })
            }
            Incident::WrongQKey => &counts.new_qkey_violations,
            Incident::Dropped if self.flow.service == Service::Smi => &counts.vl15_dropped,
            Incident::Dropped => &counts.dropped,
            Incident::Resend => &counts.resends,
            Incident::Timeout => &counts.timeouts,
            Incident::NotReady => &counts.not_ready,
            Incident::Duplicate => &counts.duplicates,
            Incident::Fecn => &counts.fecn,
            Incident::Becn => &counts.becn,
        };
        tally.add(1);
    }
}
