// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completes the requests of a send queue, once the wire is done with their memory.

use crate::{Context, Wire};
use rhfi_verbs::{Queues, Serial, Status};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Completer<T> {
    /// The last packet that borrowed memory.
    last: Option<T>,
    /// Whether a request can be finished before that has left.
    unproven: bool,
    /// The requests before this number are finished, and wait for this packet.
    waiting: Option<(Serial, T)>,
    /// The first request that has failed. All after it are flushed.
    failure: Option<(Serial, Status)>,
}

impl<T: Copy> Completer<T> {
    pub(crate) const NEW: Self = Self {
        last: None,
        unproven: false,
        waiting: None,
        failure: None,
    };

    /// Notes a packet. It is `proven` if its request can only finish by an answer to it.
    pub(crate) fn lend(&mut self, ticket: Option<T>, proven: bool) {
        if ticket.is_some() {
            (self.last, self.unproven) = (ticket, self.unproven || !proven);
        }
    }

    pub(crate) fn fail(&mut self, request: Serial, status: Status) {
        self.failure.get_or_insert((request, status));
        self.unproven = true;
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Completes what it can of the requests before `finished`; after a failure, of all.
    pub(crate) fn release<Q: Queues, W: Wire<Q, Ticket = T>>(
        &mut self,
        cx: &mut Context<'_, Q, W>,
        finished: Serial,
    ) {
        loop {
            if let Some((until, ticket)) = self.waiting {
                if !cx.wire.has_left(ticket) {
                    return;
                }
                self.waiting = None;
                self.complete(cx.queues, until);
            }

            let (oldest, end) = cx.queues.outstanding();
            let until = if self.failure.is_some() {
                end
            } else {
                finished
            };
            if until == oldest {
                return;
            }
            match self.last.filter(|_| core::mem::take(&mut self.unproven)) {
                Some(ticket) => self.waiting = Some((until, ticket)),
                None => return self.complete(cx.queues, until),
            }
        }
    }

    /// Ends a failure: completes every request at once, and returns the number of the next.
    pub(crate) fn recover(&mut self, queues: &mut impl Queues) -> Serial {
        let (_, end) = queues.outstanding();
        self.complete(queues, end);
        (self.waiting, self.failure) = (None, None);
        end
    }

    fn complete(&self, queues: &mut impl Queues, until: Serial) {
        let (oldest, _) = queues.outstanding();
        for number in (0..until.since(oldest)).map(|index| oldest.plus(index)) {
            queues.complete_request(match self.failure {
                Some((first, status)) if number == first => status,
                Some((first, _)) if first.before(number) => Status::Flushed,
                _ => Status::Success,
            });
        }
    }
}
