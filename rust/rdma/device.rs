// SPDX-License-Identifier: GPL-2.0

//! What a device is, and the objects that have no state of their own here.

use crate::{bindings, mr::MAX_FAST_PAGES, object::device, Driver, MAX_SGE};
use kernel::{error::from_result, page::PAGE_SIZE, prelude::*};
use rhfi_verbs::MAX_READS;

/// The length of a node description, which need not end in a NUL.
pub const NODE_DESC_LEN: usize = bindings::IB_DEVICE_NODE_DESC_MAX as usize;

/// The identity and limits of a device.
#[derive(Clone, Copy)]
pub struct DeviceAttr {
    /// The GUID of the node and of its system image.
    pub guid: u64,
    /// The node's first description.
    pub description: [u8; NODE_DESC_LEN],
    /// The vendor's IEEE number.
    pub vendor_id: u32,
    /// The vendor's number for the device.
    pub part_id: u32,
    /// The revision of the hardware.
    pub revision: u32,
    /// The firmware's major, minor and patch version.
    pub firmware: [u8; 3],
    /// The number of completion vectors.
    pub vectors: u32,
    /// The length of the partition table.
    pub pkeys: u16,
    /// The length of the table of GIDs.
    pub gids: u8,
    /// The most protection domains.
    pub max_pd: u32,
    /// The most address handles.
    pub max_ah: u32,
    /// The most completion queues.
    pub max_cq: u32,
    /// The most entries in one.
    pub max_cqe: u32,
    /// The most queue pairs. The driver enforces this, as it chooses their numbers.
    pub max_qp: u32,
    /// The most requests in a work queue.
    pub max_qp_wr: u32,
    /// The most shared receive queues.
    pub max_srq: u32,
    /// The most requests in one.
    pub max_srq_wr: u32,
    /// The most memory regions, below 2²⁴.
    pub max_mr: u32,
    /// The most memberships of multicast groups. The driver enforces this.
    pub max_memberships: u32,
    /// An acknowledgement takes at most 4.096 µs times two to this power.
    pub ack_delay: u8,
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.query_device = Some(query::<D>);
    ops.modify_device = Some(modify::<D>);
    ops.get_dev_fw_str = Some(firmware_version::<D>);
    ops.size_ib_pd = size_of::<bindings::ib_pd>();
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(dealloc_pd::<D>);

    // A process's context holds nothing of the device, which may therefore go before it.
    ops.size_ib_ucontext = size_of::<bindings::ib_ucontext>();
    ops.alloc_ucontext = Some(alloc_context);
    ops.dealloc_ucontext = Some(release_context);
    ops.disassociate_ucontext = Some(release_context);
}

/// # Safety
///
/// Must be called by ib_core as the `query_device` of a device of `D`.
unsafe extern "C" fn query<D: Driver>(
    raw: *mut bindings::ib_device,
    out: *mut bindings::ib_device_attr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements. ib_core has zeroed `out`.
    let (attr, out) = unsafe { (&device::<D>(raw).attr, &mut *out) };
    let [major, minor, patch] = attr.firmware;
    out.fw_ver = u64::from_be_bytes([0, 0, 0, major, 0, minor, 0, patch]);
    out.sys_image_guid = attr.guid.to_be();
    (out.vendor_id, out.vendor_part_id, out.hw_ver) = (attr.vendor_id, attr.part_id, attr.revision);
    out.device_cap_flags = bindings::IB_DEVICE_BAD_PKEY_CNTR as u64
        | bindings::IB_DEVICE_BAD_QKEY_CNTR as u64
        | bindings::IB_DEVICE_PORT_ACTIVE_EVENT as u64
        | bindings::IB_DEVICE_SYS_IMAGE_GUID as u64
        | bindings::IB_DEVICE_RC_RNR_NAK_GEN as u64
        | bindings::IB_DEVICE_SRQ_RESIZE as u64
        | bindings::IB_DEVICE_MEM_MGT_EXTENSIONS as u64;
    out.kernel_cap_flags = bindings::IBK_LOCAL_DMA_LKEY.into();
    (out.max_pd, out.max_ah, out.max_pkeys) = (attr.max_pd, attr.max_ah, attr.pkeys);
    (out.max_cq, out.max_cqe) = (attr.max_cq, attr.max_cqe);
    (out.max_qp, out.max_qp_wr) = (attr.max_qp, attr.max_qp_wr);
    [
        out.max_send_sge,
        out.max_recv_sge,
        out.max_sge_rd,
        out.max_srq_sge,
    ] = [MAX_SGE; 4];
    (out.max_srq, out.max_srq_wr) = (attr.max_srq, attr.max_srq_wr);
    (out.max_mr, out.max_mr_size) = (attr.max_mr, u64::MAX);
    (out.max_fast_reg_page_list_len, out.page_size_cap) = (MAX_FAST_PAGES, PAGE_SIZE as u64);
    [out.max_qp_rd_atom, out.max_qp_init_rd_atom] = [MAX_READS.into(); 2];
    out.max_res_rd_atom = attr.max_qp.saturating_mul(MAX_READS.into());
    (out.atomic_cap, out.local_ca_ack_delay) = (bindings::IB_ATOMIC_GLOB, attr.ack_delay);
    [
        out.max_mcast_grp,
        out.max_mcast_qp_attach,
        out.max_total_mcast_qp_attach,
    ] = [attr.max_memberships; 3];
    0
}

/// # Safety
///
/// Must be called by ib_core as the `modify_device` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_device,
    mask: c_int,
    change: *mut bindings::ib_device_modify,
) -> c_int {
    if mask as u32 != bindings::IB_DEVICE_MODIFY_NODE_DESC {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: By this function's requirements. ib_core leaves it to the driver to store the text.
    let (device, text) = unsafe {
        (&raw mut (*raw).node_desc).write_volatile((*change).node_desc);
        (device::<D>(raw), &(*change).node_desc)
    };
    device.driver.set_node_description(text);
    0
}

/// # Safety
///
/// Must be called by ib_core as the `get_dev_fw_str` of a device of `D`.
unsafe extern "C" fn firmware_version<D: Driver>(raw: *mut bindings::ib_device, out: *mut c_char) {
    // SAFETY: By this function's requirements.
    let [major, minor, patch] = unsafe { device::<D>(raw) }.attr.firmware.map(c_uint::from);
    let room = bindings::IB_FW_VERSION_NAME_MAX as usize;
    // SAFETY: `out` has that much room, and the format suits the arguments.
    unsafe {
        kernel::bindings::snprintf(out, room, c"%u.%u.%u".as_char_ptr(), major, minor, patch)
    };
}

/// # Safety
///
/// Must be called by ib_core as the `alloc_pd` of a device of `D`.
unsafe extern "C" fn alloc_pd<D: Driver>(
    pd: *mut bindings::ib_pd,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let device = unsafe { device::<D>((*pd).device) };
    from_result(|| device.quotas.pds.take(device.attr.max_pd, || Ok(0)))
}

/// # Safety
///
/// Must be called by ib_core as the `dealloc_pd` of a device of `D`.
unsafe extern "C" fn dealloc_pd<D: Driver>(
    pd: *mut bindings::ib_pd,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    unsafe { device::<D>((*pd).device) }.quotas.pds.give_back();
    0
}

extern "C" fn alloc_context(
    _context: *mut bindings::ib_ucontext,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    0
}

extern "C" fn release_context(_context: *mut bindings::ib_ucontext) {}
