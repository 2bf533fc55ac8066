// SPDX-License-Identifier: GPL-2.0

//! The trait that a driver implements.

use crate::{
    CqInit, DeviceAttr, Mad, MadOutcome, ModifyQp, NewMr, NodeDesc, PortAttr, PortTable, QpInit,
    RecvWrs, ScatterList, SendWrs, SrqInit, Udata, Umem, VerbResult, WcArray,
};
use core::fmt;
use kernel::{error::VTABLE_DEFAULT_ERROR, prelude::*, sync::Arc};
use rhfi_verbs::{Access, AhAttr, CqNotify, QpStatus, SrqAttr};
use rhfi_wire::{Gid, Lid, OpaMtu, Qpn};

/// The verbs of a device. Each method is the member of `struct ib_device_ops` with its name.
///
/// ib_core answers `EOPNOTSUPP` for a method that the driver leaves out. The methods without
/// `self` are the data path: they may be called in any context, and must not sleep. Nor may those
/// for AHs. A `udata` of `None` means that the client is the kernel.
///
/// ib_core keeps each object alive while another uses it. See the [crate's example](crate).
#[vtable]
pub trait Operations: Send + Sync + Sized + 'static {
    /// The driver's data of a PD.
    type Pd: Send + Sync;
    /// The driver's data of an MR.
    type Mr: Send + Sync;
    /// The driver's data of a CQ.
    type Cq: Send + Sync;
    /// The driver's data of a QP.
    type Qp: Send + Sync;
    /// The driver's data of an SRQ.
    type Srq: Send + Sync;

    /// The driver's number in `enum rdma_driver_id`, by which libibverbs finds its provider.
    const DRIVER_ID: u32;
    /// The version of the interface to that provider.
    const UVERBS_ABI_VER: u32;
    /// Whether the provider has no doorbell, and so posts sends and arms CQs by system calls.
    const UVERBS_DATA_PATH: bool = false;
    /// Whether clients' DMA addresses are to be kernel virtual addresses, and not those of the
    /// parent device. This needs `CONFIG_INFINIBAND_VIRT_DMA`.
    const VIRT_DMA: bool = false;
    /// Whether the port also handles Omni-Path MADs.
    const OMNI_PATH: bool = false;
    /// The port's `phys_mtu`, if that is above 4096. `modify_qp` then takes a `path_mtu` of up to
    /// this: see [`ModifyQp::opa_path_mtu`].
    const OPA_MTU: Option<OpaMtu> = None;
    /// The names of the port's `hw_counters`.
    const HW_COUNTERS: &'static [&'static CStr] = &[];
    /// The names of the device's `hw_counters`.
    const DEVICE_HW_COUNTERS: &'static [&'static CStr] = &[];
    /// The names of the driver's read-only files in the device's directory in sysfs. ib_core wants
    /// these only for what users read already, such as `board_id`.
    const DEVICE_ATTRS: &'static [&'static CStr] = &[];
    /// The driver's directories in that of the port.
    const PORT_TABLES: &'static [PortTable] = &[];

    /// The identity and the limits of the device. It is asked once, at registration.
    fn query_device(&self) -> DeviceAttr;

    /// Sets the NodeDescription.
    fn modify_device(&self, _node_desc: &NodeDesc) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// The present state of the port.
    fn query_port(&self) -> PortAttr;

    /// Sets and then clears bits of the port's CapabilityMask.
    fn modify_port(&self, _set: u32, _clear: u32) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Entry `index` of the P_Key table.
    fn query_pkey(&self, index: u16) -> Option<u16>;

    /// Entry `index` of the GID table, unless it is empty.
    fn query_gid(&self, index: usize) -> Option<Gid>;

    /// Reads the counters, in the order of [`Self::HW_COUNTERS`].
    fn get_hw_stats(&self, _values: &mut [u64]) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Reads the counter at `index` of [`Self::DEVICE_HW_COUNTERS`]. With `None`, it shows its last
    /// value.
    fn get_device_hw_stat(&self, _index: usize) -> Option<u64> {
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
    fn process_mad(&self, _mad: Mad<'_>) -> MadOutcome {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Allocates a PD, for a process or for a kernel client.
    fn alloc_pd(&self, for_user: bool) -> VerbResult<Self::Pd>;

    /// Frees a PD.
    fn dealloc_pd(&self, pd: Self::Pd);

    /// May refuse an AH. This crate keeps its address vector, and puts that in each UD SEND.
    fn create_ah(&self, _pd: &Self::Pd, _attr: &AhAttr) -> VerbResult {
        Ok(())
    }

    /// Undoes [`Self::create_ah`].
    fn destroy_ah(&self, _pd: &Self::Pd) {}

    /// Makes an MR for a kernel client, whose virtual addresses are DMA addresses.
    fn get_dma_mr(&self, pd: &Self::Pd, access: Access) -> VerbResult<NewMr<Self::Mr>>;

    /// Registers a process's memory, from the virtual address `iova` on. Its pages stay pinned
    /// until [`Self::dereg_mr`] has returned.
    fn reg_user_mr(
        &self,
        pd: &Self::Pd,
        umem: &Umem,
        iova: u64,
        access: Access,
    ) -> VerbResult<NewMr<Self::Mr>>;

    /// Makes a fast-registration MR of up to `max_num_sg` pages.
    fn alloc_mr(&self, _pd: &Self::Pd, _max_num_sg: u32) -> VerbResult<NewMr<Self::Mr>> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Gives a fast-registration MR the pages of `list`.
    fn map_mr_sg(&self, _mr: &Self::Mr, _list: &mut ScatterList<'_>) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Frees an MR. The device must be done with its pages when this returns.
    fn dereg_mr(&self, mr: Self::Mr);

    /// Makes a CQ.
    fn create_cq(&self, init: CqInit, udata: Option<&mut Udata<'_>>) -> VerbResult<Self::Cq>;

    /// Gives a process's CQ room for `cqe` entries, which is within `max_cqe`.
    fn resize_user_cq(&self, _cq: &Self::Cq, _cqe: u32, _udata: &mut Udata<'_>) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Lets the CQ's interrupt wait for `count` CQEs or `period` microseconds. With this method,
    /// ib_core runs DIM on the CQs that it polls.
    fn modify_cq(&self, _cq: &Self::Cq, _count: u16, _period: u16) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Moves CQEs to `wcs`, for a kernel client.
    fn poll_cq(cq: &Self::Cq, wcs: &mut WcArray<'_>) -> VerbResult;

    /// Arms a CQ, and says whether it may hold CQEs already.
    fn req_notify_cq(cq: &Self::Cq, notify: CqNotify) -> bool;

    /// Frees a CQ.
    fn destroy_cq(&self, cq: Self::Cq);

    /// Makes a QP and chooses its number. The client learns what this leaves in `init.cap`.
    fn create_qp(
        self: &Arc<Self>,
        init: &mut QpInit<'_, Self>,
        udata: Option<&mut Udata<'_>>,
    ) -> VerbResult<(Qpn, Self::Qp)>;

    /// Changes the state and the attributes of a QP.
    fn modify_qp(&self, qp: &Self::Qp, request: ModifyQp<'_>) -> VerbResult;

    /// The state and the attributes of a QP.
    fn query_qp(&self, qp: &Self::Qp) -> VerbResult<QpStatus>;

    /// The path MTU of a QP, for a port that has an [`Self::OPA_MTU`].
    fn query_opa_path_mtu(&self, _qp: &Self::Qp) -> Option<OpaMtu> {
        None
    }

    /// Posts send work requests. On an error, the last one taken from `wrs` is the `bad_wr`.
    fn post_send(qp: &Self::Qp, wrs: SendWrs<'_>) -> VerbResult;

    /// Posts receive work requests. On an error, the last one taken from `wrs` is the `bad_wr`.
    fn post_recv(qp: &Self::Qp, wrs: RecvWrs<'_>) -> VerbResult;

    /// Attaches a UD QP to a multicast group.
    fn attach_mcast(&self, _qp: &Self::Qp, _mgid: Gid, _mlid: Lid) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Detaches a UD QP from a multicast group.
    fn detach_mcast(&self, _qp: &Self::Qp, _mgid: Gid, _mlid: Lid) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Frees a QP. The device must be done with the memory of its WQEs when this returns.
    fn destroy_qp(&self, qp: Self::Qp);

    /// Makes an SRQ. A driver that has this method needs the four below too.
    fn create_srq(
        &self,
        _init: SrqInit<'_, Self>,
        _udata: Option<&mut Udata<'_>>,
    ) -> VerbResult<Self::Srq> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Resizes an SRQ, sets its limit, or both.
    fn modify_srq(
        &self,
        _srq: &Self::Srq,
        _max_wr: Option<u32>,
        _srq_limit: Option<u32>,
        _udata: Option<&mut Udata<'_>>,
    ) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// The attributes of an SRQ.
    fn query_srq(&self, _srq: &Self::Srq) -> SrqAttr {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// As [`Self::post_recv`], to an SRQ.
    fn post_srq_recv(_srq: &Self::Srq, _wrs: RecvWrs<'_>) -> VerbResult {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Frees an SRQ.
    fn destroy_srq(&self, _srq: Self::Srq) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}
