// SPDX-License-Identifier: GPL-2.0

//! Interrupt moderation: from what completion queues ask for to what receive contexts do.
//!
//! The chip moderates a context, not a queue. A context therefore gets the weakest moderation among
//! the queues that its packets complete on. Those of a reliable connection include
//! acknowledgements, which complete sends.

use crate::{device::Hfi, receive::Receivers};
use kernel::{new_mutex, prelude::*, sync::Mutex};
use rhfi_chip::rxe::Moderation;

/// A completion queue's number among those that its device has ever had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CqId(pub(crate) u64);

/// What the driver keeps in a completion queue.
pub(crate) struct Cq {
    pub(crate) id: CqId,
    pub(crate) vector: u32,
}

/// What a completion queue has asked for.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub(crate) id: CqId,
    pub(crate) vector: u32,
    pub(crate) count: u16,
    pub(crate) micros: u16,
    /// How often it has asked for something new.
    pub(crate) changes: u64,
}

/// Says that some queue pairs of a context complete requests on a queue.
struct Feed {
    context: usize,
    cq: CqId,
    qps: usize,
}

#[derive(Default)]
struct Queues {
    next_id: u64,
    /// In the order of their numbers.
    wishes: KVVec<Wish>,
    feeds: KVVec<Feed>,
    /// The completions and microseconds that an administrator has set for all of them.
    fixed: Option<(u16, u16)>,
}

impl Queues {
    fn place(&self, id: CqId) -> Option<usize> {
        self.wishes
            .binary_search_by_key(&id.0, |wish| wish.id.0)
            .ok()
    }

    fn apply(&self, hfi: &Hfi, context: usize) {
        let feeds = self.feeds.iter().filter(|feed| feed.context == context);
        let wishes = feeds.filter_map(|feed| self.wishes.get(self.place(feed.cq)?));
        let weakest = wishes
            .map(|wish| {
                self.fixed
                    .filter(|_| context != Receivers::MANAGEMENT)
                    .unwrap_or((wish.count, wish.micros))
            })
            .map(|(count, micros)| Moderation::new(count, micros))
            .reduce(Moderation::weaker);
        if let Some(receiver) = hfi.receivers.get(context) {
            receiver.set_moderation(&hfi.chip, weakest.unwrap_or(Moderation::NONE));
        }
    }
}

#[pin_data]
pub(crate) struct Moderator {
    #[pin]
    queues: Mutex<Queues>,
}

impl Moderator {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { queues <- new_mutex!(Queues::default()) })
    }

    /// Adds a queue that wants an interrupt for every completion.
    pub(crate) fn add(&self, vector: u32) -> Result<Cq> {
        let queues = &mut *self.queues.lock();
        let id = CqId(queues.next_id);
        queues.wishes.push(
            Wish {
                id,
                vector,
                count: 1,
                micros: 0,
                changes: 0,
            },
            GFP_KERNEL,
        )?;
        queues.next_id = id.0.wrapping_add(1);
        Ok(Cq { id, vector })
    }

    pub(crate) fn remove(&self, cq: &Cq) {
        self.queues.lock().wishes.retain(|wish| wish.id != cq.id);
    }

    pub(crate) fn modify(&self, hfi: &Hfi, cq: &Cq, count: u16, micros: u16) {
        let queues = &mut *self.queues.lock();
        let wish = queues
            .place(cq.id)
            .and_then(|place| queues.wishes.get_mut(place));
        if let Some(wish) = wish.filter(|wish| (wish.count, wish.micros) != (count, micros)) {
            *wish = Wish {
                count,
                micros,
                changes: wish.changes.wrapping_add(1),
                ..*wish
            };
            queues
                .feeds
                .iter()
                .filter(|feed| feed.cq == cq.id)
                .for_each(|feed| queues.apply(hfi, feed.context));
        }
    }

    /// Notes a queue pair whose packets arrive in `context` and complete on `cq`.
    pub(crate) fn connect(&self, hfi: &Hfi, context: usize, cq: &Cq) -> Result {
        let queues = &mut *self.queues.lock();
        match queues
            .feeds
            .iter_mut()
            .find(|feed| (feed.context, feed.cq) == (context, cq.id))
        {
            Some(feed) => feed.qps = feed.qps.saturating_add(1),
            None => {
                queues.feeds.push(
                    Feed {
                        context,
                        cq: cq.id,
                        qps: 1,
                    },
                    GFP_KERNEL,
                )?;
                queues.apply(hfi, context);
            }
        }
        Ok(())
    }

    /// Undoes [`Self::connect`].
    pub(crate) fn disconnect(&self, hfi: &Hfi, context: usize, cq: &Cq) {
        let queues = &mut *self.queues.lock();
        queues.feeds.retain(|feed| {
            feed.qps = feed
                .qps
                .saturating_sub(((feed.context, feed.cq) == (context, cq.id)).into());
            feed.qps > 0
        });
        queues.apply(hfi, context);
    }

    pub(crate) fn fixed(&self) -> Option<(u16, u16)> {
        self.queues.lock().fixed
    }

    /// Overrides what the queues ask for, or stops that.
    pub(crate) fn fix(&self, hfi: &Hfi, fixed: Option<(u16, u16)>) {
        let queues = &mut *self.queues.lock();
        queues.fixed = fixed;
        hfi.receivers
            .iter()
            .for_each(|receiver| queues.apply(hfi, receiver.number));
    }

    pub(crate) fn try_for_each<E>(
        &self,
        visit: impl FnMut(&Wish) -> Result<(), E>,
    ) -> Result<(), E> {
        self.queues.lock().wishes.iter().try_for_each(visit)
    }
}
