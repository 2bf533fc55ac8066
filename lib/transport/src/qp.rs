// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A QP's state machine, which drives its requester, responder and completer.

mod ingress;

use crate::{
    config::QpConfig, requester::Requester, responder::Responder, sequence::WidePsn, Context,
    PortParams, Progress, QpError, Trace, Wire,
};
use core::time::Duration;
use rhfi_verbs::{Budget, QpAttr, QpEvent, QpModify, QpState, QpType, Queues, WcStatus, WqeIndex};
use rhfi_wire::{OpaMtu, Psn, Qpn};

/// How often completions that wait for DMA poll for it, in case the driver does not run the QP.
const DMA_POLL: Duration = Duration::from_millis(10);

/// The transport state of a QP. `T` is the [`Wire::Ticket`].
///
/// [`Self::modify`], [`Self::receive`] and [`Self::expire`] leave requests, responses and send
/// completions to [`Self::run`], which the driver must call afterwards. One call may follow many
/// of them, and that is what lets one ACK cover many packets.
///
/// # Examples
///
/// An RC Send and its ACK. In the kernel, the `rdma` crate implements [`Queues`].
///
/// ```
/// use core::time::Duration;
/// use rhfi_transport::{Context, Payload, PortCount, PortParams, QueuePair, Stalled, Wire};
/// use rhfi_verbs::*;
/// use rhfi_wire::{packet::Headers, Lid, Psn, Qpn};
/// # use rhfi_wire::{Gid, Mtu, PKey, PortState};
/// # #[derive(Default)]
/// # struct WorkQueues { sq: Vec<SendWr>, send_cq: Vec<WcStatus>, buffer: Vec<u8> }
/// # impl WorkQueues {
/// #     fn post_send(&mut self, message: &[u8]) {
/// #         let (operation, len) = (WrOpcode::Send(ImmOrIeth::None), message.len() as u32);
/// #         self.sq.push(SendWr { operation, len, solicited: false, fenced: false });
/// #         self.buffer = message.to_vec();
/// #     }
/// #     fn gather(&self, payload: Payload, len: usize) -> Vec<u8> {
/// #         self.buffer[payload.offset as usize..][..len].to_vec()
/// #     }
/// # }
/// # impl Queues for WorkQueues {
/// #     type Data<'a> = &'a [u8];
/// #     fn outstanding(&self) -> (WqeIndex, WqeIndex) {
/// #         (WqeIndex(self.send_cq.len() as u32), WqeIndex(self.sq.len() as u32))
/// #     }
/// #     fn request(&self, wqe: WqeIndex) -> Option<&SendWr> { self.sq.get(wqe.0 as usize) }
/// #     fn complete_request(&mut self, status: WcStatus) { self.send_cq.push(status) }
/// #     fn claim_receive(&mut self) -> Option<u32> { Some(MAX_MSG_SIZE) }
/// #     fn write(&mut self, _: Buffer, _: u32, data: &[u8]) -> Result<(), Denied> {
/// #         Ok(self.buffer.extend(data))
/// #     }
/// #     fn check(&self, _: Buffer, _: u32, _: Access) -> Result<(), Denied> { Ok(()) }
/// #     fn run_local(&mut self, _: WqeIndex) -> Result<(), Denied> { Err(Denied) }
/// #     fn atomic(&mut self, _: RemoteAddr, _: Atomic) -> Result<u64, Denied> { Err(Denied) }
/// #     fn invalidate(&mut self, _: MrKey) -> Result<(), Denied> { Err(Denied) }
/// #     fn complete_receive(&mut self, _: Result<&RecvWc, WcStatus>) {}
/// #     fn flush_receives(&mut self) {}
/// #     fn raise(&mut self, _: QpEvent) {}
/// # }
/// # let port = &PortParams {
/// #     state: PortState::Active, omni_path: false, lid: Lid::new(1), lmc: 0, gid: Gid::default(),
/// #     pkeys: [PKey::DEFAULT; 16], channels: Default::default(), operational_vls: 1,
/// #     mtus: [Some(Mtu::Bytes4096); 9],
/// # };
///
/// /// A transmit path that copies each packet, and so gives no tickets.
/// struct Loopback(Vec<(Headers, Vec<u8>)>);
///
/// impl Wire<WorkQueues> for Loopback {
///     type Ticket = ();
///
///     fn transmit(
///         &mut self,
///         queues: &WorkQueues,
///         headers: &Headers,
///         payload: Option<Payload>,
///     ) -> Result<Option<()>, Stalled> {
///         let bytes = payload.map(|payload| queues.gather(payload, headers.payload_len));
///         self.0.push((*headers, bytes.unwrap_or_default()));
///         Ok(None)
///     }
///
///     fn has_left(&mut self, (): ()) -> bool { true }
///     fn now(&self) -> Duration { Duration::ZERO }
///     fn note(&mut self, _: PortCount) {}
/// }
///
/// let [mut a, mut b] = [(2, 3), (3, 2)].map(|(qpn, dest_qpn)| {
///     let mut queues = WorkQueues::default();
///     let mut qp = QueuePair::new(Qpn::new(qpn), QpType::Rc);
///     let address = AhAttr { dlid: port.lid, ..AhAttr::default() };
///     qp.modify(&mut queues, &QpModify {
///         state: QpState::ReadyToSend,
///         attributes: QpAttr { address, dest_qp: Qpn::new(dest_qpn), ..QpAttr::default() },
///         send_psn: Some(Psn::new(100)),
///         receive_psn: Some(Psn::new(100)),
///         notify_drained: false,
///     });
///     (qp, queues)
/// });
///
/// // Gives a QP the packets that are on the link, and lets it answer.
/// let mut link = Loopback(Vec::new());
/// let mut step = |(qp, queues): &mut (QueuePair<()>, WorkQueues)| {
///     let packets = std::mem::take(&mut link.0);
///     let cx = &mut Context { queues, wire: &mut link, port };
///     for (headers, payload) in &packets {
///         qp.receive(cx, headers, payload, true);
///     }
///     qp.run(cx);
/// };
///
/// a.1.post_send(b"hello");
/// step(&mut a); // SEND Only
/// step(&mut b); // ACK
/// step(&mut a); // the send completion
/// assert_eq!(b.1.buffer, b"hello");
/// assert_eq!(a.1.send_cq, [WcStatus::Success]);
/// ```
#[derive(Clone, Debug)]
pub struct QueuePair<T> {
    config: QpConfig,
    state: QpState,
    requester: Requester<T>,
    responder: Responder,
    /// The newest RDMA READ response whose payload is read by DMA.
    last_response: Option<T>,
    /// Whether `IB_EVENT_COMM_EST` has yet to be raised.
    notify_comm_est: bool,
    /// Whether `IB_EVENT_SQ_DRAINED` was asked for and has yet to be raised.
    notify_sq_drained: bool,
}

impl<T: Copy> QueuePair<T> {
    /// A QP in the Reset state.
    pub fn new(qpn: Qpn, qp_type: QpType) -> Self {
        Self {
            config: QpConfig {
                qpn,
                qp_type,
                attr: QpAttr::default(),
                path_mtu: QpAttr::default().mtu.into(),
                becn_due: false,
            },
            state: QpState::Reset,
            requester: Requester::new(WqeIndex::default(), WidePsn::default()),
            responder: Responder::default(),
            last_response: None,
            notify_comm_est: qp_type.is_connected(),
            notify_sq_drained: false,
        }
    }

    /// The QP's state. An error changes it without a call of [`Self::modify`].
    pub fn state(&self) -> QpState {
        self.state
    }

    /// The QP's attributes.
    pub fn attributes(&self) -> &QpAttr {
        &self.config.attr
    }

    /// The path MTU, which [`Self::attributes`] cuts to 4096.
    pub fn path_mtu(&self) -> OpaMtu {
        self.config.path_mtu
    }

    /// Sets the path MTU of a QP that has just gone to RTR. 10240 counts as 8192, as it must at both
    /// ends alike: hfi1 qp.c `verbs_mtu_enum_to_int`.
    pub fn set_path_mtu(&mut self, mtu: OpaMtu) {
        self.config.path_mtu = mtu.min(OpaMtu::Bytes8192);
        self.config.attr.mtu = mtu.to_ib();
    }

    /// Whether the QP is in SQD with a WQE that has started and not finished.
    #[doc(alias = "sq_draining")]
    pub fn is_draining(&self) -> bool {
        self.state == QpState::SendDrained && !self.requester.is_drained()
    }

    /// `sq_psn` and `rq_psn`: the PSN of the next new request, and the responder's expected PSN.
    #[doc(alias = "sq_psn", alias = "rq_psn")]
    pub fn psns(&self, port: &PortParams) -> (Psn, Psn) {
        let width = port.psn_width();
        (
            self.requester.unsent_psn().to_bth(width),
            self.responder.epsn.to_bth(width),
        )
    }

    /// How far the requester and the responder have got.
    pub fn progress(&self, port: &PortParams) -> Progress {
        let (requester, width) = (&self.requester, port.psn_width());
        let [(unacked_wqe, unacked), (next_wqe, next), (unsent_wqe, unsent)] = requester.cursors();
        let (retries_left, rnr_retries_left) = requester.retries_left(&self.config);
        Progress {
            unacked_wqe,
            next_wqe,
            unsent_wqe,
            acked_psn: unacked.previous().to_bth(width),
            next_psn: next.to_bth(width),
            sent_psn: unsent.previous().to_bth(width),
            unsent_psn: unsent.to_bth(width),
            retries_left,
            rnr_retries_left,
            expected_psn: self.responder.epsn.to_bth(width),
            responses_due: self.responder.responses_due(),
        }
    }

    /// Applies a Modify QP verb. For a transition to Reset, the queues must have been emptied.
    pub fn modify(&mut self, queues: &mut impl Queues, modify: &QpModify) {
        use QpState::*;
        self.config.attr = modify.attributes;
        if self.config.path_mtu.to_ib() != modify.attributes.mtu {
            self.config.path_mtu = modify.attributes.mtu.into();
        }
        match (self.state, modify.state) {
            (_, Reset) => return *self = Self::new(self.config.qpn, self.config.qp_type),
            (_, Error) => {
                self.responder.cancel_responses();
                self.stop_sending(WcStatus::Flushed);
            }
            (SendError, ReadyToSend) => self.requester.recover(queues.outstanding().1),
            (ReadyToSend, SendDrained) => self.notify_sq_drained = modify.notify_drained,
            _ => {}
        }
        if let Some(sq_psn) = modify.send_psn {
            self.requester = Requester::new(queues.outstanding().0, sq_psn.into());
        }
        if let Some(rq_psn) = modify.receive_psn {
            self.responder.epsn = rq_psn.into();
        }
        self.state = modify.state;
    }

    /// Stops the send queue. The oldest unfinished WQE completes with `status`.
    fn stop_sending(&mut self, status: WcStatus) {
        let wqe = self.requester.unfinished_wqe();
        self.requester.completer.fail(wqe, status);
    }

    /// Handles an error. That of a send WQE takes an RC QP to the error state, as any other does:
    /// rxe_comp.c `rxe_completer`. It takes a UC or UD QP to SQE, where that still receives: rdmavt
    /// qp.c `ib_rvt_state_ops`.
    fn fail<Q: Queues, W: Wire<Q>>(&mut self, cx: &mut Context<'_, Q, W>, error: QpError) {
        let (state, status) = match error {
            QpError::SendWqe(status) => {
                self.responder.cancel_responses();
                match self.config.qp_type {
                    QpType::Rc => (QpState::Error, status),
                    _ => (QpState::SendError, status),
                }
            }
            _ => (QpState::Error, WcStatus::Flushed),
        };
        self.stop_sending(status);
        if core::mem::replace(&mut self.state, state) != state {
            cx.trace(Trace::Failed(state, error));
            if error == QpError::CqOverrun {
                cx.queues.raise_fatal();
            }
        }
    }

    fn is_sending(&self) -> bool {
        matches!(self.state, QpState::ReadyToSend | QpState::SendDrained)
    }

    /// Completes the send WQEs that have finished, and says whether any of them still waits.
    fn complete<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        budget: &mut Budget,
    ) -> bool {
        let finished = self.requester.unfinished_wqe();
        self.requester.completer.poll(cx, finished, budget)
    }

    /// Whether the WQEs that have just been posted can wait for the next [`Self::run`], and so share
    /// a doorbell and an ACK with later ones. hfi1 too sends from the post only if the send queue was
    /// empty: rdmavt qp.c `rvt_post_send`.
    ///
    /// It is true only while WQEs are under way, whose ACK or DMA will have the QP run, and the last
    /// run has returned a time in case they do not.
    pub fn can_batch(&self, queues: &impl Queues) -> bool {
        self.state == QpState::ReadyToSend && self.requester.can_batch(queues.outstanding())
    }

    /// Sends responses and requests until the transmit path is full, and completes the WQEs that
    /// have finished. Returns the time at which to call [`Self::expire`] and this again, if any.
    ///
    /// One call does no more than a [`Budget`] pays for. If more is left, that time is now.
    pub fn run<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
    ) -> Option<Duration> {
        self.run_within(cx, &mut Budget::default())
    }

    /// As [`Self::run`], with a budget that other QPs may share.
    pub fn run_within<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        budget: &mut Budget,
    ) -> Option<Duration> {
        let deadline = self.make_progress(cx, budget);
        let overrun =
            !matches!(self.state, QpState::Reset | QpState::Error) && cx.queues.has_cq_overrun();
        if overrun {
            self.fail(cx, QpError::CqOverrun);
        }
        match budget.take_deferred() || overrun {
            true => Some(cx.wire.now()),
            false => deadline,
        }
    }

    fn make_progress<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        budget: &mut Budget,
    ) -> Option<Duration> {
        // The responder runs in the error state too, to send the NAK for the request that failed.
        if let Err(error) =
            self.responder
                .send(cx, &mut self.config, &mut self.last_response, budget)
        {
            self.fail(cx, error);
        }
        if self.is_sending() && self.requester.completer.is_flushing() {
            self.complete(cx, budget);
        }
        let sqd = self.state == QpState::SendDrained;
        if self.is_sending() && !self.requester.completer.is_flushing() {
            if let Err(status) = self.requester.send(cx, &mut self.config, sqd, budget) {
                self.fail(cx, QpError::SendWqe(status));
            }
        }

        // After an error the consumer takes all its memory back, also what the peer was reading.
        let pending = |&ticket: &T| self.state == QpState::Error && !cx.wire.has_left(ticket);
        if self.last_response.filter(pending).is_some() {
            return Some(cx.wire.now().saturating_add(DMA_POLL));
        }
        let dma_pending = self.complete(cx, budget);
        if self.state == QpState::Error {
            // rxe_resp.c `flush_recv_queue`.
            cx.queues.flush_receives_within(budget);
        } else if sqd
            && self.requester.is_drained()
            && !dma_pending
            && core::mem::take(&mut self.notify_sq_drained)
        {
            // rxe_req.c `req_check_sq_drain_done`.
            cx.queues.raise(QpEvent::Drained);
        }

        let poll = dma_pending.then(|| cx.wire.now().saturating_add(DMA_POLL));
        let retransmit = self.requester.deadline().filter(|_| self.is_sending());
        [poll, retransmit].into_iter().flatten().min()
    }

    /// Handles the local ACK timeout or the RNR NAK timer, if it has expired.
    pub fn expire<Q: Queues, W: Wire<Q, Ticket = T>>(&mut self, cx: &mut Context<'_, Q, W>) {
        if self.is_sending() {
            if let Err(status) = self.requester.expire(cx, &self.config) {
                self.fail(cx, QpError::SendWqe(status));
            }
        }
    }
}
