// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, their alarm and their events.

mod attr;
mod ops;
mod queues;

pub use attr::QpStatus;
pub(crate) use ops::fill_ops;
pub use queues::Queues;

use crate::{
    bindings,
    cq::Cq,
    mr::Domain,
    object::{DeviceData, Object},
    receives::Receives,
    sends::Sends,
    srq::Srq,
    Driver,
};
use core::{mem, time::Duration};
use kernel::{
    impl_has_delayed_work, impl_has_work,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    workqueue::{DelayedWork, Work, WorkItem},
};
use rhfi_verbs::{Service, Sge};
use rhfi_wire::Qpn;

type QpObject<D> = Object<bindings::ib_qp, Arc<Qp<D>>>;

/// The number of the work item that tells of events.
const REPORT: u64 = 1;

/// The time that alarms go by.
pub fn now() -> Duration {
    // SAFETY: The function has no requirements.
    Duration::from_nanos(unsafe { kernel::bindings::ktime_get() }.unsigned_abs())
}

/// What this crate keeps under a queue pair's lock.
struct State {
    sends: Sends,
    /// There is none with a shared receive queue.
    receives: Option<Receives>,
    /// The receive that has been claimed, and its list.
    claimed: Option<u64>,
    claimed_list: KVec<Sge>,
    /// When `worker` will run.
    alarm: Option<Duration>,
    /// A bit for each `ib_event_type` that the owner has yet to be told of.
    events: u32,
    /// Whether it has been told that no more receives will be claimed.
    last_receive_told: bool,
}

/// A queue pair.
///
/// # Invariants
///
/// `raw` is valid while `inner` is filled, and until `reporter` has been disabled.
#[pin_data]
pub struct Qp<D: Driver> {
    raw: *mut bindings::ib_qp,
    number: Qpn,
    service: Service,
    caps: bindings::ib_qp_cap,
    signal_all: bool,
    domain: Domain,
    device: Arc<DeviceData<D>>,
    send_cq: Arc<Cq<D>>,
    recv_cq: Arc<Cq<D>>,
    srq: Option<Arc<Srq>>,
    #[pin]
    inner: SpinLockIrq<Option<(State, D::Qp)>>,
    #[pin]
    worker: DelayedWork<Self>,
    /// The owner's handlers run from here. They may sleep.
    #[pin]
    reporter: Work<Self, REPORT>,
}

// SAFETY: ib_core's object, which `raw` leads to, belongs to no thread.
unsafe impl<D: Driver> Send for Qp<D> {}
// SAFETY: What changes is locked, and only fields of `raw` that do not change are read.
unsafe impl<D: Driver> Sync for Qp<D> {}

impl<D: Driver> Qp<D> {
    /// The number that the driver chose.
    pub fn number(&self) -> Qpn {
        self.number
    }

    /// Calls `action` under the queue pair's lock, unless it has been destroyed.
    pub fn with<R>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut Queues<'_, D>, &mut D::Qp) -> R,
    ) -> Option<R> {
        let inner = &mut *self.inner.lock();
        let (state, data) = inner.as_mut()?;
        Some(action(&mut Queues { qp: self, state }, data))
    }

    /// # Safety
    ///
    /// `raw` must be valid, and the caller must be able to sleep.
    unsafe fn tell_owner(&self, events: u32) {
        let raw = self.raw;
        for event in (0..u32::BITS).filter(|event| (events >> event) & 1 != 0) {
            // SAFETY: By this function's requirements. The shared receive queue outlives its queue
            // pairs, and only those that have one raise its event.
            unsafe {
                let (handler, context, element) = match (event, (*raw).srq) {
                    (bindings::IB_EVENT_SRQ_LIMIT_REACHED, srq) => (
                        (*srq).event_handler,
                        (*srq).srq_context,
                        bindings::ib_event__bindgen_ty_1 { srq },
                    ),
                    _ => (
                        (*raw).event_handler,
                        (*raw).qp_context,
                        bindings::ib_event__bindgen_ty_1 { qp: raw },
                    ),
                };
                if let Some(handler) = handler {
                    handler(
                        &mut bindings::ib_event {
                            device: (*raw).device,
                            element,
                            event,
                        },
                        context,
                    );
                }
            }
        }
    }
}

impl_has_delayed_work! {
    impl{D: Driver} HasDelayedWork<Self> for Qp<D> { self.worker }
}

impl<D: Driver> WorkItem for Qp<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.with(|queues, data| {
            queues.state.alarm = None;
            this.device.driver.expire_qp(queues, data);
        });
    }
}

impl_has_work! {
    impl{D: Driver} HasWork<Self, REPORT> for Qp<D> { self.reporter }
}

impl<D: Driver> WorkItem<REPORT> for Qp<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let events = this.with(|queues, _| mem::take(&mut queues.state.events));
        // SAFETY: The reporter is running, so by the type's invariant `raw` is valid.
        unsafe { this.tell_owner(events.unwrap_or(0)) };
    }
}
