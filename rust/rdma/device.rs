// SPDX-License-Identifier: GPL-2.0

//! What a device is, and the objects that have no state of their own here.

use crate::{bindings, object::device, Driver, MAX_SGE};
use kernel::{error::from_result, prelude::*};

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

    // ib_core offers a device to its kernel clients only if it has these, but with a local DMA
    // key they need no memory region.
    ops.get_dma_mr = Some(get_dma_mr);
    ops.reg_user_mr = Some(reg_user_mr);
    ops.dereg_mr = Some(dereg_mr);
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
        | bindings::IB_DEVICE_SYS_IMAGE_GUID as u64;
    out.kernel_cap_flags = bindings::IBK_LOCAL_DMA_LKEY.into();
    (out.max_pd, out.max_ah, out.max_pkeys) = (attr.max_pd, attr.max_ah, attr.pkeys);
    (out.max_cq, out.max_cqe) = (attr.max_cq, attr.max_cqe);
    (out.max_qp, out.max_qp_wr) = (attr.max_qp, attr.max_qp_wr);
    (out.max_send_sge, out.max_recv_sge) = (MAX_SGE as u32, MAX_SGE as u32);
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
    from_result(|| device.quotas.pds.take(device.attr.max_pd).map(|()| 0))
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

extern "C" fn get_dma_mr(_pd: *mut bindings::ib_pd, _access: c_int) -> *mut bindings::ib_mr {
    EOPNOTSUPP.to_ptr()
}

extern "C" fn reg_user_mr(
    _pd: *mut bindings::ib_pd,
    _start: u64,
    _len: u64,
    _address: u64,
    _access: c_int,
    _handle: *mut bindings::ib_dmah,
    _udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    EOPNOTSUPP.to_ptr()
}

extern "C" fn dereg_mr(_mr: *mut bindings::ib_mr, _udata: *mut bindings::ib_udata) -> c_int {
    EINVAL.to_errno()
}
