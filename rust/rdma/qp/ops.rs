// SPDX-License-Identifier: GPL-2.0

//! The operations by which ib_core reaches a queue pair.

use super::{Qp, QpAttr, QpKind, Queue, State};
use crate::{
    bindings,
    cq::CqObject,
    object::{device, Object},
    ring::Ring,
    Driver, RecvBuffer, SendRequest, MAX_SGE, PORT,
};
use kernel::{error::from_result, new_spinlock_irq, prelude::*, sync::Arc};

type QpObject<D> = Object<bindings::ib_qp, Arc<Qp<D>>>;

const PSN_MASK: u32 = (1 << 24) - 1;

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = QpObject::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.destroy_qp = Some(destroy::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
}

impl State {
    fn from_raw(raw: bindings::ib_qp_state) -> Result<Self> {
        use State::*;
        let all = [
            Reset,
            Init,
            ReadyToReceive,
            ReadyToSend,
            SendDrained,
            SendError,
            Error,
        ];
        all.into_iter()
            .find(|&state| state as u32 == raw)
            .ok_or(EINVAL)
    }
}

/// # Safety
///
/// Must be called by ib_core as the `create_qp` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut bindings::ib_qp,
    init: *mut bindings::ib_qp_init_attr,
    user: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, init) = unsafe { (device::<D>((*raw).device), &*init) };
    from_result(|| {
        let kind = match init.qp_type {
            _ if !user.is_null() || init.create_flags != 0 || !init.srq.is_null() => {
                return Err(EOPNOTSUPP)
            }
            bindings::IB_QPT_SMI => QpKind::Smi,
            bindings::IB_QPT_GSI => QpKind::Gsi,
            bindings::IB_QPT_UD => QpKind::Ud,
            _ => return Err(EOPNOTSUPP),
        };
        let caps = init.cap;
        if caps.max_send_wr.max(caps.max_recv_wr) > device.attr.max_qp_wr
            || caps.max_send_sge.max(caps.max_recv_sge) as usize > MAX_SGE
            || caps.max_inline_data != 0
            || init.send_cq.is_null()
            || init.recv_cq.is_null()
        {
            return Err(EINVAL);
        }
        // SAFETY: The caller keeps its completion queues alive, and they are of this device.
        let (send_cq, recv_cq) = unsafe {
            (
                CqObject::<D>::get(init.send_cq),
                CqObject::<D>::get(init.recv_cq),
            )
        };

        let qp = device.driver.create_qp(kind, &recv_cq.data, |number| {
            let init = try_pin_init!(Qp::<D> {
                raw,
                number,
                caps,
                signal_all: init.sq_sig_type == bindings::IB_SIGNAL_ALL_WR,
                send_cq: send_cq.clone(),
                recv_cq: recv_cq.clone(),
                sends <- new_spinlock_irq!(Queue::new(Ring::new(caps.max_send_wr)?)),
                receives <- new_spinlock_irq!(Queue::new(Ring::new(caps.max_recv_wr)?)),
            });
            Arc::pin_init(init, GFP_KERNEL)
        })?;
        // Another queue pair would put its own pointer into this one's completions.
        if qp.raw != raw {
            return Err(EINVAL);
        }
        // SAFETY: ib_core has just allocated `raw`, and frees it only after `destroy`.
        unsafe {
            (*raw).qp_num = qp.number;
            QpObject::put(raw, qp);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `modify_qp` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, qp, attr, qp_type) = unsafe {
        (
            device::<D>((*raw).device),
            QpObject::<D>::get(raw),
            &*attr,
            (*raw).qp_type,
        )
    };
    let has = |bits: u32| mask as u32 & bits != 0;
    let pick = |bit, new, old| if has(bit) { new } else { old };
    from_result(|| {
        if has(!bindings::IB_QP_ATTR_STANDARD_BITS_MASK)
            || (has(bindings::IB_QP_EN_SQD_ASYNC_NOTIFY) && attr.en_sqd_async_notify != 0)
        {
            return Err(EOPNOTSUPP);
        }
        {
            let (sends, receives) = (&mut *qp.sends.lock(), &mut *qp.receives.lock());
            let from = State::from_raw(pick(
                bindings::IB_QP_CUR_STATE,
                attr.cur_qp_state,
                sends.state as u32,
            ))?;
            let to = State::from_raw(pick(bindings::IB_QP_STATE, attr.qp_state, from as u32))?;
            let pkey_index = if has(bindings::IB_QP_PKEY_INDEX) {
                attr.pkey_index
            } else {
                sends.attr.pkey_index
            };
            // SAFETY: The states and the type are valid, and the function only looks them up.
            if !unsafe {
                bindings::ib_modify_qp_is_ok(from as u32, to as u32, qp_type, mask as u32)
            } || pkey_index >= device.attr.pkeys
                || pick(bindings::IB_QP_PORT, attr.port_num, PORT) != PORT
            {
                return Err(EINVAL);
            }
            sends.attr = QpAttr {
                qkey: pick(bindings::IB_QP_QKEY, attr.qkey, sends.attr.qkey),
                pkey_index,
            };
            sends.psn = pick(bindings::IB_QP_SQ_PSN, attr.sq_psn, sends.psn);
            receives.attr = sends.attr;
            qp.enter(to, sends, receives);
        }
        // Requests that were posted while the queue was drained may go now.
        device.driver.doorbell(qp);
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `query_qp` of a device of `D`.
unsafe extern "C" fn query<D: Driver>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By this function's requirements.
    let qp = unsafe { QpObject::<D>::get(raw) };
    let sends = qp.sends.lock();
    // SAFETY: By this function's requirements, `raw` is valid and the others are for the results.
    unsafe {
        attr.write(bindings::ib_qp_attr {
            qp_state: sends.state as u32,
            cur_qp_state: sends.state as u32,
            qkey: sends.attr.qkey,
            pkey_index: sends.attr.pkey_index,
            sq_psn: sends.psn & PSN_MASK,
            port_num: PORT,
            cap: qp.caps,
            ..Default::default()
        });
        init.write(bindings::ib_qp_init_attr {
            event_handler: (*raw).registered_event_handler,
            qp_context: (*raw).qp_context,
            send_cq: (*raw).send_cq,
            recv_cq: (*raw).recv_cq,
            qp_type: (*raw).qp_type,
            cap: qp.caps,
            sq_sig_type: if qp.signal_all {
                bindings::IB_SIGNAL_ALL_WR
            } else {
                bindings::IB_SIGNAL_REQ_WR
            },
            port_num: PORT,
            ..Default::default()
        });
    }
    0
}

/// # Safety
///
/// Must be called by ib_core as the `destroy_qp` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(
    raw: *mut bindings::ib_qp,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, qp) = unsafe { (device::<D>((*raw).device), QpObject::<D>::take(raw)) };
    qp.retire();
    device.driver.destroy_qp(&qp);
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
    let (device, qp) = unsafe { (device::<D>((*raw).device), QpObject::<D>::get(raw)) };
    let status = from_result(|| {
        let mut queue = qp.sends.lock();
        // SAFETY: The list is valid during the call, and `bad` is for the result.
        while let Some(wr) = unsafe { next.as_ref().inspect(|_| bad.write(next)) } {
            // A request may be freed as soon as it has completed.
            let (this, following) = (next, wr.next);
            match queue.state {
                State::Reset | State::Init | State::ReadyToReceive => return Err(EINVAL),
                // Any opcode is flushed: `ib_drain_sq` posts an RDMA write.
                State::SendError | State::Error => {
                    // SAFETY: The identifier is 64 bits in either view.
                    qp.flush_send(unsafe { wr.__bindgen_anon_1.wr_id })
                }
                State::ReadyToSend | State::SendDrained => {
                    // SAFETY: It is being posted, and leaves the ring before it completes.
                    let request = unsafe { SendRequest::new(this, qp.caps.max_send_sge) }?;
                    queue.ring.push(request)?;
                }
            }
            next = following;
        }
        Ok(0)
    });
    device.driver.doorbell(qp);
    status
}

/// # Safety
///
/// Must be called by ib_core as the `post_recv` of a device of `D`.
unsafe extern "C" fn post_recv<D: Driver>(
    raw: *mut bindings::ib_qp,
    mut next: *const bindings::ib_recv_wr,
    bad: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: By this function's requirements.
    let qp = unsafe { QpObject::<D>::get(raw) };
    from_result(|| {
        let mut queue = qp.receives.lock();
        // SAFETY: The list is valid during the call, and `bad` is for the result.
        while let Some(wr) = unsafe { next.as_ref().inspect(|_| bad.write(next)) } {
            // SAFETY: It is being posted, and leaves the ring before it completes.
            let buffer = unsafe { RecvBuffer::new(wr, qp.caps.max_recv_sge) }?;
            next = wr.next;
            match queue.state {
                State::Reset => return Err(EINVAL),
                State::Error => qp.flush_receive(buffer.id),
                _ => queue.ring.push(buffer)?,
            }
        }
        Ok(0)
    })
}
