// SPDX-License-Identifier: GPL-2.0

//! `modify_qp` and `query_qp`.

use super::{transition, QpObject};
use crate::{ah, bindings, object::device, Failure, Operations, VerbResult, PORT};
use kernel::prelude::*;
use rhfi_verbs::{QpAttrUpdate, QpModify, QpStatus, Refused, VERBS_PSN_MASK};
use rhfi_wire::OpaMtu;

/// The arguments of a `modify_qp`, which can be checked only against the QP's present state.
pub struct ModifyQp<'a> {
    attr: &'a bindings::ib_qp_attr,
    mask: u32,
    qp_type: bindings::ib_qp_type,
    pkey_tbl_len: u16,
    max_mtu: OpaMtu,
}

impl ModifyQp<'_> {
    /// The `path_mtu`, if one above 4096 is being set. [`Self::check`] gives that as 4096.
    pub fn opa_path_mtu(&self) -> Option<OpaMtu> {
        let mtu = OpaMtu::from_raw(self.attr.path_mtu.try_into().ok()?)?;
        let is_set = self.mask & bindings::IB_QP_PATH_MTU != 0;
        (is_set && OpaMtu::Bytes4096 < mtu && mtu <= self.max_mtu).then_some(mtu)
    }

    /// Checks the attributes and the state transition, for a QP that is as `qp` says. The driver
    /// keeps it so until it has applied the result. This does not sleep.
    pub fn check(&self, qp: &QpStatus) -> VerbResult<QpModify> {
        let (attr, has) = (self.attr, |bit: u32| self.mask & bit != 0);
        if has(bindings::IB_QP_PORT) {
            Refused::unless_in("port_num", attr.port_num, PORT..=PORT)?;
        }
        if has(bindings::IB_QP_PATH_MTU) {
            let codes = bindings::IB_MTU_256..=self.max_mtu.raw().into();
            Refused::unless_in("path_mtu", attr.path_mtu, codes)?;
        }
        let update = QpAttrUpdate {
            qp_state: has(bindings::IB_QP_STATE).then_some(attr.qp_state),
            cur_qp_state: has(bindings::IB_QP_CUR_STATE).then_some(attr.cur_qp_state),
            en_sqd_async_notify: has(bindings::IB_QP_EN_SQD_ASYNC_NOTIFY)
                && attr.en_sqd_async_notify != 0,
            qp_access_flags: has(bindings::IB_QP_ACCESS_FLAGS)
                .then_some(attr.qp_access_flags as u32),
            pkey_index: has(bindings::IB_QP_PKEY_INDEX).then_some(attr.pkey_index),
            qkey: has(bindings::IB_QP_QKEY).then_some(attr.qkey),
            ah_attr: has(bindings::IB_QP_AV)
                .then(|| ah::from_raw(&attr.ah_attr))
                .transpose()?,
            path_mtu: has(bindings::IB_QP_PATH_MTU)
                .then_some(attr.path_mtu.min(bindings::IB_MTU_4096)),
            dest_qp_num: has(bindings::IB_QP_DEST_QPN).then_some(attr.dest_qp_num),
            timeout: has(bindings::IB_QP_TIMEOUT).then_some(attr.timeout),
            retry_cnt: has(bindings::IB_QP_RETRY_CNT).then_some(attr.retry_cnt),
            rnr_retry: has(bindings::IB_QP_RNR_RETRY).then_some(attr.rnr_retry),
            min_rnr_timer: has(bindings::IB_QP_MIN_RNR_TIMER).then_some(attr.min_rnr_timer),
            max_rd_atomic: has(bindings::IB_QP_MAX_QP_RD_ATOMIC).then_some(attr.max_rd_atomic),
            max_dest_rd_atomic: has(bindings::IB_QP_MAX_DEST_RD_ATOMIC)
                .then_some(attr.max_dest_rd_atomic),
            sq_psn: has(bindings::IB_QP_SQ_PSN).then_some(attr.sq_psn),
            rq_psn: has(bindings::IB_QP_RQ_PSN).then_some(attr.rq_psn),
        };
        let modify = update.check(qp, self.pkey_tbl_len)?;
        // SAFETY: `create_qp` makes QPs of five types only, which are all below `IB_QPT_MAX`.
        unsafe { transition::check(self.qp_type, qp.state, modify.state, self.mask) }?;
        Ok(modify)
    }
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
pub(super) unsafe extern "C" fn modify_qp<T: Operations>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    mask: c_int,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    let mask = mask as u32;
    // SAFETY: By this function's requirements.
    let (device, qp, attr, qp_type) = unsafe {
        (
            device::<T>((*raw).device),
            QpObject::<T>::get(raw),
            &*attr,
            (*raw).qp_type,
        )
    };
    let request = ModifyQp {
        attr,
        mask,
        qp_type,
        pkey_tbl_len: device.attr.pkey_tbl_len,
        max_mtu: T::OPA_MTU.unwrap_or(OpaMtu::Bytes4096),
    };
    device.run_on(qp.qpn, "modify_qp", || {
        if mask & bindings::IB_QP_ALT_PATH != 0 {
            return Err(Failure::new(EOPNOTSUPP, "IB_QP_ALT_PATH is not supported"));
        }
        let unknown = mask & !bindings::IB_QP_ATTR_STANDARD_BITS_MASK;
        if unknown != 0 {
            return Err(Failure::unsupported(EOPNOTSUPP, "attr_mask", unknown));
        }
        // SAFETY: The client has passed the QP, so it has it. `destroy_qp` stops the events.
        unsafe { qp.events.start() };
        device.driver.modify_qp(&qp.data, request)
    })
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
pub(super) unsafe extern "C" fn query_qp<T: Operations>(
    raw: *mut bindings::ib_qp,
    attr: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init: *mut bindings::ib_qp_init_attr,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, qp) = unsafe { (device::<T>((*raw).device), QpObject::<T>::get(raw)) };
    device.run_on(qp.qpn, "query_qp", || {
        let status = device.driver.query_qp(&qp.data)?;
        let own = &status.attributes;
        let path_mtu = device.driver.query_opa_path_mtu(&qp.data);
        // SAFETY: By this function's requirements, `raw` is valid and the others are for results.
        unsafe {
            attr.write(bindings::ib_qp_attr {
                qp_state: status.state.raw(),
                cur_qp_state: status.state.raw(),
                sq_draining: status.draining.into(),
                sq_psn: status.send_psn.get() & VERBS_PSN_MASK,
                rq_psn: status.receive_psn.get() & VERBS_PSN_MASK,
                qkey: own.qkey.get(),
                pkey_index: own.pkey_index,
                qp_access_flags: own.access.raw() as c_int,
                ah_attr: ah::to_raw(&own.address),
                dest_qp_num: own.dest_qp.get(),
                path_mtu: path_mtu.unwrap_or(own.mtu.into()).raw().into(),
                timeout: own.timeout,
                retry_cnt: own.retries,
                rnr_retry: own.rnr_retries,
                min_rnr_timer: own.rnr_timer,
                max_rd_atomic: own.max_reads,
                max_dest_rd_atomic: own.max_peer_reads,
                port_num: PORT,
                cap: qp.cap,
                ..Default::default()
            });
            init.write(bindings::ib_qp_init_attr {
                event_handler: (*raw).registered_event_handler,
                qp_context: (*raw).qp_context,
                send_cq: (*raw).send_cq,
                recv_cq: (*raw).recv_cq,
                srq: (*raw).srq,
                qp_type: (*raw).qp_type,
                cap: qp.cap,
                sq_sig_type: qp.sq_sig_type,
                port_num: PORT,
                ..Default::default()
            });
        }
        Ok(())
    })
}
