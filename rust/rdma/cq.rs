// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    bindings,
    object::{device, Object},
    ring::Ring,
    Driver,
};
use core::mem;
use kernel::{
    error::from_result,
    impl_has_work, new_spinlock_irq, new_work,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    workqueue::{self, Work, WorkItem},
};
use kernel_ext::work;

/// Which completion raises the next event.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    #[default]
    No,
    Solicited,
    Any,
}

#[derive(Default)]
struct State {
    ring: Ring<bindings::ib_wc>,
    armed: Armed,
    overrun: bool,
    /// What the owner has yet to be told of.
    event_due: bool,
    error_due: bool,
}

/// # Invariants
///
/// `raw` is valid until `notifier` has been disabled.
#[pin_data]
pub(crate) struct Cq<D: Driver> {
    raw: *mut bindings::ib_cq,
    pub(crate) data: D::Cq,
    #[pin]
    state: SpinLockIrq<State>,
    /// The owner's handlers run from here: one at a time, and under none of the device's locks.
    #[pin]
    notifier: Work<Self>,
}

// SAFETY: ib_core's objects, which the raw pointers lead to, belong to no thread.
unsafe impl<D: Driver> Send for Cq<D> {}
// SAFETY: The state is locked, and only the notifier uses `raw`.
unsafe impl<D: Driver> Sync for Cq<D> {}

pub(crate) type CqObject<D> = Object<bindings::ib_cq, Arc<Cq<D>>>;

impl_has_work! {
    impl{D: Driver} HasWork<Self> for Cq<D> { self.notifier }
}

impl<D: Driver> WorkItem for Cq<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let (event_due, error_due) = {
            let mut state = this.state.lock();
            (
                mem::take(&mut state.event_due),
                mem::take(&mut state.error_due),
            )
        };
        let raw = this.raw;
        // SAFETY: The notifier is running, so by the type's invariant `raw` is valid. Its owner
        // set the handlers for these arguments before it could cause a completion.
        unsafe {
            if let Some(handler) = (*raw).comp_handler.filter(|_| event_due) {
                handler(raw, (*raw).cq_context);
            }
            if let Some(handler) = (*raw).event_handler.filter(|_| error_due) {
                let mut event = bindings::ib_event {
                    device: (*raw).device,
                    element: bindings::ib_event__bindgen_ty_1 { cq: raw },
                    event: bindings::IB_EVENT_CQ_ERR,
                };
                handler(&mut event, (*raw).cq_context);
            }
        }
    }
}

impl<D: Driver> Cq<D> {
    /// Adds a completion. One that finds the queue full is lost, as are all after it.
    pub(crate) fn push(self: &Arc<Self>, wc: bindings::ib_wc, solicited: bool) {
        let urgent = solicited || wc.status != bindings::IB_WC_SUCCESS;
        let mut state = self.state.lock();
        if state.overrun {
            return;
        }
        if state.ring.push(wc).is_err() {
            (state.overrun, state.error_due) = (true, true);
        } else if state.armed == Armed::Any || (state.armed == Armed::Solicited && urgent) {
            (state.armed, state.event_due) = (Armed::No, true);
        } else {
            return;
        }
        drop(state);
        // If the notifier is queued already, it will see the flags.
        let _ = workqueue::system_bh().enqueue(self.clone());
    }

    /// Removes the completions of `qp`.
    pub(crate) fn purge(&self, qp: *mut bindings::ib_qp) {
        self.state.lock().ring.retain(|wc| wc.qp != qp);
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.modify_cq = Some(modify::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.req_notify_cq = Some(arm::<D>);
    ops.pre_destroy_cq = Some(silence::<D>);
    ops.destroy_cq = Some(destroy::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `create_cq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    user: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, attr) = unsafe { (device::<D>((*raw).device), &*attr) };
    from_result(|| {
        if !user.is_null() || attr.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if !(1..=device.attr.max_cqe).contains(&attr.cqe) || attr.comp_vector >= device.attr.vectors
        {
            return Err(EINVAL);
        }
        let len = c_int::try_from(attr.cqe)?;
        device.quotas.cqs.take(device.attr.max_cq)?;
        // The driver's part comes last, so that nothing can fail once it exists.
        let init = try_pin_init!(Cq::<D> {
            raw,
            state <- new_spinlock_irq!(State { ring: Ring::new(attr.cqe)?, ..State::default() }),
            notifier <- new_work!("Cq::notifier"),
            data: device.driver.create_cq(attr.comp_vector)?,
        });
        let cq = Arc::pin_init(init, GFP_KERNEL).inspect_err(|_| device.quotas.cqs.give_back())?;
        // SAFETY: ib_core has just allocated the queue, and frees it only after `destroy`.
        unsafe {
            (*raw).cqe = len;
            CqObject::put(raw, cq);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `modify_cq` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_cq,
    count: u16,
    micros: u16,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, cq) = unsafe { (device::<D>((*raw).device), CqObject::<D>::get(raw)) };
    device.driver.moderate_cq(&cq.data, count, micros);
    0
}

/// # Safety
///
/// Must be called by ib_core as the `poll_cq` of a device of `D`.
unsafe extern "C" fn poll<D: Driver>(
    raw: *mut bindings::ib_cq,
    room: c_int,
    out: *mut bindings::ib_wc,
) -> c_int {
    // SAFETY: By this function's requirements.
    let mut state = unsafe { CqObject::<D>::get(raw) }.state.lock();
    for count in 0..room {
        match state.ring.pop() {
            // SAFETY: `out` has `room` entries.
            Some(wc) => unsafe { out.add(count as usize).write(wc) },
            None => return count,
        }
    }
    room.max(0)
}

/// # Safety
///
/// Must be called by ib_core as the `req_notify_cq` of a device of `D`.
unsafe extern "C" fn arm<D: Driver>(
    raw: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: By this function's requirements.
    let mut state = unsafe { CqObject::<D>::get(raw) }.state.lock();
    let wanted = if flags & bindings::IB_CQ_NEXT_COMP != 0 {
        Armed::Any
    } else {
        Armed::Solicited
    };
    state.armed = state.armed.max(wanted);
    (flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0 && !state.ring.is_empty()).into()
}

/// Stops the events, before ib_core cancels the polling and the DIM work that they start.
///
/// # Safety
///
/// Must be called by ib_core as the `pre_destroy_cq` of a device of `D`.
unsafe extern "C" fn silence<D: Driver>(raw: *mut bindings::ib_cq) -> c_int {
    // SAFETY: By this function's requirements.
    work::disable_sync(unsafe { CqObject::<D>::get(raw) });
    0
}

/// # Safety
///
/// Must be called by ib_core as the `destroy_cq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(
    raw: *mut bindings::ib_cq,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, cq) = unsafe { (device::<D>((*raw).device), CqObject::<D>::take(raw)) };
    work::disable_sync(&cq);
    device.driver.destroy_cq(&cq.data);
    device.quotas.cqs.give_back();
    // The last reference may go with interrupts off, where a large ring cannot be freed.
    let ring = mem::take(&mut cq.state.lock().ring);
    drop(ring);
    0
}
