// SPDX-License-Identifier: MIT

//! Receive interrupt moderation: a receive context interrupts after a count of packets, or a time
//! after the first. `update_usrhead` sets the count, and `adjust_rcv_timeout` the time.

use super::{Adapter, ContextStats, Host};
use crate::clock::Cycles;
use rhfi_chip::{
    irq::IrqSource,
    rxe::{Moderation, RcvAvailTimeOut, RcvCtxtCtrl, RcvHdrHead, CONTEXTS, TIMER_STEP},
};
use std::collections::BTreeMap;

/// The packets in a rcvhdrq that no interrupt has announced yet.
struct Batch {
    packets: usize,
    deadline: Option<Cycles>,
}

/// The batch of each receive context that has one.
#[derive(Default)]
pub(super) struct Batches(BTreeMap<usize, Batch>);

impl Batches {
    /// When the first moderation timer expires.
    pub(super) fn deadline(&self) -> Option<Cycles> {
        self.0.values().filter_map(|batch| batch.deadline).min()
    }

    /// The first receive context whose timer has expired by `now`.
    fn first_due(&self, now: Cycles) -> Option<usize> {
        let is_due = |batch: &Batch| batch.deadline.is_some_and(|deadline| deadline <= now);
        self.0
            .iter()
            .find_map(|(&ctxt, batch)| is_due(batch).then_some(ctxt))
    }

    /// Forgets the packets that the host has found by polling: all but the last `unread`.
    pub(super) fn trim(&mut self, ctxt: usize, unread: usize) {
        if unread == 0 {
            self.0.remove(&ctxt);
        } else if let Some(batch) = self.0.get_mut(&ctxt) {
            batch.packets = batch.packets.min(unread);
        }
    }
}

impl<H: Host> Adapter<H> {
    /// What the host has set for `ctxt`. Zero switches the count or the timer off.
    fn moderation(&self, ctxt: usize) -> Moderation {
        Moderation {
            packets: RcvHdrHead::COUNTER.get(self.regs.get(RcvHdrHead(ctxt))),
            steps: RcvAvailTimeOut::RELOAD.get(self.regs.get(RcvAvailTimeOut(ctxt))),
        }
    }

    /// Notes that a packet has been written to the rcvhdrq of `ctxt`.
    pub(super) fn moderate(&mut self, ctxt: usize) {
        let Moderation { packets, steps } = self.moderation(ctxt);
        let deadline = (steps != 0).then(|| self.now + Cycles::from(steps) * TIMER_STEP);
        let batches = &mut self.engines.receive.batches.0;
        let batch = batches.entry(ctxt).or_insert(Batch {
            packets: 0,
            deadline,
        });
        batch.packets += 1;
        if packets != 0 && batch.packets >= packets.into() {
            self.raise_rcv_avail(ctxt);
        }
    }

    pub(super) fn expire_rcv_timers(&mut self) {
        while let Some(ctxt) = self.engines.receive.batches.first_due(self.now) {
            self.raise_rcv_avail(ctxt);
        }
    }

    fn raise_rcv_avail(&mut self, ctxt: usize) {
        self.engines.receive.batches.0.remove(&ctxt);
        if RcvCtxtCtrl::INTR_AVAIL.get(self.regs.get(RcvCtxtCtrl(ctxt)))
            && self.raise(IrqSource::RcvAvail(ctxt))
        {
            self.engines.receive.contexts[ctxt].interrupts += 1;
        }
    }

    /// The statistics of the enabled receive contexts.
    pub(super) fn rcv_ctxt_stats(&self) -> Vec<ContextStats> {
        let enabled = |&ctxt: &usize| self.rcv_ctxt_is_enabled(ctxt);
        let stats = |ctxt: usize| {
            let moderation = self.moderation(ctxt);
            let context = &self.engines.receive.contexts[ctxt];
            ContextStats {
                context: ctxt,
                packets: context.packets,
                interrupts: context.interrupts,
                moderation_packets: moderation.packets,
                moderation_steps: moderation.steps,
            }
        };
        (0..CONTEXTS).filter(enabled).map(stats).collect()
    }
}
