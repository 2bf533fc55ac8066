// SPDX-License-Identifier: GPL-2.0

//! The queue pairs by number, and which of them wait for room to send.

use crate::device::Hfi;
use kernel::{
    new_mutex, new_spinlock_irq,
    prelude::*,
    sync::{Arc, Mutex, SpinLockIrq},
};
use rhfi_transport::qpn::Allocator;
use rhfi_wire::Qpn;

pub(crate) type Qp = rdma::Qp<Hfi>;

/// Queue pair numbers are below this.
pub(crate) const LIMIT: u32 = 1 << 14;

#[derive(Clone, Default)]
struct Slot {
    qp: Option<Arc<Qp>>,
    /// Whether the number is in the line of waiters, and who comes after it. A number stays in the
    /// line when its queue pair goes, and at worst wakes its next owner for nothing.
    waiting: bool,
    next: Option<Qpn>,
}

struct Slots {
    slots: KVVec<Slot>,
    first_waiter: Option<Qpn>,
    last_waiter: Option<Qpn>,
    waiters: usize,
}

impl Slots {
    fn at(&mut self, qpn: Qpn) -> Option<&mut Slot> {
        self.slots.get_mut(qpn.get() as usize)
    }
}

#[pin_data]
pub(crate) struct QpTable {
    /// Held from the choice of a number until its slot is filled.
    #[pin]
    allocator: Mutex<Allocator>,
    #[pin]
    slots: SpinLockIrq<Slots>,
}

impl QpTable {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            allocator <- new_mutex!(Allocator::new(LIMIT)),
            slots <- new_spinlock_irq!(Slots {
                slots: KVVec::from_elem(Slot::default(), LIMIT as usize, GFP_KERNEL)?,
                first_waiter: None,
                last_waiter: None,
                waiters: 0,
            }),
        })
    }

    pub(crate) fn get(&self, qpn: Qpn) -> Option<Arc<Qp>> {
        self.slots.lock().at(qpn)?.qp.clone()
    }

    /// Has `create` make a queue pair with the number `fixed`, or else with a free one that is
    /// `preferred` if there is such a one.
    pub(crate) fn insert(
        &self,
        fixed: Option<Qpn>,
        preferred: impl Fn(Qpn) -> bool,
        create: impl FnOnce(u32) -> Result<Arc<Qp>>,
    ) -> Result<Arc<Qp>> {
        let mut allocator = self.allocator.lock();
        let free = |qpn: &Qpn| self.get(*qpn).is_none();
        let qpn = match fixed {
            Some(qpn) => Some(qpn).filter(free).ok_or(EBUSY)?,
            None => allocator
                .next(|qpn| preferred(*qpn) && free(qpn))
                .or_else(|| allocator.next(free))
                .ok_or(ENOMEM)?,
        };
        let qp = create(qpn.get())?;
        self.slots.lock().at(qpn).ok_or(EINVAL)?.qp = Some(qp.clone());
        Ok(qp)
    }

    pub(crate) fn remove(&self, qpn: Qpn) {
        let _qp = self.slots.lock().at(qpn).and_then(|slot| slot.qp.take());
    }

    /// Puts `qpn` at the end of the line of waiters, unless it is in it.
    pub(crate) fn wait(&self, qpn: Qpn) {
        let slots = &mut *self.slots.lock();
        let Some(slot) = slots.at(qpn).filter(|slot| !slot.waiting) else {
            return;
        };
        slot.waiting = true;
        match slots
            .last_waiter
            .replace(qpn)
            .and_then(|last| slots.at(last))
        {
            Some(last) => last.next = Some(qpn),
            None => slots.first_waiter = Some(qpn),
        }
        slots.waiters = slots.waiters.saturating_add(1);
    }

    fn next_waiter(&self) -> Option<Arc<Qp>> {
        let slots = &mut *self.slots.lock();
        let slot = slots.at(slots.first_waiter?)?;
        slot.waiting = false;
        let (qp, next) = (slot.qp.clone(), slot.next.take());
        slots.first_waiter = next;
        slots.last_waiter = next.and(slots.last_waiter);
        slots.waiters = slots.waiters.saturating_sub(1);
        qp
    }

    /// Takes out of the line, one by one, those that are in it now.
    pub(crate) fn waiters(&self) -> impl Iterator<Item = Arc<Qp>> + '_ {
        let count = self.slots.lock().waiters;
        (0..count).filter_map(|_| self.next_waiter())
    }
}
