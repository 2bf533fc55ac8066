// SPDX-License-Identifier: GPL-2.0

//! The iowait lists: QPs that wait for room to send, or for an earlier packet to leave.

use super::sdma::SDMA_ENGINES;
use crate::qpn::QpIndex;
use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};

/// The resource that a QP waits for. Each has a list.
#[derive(Clone, Copy)]
pub(crate) enum IoWait {
    /// PIO credits, of any send context.
    Pio,
    /// A slot of the loopback queue.
    Loopback,
    /// Progress of the SDMA engine with this number.
    Sdma(usize),
}

impl IoWait {
    const COUNT: usize = SDMA_ENGINES + 2;

    fn index(self) -> usize {
        match self {
            Self::Pio => 0,
            Self::Loopback => 1,
            Self::Sdma(engine) => engine.saturating_add(2),
        }
    }
}

/// An index is on at most one list. It stays there when its QP is destroyed, and at worst wakes the
/// next QP with that index for nothing.
#[derive(Clone, Copy, Default)]
struct Node {
    waiting: bool,
    next: Option<QpIndex>,
}

#[derive(Clone, Copy, Default)]
struct List {
    first: Option<QpIndex>,
    last: Option<QpIndex>,
    len: usize,
}

struct Lists {
    /// By [`QpIndex`].
    nodes: KVVec<Node>,
    lists: [List; IoWait::COUNT],
}

/// First-in, first-out lists of indices, which need no allocation and no reference to a QP.
#[pin_data]
pub(super) struct IoWaitLists {
    #[pin]
    inner: SpinLockIrq<Lists>,
}

impl IoWaitLists {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            inner <- new_spinlock_irq!(Lists {
                nodes: KVVec::from_elem(Node::default(), QpIndex::COUNT as usize, GFP_KERNEL)?,
                lists: Default::default(),
            }),
        })
    }

    /// Puts `qp` at the end of the list of `wait`, unless it is on a list already.
    pub(super) fn push(&self, wait: IoWait, qp: QpIndex) {
        let Lists { nodes, lists } = &mut *self.inner.lock();
        let node = nodes.get_mut(qp.get()).filter(|node| !node.waiting);
        let Some((node, list)) = node.zip(lists.get_mut(wait.index())) else {
            return;
        };
        node.waiting = true;
        match list
            .last
            .replace(qp)
            .and_then(|last| nodes.get_mut(last.get()))
        {
            Some(last) => last.next = Some(qp),
            None => list.first = Some(qp),
        }
        list.len = list.len.saturating_add(1);
    }

    /// Takes the QP that has waited longest off the list of `wait`.
    pub(super) fn pop(&self, wait: IoWait) -> Option<QpIndex> {
        let Lists { nodes, lists } = &mut *self.inner.lock();
        let list = lists.get_mut(wait.index())?;
        let qp = list.first?;
        let next = core::mem::take(nodes.get_mut(qp.get())?).next;
        *list = List {
            first: next,
            last: next.and(list.last),
            len: list.len.saturating_sub(1),
        };
        Some(qp)
    }

    pub(super) fn contains(&self, qp: QpIndex) -> bool {
        let lists = self.inner.lock();
        lists.nodes.get(qp.get()).is_some_and(|node| node.waiting)
    }

    pub(super) fn len(&self, wait: IoWait) -> usize {
        self.inner
            .lock()
            .lists
            .get(wait.index())
            .map_or(0, |list| list.len)
    }
}
