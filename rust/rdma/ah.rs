// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use crate::{
    bindings,
    object::{device, Object},
    Driver, PORT,
};
use kernel::{error::from_result, prelude::*};

/// The way to a port in another subnet.
#[derive(Clone, Copy)]
pub struct GlobalRoute {
    /// The receiver's GID.
    pub dgid: [u8; 16],
    /// Marks packets that must stay in order.
    pub flow_label: u32,
    /// The most routers to pass.
    pub hop_limit: u8,
    /// The class of service across subnets.
    pub traffic_class: u8,
}

/// The way to another port.
#[derive(Clone, Copy)]
pub struct AddressVector {
    /// The receiver's LID.
    pub dlid: u16,
    /// The service level, below 16.
    pub sl: u8,
    /// The low bits of the LID to send from.
    pub path_bits: u8,
    /// The global route, if any.
    pub global: Option<GlobalRoute>,
}

pub(crate) type AhObject = Object<bindings::ib_ah, AddressVector>;

const SERVICE_LEVELS: u8 = 16;

impl AddressVector {
    fn from_raw(attr: &bindings::rdma_ah_attr) -> Result<Self> {
        if attr.type_ != bindings::RDMA_AH_ATTR_TYPE_IB || attr.sl >= SERVICE_LEVELS {
            return Err(EINVAL);
        }
        // SAFETY: The type says which member is in use, and a GID is bytes in every view.
        let (local, dgid) = unsafe { (attr.__bindgen_anon_1.ib, attr.grh.dgid.raw) };
        let global = (u32::from(attr.ah_flags) & bindings::IB_AH_GRH != 0).then_some(GlobalRoute {
            dgid,
            flow_label: attr.grh.flow_label,
            hop_limit: attr.grh.hop_limit,
            traffic_class: attr.grh.traffic_class,
        });
        Ok(Self {
            dlid: local.dlid,
            sl: attr.sl,
            path_bits: local.src_path_bits,
            global,
        })
    }

    fn to_raw(self) -> bindings::rdma_ah_attr {
        let mut attr = bindings::rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_IB,
            sl: self.sl,
            port_num: PORT,
            ..Default::default()
        };
        attr.__bindgen_anon_1.ib = bindings::ib_ah_attr {
            dlid: self.dlid,
            src_path_bits: self.path_bits,
        };
        if let Some(route) = self.global {
            attr.ah_flags = bindings::IB_AH_GRH as u8;
            attr.grh.dgid.raw = route.dgid;
            attr.grh.flow_label = route.flow_label;
            attr.grh.hop_limit = route.hop_limit;
            attr.grh.traffic_class = route.traffic_class;
        }
        attr
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_ah = AhObject::SIZE;
    ops.create_ah = Some(create::<D>);
    ops.query_ah = Some(query);
    ops.destroy_ah = Some(destroy::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `create_ah` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    ah: *mut bindings::ib_ah,
    init: *mut bindings::rdma_ah_init_attr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, attr) = unsafe { (device::<D>((*ah).device), &*(*init).ah_attr) };
    from_result(|| {
        let vector = AddressVector::from_raw(attr)?;
        device.quotas.ahs.take(device.attr.max_ah)?;
        // SAFETY: ib_core has just allocated the handle.
        unsafe { AhObject::put(ah, vector) };
        Ok(0)
    })
}

/// # Safety
///
/// Must be called by ib_core as `query_ah`.
unsafe extern "C" fn query(ah: *mut bindings::ib_ah, attr: *mut bindings::rdma_ah_attr) -> c_int {
    // SAFETY: By this function's requirements.
    unsafe { attr.write(AhObject::get(ah).to_raw()) };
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
