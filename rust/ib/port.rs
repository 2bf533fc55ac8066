// SPDX-License-Identifier: GPL-2.0

//! The attributes and the tables of the port.

use crate::{ah::short_lid, bindings, mad, object::device, Failure, Operations};
use kernel::prelude::*;
use rhfi_wire::Lid;

/// The LMC has three bits.
const MAX_LMC: u8 = 7;

/// The speed of each physical lane, as `enum ib_port_speed`.
#[derive(Clone, Copy, Default)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum PortSpeed {
    #[default]
    Sdr = bindings::IB_SPEED_SDR,
    Ddr = bindings::IB_SPEED_DDR,
    Qdr = bindings::IB_SPEED_QDR,
    Fdr10 = bindings::IB_SPEED_FDR10,
    Fdr = bindings::IB_SPEED_FDR,
    Edr = bindings::IB_SPEED_EDR,
    Hdr = bindings::IB_SPEED_HDR,
    Ndr = bindings::IB_SPEED_NDR,
    Xdr = bindings::IB_SPEED_XDR,
}

/// The state of a port, as `struct ib_port_attr`. Codes and masks are those of PortInfo.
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
    pub port_cap_flags: u32,
    pub port_cap_flags2: u16,
    pub max_mtu: u8,
    pub active_mtu: u8,
    pub max_vl_num: u8,
    pub active_width: u8,
    pub active_speed: PortSpeed,
    pub bad_pkey_cntr: u16,
    pub qkey_viol_cntr: u16,
}

pub(crate) fn fill_ops<T: Operations>(ops: &mut bindings::ib_device_ops) {
    ops.get_port_immutable = Some(get_port_immutable::<T>);
    ops.query_port = Some(query_port::<T>);
    ops.query_gid = Some(query_gid::<T>);
    ops.query_pkey = Some(query_pkey::<T>);
    if T::HAS_MODIFY_PORT {
        ops.modify_port = Some(modify_port::<T>);
    }
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
unsafe extern "C" fn get_port_immutable<T: Operations>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_immutable,
) -> c_int {
    let (core_cap_flags, max_mad_size) = match T::OMNI_PATH {
        true => (bindings::RDMA_CORE_PORT_INTEL_OPA, mad::OPA_LEN as u32),
        false => (bindings::RDMA_CORE_PORT_IBA_IB, mad::IB_LEN as u32),
    };
    // SAFETY: By this function's requirements.
    unsafe {
        out.write(bindings::ib_port_immutable {
            pkey_tbl_len: device::<T>(raw).attr.pkey_tbl_len.into(),
            gid_tbl_len: device::<T>(raw).attr.gid_tbl_len.into(),
            core_cap_flags,
            max_mad_size,
        });
    }
    0
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
unsafe extern "C" fn query_port<T: Operations>(
    raw: *mut bindings::ib_device,
    _port: u32,
    out: *mut bindings::ib_port_attr,
) -> c_int {
    // SAFETY: By this function's requirements. ib_core has zeroed `out`.
    let (device, out) = unsafe { (device::<T>(raw), &mut *out) };
    let (attr, limits) = (device.driver.query_port(), &device.attr);
    // ib_core uses these as indices into its tables, or shifts by them.
    let mtu = |code| u32::from(code).clamp(bindings::IB_MTU_256, bindings::IB_MTU_4096);
    out.state = u32::from(attr.state).min(bindings::IB_PORT_ACTIVE);
    (out.active_mtu, out.max_mtu) = (mtu(attr.active_mtu), mtu(attr.max_mtu));
    out.lmc = attr.lmc.min(MAX_LMC);

    out.phys_mtu = T::OPA_MTU.map_or(128 << out.max_mtu, |mtu| mtu.bytes() as u32);
    out.max_msg_sz = limits.max_msg_sz;
    (out.gid_tbl_len, out.pkey_tbl_len) = (limits.gid_tbl_len.into(), limits.pkey_tbl_len);
    (out.lid, out.sm_lid) = (short_lid(attr.lid).into(), short_lid(attr.sm_lid).into());
    (out.sm_sl, out.subnet_timeout) = (attr.sm_sl, attr.subnet_timeout);
    (out.port_cap_flags, out.port_cap_flags2) = (attr.port_cap_flags, attr.port_cap_flags2);
    out.bad_pkey_cntr = attr.bad_pkey_cntr.into();
    out.qkey_viol_cntr = attr.qkey_viol_cntr.into();
    (out.phys_state, out.max_vl_num) = (attr.phys_state, attr.max_vl_num);
    (out.active_width, out.active_speed) = (attr.active_width, attr.active_speed as u16);
    0
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
unsafe extern "C" fn modify_port<T: Operations>(
    raw: *mut bindings::ib_device,
    _port: u32,
    mask: c_int,
    modify: *mut bindings::ib_port_modify,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, modify) = unsafe { (device::<T>(raw), &*modify) };
    device.run("modify_port", || {
        if mask != 0 {
            return Err(Failure::unsupported(EOPNOTSUPP, "the mask", mask as u32));
        }
        device
            .driver
            .modify_port(modify.set_port_cap_mask, modify.clr_port_cap_mask);
        Ok(())
    })
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
unsafe extern "C" fn query_gid<T: Operations>(
    raw: *mut bindings::ib_device,
    _port: u32,
    index: c_int,
    out: *mut bindings::ib_gid,
) -> c_int {
    // SAFETY: By this function's requirements.
    let gid = unsafe { device::<T>(raw) }.driver.query_gid(index as usize);
    // SAFETY: `out` is for the result. ib_core takes zeros for an empty entry.
    unsafe { (*out).raw = gid.unwrap_or_default().to_bytes() };
    0
}

/// # Safety
///
/// Must be called by ib_core as this operation of a device of `T`.
unsafe extern "C" fn query_pkey<T: Operations>(
    raw: *mut bindings::ib_device,
    _port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    // SAFETY: By this function's requirements.
    let device = unsafe { device::<T>(raw) };
    device.run("query_pkey", || {
        let pkey = device.driver.query_pkey(index);
        let pkey = pkey.ok_or(Failure::new(EINVAL, "index is beyond the P_Key table"))?;
        // SAFETY: `out` is for the result.
        unsafe { out.write(pkey) };
        Ok(())
    })
}
