// SPDX-License-Identifier: GPL-2.0

//! The queue pairs that wait for room to send, or for a packet to leave.

use crate::{
    device::Hfi,
    qp,
    sdma::{self, Doorbells},
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use rhfi_wire::Qpn;

/// What they wait for.
#[derive(Clone, Copy)]
pub(crate) enum Line {
    Pio,
    Loopback,
    Sdma(usize),
}

impl Line {
    const COUNT: usize = sdma::ENGINES + 2;

    fn index(self) -> usize {
        match self {
            Self::Pio => 0,
            Self::Loopback => 1,
            Self::Sdma(engine) => engine.saturating_add(2),
        }
    }
}

/// A number is in at most one line. It stays there when its queue pair goes, and at worst wakes
/// its next owner for nothing.
#[derive(Clone, Copy, Default)]
struct Link {
    waiting: bool,
    next: Option<Qpn>,
}

#[derive(Clone, Copy, Default)]
struct Ends {
    first: Option<Qpn>,
    last: Option<Qpn>,
    len: usize,
}

struct Lines {
    links: KVVec<Link>,
    ends: [Ends; Line::COUNT],
}

#[pin_data]
pub(crate) struct Waiters {
    #[pin]
    lines: SpinLockIrq<Lines>,
}

impl Waiters {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            lines <- new_spinlock_irq!(Lines {
                links: KVVec::from_elem(Link::default(), qp::LIMIT as usize, GFP_KERNEL)?,
                ends: Default::default(),
            }),
        })
    }

    /// Puts `qpn` at the end of `line`, unless it is waiting already.
    pub(crate) fn join(&self, line: Line, qpn: Qpn) {
        let Lines { links, ends } = &mut *self.lines.lock();
        let link = links
            .get_mut(qpn.get() as usize)
            .filter(|link| !link.waiting);
        let Some((link, ends)) = link.zip(ends.get_mut(line.index())) else {
            return;
        };
        link.waiting = true;
        match ends
            .last
            .replace(qpn)
            .and_then(|last| links.get_mut(last.get() as usize))
        {
            Some(last) => last.next = Some(qpn),
            None => ends.first = Some(qpn),
        }
        ends.len = ends.len.saturating_add(1);
    }

    fn next(&self, line: Line) -> Option<Qpn> {
        let Lines { links, ends } = &mut *self.lines.lock();
        let ends = ends.get_mut(line.index())?;
        let qpn = ends.first?;
        let next = core::mem::take(links.get_mut(qpn.get() as usize)?).next;
        *ends = Ends {
            first: next,
            last: next.and(ends.last),
            len: ends.len.saturating_sub(1),
        };
        Some(qpn)
    }
}

impl Hfi {
    /// Gives a turn to those that are in `line` now, for as long as there is `room`.
    pub(crate) fn wake(self: &Arc<Self>, line: Line, room: impl Fn() -> bool) {
        let count = self
            .waiters
            .lines
            .lock()
            .ends
            .get(line.index())
            .map_or(0, |ends| ends.len);
        let doorbells = &mut Doorbells::new(self);
        for _ in (0..count).take_while(|_| room()) {
            if let Some(qp) = self.waiters.next(line).and_then(|qpn| self.qps.get(qpn)) {
                qp.with(|queues, state| state.run(self, queues, doorbells));
            }
        }
    }
}
