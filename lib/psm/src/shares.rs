// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How the part of the chip that the kernel leaves is divided among user contexts.

use crate::tid;
use core::ops::Range;
use rhfi_chip::{
    rxe::{ARRAY_GROUP, ARRAY_PAGE},
    txe::{BLOCK, PIO_WINDOW},
};

/// A window is mapped in whole pages, so blocks come in this many.
const BLOCK_GROUP: usize = ARRAY_PAGE / BLOCK;
const MAX_BLOCKS: usize = PIO_WINDOW / BLOCK;
/// With these, a window of 128 KiB always has its TIDs.
const MIN_EXPECTED: usize = 32;

/// Ranges of the chip's resources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resources {
    /// The numbers of receive contexts.
    pub rcv_contexts: Range<usize>,
    /// The numbers of send contexts.
    pub send_contexts: Range<usize>,
    /// Blocks of PIO memory.
    pub blocks: Range<usize>,
    /// Entries of `RcvArray`. They start with a group.
    pub array: Range<usize>,
}

/// What one user context has of the chip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    /// The number of its receive context, by which a process knows it.
    pub rcv_context: usize,
    /// The number of its send context.
    pub send_context: usize,
    /// The send context's blocks.
    pub blocks: Range<usize>,
    /// The entries of `RcvArray` for its eager buffers.
    pub eager: Range<usize>,
    /// Those for its expected buffers.
    pub expected: Range<usize>,
}

/// Equal shares of [`Resources`].
#[derive(Clone, Debug)]
pub struct Shares {
    free: Resources,
    count: usize,
}

/// Part `index` of those of `len` that start `range`.
fn part(range: &Range<usize>, len: usize, index: usize) -> Range<usize> {
    let start = range.start.saturating_add(index.saturating_mul(len));
    start..start.saturating_add(len)
}

impl Shares {
    /// The eager buffers of each context.
    pub const EAGER_BUFFERS: usize = 4 * ARRAY_GROUP;

    /// Divides `free` into `wanted` shares, or into as many as it is enough for.
    pub fn new(free: Resources, wanted: usize) -> Self {
        let count = wanted
            .min(free.rcv_contexts.len())
            .min(free.send_contexts.len())
            .min(free.blocks.len() / BLOCK_GROUP)
            .min(free.array.len() / (Self::EAGER_BUFFERS + MIN_EXPECTED));
        Self { free, count }
    }

    /// The number of shares.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The shares, by rising numbers of their contexts.
    pub fn iter(&self) -> impl Iterator<Item = Share> + '_ {
        let each = |all: &Range<usize>, group: usize, max: usize| {
            let len = all.len().checked_div(self.count).unwrap_or(0).min(max);
            len.saturating_sub(len.checked_rem(group).unwrap_or(0))
        };
        let free = &self.free;
        let blocks = each(&free.blocks, BLOCK_GROUP, MAX_BLOCKS);
        let entries = each(
            &free.array,
            ARRAY_GROUP,
            Self::EAGER_BUFFERS + tid::MAX_ENTRIES,
        );
        (0..self.count).map(move |index| {
            let entries = part(&free.array, entries, index);
            let eager = part(&entries, Self::EAGER_BUFFERS, 0);
            Share {
                rcv_context: free.rcv_contexts.start.saturating_add(index),
                send_context: free.send_contexts.start.saturating_add(index),
                blocks: part(&free.blocks, blocks, index),
                expected: eager.end..entries.end,
                eager,
            }
        })
    }
}
