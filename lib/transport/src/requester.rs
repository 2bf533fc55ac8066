// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The requester, which turns the WQEs of a send queue into request packets.

mod batch;
mod packetize;
mod retry;
mod timer;

use crate::{
    completer::Completer,
    config::QpConfig,
    sequence::WidePsn,
    ud::{self, Unsent},
    Context, Payload, Stalled, Trace, Wire,
};
use batch::Burst;
use packetize::{psn_count, request_headers, ACK_REQ_INTERVAL};
use retry::Retry;
use rhfi_verbs::{
    Access, Atomic, Budget, Buffer, QpType, Queues, SendWr, WcStatus, WqeIndex, WrOpcode,
    MAX_MSG_SIZE,
};
use rhfi_wire::packet::Headers;

/// No Send or RDMA Write packet is sent while this many PSNs are unacknowledged, because a loss
/// has them all retransmitted. rxe_req.c `rxe_requester` has `RXE_MAX_UNACKED_PSNS` for this.
const MAX_UNACKED_PSNS: u32 = 4 * ACK_REQ_INTERVAL;
/// The responses to RDMA Reads may take more, up to half of the 24-bit PSN space. Beyond that the
/// responder could not tell a duplicate from a new request.
const HALF_PSN_SPACE: u32 = 1 << 23;

/// A packet of a send WQE.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    wqe: WqeIndex,
    /// The PSN of the WQE's first packet.
    first_psn: WidePsn,
    psn: WidePsn,
}

impl Cursor {
    /// The first packet of `wqe`.
    fn start_of(wqe: WqeIndex, psn: WidePsn) -> Self {
        Self {
            wqe,
            first_psn: psn,
            psn,
        }
    }

    /// The packet's index within its message.
    fn index(&self) -> u32 {
        self.psn.since(self.first_psn)
    }
}

/// Why the requester does not go on with a WQE.
enum Halt {
    /// It is fenced, or waits for an ACK.
    Wait,
    /// It waits for the transmit path, or for a new budget.
    Stall,
    /// It must complete with this error.
    Fail(WcStatus),
}

impl From<Stalled> for Halt {
    fn from(stalled: Stalled) -> Self {
        match stalled {
            Stalled::Full => Self::Stall,
            Stalled::Denied => Self::Fail(WcStatus::LocalProtection),
        }
    }
}

/// The requester of one QP. `T` is the [`Wire::Ticket`].
///
/// In the order of the send queue, `unacked` ≤ `next` ≤ `unsent_psn`. `next` is behind
/// `unsent_psn` only during a retransmission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requester<T> {
    /// The oldest packet that is not acknowledged. On UC and UD it is `next`.
    unacked: Cursor,
    /// The next packet to send.
    next: Cursor,
    /// The first WQE of which nothing has been sent.
    unsent_wqe: WqeIndex,
    /// The first WQE that has had no [`Trace::SendStarted`]. One that has to wait has had it.
    untraced_wqe: WqeIndex,
    /// The first PSN that has never been sent.
    unsent_psn: WidePsn,
    /// The number of RDMA Reads and atomics from `unacked` up to `next`.
    rd_atomic: u8,
    burst: Burst,
    retry: Retry,
    pub(crate) completer: Completer<T>,
}

impl<T: Copy> Requester<T> {
    /// An idle requester that will start at `wqe` and `psn`.
    pub(crate) fn new(wqe: WqeIndex, psn: WidePsn) -> Self {
        let start = Cursor::start_of(wqe, psn);
        Self {
            unacked: start,
            next: start,
            unsent_wqe: wqe,
            untraced_wqe: wqe,
            unsent_psn: psn,
            rd_atomic: 0,
            burst: Burst::Shallow,
            retry: Retry::default(),
            completer: Completer::NEW,
        }
    }

    /// Goes from SQE to RTS, where `next` is the first WQE to be sent. Those before it are flushed.
    pub(crate) fn recover(&mut self, next: WqeIndex) {
        self.completer.recover(next);
        *self = Self {
            completer: self.completer,
            ..Self::new(next, self.unsent_psn)
        };
    }

    /// The oldest WQE that has not finished: on RC, that is not acknowledged in full.
    pub(crate) fn unfinished_wqe(&self) -> WqeIndex {
        self.unacked.wqe
    }

    /// The first PSN that has never been sent.
    pub(crate) fn unsent_psn(&self) -> WidePsn {
        self.unsent_psn
    }

    /// The WQE and the PSN of the oldest unacknowledged packet, of the next to send, and the first
    /// of each that has never been sent.
    pub(crate) fn cursors(&self) -> [(WqeIndex, WidePsn); 3] {
        [
            (self.unacked.wqe, self.unacked.psn),
            (self.next.wqe, self.next.psn),
            (self.unsent_wqe, self.unsent_psn),
        ]
    }

    /// Whether every WQE that has been started has finished.
    pub(crate) fn is_drained(&self) -> bool {
        self.unacked.wqe == self.unsent_wqe
    }

    /// Sends until the send queue is empty or a WQE has to wait. In `sqd` no new WQE is started:
    /// rxe_req.c `req_next_wqe`. An error is the status of the oldest unfinished WQE.
    pub(crate) fn send<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        qp: &mut QpConfig,
        sqd: bool,
        budget: &mut Budget,
    ) -> Result<(), WcStatus> {
        self.track_burst(cx.queues.outstanding());
        let mut stalled = false;
        while let Some(&wqe) = cx.queues.request(self.next.wqe) {
            let unsent = self.next.wqe == self.unsent_wqe;
            if self.retry.is_rnr_wait() || (unsent && sqd) {
                break;
            }
            let started = if !budget.take_packet() {
                Err(Halt::Stall)
            } else if unsent {
                self.start_wqe(cx, &wqe)
            } else {
                Ok(())
            };
            match started.and_then(|()| self.send_packet(cx, qp, &wqe)) {
                Ok(psns) => self.advance(cx, qp, &wqe, psns),
                // WQEs complete in order, so one that fails waits for those before it.
                Err(Halt::Fail(status)) if self.next.wqe == self.unacked.wqe => return Err(status),
                Err(halt) => {
                    stalled = matches!(halt, Halt::Stall);
                    break;
                }
            }
        }
        self.retry.timer.set_stalled(qp, stalled, || cx.wire.now());
        Ok(())
    }

    /// Checks the fences, length and L_Keys of a WQE before its first packet. A fast registration
    /// or a local invalidation has no packets, and is executed here.
    fn start_wqe<Q: Queues, W: Wire<Q>>(
        &self,
        cx: &mut Context<'_, Q, W>,
        wqe: &SendWr,
    ) -> Result<(), Halt> {
        let index = self.next.wqe;
        // A fenced WQE waits for earlier RDMA Reads and atomics: IBA 10.8.3.3. A local invalidation
        // waits for all earlier WQEs, whose retransmission may need the key: IBA 10.6.5.1. Both are
        // in rxe_req.c `rxe_wqe_is_fenced`.
        if (wqe.fenced && self.rd_atomic > 0)
            || (wqe.operation == WrOpcode::Invalidate && index != self.unacked.wqe)
        {
            return Err(Halt::Wait);
        }
        let access = match wqe.operation {
            WrOpcode::Register | WrOpcode::Invalidate => {
                return cx
                    .queues
                    .run_local(index)
                    .map_err(|_| Halt::Fail(WcStatus::LocalOperation))
            }
            // The SGEs must hold the original value: rdmavt qp.c `rvt_qp_valid_operation`.
            WrOpcode::Atomic(..) if wqe.len < Atomic::LEN => {
                return Err(Halt::Fail(WcStatus::LocalLength))
            }
            _ if wqe.len > MAX_MSG_SIZE => return Err(Halt::Fail(WcStatus::LocalLength)),
            WrOpcode::Read(_) | WrOpcode::Atomic(..) => Access::LOCAL_WRITE,
            _ => Access::NONE,
        };
        cx.queues
            .check(Buffer::Request(index), wqe.len, access)
            .map_err(|_| Halt::Fail(WcStatus::LocalProtection))
    }

    /// Sends the packet at `next`, and returns how many PSNs it has taken.
    fn send_packet<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        qp: &mut QpConfig,
        wqe: &SendWr,
    ) -> Result<u32, Halt> {
        let index = self.next.index();
        let psn = self.next.psn.to_bth(cx.port.psn_width());
        let psns_left = psn_count(qp, wqe).saturating_sub(index);
        if self.next.wqe == self.untraced_wqe {
            self.untraced_wqe = self.untraced_wqe.plus(1);
            let (wqe, psns) = (self.next.wqe, psns_left);
            cx.trace(Trace::SendStarted { wqe, psn, psns });
        }
        // The ACK of a packet's first copy comes after its DMA, and has the QP run.
        let ack_follows = qp.qp_type == QpType::Rc && self.next.psn == self.unsent_psn;
        let payload = Payload {
            buffer: Buffer::Request(self.next.wqe),
            offset: qp.segment(wqe.len, index).0,
            awaited: !ack_follows && psns_left == 1,
        };

        let (ticket, psns) = match &wqe.operation {
            WrOpcode::Register | WrOpcode::Invalidate => (None, 0),
            WrOpcode::Datagram(dest, imm_data) => {
                let ticket = match ud::headers(cx, qp, wqe, dest, *imm_data) {
                    Ok(headers) => cx.wire.transmit(
                        cx.queues,
                        &Headers { psn, ..headers },
                        Some(payload).filter(|_| wqe.len > 0),
                    )?,
                    Err(Unsent::TooLong) => return Err(Halt::Fail(WcStatus::LocalLength)),
                    Err(Unsent::Discarded(discard)) => {
                        cx.drop_tx(discard);
                        None
                    }
                };
                (ticket, 1)
            }
            opcode => {
                let unacked_psns = self.next.psn.since(self.unacked.psn);
                let (psns, blocked) = if opcode.is_answered() {
                    // One request takes a PSN for each packet of its response, and one of
                    // `max_rd_atomic` slots: rxe_req.c `check_init_depth`.
                    let blocked = self.rd_atomic >= qp.max_rd_atomic()
                        || unacked_psns.saturating_add(psns_left) >= HALF_PSN_SPACE;
                    (psns_left, blocked)
                } else {
                    (1, unacked_psns >= MAX_UNACKED_PSNS)
                };
                if blocked {
                    return Err(Halt::Wait);
                }
                let mut headers = Headers {
                    psn,
                    ..request_headers(qp, wqe, index)
                };
                (cx.send_to_remote_qp(qp, &mut headers, Some(payload))?, psns)
            }
        };
        if let Some(ticket) = ticket {
            self.completer.hold(self.next.wqe, ticket);
        }
        Ok(psns)
    }

    /// Moves `next` past a packet of `wqe` that has taken `psns` PSNs.
    fn advance<Q: Queues, W: Wire<Q>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        qp: &QpConfig,
        wqe: &SendWr,
        psns: u32,
    ) {
        if self.next.wqe == self.unsent_wqe {
            self.unsent_wqe = self.unsent_wqe.plus(1);
        }
        self.next.psn = self.next.psn.plus(psns);
        if self.unsent_psn.before(self.next.psn) {
            self.unsent_psn = self.next.psn;
        }
        if self.next.index() == psn_count(qp, wqe) {
            self.rd_atomic = self
                .rd_atomic
                .saturating_add(wqe.operation.is_answered().into());
            self.next = Cursor::start_of(self.next.wqe.plus(1), self.next.psn);
        }

        if qp.qp_type != QpType::Rc {
            self.unacked = self.next;
        } else if psns == 0 {
            // No ACK comes for a local WQE. It finishes now if it is the oldest.
            self.acknowledge(cx, qp, self.unacked.psn);
        } else {
            self.retry.timer.packet_queued(qp, || cx.wire.now());
        }
    }
}
