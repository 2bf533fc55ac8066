// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completes send WQEs in order, once the hardware has finished reading their buffers.
//!
//! A completion gives the buffers back to the consumer, so it must wait for DMA. An ACK proves
//! nothing of that: it may be for an earlier copy of the packet, or come from a faulty peer. So the
//! completer asks [`Wire::has_left`], as hfi1 rc.c `do_rc_completion` defers a completion.

use crate::{Context, Wire};
use rhfi_verbs::{Budget, Queues, WcStatus, WqeIndex};

/// So many WQEs wait for their own last packets. Further ones share the last of those waits.
const MAX_HOLDS: usize = 4;

/// No WQE from `from` on may complete before the packet with `ticket` has left.
#[derive(Clone, Copy, Debug)]
struct Hold<T> {
    from: WqeIndex,
    ticket: T,
}

/// The first WQE that has failed. All after it are flushed: C10-96, as rdmavt qp.c quotes it at
/// `ib_rvt_state_ops`.
#[derive(Clone, Copy, Debug)]
struct Failure {
    wqe: WqeIndex,
    status: WcStatus,
    /// The first WQE that was posted after a transition from SQE to RTS, and so is not flushed.
    end: Option<WqeIndex>,
}

/// The send completions of one QP. `T` is the [`Wire::Ticket`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Completer<T> {
    /// In the order both of their WQEs and of their packets, with the unused ones last.
    holds: [Option<Hold<T>>; MAX_HOLDS],
    failure: Option<Failure>,
}

impl<T: Copy> Completer<T> {
    pub(crate) const NEW: Self = Self {
        holds: [None; MAX_HOLDS],
        failure: None,
    };

    /// Keeps `wqe` from completing before the packet with `ticket`, the newest, has left.
    pub(crate) fn hold(&mut self, wqe: WqeIndex, ticket: T) {
        let earlier = self.holds.iter().flatten();
        let kept = earlier.take_while(|hold| hold.from.before(wqe)).count();
        // The new hold covers all that those on the same or later WQEs did.
        match self.holds.get_mut(kept..) {
            Some([next, later @ ..]) => {
                *next = Some(Hold { from: wqe, ticket });
                later.fill(None);
            }
            _ => {
                let [.., last] = &mut self.holds;
                *last = last.map(|hold| Hold { ticket, ..hold });
            }
        }
    }

    /// Has `wqe` complete with `status`, unless an error is recorded already.
    pub(crate) fn fail(&mut self, wqe: WqeIndex, status: WcStatus) {
        let end = None;
        self.failure.get_or_insert(Failure { wqe, status, end }).end = end;
    }

    /// For the transition from SQE to RTS: the WQEs from `end` on are not flushed.
    pub(crate) fn recover(&mut self, end: WqeIndex) {
        self.failure = self.failure.map(|failure| Failure {
            end: Some(end),
            ..failure
        });
    }

    /// Whether WQEs have yet to complete because of an error. No new one may start meanwhile.
    pub(crate) fn is_flushing(&self) -> bool {
        self.failure.is_some()
    }

    /// Completes the WQEs before `finished`, and those that an error flushes. Says whether any of
    /// them still waits, for DMA or for a new budget.
    pub(crate) fn poll<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        finished: WqeIndex,
        budget: &mut Budget,
    ) -> bool {
        let (oldest, posted) = cx.queues.outstanding();
        if finished == oldest && self.failure.is_none() {
            return false;
        }
        let due = self.failure.map_or(finished, |it| it.end.unwrap_or(posted));
        let mut until = due;
        while let [Some(hold), ..] = self.holds {
            if !hold.from.before(due) {
                break;
            }
            if !cx.wire.has_left(hold.ticket) {
                until = hold.from;
                break;
            }
            self.holds.copy_within(1.., 0);
            let [.., last] = &mut self.holds;
            *last = None;
        }

        let count = budget.take_completions(until.since(oldest));
        let until = oldest.plus(count);
        for wqe in (0..count).map(|count| oldest.plus(count)) {
            cx.queues.complete_request(match self.failure {
                Some(failure) if wqe == failure.wqe => failure.status,
                Some(failure) if failure.wqe.before(wqe) => WcStatus::Flushed,
                _ => WcStatus::Success,
            });
        }
        self.failure.take_if(|failure| failure.end == Some(until));
        until != due
    }
}
