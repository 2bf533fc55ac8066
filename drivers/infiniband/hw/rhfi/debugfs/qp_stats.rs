// SPDX-License-Identifier: GPL-2.0
//
// The format is that of Linux's drivers/infiniband/hw/hfi1, which is under GPL-2.0 OR BSD-3-Clause:
// Copyright(c) 2015 - 2020 Intel Corporation.

//! `qp_stats`, in the format of hfi1's `qp_iter_print`. A field for which this driver has nothing is
//! zero.

use super::Parts;
use crate::{qpn::QpIndex, verbs::QpSnapshot};
use core::fmt::{Formatter, Result};
use rhfi_verbs::{WqeIndex, MAX_RD_ATOMIC};

/// Stands where hfi1 has a hashed pointer.
const POINTER: &str = "0000000000000000";

/// The line of the QP at `index`, if there is one.
pub(super) fn show(parts: &Parts, index: usize, f: &mut Formatter<'_>) -> Result {
    let Some(qp) = &parts.path.snapshot(QpIndex::new(index as u32)) else {
        return Ok(());
    };
    let (attr, progress, (oldest, end)) = (&qp.attr, &qp.progress, qp.outstanding);
    write!(
        f,
        "N {qpn} {} QP {qpn:x} R 0 {} {} {} f=0 {} 0 {} {} {} 0",
        if oldest == end { 'I' } else { 'B' },
        qp.qp_type.name(),
        qp.state.raw(),
        qp.opcode.unwrap_or(0),
        u8::from(qp.in_descq),
        u8::from(qp.waiting),
        attr.timeout,
        qp.opcode.map_or(0, |_| oldest.plus(1).0),
        qpn = qp.qpn.get(),
    )?;
    write!(
        f,
        " SPSN {:x} {next:x} {:x} {next:x} {:x} RPSN {:x}",
        progress.acked_psn.get(),
        progress.unsent_psn.get(),
        progress.sent_psn.get(),
        progress.expected_psn.get(),
        next = progress.next_psn.get(),
    )?;
    rings(qp, f)?;
    write!(
        f,
        " RQP {:x} LID {:x} SL {} MTU {} {} {} {} {}",
        attr.dest_qp.get(),
        attr.address.dlid.get(),
        attr.address.sl.get(),
        qp.path_mtu.bytes(),
        progress.retries_left,
        attr.retries,
        attr.rnr_retries,
        progress.rnr_retries_left,
    )?;
    writeln!(
        f,
        " SDE {POINTER},{} SC {POINTER},{} SCQ {} 0 PID {} OS 0 0 E 0 0 0 RNR {} {} {}",
        qp.sdma_engine.unwrap_or(0),
        qp.send_context,
        qp.queues.send_cqes,
        qp.queues.pid.unwrap_or(0),
        attr.rnr_timer,
        if qp.queues.has_srq { "SRQ" } else { "RQ" },
        qp.queues.max_recv_wr.saturating_add(1),
    )
}

/// The send queue and the responder's resources. hfi1 has each as a ring with one slot to spare, and
/// shows the places in that.
fn rings(qp: &QpSnapshot, f: &mut Formatter<'_>) -> Result {
    let (progress, (oldest, end)) = (&qp.progress, qp.outstanding);
    let size = qp.queues.max_send_wr.saturating_add(1);
    let slot = |wqe: WqeIndex| {
        // A flush completes WQEs that the requester has never come to.
        let distance = if wqe.before(oldest) {
            0
        } else {
            wqe.since(oldest)
        };
        let place = u64::from(oldest.0).saturating_add(distance.into());
        place.checked_rem(size.into()).unwrap_or(0)
    };
    write!(
        f,
        " S({} {} {} {} {} {size} {}) R(0 {} {})",
        slot(oldest),
        slot(progress.unacked_wqe),
        slot(progress.next_wqe),
        slot(progress.unsent_wqe),
        slot(end),
        qp.queues.max_send_wr.saturating_sub(end.since(oldest)),
        progress.responses_due,
        MAX_RD_ATOMIC + 1,
    )
}
