// SPDX-License-Identifier: GPL-2.0

//! The port: its attributes, its tables and its events.

use crate::{ah::short_lid, bindings, mad, object::device, Driver, PORT};
use core::ptr;
use kernel::{error::from_result, new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use rhfi_wire::{Gid, Lid};

/// The condition of a port. Codes and masks are those of InfiniBand's PortInfo attribute.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct PortAttr {
    pub state: u8,
    pub phys_state: u8,
    pub lid: Lid,
    pub lmc: u8,
    pub sm_lid: Lid,
    pub sm_sl: u8,
    pub subnet_timeout: u8,
    pub capabilities: u32,
    pub capabilities2: u16,
    pub max_mtu: u8,
    pub active_mtu: u8,
    pub vl_cap: u8,
    pub active_width: u8,
    /// Whether the lanes run at 25 Gb/s, shown as EDR, and not at 12.5 Gb/s, shown as FDR.
    pub full_speed: bool,
    pub pkey_violations: u16,
    pub qkey_violations: u16,
}

/// A change at the port that clients are told of.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Event {
    /// It has become Active.
    Active = bindings::IB_EVENT_PORT_ACTIVE,
    /// Its link has gone down.
    Down = bindings::IB_EVENT_PORT_ERR,
    /// Its LID has changed.
    Lid = bindings::IB_EVENT_LID_CHANGE,
    /// Its GID has changed.
    Gid = bindings::IB_EVENT_GID_CHANGE,
    /// Its partition table has changed.
    PKeys = bindings::IB_EVENT_PKEY_CHANGE,
    /// Its subnet manager has moved.
    Manager = bindings::IB_EVENT_SM_CHANGE,
    /// Clients are to register again with subnet administration.
    Reregister = bindings::IB_EVENT_CLIENT_REREGISTER,
}

/// Where a driver sends its port's events. They are dropped while it has no registered device.
///
/// # Invariants
///
/// `device` is null or a registered device.
#[pin_data]
pub struct Events {
    #[pin]
    device: SpinLockIrq<*mut bindings::ib_device>,
}

// SAFETY: A device belongs to no thread.
unsafe impl Send for Events {}
// SAFETY: The pointer is locked.
unsafe impl Sync for Events {}

impl Events {
    /// Events that go nowhere yet.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self { device <- new_spinlock_irq!(ptr::null_mut()) })
    }

    /// # Safety
    ///
    /// `device` must be null, or stay registered until this has been called again.
    pub(crate) unsafe fn connect(&self, device: *mut bindings::ib_device) {
        *self.device.lock() = device;
    }

    /// Tells the device's clients, from a work item of ib_core.
    pub fn send(&self, event: Event) {
        let device = self.device.lock();
        if !device.is_null() {
            let element = bindings::ib_event__bindgen_ty_1 { port_num: PORT };
            // SAFETY: By the type's invariant the device is registered, and unregistering it waits
            // for the work that this queues.
            unsafe {
                bindings::ib_dispatch_event(&bindings::ib_event {
                    device: *device,
                    element,
                    event: event as u32,
                })
            };
        }
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_port_immutable = Some(immutable::<D>);
    ops.query_port = Some(query::<D>);
    ops.modify_port = Some(modify::<D>);
    ops.query_gid = Some(gid::<D>);
    ops.query_pkey = Some(pkey::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `get_port_immutable` of a device of `D`.
unsafe extern "C" fn immutable<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    // SAFETY: By this function's requirements.
    unsafe {
        out.write(bindings::ib_port_immutable {
            pkey_tbl_len: device::<D>(raw).attr.pkeys.into(),
            gid_tbl_len: device::<D>(raw).attr.gids.into(),
            core_cap_flags: if D::OMNI_PATH {
                bindings::RDMA_CORE_PORT_INTEL_OPA
            } else {
                bindings::RDMA_CORE_PORT_IBA_IB
            },
            max_mad_size: if D::OMNI_PATH {
                mad::OPA_LEN
            } else {
                mad::IB_LEN
            } as u32,
        });
    }
    0
}

/// # Safety
///
/// Must be called by ib_core as the `query_port` of a device of `D`.
unsafe extern "C" fn query<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: By this function's requirements. ib_core has zeroed `out`.
    let (device, out) = unsafe { (device::<D>(raw), &mut *out) };
    let attr = device.driver.port_attr();
    // ib_core looks these two up in tables of its own.
    out.state = u32::from(attr.state).min(bindings::IB_PORT_ACTIVE);
    out.active_mtu = u32::from(attr.active_mtu).clamp(bindings::IB_MTU_256, bindings::IB_MTU_4096);
    out.max_mtu = u32::from(attr.max_mtu).clamp(bindings::IB_MTU_256, bindings::IB_MTU_4096);
    (out.phys_mtu, out.max_msg_sz) = (128 << out.max_mtu, rhfi_verbs::MAX_MESSAGE);
    out.phys_state = attr.phys_state;
    (out.gid_tbl_len, out.pkey_tbl_len) = (device.attr.gids.into(), device.attr.pkeys);
    (out.lid, out.lmc) = (short_lid(attr.lid).into(), attr.lmc);
    (out.sm_lid, out.sm_sl, out.subnet_timeout) = (
        short_lid(attr.sm_lid).into(),
        attr.sm_sl,
        attr.subnet_timeout,
    );
    (out.port_cap_flags, out.port_cap_flags2) = (attr.capabilities, attr.capabilities2);
    (out.bad_pkey_cntr, out.qkey_viol_cntr) =
        (attr.pkey_violations.into(), attr.qkey_violations.into());
    (out.max_vl_num, out.active_width) = (attr.vl_cap, attr.active_width);
    out.active_speed = if attr.full_speed {
        bindings::IB_SPEED_EDR
    } else {
        bindings::IB_SPEED_FDR
    } as u16;
    0
}

/// # Safety
///
/// Must be called by ib_core as the `modify_port` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    mask: c_int,
    change: *mut bindings::ib_port_modify,
) -> c_int {
    if mask != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: By this function's requirements.
    let (device, change) = unsafe { (device::<D>(raw), &*change) };
    device
        .driver
        .modify_capabilities(change.set_port_cap_mask, change.clr_port_cap_mask);
    0
}

/// # Safety
///
/// Must be called by ib_core as the `query_gid` of a device of `D`.
unsafe extern "C" fn gid<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: By this function's requirements.
    let gid = unsafe { device::<D>(raw) }.driver.gid(index as usize);
    // SAFETY: `out` is for the result. ib_core takes zeros for an empty entry.
    unsafe { (*out).raw = gid.unwrap_or(Gid::default()).to_bytes() };
    0
}

/// # Safety
///
/// Must be called by ib_core as the `query_pkey` of a device of `D`.
unsafe extern "C" fn pkey<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    from_result(|| {
        // SAFETY: By this function's requirements.
        unsafe { out.write(device::<D>(raw).driver.pkey(index).ok_or(EINVAL)?) };
        Ok(0)
    })
}
