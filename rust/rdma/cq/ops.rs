// SPDX-License-Identifier: GPL-2.0

//! The operations by which ib_core reaches a completion queue.

use super::{Armed, Cq, CqObject, Entries, State, USER_WORDS};
use crate::{bindings, mapped::MappedRing, object::device, ring::Ring, user::User, Driver};
use core::mem;
use kernel::{error::from_result, new_spinlock_irq, new_work, prelude::*, sync::Arc};
use kernel_ext::work;

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.create_user_cq = Some(create::<D>);
    ops.resize_user_cq = Some(resize::<D>);
    ops.modify_cq = Some(modify::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.req_notify_cq = Some(arm::<D>);
    ops.pre_destroy_cq = Some(silence::<D>);
    ops.destroy_cq = Some(destroy::<D>);
}

/// Makes a ring, and tells `user` where to map it.
///
/// # Safety
///
/// As for [`MappedRing::new`].
unsafe fn offer(capacity: u32, user: User<'_>) -> Result<MappedRing> {
    // SAFETY: By this function's requirements.
    let ring = unsafe { MappedRing::new(capacity, USER_WORDS, Some(user)) }?;
    user.respond(ring.offset()).map(|()| ring)
}

/// # Safety
///
/// Must be called by ib_core as the `create_cq` or `create_user_cq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_cq,
    attr: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, attr, user) = unsafe {
        (
            device::<D>((*raw).device),
            &*attr,
            User::new(bindings::rdma_rs_bundle_udata(bundle)),
        )
    };
    from_result(|| {
        if attr.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if !(1..=device.attr.max_cqe).contains(&attr.cqe) || attr.comp_vector >= device.attr.vectors
        {
            return Err(EINVAL);
        }
        let len = c_int::try_from(attr.cqe)?;
        let entries = || match user {
            // SAFETY: The ring is dropped by a failure below, or by `destroy`.
            Some(user) => unsafe { offer(attr.cqe, user) }.map(Entries::User),
            None => Ring::new(attr.cqe).map(Entries::Kernel),
        };
        // The driver's part comes last, so that nothing can fail once it exists.
        let init = try_pin_init!(Cq::<D> {
            raw,
            state <- new_spinlock_irq!(State { entries: entries()?, ..State::default() }),
            notifier <- new_work!("Cq::notifier"),
            data: device.driver.create_cq(attr.comp_vector)?,
        });
        let cq = device
            .quotas
            .cqs
            .take(device.attr.max_cq, || Arc::pin_init(init, GFP_KERNEL))?;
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
/// Must be called by ib_core as the `resize_user_cq` of a device of `D`.
unsafe extern "C" fn resize<D: Driver>(
    raw: *mut bindings::ib_cq,
    capacity: c_uint,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, cq, user) = unsafe {
        (
            device::<D>((*raw).device),
            CqObject::<D>::get(raw),
            User::new(udata),
        )
    };
    from_result(|| {
        let user = user
            .filter(|_| (1..=device.attr.max_cqe).contains(&capacity))
            .ok_or(EINVAL)?;
        // SAFETY: The ring is dropped at the end of this call, after the lock, or by `destroy`.
        let mut other = unsafe { offer(capacity, user) }?;
        let Entries::User(ring) = &mut cq.state.lock().entries else {
            return Err(EINVAL);
        };
        ring.resize(&mut other)?;
        // SAFETY: `raw` is valid, and the lock orders the changes of this field.
        unsafe { (*raw).cqe = capacity as c_int };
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
    let Entries::Kernel(ring) = &mut unsafe { CqObject::<D>::get(raw) }.state.lock().entries else {
        return EINVAL.to_errno();
    };
    for count in 0..room {
        match ring.pop() {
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
    let missed = matches!(&state.entries, Entries::Kernel(ring) if !ring.is_empty());
    (flags & bindings::IB_CQ_REPORT_MISSED_EVENTS != 0 && missed).into()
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
    // The last reference may go with interrupts off, where the ring cannot be freed.
    let _entries = mem::take(&mut cq.state.lock().entries);
    0
}
