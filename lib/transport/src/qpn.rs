// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The choice of queue pair numbers.

use rhfi_wire::Qpn;

/// Hands out the numbers below a limit in turn, so that a freed number rests for as long as
/// possible and late packets do not reach its next owner.
#[derive(Clone, Copy, Debug)]
pub struct Allocator {
    next: u32,
    limit: u32,
}

impl Allocator {
    /// The first number after those of the special queue pairs.
    const FIRST: u32 = Qpn::GSI.get() + 1;

    /// An allocator of numbers below `limit`.
    pub const fn new(limit: u32) -> Self {
        Self {
            next: Self::FIRST,
            limit,
        }
    }

    /// The next number that is `usable`, if any is.
    pub fn next(&mut self, usable: impl FnMut(&Qpn) -> bool) -> Option<Qpn> {
        let numbers = (self.next..self.limit).chain(Self::FIRST..self.next);
        let number = numbers.map(Qpn::new).find(usable)?;
        self.next = number.get().saturating_add(1);
        Some(number)
    }
}
