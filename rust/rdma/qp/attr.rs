// SPDX-License-Identifier: GPL-2.0

//! The modification and the query of a queue pair's attributes.

use super::QpObject;
use crate::{ah, bindings, DeviceAttr, Driver, PORT};
use kernel::{error::from_result, prelude::*};
use rhfi_verbs::{Access, Attributes, Change, QpState, MAX_READS};
use rhfi_wire::{Mtu, Psn, QKey, Qpn};

/// The verbs have 24 bits for a sequence number, however many a packet has.
const PSN_MASK: u32 = (1 << 24) - 1;
/// The highest code of a length of time, and the most retries.
const MAX_TIME_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;

/// The condition of a queue pair.
pub struct QpStatus {
    /// Its state.
    pub state: QpState,
    /// Whether it has been told to drain, and has yet to finish a request.
    pub draining: bool,
    /// What it has been set to.
    pub attributes: Attributes,
    /// The number of the next new packet to send.
    pub send_psn: Psn,
    /// The number of the next to arrive.
    pub receive_psn: Psn,
}

/// Checks the attributes that `mask` selects, and applies them to `old`.
fn change(
    device: &DeviceAttr,
    old: &QpStatus,
    attr: &bindings::ib_qp_attr,
    mask: u32,
) -> Result<Change> {
    let has = |bit: u32| mask & bit != 0;
    let mut new = old.attributes;
    for (bit, field, value, max) in [
        (
            bindings::IB_QP_TIMEOUT,
            &mut new.timeout,
            attr.timeout,
            MAX_TIME_CODE,
        ),
        (
            bindings::IB_QP_MIN_RNR_TIMER,
            &mut new.rnr_timer,
            attr.min_rnr_timer,
            MAX_TIME_CODE,
        ),
        (
            bindings::IB_QP_RETRY_CNT,
            &mut new.retries,
            attr.retry_cnt,
            MAX_RETRIES,
        ),
        (
            bindings::IB_QP_RNR_RETRY,
            &mut new.rnr_retries,
            attr.rnr_retry,
            MAX_RETRIES,
        ),
        (
            bindings::IB_QP_MAX_QP_RD_ATOMIC,
            &mut new.max_reads,
            attr.max_rd_atomic,
            MAX_READS,
        ),
        (
            bindings::IB_QP_MAX_DEST_RD_ATOMIC,
            &mut new.max_peer_reads,
            attr.max_dest_rd_atomic,
            MAX_READS,
        ),
    ] {
        if has(bit) {
            *field = Some(value).filter(|&value| value <= max).ok_or(EINVAL)?;
        }
    }
    if has(bindings::IB_QP_PKEY_INDEX) {
        new.pkey_index = Some(attr.pkey_index)
            .filter(|&index| index < device.pkeys)
            .ok_or(EINVAL)?;
    }
    if has(bindings::IB_QP_QKEY) {
        new.qkey = QKey::new(attr.qkey);
    }
    if has(bindings::IB_QP_ACCESS_FLAGS) {
        new.access = Access::from_raw(attr.qp_access_flags as u32);
    }
    if has(bindings::IB_QP_AV) {
        new.address = Some(ah::from_raw(&attr.ah_attr)?)
            .filter(|address| !address.dlid.is_multicast())
            .ok_or(EINVAL)?;
    }
    if has(bindings::IB_QP_DEST_QPN) {
        new.dest_qp = Some(Qpn::new(attr.dest_qp_num))
            .filter(|qpn| qpn.get() == attr.dest_qp_num)
            .ok_or(EINVAL)?;
    }
    if has(bindings::IB_QP_PATH_MTU) {
        new.mtu = Mtu::from_raw(attr.path_mtu.try_into()?).ok_or(EINVAL)?;
    }
    if (has(bindings::IB_QP_PORT) && attr.port_num != PORT)
        || (has(bindings::IB_QP_CUR_STATE) && attr.cur_qp_state != old.state.raw())
    {
        return Err(EINVAL);
    }

    let psn = |bit, psn: u32| has(bit).then(|| Psn::new(psn & PSN_MASK));
    Ok(Change {
        state: if has(bindings::IB_QP_STATE) {
            QpState::from_raw(attr.qp_state).ok_or(EINVAL)?
        } else {
            old.state
        },
        attributes: new,
        send_psn: psn(bindings::IB_QP_SQ_PSN, attr.sq_psn),
        receive_psn: psn(bindings::IB_QP_RQ_PSN, attr.rq_psn),
        notify_drained: has(bindings::IB_QP_EN_SQD_ASYNC_NOTIFY) && attr.en_sqd_async_notify != 0,
    })
}

/// # Safety
///
/// Must be called by ib_core as the `modify_qp` of a device of `D`.
pub(super) unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (qp, attr, kind) = unsafe { (QpObject::<D>::get(raw), &*attr, (*raw).qp_type) };
    let (driver, mask) = (&qp.device.driver, mask as u32);
    from_result(|| {
        if mask & (!bindings::IB_QP_ATTR_STANDARD_BITS_MASK | bindings::IB_QP_ALT_PATH) != 0 {
            return Err(EOPNOTSUPP);
        }
        let state = qp.with(|queues, data| {
            let old = driver.query_qp(data);
            let change = change(&qp.device.attr, &old, attr, mask)?;
            // SAFETY: The states and the type are valid, and the function only looks them up.
            if !unsafe {
                bindings::ib_modify_qp_is_ok(old.state.raw(), change.state.raw(), kind, mask)
            } {
                return Err(EINVAL);
            }
            if change.state == QpState::Reset {
                queues.clear();
            }
            driver.modify_qp(queues, data, &change);
            Ok(change.state)
        });
        // The owner has its memory back without a completion.
        if state.ok_or(EINVAL)?? == QpState::Reset {
            driver.fence();
        }
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `query_qp` of a device of `D`.
pub(super) unsafe extern "C" fn query<D: Driver>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By this function's requirements.
    let qp = unsafe { QpObject::<D>::get(raw) };
    let Some(status) = qp.with(|_, data| qp.device.driver.query_qp(data)) else {
        return EINVAL.to_errno();
    };
    let own = &status.attributes;
    // SAFETY: By this function's requirements, `raw` is valid and the others are for the results.
    unsafe {
        attr.write(bindings::ib_qp_attr {
            qp_state: status.state.raw(),
            cur_qp_state: status.state.raw(),
            sq_draining: status.draining.into(),
            sq_psn: status.send_psn.get() & PSN_MASK,
            rq_psn: status.receive_psn.get() & PSN_MASK,
            qkey: own.qkey.get(),
            pkey_index: own.pkey_index,
            qp_access_flags: own.access.raw() as c_int,
            ah_attr: ah::to_raw(&own.address),
            dest_qp_num: own.dest_qp.get(),
            path_mtu: own.mtu.raw().into(),
            timeout: own.timeout,
            retry_cnt: own.retries,
            rnr_retry: own.rnr_retries,
            min_rnr_timer: own.rnr_timer,
            max_rd_atomic: own.max_reads,
            max_dest_rd_atomic: own.max_peer_reads,
            port_num: PORT,
            cap: qp.caps,
            ..Default::default()
        });
        init.write(bindings::ib_qp_init_attr {
            event_handler: (*raw).registered_event_handler,
            qp_context: (*raw).qp_context,
            send_cq: (*raw).send_cq,
            recv_cq: (*raw).recv_cq,
            srq: (*raw).srq,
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
