// SPDX-License-Identifier: GPL-2.0

//! The trait that a driver implements.

use crate::{DeviceAttr, Mad, MadOutcome, PortAttr, PortTable, Qp, Queues, NODE_DESC_LEN};
use core::fmt;
use kernel::{prelude::*, sync::Arc};
use rhfi_verbs::{QpModify, QpState, QpStatus, QpType, Wc, WcStatus};
use rhfi_wire::{Gid, Lid, OpaMtu, Qpn, Sl};

/// A step in the life of a work request, for [`Driver::trace`].
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum WqEvent<'a> {
    /// The newest WQE of the send queue has just been posted.
    SendPosted,
    /// The oldest WQE of the send queue is about to complete, signaled or not.
    SendCompleting(WcStatus),
    /// A kernel client has posted a receive. A process does so without the kernel.
    RecvPosted { wr_id: u64, num_sge: usize },
    /// A receive WQE has been claimed: see [`Queues::recv_wqe`].
    RecvClaimed,
    /// A receive WQE has completed.
    RecvCompleted(&'a Wc),
    /// A completion has found its CQ full. It is lost, and the CQ's QPs go to Error.
    CqOverrun { wr_id: u64 },
}

/// An InfiniBand channel adapter with one port, whose transport runs in software.
///
/// The methods that get a [`Self::Qp`] are called under its lock. The others may sleep, unless
/// they say otherwise.
pub trait Driver: Send + Sync + Sized + 'static {
    /// The driver's data of a CQ.
    type Cq: Send + Sync;

    /// The driver's data of a QP, which is kept under the QP's lock.
    type Qp: Send + Unpin;

    /// The module that holds the driver.
    type Module: kernel::module::ModuleMetadata;

    /// The driver's number in `enum rdma_driver_id`, by which libibverbs finds its provider.
    const ID: u32;

    /// The version of the interface to that provider.
    const ABI_VERSION: u32;

    /// Whether the port also handles Omni-Path MADs.
    const OMNI_PATH: bool;

    /// The port's `phys_mtu`, if that is above 4096. The driver then needs
    /// [`Self::set_opa_path_mtu`] and [`Self::opa_path_mtu`].
    const OPA_MTU: Option<OpaMtu> = None;

    /// The names of the port's `hw_counters`.
    const COUNTERS: &'static [&'static CStr];

    /// The names of the device's `hw_counters`.
    const DEVICE_COUNTERS: &'static [&'static CStr] = &[];

    /// The names of the driver's read-only files in the device's directory in sysfs.
    const DEVICE_ATTRS: &'static [&'static CStr] = &[];

    /// The driver's directories in that of the port.
    const PORT_TABLES: &'static [PortTable] = &[];

    /// The identity and the limits of the device. It is asked once, at registration.
    fn device_attr(&self) -> DeviceAttr;

    /// Sets the NodeDescription.
    fn set_node_description(self: &Arc<Self>, text: &[u8; NODE_DESC_LEN]);

    /// The present state of the port.
    fn port_attr(&self) -> PortAttr;

    /// Sets and then clears bits of the port's CapabilityMask.
    fn modify_capabilities(self: &Arc<Self>, set: u32, clear: u32);

    /// Entry `index` of the P_Key table.
    fn pkey(&self, index: u16) -> Option<u16>;

    /// Entry `index` of the GID table, unless it is empty.
    fn gid(&self, index: usize) -> Option<Gid>;

    /// Whether an address vector may have `sl`. This must not sleep, and may be called under a QP's
    /// lock.
    fn sl_has_vl(&self, _sl: Sl) -> bool {
        true
    }

    /// Reads the counters, in the order of [`Self::COUNTERS`].
    fn read_counters(&self, values: &mut [u64]);

    /// Reads the counter at `index` of [`Self::DEVICE_COUNTERS`]. With `None`, it shows its last
    /// value.
    fn read_device_counter(&self, _index: usize) -> Option<u64> {
        None
    }

    /// Writes the text of the file at `index` of [`Self::DEVICE_ATTRS`], which is less than a page.
    fn show_device_attr(&self, _index: usize, _out: &mut dyn fmt::Write) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Entry `index` of the table at `table` of [`Self::PORT_TABLES`].
    fn query_port_table(&self, _table: usize, _index: u8) -> Option<u64> {
        None
    }

    /// Offers a MAD to the port's own agents.
    fn process_mad(self: &Arc<Self>, mad: Mad<'_>) -> MadOutcome;

    /// Sets up a CQ whose events come from the completion vector `comp_vector`.
    fn create_cq(&self, comp_vector: u32) -> Result<Self::Cq>;

    /// `modify_cq`: lets the CQ's interrupt wait for `count` CQEs or `period` microseconds.
    #[doc(alias = "modify_cq")]
    fn moderate_cq(&self, cq: &Self::Cq, count: u16, period: u16);

    /// Tells the driver of a new CQE, for its statistics. It is called under the CQ's lock.
    fn count_completion(_cq: &Self::Cq, _raises_event: bool) {}

    /// Forgets a CQ that no QP uses any more.
    fn destroy_cq(&self, cq: &Self::Cq);

    /// Chooses the QPN of a new QP. `cqs` are its receive CQ and its send CQ, and `adaptive` says
    /// whether ib_core runs DIM on the first.
    ///
    /// `EBUSY` says that QP0 or QP1 exists already. `ENOSPC` says that `max_qp` has been reached,
    /// and the client gets it as `ENOMEM`.
    fn create_qp(
        &self,
        qp_type: QpType,
        cqs: [&Self::Cq; 2],
        adaptive: bool,
    ) -> Result<(Qpn, Self::Qp)>;

    /// Takes the QP that has been made with that QPN, to deliver packets to.
    fn add_qp(&self, qp: Arc<Qp<Self>>);

    /// Undoes [`Self::create_qp`], and [`Self::add_qp`] if it came to that.
    fn destroy_qp(&self, qpn: Qpn, qp_type: QpType, cqs: [&Self::Cq; 2]);

    /// The state of a QP.
    fn qp_state(qp: &Self::Qp) -> QpState;

    /// The state, the attributes and the PSNs of a QP.
    fn query_qp(&self, qp: &Self::Qp) -> QpStatus;

    /// Applies a `modify_qp` that has been checked. For a reset, the queues have been emptied.
    fn modify_qp(
        self: &Arc<Self>,
        queues: &mut Queues<'_, Self>,
        qp: &mut Self::Qp,
        modify: &QpModify,
    );

    /// Follows a [`Self::modify_qp`] that was given a path MTU of 4096 in the place of `mtu`, under
    /// the same hold of the lock.
    fn set_opa_path_mtu(&self, _qp: &mut Self::Qp, _mtu: OpaMtu) {}

    /// The path MTU that `query_qp` is to report, where [`QpStatus`] may not have room for it.
    fn opa_path_mtu(_qp: &Self::Qp) -> Option<OpaMtu> {
        None
    }

    /// Tells the driver that WQEs have been posted to the send queue. It is also called before the
    /// QP goes to Error or Reset or is destroyed, as the last chance to send an ACK that is due.
    fn doorbell(self: &Arc<Self>, queues: &mut Queues<'_, Self>, qp: &mut Self::Qp);

    /// What a post calls in place of [`Self::doorbell`]. A driver that is sure to run the QP soon may
    /// leave the new WQEs until then.
    fn sends_posted(self: &Arc<Self>, queues: &mut Queues<'_, Self>, qp: &mut Self::Qp) {
        self.doorbell(queues, qp);
    }

    /// Tells the driver that the timer of [`Queues::set_alarm`] has expired, perhaps early. It is
    /// then no longer set.
    fn expire_qp(self: &Arc<Self>, queues: &mut Queues<'_, Self>, qp: &mut Self::Qp);

    /// `attach_mcast`: attaches a QP to a multicast group, unless it is attached already.
    ///
    /// `ENOSPC` says that `max_memberships` has been reached, and the client gets it as `ENOMEM`.
    #[doc(alias = "attach_mcast")]
    fn attach(&self, qpn: Qpn, mgid: Gid, mlid: Lid) -> Result;

    /// `detach_mcast`: detaches a QP from a multicast group. `EINVAL` says that it is not attached.
    #[doc(alias = "detach_mcast")]
    fn detach(&self, qpn: Qpn, mgid: Gid, mlid: Lid) -> Result;

    /// Returns when the device is done with every [`SgeSegment`](crate::SgeSegment) that it has
    /// been given so far.
    ///
    /// Clients get their memory back after this. It is trusted, like any order to a device.
    fn fence(&self);

    /// Tells of `event`, for a trace. This is called under the QP's lock for every work request,
    /// so it should be inlined, and read `queues` only if the event is wanted.
    fn trace(_queues: &Queues<'_, Self>, _event: WqEvent<'_>) {}

    /// As [`WqEvent::RecvPosted`], for an SRQ and under its lock.
    fn trace_srq_recv(self: &Arc<Self>, _wr_id: u64, _num_sge: usize) {}
}
