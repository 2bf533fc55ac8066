// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The indices of a ring that is shared with someone who is not trusted.

/// A head and a tail that are within their ring. One slot always stays free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Indices {
    slots: u32,
    head: u32,
    tail: u32,
}

impl Indices {
    /// Checks the indices of a ring of `slots`. The producer moves the head.
    pub fn new(slots: u32, head: u32, tail: u32) -> Option<Self> {
        (head.max(tail) < slots).then_some(Self { slots, head, tail })
    }

    fn after(self, index: u32) -> u32 {
        index
            .checked_add(1)
            .filter(|&next| next < self.slots)
            .unwrap_or(0)
    }

    /// The entries in the ring.
    pub fn used(self) -> u32 {
        let distance = self.head.wrapping_sub(self.tail);
        if self.head < self.tail {
            distance.wrapping_add(self.slots)
        } else {
            distance
        }
    }

    /// The slot to fill and the head after that, unless the ring is full.
    pub fn produce(self) -> Option<(u32, u32)> {
        let next = self.after(self.head);
        (next != self.tail).then_some((self.head, next))
    }

    /// The slot to read and the tail after that, unless the ring is empty.
    pub fn consume(self) -> Option<(u32, u32)> {
        (self.tail != self.head).then(|| (self.tail, self.after(self.tail)))
    }
}
