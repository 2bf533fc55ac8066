// SPDX-License-Identifier: GPL-2.0

//! The operations by which ib_core reaches a queue pair.

use super::{attr, Qp, QpObject, State, REPORT};
use crate::{
    bindings, cq::CqObject, mr::Domain, object::device, receives::Receives, sends::Sends,
    srq::SrqObject, user::User, wr::Posted, Driver, MAX_SGE,
};
use kernel::{
    error::from_result, new_delayed_work, new_spinlock_irq, new_work, prelude::*, sync::Arc,
};
use rhfi_verbs::{QpState, Queues as _, Service};
use rhfi_wire::{Gid, Lid};

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = QpObject::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.modify_qp = Some(attr::modify::<D>);
    ops.query_qp = Some(attr::query::<D>);
    ops.destroy_qp = Some(destroy::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    ops.attach_mcast = Some(attach::<D>);
    ops.detach_mcast = Some(detach::<D>);
}

fn service(init: &bindings::ib_qp_init_attr) -> Result<Service> {
    Ok(match init.qp_type {
        _ if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() => return Err(EOPNOTSUPP),
        bindings::IB_QPT_SMI => Service::Smi,
        bindings::IB_QPT_GSI => Service::Gsi,
        bindings::IB_QPT_UD => Service::Ud,
        bindings::IB_QPT_UC => Service::Uc,
        bindings::IB_QPT_RC => Service::Rc,
        _ => return Err(EOPNOTSUPP),
    })
}

/// # Safety
///
/// Must be called by ib_core as the `create_qp` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, pd, init, user) = unsafe {
        (
            device::<D>((*raw).device),
            (*raw).pd,
            &mut *init,
            User::new(udata),
        )
    };
    from_result(|| {
        let service = service(init)?;
        init.cap.max_inline_data = 0;
        if !init.srq.is_null() {
            (init.cap.max_recv_wr, init.cap.max_recv_sge) = (0, 0);
        }
        let caps = init.cap;
        if caps.max_send_wr.max(caps.max_recv_wr) > device.attr.max_qp_wr
            || caps.max_send_sge.max(caps.max_recv_sge) > MAX_SGE
            || init.send_cq.is_null()
            || init.recv_cq.is_null()
        {
            return Err(EINVAL);
        }
        // SAFETY: The caller keeps its queues alive, and they are of this device.
        let (send_cq, recv_cq, srq) = unsafe {
            (
                CqObject::<D>::get(init.send_cq),
                CqObject::<D>::get(init.recv_cq),
                (!init.srq.is_null()).then(|| SrqObject::get(init.srq)),
            )
        };
        let receives = srq
            .is_none()
            // SAFETY: The ring is dropped by a failure below, or by `destroy`.
            .then(|| unsafe { Receives::new(caps.max_recv_wr, caps.max_recv_sge, user) })
            .transpose()?;
        let offset = receives
            .as_ref()
            .map_or(0, |receives| receives.ring.offset());
        user.map_or(Ok(()), |user| user.respond(offset))?;
        let state = State {
            sends: Sends::new(caps.max_send_wr, caps.max_send_sge)?,
            receives,
            claimed: None,
            claimed_list: KVec::with_capacity(
                srq.map_or(caps.max_recv_sge, |srq| srq.max_sge) as usize,
                GFP_KERNEL,
            )?,
            alarm: None,
            events: 0,
            last_receive_told: false,
        };

        // SAFETY: As above. ib_core sets this field before it gives the queue to its client.
        let adaptive = unsafe { !(*init.recv_cq).dim.is_null() };
        let (number, data) =
            device
                .driver
                .create_qp(service, [&recv_cq.data, &send_cq.data], adaptive)?;
        let init = pin_init!(Qp::<D> {
            raw,
            number,
            service,
            caps,
            signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
            domain: Domain::new(pd, user.is_none()),
            device: device.clone(),
            send_cq: send_cq.clone(),
            recv_cq: recv_cq.clone(),
            srq: srq.cloned(),
            inner <- new_spinlock_irq!(Some((state, data))),
            worker <- new_delayed_work!("Qp::worker"),
            reporter <- new_work!("Qp::reporter"),
        });
        let qp = Arc::pin_init(init, GFP_KERNEL).inspect_err(|_| {
            device
                .driver
                .destroy_qp(number, service, [&recv_cq.data, &send_cq.data])
        })?;
        device.driver.add_qp(qp.clone());
        // SAFETY: ib_core has just allocated `raw`, and frees it only after `destroy`.
        unsafe {
            (*raw).qp_num = number.get();
            QpObject::put(raw, qp);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `destroy_qp` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(
    raw: *mut bindings::ib_qp,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let qp = unsafe { QpObject::<D>::take(raw) };
    // The last reference may go with interrupts off, where the queues cannot be freed.
    let inner = qp.inner.lock().take();
    kernel_ext::work::disable_delayed_sync(&qp);
    kernel_ext::work::disable_sync::<_, REPORT>(&qp);
    qp.send_cq.purge(raw);
    qp.recv_cq.purge(raw);
    // This one is not about the queue pair, and will not come again.
    let events = inner.map_or(0, |(state, _)| {
        state.events & (1 << bindings::IB_EVENT_SRQ_LIMIT_REACHED)
    });
    // SAFETY: ib_core frees `raw` only after this call, which may sleep.
    unsafe { qp.tell_owner(events) };
    qp.device
        .driver
        .destroy_qp(qp.number, qp.service, [&qp.recv_cq.data, &qp.send_cq.data]);
    qp.device.driver.fence();
    0
}

/// # Safety
///
/// Must be called by ib_core as the `post_send` of a device of `D`.
unsafe extern "C" fn post_send<D: Driver>(
    raw: *mut bindings::ib_qp,
    mut next: *const bindings::ib_send_wr,
    bad: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (qp, pd) = unsafe { (QpObject::<D>::get(raw), (*raw).pd) };
    let status = qp.with(|queues, data| {
        let state = D::qp_state(data);
        let status = from_result(|| {
            // SAFETY: The list is valid during the call, and `bad` is for the result.
            while let Some(wr) = unsafe { next.as_ref().inspect(|_| bad.write(next)) } {
                let (posted, list) = match state {
                    QpState::Reset | QpState::Init | QpState::ReadyToReceive => return Err(EINVAL),
                    // Any opcode is flushed: `ib_drain_sq` posts an RDMA write.
                    QpState::SendError | QpState::Error => {
                        // SAFETY: The identifier is 64 bits in either view.
                        (Posted::empty(unsafe { wr.__bindgen_anon_1.wr_id }), &[][..])
                    }
                    QpState::ReadyToSend | QpState::SendDrained => {
                        // SAFETY: It is being posted to this queue pair.
                        unsafe { Posted::new(next, qp.service, pd, qp.caps.max_send_sge) }?
                    }
                };
                queues.state.sends.push(posted, list)?;
                next = wr.next;
            }
            Ok(0)
        });
        qp.device.driver.doorbell(queues, data);
        status
    });
    status.unwrap_or(EINVAL.to_errno())
}

/// # Safety
///
/// Must be called by ib_core as the `post_recv` of a device of `D`.
unsafe extern "C" fn post_recv<D: Driver>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: By this function's requirements. `bad` is for the result.
    let qp = unsafe {
        bad.write(first);
        QpObject::<D>::get(raw)
    };
    let posted = qp.with(|queues, data| {
        let state = D::qp_state(data);
        let receives = queues
            .state
            .receives
            .as_mut()
            .filter(|_| state != QpState::Reset)
            .ok_or(EINVAL)?;
        // SAFETY: By this function's requirements.
        let posted = unsafe { receives.post(first, bad) };
        if state == QpState::Error {
            queues.flush_receives();
        }
        posted
    });
    from_result(|| posted.ok_or(EINVAL)?.map(|()| 0))
}

/// # Safety
///
/// Must be called by ib_core as the `attach_mcast` of a device of `D`.
unsafe extern "C" fn attach<D: Driver>(
    raw: *mut bindings::ib_qp,
    gid: *mut bindings::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: By this function's requirements. A GID is bytes in every view.
    let (qp, gid) = unsafe { (QpObject::<D>::get(raw), Gid::from_bytes((*gid).raw)) };
    from_result(|| {
        qp.device
            .driver
            .attach(qp.number, gid, Lid::from_9b(lid))
            .map(|()| 0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `detach_mcast` of a device of `D`.
unsafe extern "C" fn detach<D: Driver>(
    raw: *mut bindings::ib_qp,
    gid: *mut bindings::ib_gid,
    lid: u16,
) -> c_int {
    // SAFETY: By this function's requirements. A GID is bytes in every view.
    let (qp, gid) = unsafe { (QpObject::<D>::get(raw), Gid::from_bytes((*gid).raw)) };
    from_result(|| {
        qp.device
            .driver
            .detach(qp.number, gid, Lid::from_9b(lid))
            .map(|()| 0)
    })
}
