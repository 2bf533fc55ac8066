// SPDX-License-Identifier: GPL-2.0

//! Interrupt moderation: from what CQs ask for in `modify_cq` to what receive contexts do.
//!
//! The chip moderates a context, not a CQ. A context therefore gets the weakest moderation among the
//! CQs that its packets complete on. An idle CQ asks for none, so each CQ that DIM tunes is given a
//! context of its own, for as long as there are any.

use super::{
    context::CTRL_CONTEXT,
    cq_stats::{CqCounts, CqProfile, ProfileHistory},
    engine::Rx,
};
use crate::qpn::rcv_context_of;
use core::iter;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use rhfi_chip::rxe::Moderation;
use rhfi_wire::Qpn;

/// What the driver keeps in a CQ.
#[derive(Clone)]
pub(crate) struct Cq {
    /// Its number among all the CQs that its device has had.
    pub(crate) cqn: u64,
    pub(crate) comp_vector: u32,
    pub(crate) counts: Arc<CqCounts>,
}

/// The CQs that a QP's arriving packets fill: its receive CQ, and perhaps its send CQ.
type QpCqs<'a> = (&'a Cq, Option<&'a Cq>);

/// The moderation that a CQ has asked for.
pub(crate) struct CqModeration {
    pub(crate) cq: Cq,
    pub(crate) profiles: ProfileHistory,
    /// The context of the last QP that was made on it.
    pub(crate) context: Option<usize>,
}

/// Says that `qps` QPs receive in `context` and complete on the CQ `cqn`.
struct Attachment {
    context: usize,
    cqn: u64,
    qps: usize,
}

#[derive(Default)]
struct State {
    next_cqn: u64,
    /// In the order of their numbers.
    cqs: KVVec<CqModeration>,
    attachments: KVVec<Attachment>,
    /// The profile that an administrator has set for all CQs.
    fixed: Option<CqProfile>,
}

impl State {
    fn position(&self, cqn: u64) -> Option<usize> {
        self.cqs
            .binary_search_by_key(&cqn, |entry| entry.cq.cqn)
            .ok()
    }

    fn entry_mut(&mut self, cq: &Cq) -> Option<&mut CqModeration> {
        let position = self.position(cq.cqn)?;
        self.cqs.get_mut(position)
    }

    /// The context for a new QP whose receive CQ is `cq`, which DIM tunes: one that the CQ has
    /// already, or else the one with the fewest CQs. Its own vector's comes first among equals.
    fn adaptive_context(&self, rx: &Rx, cq: &Cq) -> usize {
        let own = rx.context_of_vector(cq.comp_vector, true);
        let cqs_in = |context| {
            let attachments = self.attachments.iter();
            attachments.filter(move |attachment| attachment.context == context)
        };
        Iterator::chain(iter::once(own), rx.adaptive_contexts())
            .min_by_key(|&context| {
                let is_new = cqs_in(context).all(|attachment| attachment.cqn != cq.cqn);
                (is_new, cqs_in(context).count())
            })
            .unwrap_or(own)
    }

    /// Notes a QP whose packets arrive in `context` and complete on `cq`. There must be room for
    /// another attachment.
    fn attach(&mut self, context: usize, cq: &Cq) {
        if let Some(entry) = self.entry_mut(cq) {
            entry.context = Some(context);
        }
        match self
            .attachments
            .iter_mut()
            .find(|attachment| (attachment.context, attachment.cqn) == (context, cq.cqn))
        {
            Some(attachment) => attachment.qps = attachment.qps.saturating_add(1),
            None => {
                let _ = self.attachments.push_within_capacity(Attachment {
                    context,
                    cqn: cq.cqn,
                    qps: 1,
                });
            }
        }
    }

    /// Gives `context` the weakest moderation among its CQs.
    fn apply(&self, rx: &Rx, context: usize) {
        let fixed = self.fixed.filter(|_| context != CTRL_CONTEXT);
        let weakest = self
            .attachments
            .iter()
            .filter(|attachment| attachment.context == context)
            .filter_map(|attachment| self.cqs.get(self.position(attachment.cqn)?))
            .map(|entry| fixed.unwrap_or(entry.profiles.current()))
            .map(|profile| Moderation::new(profile.cq_count, profile.cq_period))
            .reduce(Moderation::weaker);
        if let Some(context) = rx.contexts().get(context) {
            context.set_moderation(weakest.unwrap_or(Moderation::NONE));
        }
    }
}

/// A device's CQs, and the receive contexts that feed each.
#[pin_data]
pub(crate) struct Moderator {
    rx: Arc<Rx>,
    #[pin]
    state: Mutex<State>,
}

impl Moderator {
    pub(crate) fn new(rx: &Arc<Rx>) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { rx: rx.clone(), state <- new_mutex!(State::default()) }),
            GFP_KERNEL,
        )
    }

    /// Adds a CQ that wants an interrupt for every completion.
    pub(crate) fn add_cq(&self, comp_vector: u32) -> Result<Cq> {
        let state = &mut *self.state.lock();
        let cq = Cq {
            cqn: state.next_cqn,
            comp_vector,
            counts: Arc::new(CqCounts::new(), GFP_KERNEL)?,
        };
        state.cqs.push(
            CqModeration {
                cq: cq.clone(),
                profiles: ProfileHistory::new()?,
                context: None,
            },
            GFP_KERNEL,
        )?;
        state.next_cqn = cq.cqn.wrapping_add(1);
        Ok(cq)
    }

    pub(crate) fn remove_cq(&self, cq: &Cq) {
        self.state.lock().cqs.retain(|entry| entry.cq.cqn != cq.cqn);
    }

    /// Takes the profile that DIM, or the CQ's owner, has chosen.
    pub(crate) fn modify_cq(&self, cq: &Cq, profile: CqProfile) {
        let state = &mut *self.state.lock();
        let profiles = state.entry_mut(cq).map(|entry| &mut entry.profiles);
        if let Some(profiles) = profiles.filter(|profiles| profiles.current() != profile) {
            profiles.change_to(profile);
            for attachment in state
                .attachments
                .iter()
                .filter(|attachment| attachment.cqn == cq.cqn)
            {
                state.apply(&self.rx, attachment.context);
            }
        }
    }

    /// Chooses the context for a new QP, and has `reserve` find a QPN that leads there.
    /// `adaptive` says whether DIM tunes the receive CQ.
    pub(crate) fn attach_qp(
        &self,
        (recv_cq, send_cq): QpCqs<'_>,
        adaptive: bool,
        reserve: impl FnOnce(usize) -> Result<Qpn>,
    ) -> Result<Qpn> {
        let state = &mut *self.state.lock();
        let cqs = [Some(recv_cq), send_cq];
        state.attachments.reserve(cqs.len(), GFP_KERNEL)?;
        let qpn = reserve(match adaptive {
            true => state.adaptive_context(&self.rx, recv_cq),
            false => self.rx.context_of_vector(recv_cq.comp_vector, false),
        })?;
        let (context, before) = (rcv_context_of(qpn), state.attachments.len());
        for cq in cqs.into_iter().flatten() {
            state.attach(context, cq);
        }
        if state.attachments.len() != before {
            state.apply(&self.rx, context);
        }
        Ok(qpn)
    }

    /// Undoes [`Self::attach_qp`].
    pub(crate) fn detach_qp(&self, (recv_cq, send_cq): QpCqs<'_>, qpn: Qpn) {
        let (state, context) = (&mut *self.state.lock(), rcv_context_of(qpn));
        for cq in [Some(recv_cq), send_cq].into_iter().flatten() {
            state.attachments.retain(|attachment| {
                if (attachment.context, attachment.cqn) == (context, cq.cqn) {
                    attachment.qps = attachment.qps.saturating_sub(1);
                }
                attachment.qps > 0
            });
        }
        state.apply(&self.rx, context);
    }

    pub(crate) fn fixed(&self) -> Option<CqProfile> {
        self.state.lock().fixed
    }

    /// Overrides what the CQs ask for, except in the control context, or stops that.
    pub(crate) fn set_fixed(&self, fixed: Option<CqProfile>) {
        let state = &mut *self.state.lock();
        state.fixed = fixed;
        (0..self.rx.contexts().len()).for_each(|context| state.apply(&self.rx, context));
    }

    /// Visits the CQs, oldest first.
    pub(crate) fn try_for_each_cq<E>(
        &self,
        visit: impl FnMut(&CqModeration) -> Result<(), E>,
    ) -> Result<(), E> {
        self.state.lock().cqs.iter().try_for_each(visit)
    }
}
