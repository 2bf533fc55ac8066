// SPDX-License-Identifier: GPL-2.0

//! A subcontext's SDMA requests, from `writev` to their entries in the completion ring.
//!
//! A process never waits for an engine. What does not fit in the descq is fed to it by the engines'
//! interrupt, which also completes the requests. Pages are pinned for each request.

use super::refuse;
use crate::tx::{DescIndex, Doorbells, Tx, TxError, UserPacket};
use core::ops::Range;
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    device::Device,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Release},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use kernel_ext::{chrdev::IoVec, pinned::PinnedPages, scope::Scope, user_memory::UserMemory};
use rdma::SgeSegment;
use rhfi_psm::{
    abi::{Completion, CompletionState},
    sdma::{Head, Packets, HEAD_LEN, RING_LEN},
    SendPolicy,
};
use rhfi_transport::OpaPortParams;

static_assert!(size_of::<[Completion; RING_LEN]>() <= PAGE_SIZE);

const CLOSE_PAUSE: Delta = Delta::from_micros(200);

/// A request that has been checked, with its pages pinned.
pub(super) struct Request {
    completion_index: usize,
    data: KVec<PinnedPages>,
    tids: KVec<u8>,
    /// `None` once all have been given to the engine, or dropped.
    unsent: Option<Packets>,
    /// The last that the engine has been given.
    last: Option<DescIndex>,
    aborted: bool,
}

impl Request {
    /// Reads the request at the front of `vectors`, and returns it with the vectors after it.
    pub(super) fn read<'a>(
        device: &Device,
        rules: (&SendPolicy, &OpaPortParams),
        vectors: &'a [IoVec],
    ) -> Result<(KBox<Self>, &'a [IoVec])> {
        let refuse = |refusal| refuse(device, refusal);
        let (first, mut head) = (vectors.first().ok_or(EINVAL)?, [0; HEAD_LEN]);
        let head = head.get_mut(..first.size().min(HEAD_LEN)).ok_or(EINVAL)?;
        first.reader().read_slice(head)?;
        let head = Head::parse(head).map_err(refuse)?;
        let parts = head
            .vectors(vectors.iter().map(IoVec::size))
            .map_err(refuse)?;

        let mut tids = KVec::new();
        if let Some(list) = parts.tids.and_then(|index| vectors.get(index)) {
            list.reader().read_all(&mut tids, GFP_KERNEL_ACCOUNT)?;
        }
        let packets = head.packets(rules, parts.data_len, &tids).map_err(refuse)?;

        let mut data = KVec::with_capacity(parts.data.len(), GFP_KERNEL_ACCOUNT)?;
        for vector in vectors.get(parts.data).ok_or(EINVAL)? {
            let pages = PinnedPages::for_reading(vector.start(), vector.size())?;
            data.push(pages, GFP_KERNEL_ACCOUNT)?;
        }
        let request = Self {
            completion_index: head.completion_index(),
            data,
            tids,
            unsent: Some(packets),
            last: None,
            aborted: false,
        };
        let rest = vectors.get(parts.end..).ok_or(EINVAL)?;
        Ok((KBox::new(request, GFP_KERNEL_ACCOUNT)?, rest))
    }

    /// The segments of the bytes `range` of the data.
    fn segments(&self, mut range: Range<usize>) -> impl Iterator<Item = SgeSegment<'_>> + Clone {
        core::iter::from_fn(move || {
            let mut offset = range.clone().next()?;
            let vector =
                self.data
                    .iter()
                    .find(|vector| match offset.checked_sub(vector.size()) {
                        Some(beyond) => {
                            offset = beyond;
                            false
                        }
                        None => true,
                    })?;
            let segment = SgeSegment::of_pinned(vector, offset, range.len())?;
            range.start = range.start.saturating_add(segment.bytes().len());
            Some(segment)
        })
    }

    /// Drops the packets that the engine has not been given.
    fn abort(&mut self) {
        self.aborted |= self.unsent.take().is_some();
    }

    /// Gives the engine packets, and says whether none is left. If one is, an interrupt will come.
    fn feed(&mut self, doorbells: &mut Doorbells<'_>, affinity: usize) -> bool {
        while let Some(unsent) = &self.unsent {
            let Ok(Some((packet, rest))) = unsent.split_first(&self.tids) else {
                self.unsent = None;
                break;
            };
            let packet = UserPacket {
                vl: unsent.vl(),
                after: self.last,
                header: &packet.header,
                payload: self.segments(packet.data),
            };
            match packet.send(doorbells, affinity) {
                Ok(last) => (self.last, self.unsent) = (Some(last), Some(rest)),
                Err(TxError::Full) => return false,
                Err(TxError::Stopped | TxError::Protection) => self.abort(),
            }
        }
        true
    }

    /// Whether the engine is done with the request's memory.
    fn is_finished(&self, tx: &Tx) -> bool {
        self.unsent.is_none()
            && self
                .last
                .is_none_or(|last| last.is_known_finished(tx, || ()))
    }
}

struct State {
    /// `None` while the queue takes no requests. It then has none.
    tx: Option<Arc<Tx>>,
    /// Oldest first. They are sent and completed in this order.
    requests: KVec<KBox<Request>>,
}

#[pin_data]
pub(super) struct SdmaQueue {
    pub(super) completions: UserMemory,
    /// Chooses among the engines of a VL.
    affinity: usize,
    /// Whether there are requests, so that an interrupt passes an idle queue without its lock.
    busy: Atomic<bool>,
    #[pin]
    state: Mutex<State>,
}

impl SdmaQueue {
    /// A queue that is not yet open.
    pub(super) fn new(scope: &Scope, affinity: usize) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            completions: UserMemory::new(scope, PAGE_SIZE)?,
            affinity,
            busy: Atomic::new(false),
            state <- new_mutex!(State {
                tx: None,
                requests: KVec::with_capacity(RING_LEN, GFP_KERNEL_ACCOUNT)?,
            }),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    pub(super) fn open(&self, tx: &Arc<Tx>) {
        self.state.lock().tx = Some(tx.clone());
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy.load(Acquire)
    }

    fn report(&self, index: usize, state: CompletionState) {
        let offset = index.saturating_mul(size_of::<Completion>());
        // This fails only when the ring has been taken from the process.
        let _ = self.completions.store(offset, Completion::of(state).raw());
    }

    /// Queues `request`. It fails with `EBADSLT` if its entry of the completion ring is in use.
    pub(super) fn submit(&self, request: KBox<Request>) -> Result {
        let (state, index) = (&mut *self.state.lock(), request.completion_index);
        state.tx.as_ref().ok_or(EIO)?;
        if state.requests.iter().any(|it| it.completion_index == index) {
            return Err(EBADSLT);
        }
        // A queue that is waiting for room takes its turn with the others.
        let waiting = state.requests.last().is_some_and(|it| it.unsent.is_some());
        state
            .requests
            .push_within_capacity(request)
            .map_err(|_| ENOSPC)?;
        self.report(index, CompletionState::Queued);
        self.busy.store(true, Release);
        if !waiting {
            self.advance(state);
        }
        Ok(())
    }

    /// Completes the first request, after it has unpinned its pages.
    fn complete_first(&self, requests: &mut KVec<KBox<Request>>) {
        if let Ok(request) = requests.remove(0) {
            let (index, aborted) = (request.completion_index, request.aborted);
            drop(request);
            let state = match aborted {
                true => CompletionState::Error,
                false => CompletionState::Complete,
            };
            self.report(index, state);
        }
        self.busy.store(!requests.is_empty(), Release);
    }

    fn advance(&self, State { tx, requests }: &mut State) {
        let Some(tx) = tx else {
            return;
        };
        let mut doorbells = Doorbells::new(tx);
        requests
            .iter_mut()
            .all(|request| request.feed(&mut doorbells, self.affinity));
        drop(doorbells);
        while requests.first().is_some_and(|first| first.is_finished(tx)) {
            self.complete_first(requests);
        }
    }

    /// Feeds the engines, and completes what they have finished.
    pub(super) fn run(&self) {
        if self.is_busy() {
            self.advance(&mut self.state.lock());
        }
    }

    /// Drops the packets that no engine has been given yet.
    pub(super) fn abort(&self) {
        let state = &mut *self.state.lock();
        state.requests.iter_mut().for_each(|it| it.abort());
        self.advance(state);
    }

    /// Drops what it can, and sleeps until the engines are done with the rest. One that makes no
    /// progress is restarted by the watchdog.
    pub(super) fn drain(&self) {
        self.abort();
        while self.is_busy() {
            fsleep(CLOSE_PAUSE);
            self.run();
        }
    }

    /// Ends all requests, and refuses further ones. No engine may be using their memory.
    pub(super) fn close(&self) {
        let State { tx, requests } = &mut *self.state.lock();
        *tx = None;
        while let Some(first) = requests.first_mut() {
            first.aborted = true;
            self.complete_first(requests);
        }
    }
}
