// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    bindings,
    mr::Domain,
    object::{device, Object},
    receives::Receives,
    user::User,
    Driver, MAX_SGE,
};
use kernel::{
    error::from_result,
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
};
use rhfi_verbs::Sge;

struct State {
    /// It goes when the queue is destroyed, which is where that may sleep.
    receives: Option<Receives>,
    /// The owner is told once when fewer requests than this are left.
    limit: u32,
}

#[pin_data]
pub(crate) struct Srq {
    pub(crate) domain: Domain,
    pub(crate) max_sge: u32,
    #[pin]
    state: SpinLockIrq<State>,
}

pub(crate) type SrqObject = Object<bindings::ib_srq, Arc<Srq>>;

impl Srq {
    /// As [`Receives::take`]. Also says whether this has taken the queue below its limit.
    pub(crate) fn take(&self, list: &mut KVec<Sge>) -> Option<(u64, bool)> {
        let State { receives, limit } = &mut *self.state.lock();
        let receives = receives.as_mut()?;
        let id = receives.take(list)?;
        let low = *limit > 0 && receives.ring.len() < *limit;
        if low {
            *limit = 0;
        }
        Some((id, low))
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_srq = SrqObject::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.modify_srq = Some(modify::<D>);
    ops.query_srq = Some(query);
    ops.post_srq_recv = Some(post);
    ops.destroy_srq = Some(destroy::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `create_srq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_srq,
    init: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, pd, init, user) = unsafe {
        (
            device::<D>((*raw).device),
            (*raw).pd,
            &*init,
            User::new(udata),
        )
    };
    let bindings::ib_srq_attr {
        max_wr,
        max_sge,
        srq_limit,
    } = init.attr;
    from_result(|| {
        if init.srq_type != bindings::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        if !(1..=device.attr.max_srq_wr).contains(&max_wr) || !(1..=MAX_SGE).contains(&max_sge) {
            return Err(EINVAL);
        }
        let srq = device.quotas.srqs.take(device.attr.max_srq, || {
            // SAFETY: The ring is dropped by a failure below, or by `destroy`.
            let receives = unsafe { Receives::new(max_wr, max_sge, user) }?;
            user.map_or(Ok(()), |user| user.respond(receives.ring.offset()))?;
            let state = State {
                receives: Some(receives),
                limit: srq_limit,
            };
            let domain = Domain::new(pd, user.is_none());
            Arc::pin_init(
                pin_init!(Srq { domain, max_sge, state <- new_spinlock_irq!(state) }),
                GFP_KERNEL,
            )
        })?;
        // SAFETY: ib_core has just allocated `raw`.
        unsafe { SrqObject::put(raw, srq) };
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `modify_srq` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_srq,
    attr: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, srq, attr, user) = unsafe {
        (
            device::<D>((*raw).device),
            SrqObject::get(raw),
            &*attr,
            User::new(udata),
        )
    };
    from_result(|| {
        let mut other = None;
        if mask & bindings::IB_SRQ_MAX_WR != 0 {
            if !(1..=device.attr.max_srq_wr).contains(&attr.max_wr) {
                return Err(EINVAL);
            }
            // SAFETY: The ring is dropped at the end of this call, or by `destroy`.
            let new = unsafe { Receives::new(attr.max_wr, srq.max_sge, user) }?;
            let ring = &other.insert(new).ring;
            user.map_or(Ok(()), |user| user.respond_indirectly(ring.offset()))?;
        }

        // The lock is let go before `other` is dropped.
        let State { receives, limit } = &mut *srq.state.lock();
        let receives = receives.as_mut().ok_or(EINVAL)?;
        let new_limit = if mask & bindings::IB_SRQ_LIMIT != 0 {
            attr.srq_limit
        } else {
            *limit
        };
        if new_limit > other.as_ref().unwrap_or(receives).ring.capacity() {
            return Err(EINVAL);
        }
        other
            .as_mut()
            .map_or(Ok(()), |other| receives.ring.resize(&mut other.ring))?;
        *limit = new_limit;
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as `query_srq`.
unsafe extern "C" fn query(raw: *mut bindings::ib_srq, attr: *mut bindings::ib_srq_attr) -> c_int {
    // SAFETY: By this function's requirements.
    let srq = unsafe { SrqObject::get(raw) };
    let state = srq.state.lock();
    let max_wr = state
        .receives
        .as_ref()
        .map_or(0, |receives| receives.ring.capacity());
    // SAFETY: `attr` is for the result.
    unsafe {
        attr.write(bindings::ib_srq_attr {
            max_wr,
            max_sge: srq.max_sge,
            srq_limit: state.limit,
        })
    };
    0
}

/// # Safety
///
/// Must be called by ib_core as `post_srq_recv`.
unsafe extern "C" fn post(
    raw: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    from_result(|| {
        // SAFETY: By this function's requirements.
        let state = &mut *unsafe { SrqObject::get(raw) }.state.lock();
        // SAFETY: As above.
        unsafe { state.receives.as_mut().ok_or(EINVAL)?.post(first, bad) }.map(|()| 0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `destroy_srq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(
    raw: *mut bindings::ib_srq,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, srq) = unsafe { (device::<D>((*raw).device), SrqObject::take(raw)) };
    let _receives = srq.state.lock().receives.take();
    device.quotas.srqs.give_back();
    0
}
