// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When new WQEs wait for a later run of their QP, to share a doorbell and an ACK.

use super::Requester;
use rhfi_verbs::WqeIndex;

/// New WQEs may wait for a batch behind this many that have been sent and have not completed.
const BATCH_BEHIND: u32 = 4;
/// A batch of this many WQEs waits no longer, so that a long link stays full.
const MAX_BATCH: u32 = 32;

/// What is known of a QP's present burst, which begins when it starts a WQE with none unfinished.
///
/// The end of a deep burst waits for the first ACK anyway, so all of it but the first packet may as
/// well. A shallow one would lose a round trip. The burst before tells which to expect.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Burst {
    Shallow,
    /// It has had more than [`BATCH_BEHIND`] WQEs outstanding.
    Deep,
    /// It has just begun, and the one before was deep.
    ExpectedDeep,
}

impl<T: Copy> Requester<T> {
    /// Follows the bursts. It is called before each run sends.
    pub(super) fn track_burst(&mut self, (oldest, posted): (WqeIndex, WqeIndex)) {
        if posted == self.unsent_wqe {
            return;
        }
        let depth = posted.since(oldest);
        self.burst = match self.burst {
            _ if depth > BATCH_BEHIND => Burst::Deep,
            Burst::Deep if self.is_drained() => Burst::ExpectedDeep,
            Burst::Deep => Burst::Deep,
            // A lone WQE waits for nothing, and so is no reason to expect less.
            Burst::ExpectedDeep if depth == 1 => Burst::ExpectedDeep,
            Burst::Shallow | Burst::ExpectedDeep => Burst::Shallow,
        };
    }

    /// See [`QueuePair::can_batch`](crate::QueuePair::can_batch).
    pub(crate) fn can_batch(&self, (oldest, posted): (WqeIndex, WqeIndex)) -> bool {
        let awaits_dma = oldest != self.unacked.wqe;
        let opens_deep_burst =
            self.burst == Burst::ExpectedDeep && self.next.psn.since(self.unacked.psn) == 1;
        !self.completer.is_flushing()
            && (self.next.wqe.since(oldest) >= BATCH_BEHIND || opens_deep_burst)
            && posted.since(self.next.wqe) < MAX_BATCH
            && (awaits_dma || self.deadline().is_some())
    }
}
