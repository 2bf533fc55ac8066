// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use crate::{
    bindings,
    object::{device, Object},
    Driver, PORT,
};
use kernel::{error::from_result, prelude::*};
use rhfi_verbs::{Address, Global};
use rhfi_wire::{Gid, Lid, Sl};

pub(crate) type AhObject = Object<bindings::ib_ah, Address>;

/// The verbs have 16 bits for a LID. A longer one is named by the GID that stands for it.
pub(crate) fn from_raw(attr: &bindings::rdma_ah_attr) -> Result<Address> {
    if attr.type_ != bindings::RDMA_AH_ATTR_TYPE_IB
        || usize::from(attr.sl) >= Sl::COUNT
        || attr.port_num != PORT
    {
        return Err(EINVAL);
    }
    // SAFETY: The type says which member is in use, and a GID is bytes in every view.
    let (local, dgid) = unsafe { (attr.__bindgen_anon_1.ib, attr.grh.dgid.raw) };
    let global = (u32::from(attr.ah_flags) & bindings::IB_AH_GRH != 0).then_some(Global {
        dest: Gid::from_bytes(dgid),
        source_index: attr.grh.sgid_index,
        flow_label: attr.grh.flow_label,
        hop_limit: attr.grh.hop_limit,
        traffic_class: attr.grh.traffic_class,
    });
    let named = global
        .filter(|global| !global.dest.is_multicast())
        .and_then(|global| global.dest.lid());
    let dlid = named.unwrap_or(Lid::from_9b(local.dlid));
    if dlid.to_16b().is_none() || (dlid.is_multicast() && global.is_none()) {
        return Err(EINVAL);
    }
    Ok(Address {
        dlid,
        sl: Sl::new(attr.sl),
        path_bits: local.src_path_bits,
        global,
    })
}

pub(crate) fn to_raw(address: &Address) -> bindings::rdma_ah_attr {
    let mut attr = bindings::rdma_ah_attr {
        type_: bindings::RDMA_AH_ATTR_TYPE_IB,
        sl: address.sl.get(),
        port_num: PORT,
        ..Default::default()
    };
    attr.__bindgen_anon_1.ib = bindings::ib_ah_attr {
        dlid: short_lid(address.dlid),
        src_path_bits: address.path_bits,
    };
    if let Some(route) = address.global {
        attr.ah_flags = bindings::IB_AH_GRH as u8;
        attr.grh.dgid.raw = route.dest.to_bytes();
        attr.grh.sgid_index = route.source_index;
        attr.grh.flow_label = route.flow_label;
        attr.grh.hop_limit = route.hop_limit;
        attr.grh.traffic_class = route.traffic_class;
    }
    attr
}

/// How the verbs show `lid`: a long one by its low bits.
pub(crate) fn short_lid(lid: Lid) -> u16 {
    lid.to_9b().unwrap_or(lid.get() as u16)
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = AhObject::SIZE;
    ops.create_ah = Some(create::<D>);
    ops.create_user_ah = Some(create::<D>);
    ops.query_ah = Some(query);
    ops.destroy_ah = Some(destroy::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `create_ah` or `create_user_ah` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, attr) = unsafe { (device::<D>((*ah).device), &*(*init).ah_attr) };
    from_result(|| {
        let address = device
            .quotas
            .ahs
            .take(device.attr.max_ah, || from_raw(attr))?;
        // SAFETY: ib_core has just allocated the handle.
        unsafe { AhObject::put(ah, address) };
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as `query_ah`.
unsafe extern "C" fn query(ah: *mut bindings::ib_ah, attr: *mut bindings::rdma_ah_attr) -> c_int {
    // SAFETY: By this function's requirements.
    unsafe { attr.write(to_raw(AhObject::get(ah))) };
    0
}

/// # Safety
///
/// Must be called by ib_core as the `destroy_ah` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(ah: *mut bindings::ib_ah, _flags: u32) -> c_int {
    // SAFETY: By this function's requirements.
    unsafe { device::<D>((*ah).device) }.quotas.ahs.give_back();
    0
}
