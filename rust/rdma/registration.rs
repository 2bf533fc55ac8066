// SPDX-License-Identifier: GPL-2.0

//! A device's time with ib_core.

use crate::{
    ah, bindings, cq, device, mad, mapped,
    mr::{self, Regions, LOCAL_DMA_KEY},
    object::{DeviceData, DeviceObject, Quotas},
    port, qp, srq, stats, Driver, Events,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    device::{Bound, Device},
    error::to_result,
    module::this_module,
    prelude::*,
    str::CString,
    sync::Arc,
};

/// # Invariants
///
/// The pointer is to a [`DeviceObject`] that has its data, and this owns it.
struct Allocation<D: Driver>(*mut bindings::ib_device, PhantomData<D>);

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant. The device is not registered, so nothing calls it.
        unsafe {
            let _data = DeviceObject::<D>::take(self.0);
            bindings::ib_dealloc_device(self.0);
        }
    }
}

/// A registered device. Dropping it waits until every client has let go of its objects.
pub struct Registration<'bound, D: Driver> {
    device: Allocation<D>,
    events: Arc<Events>,
    _parent: PhantomData<&'bound Device<Bound>>,
}

// SAFETY: A device may be unregistered from any thread.
unsafe impl<D: Driver> Send for Registration<'_, D> {}

fn operations<D: Driver>() -> Result<KBox<bindings::ib_device_ops>> {
    let mut ops = KBox::new(bindings::ib_device_ops::default(), GFP_KERNEL)?;
    ops.owner = this_module::<D::Module>().as_ptr().cast();
    ops.driver_id = D::ID;
    ops.uverbs_abi_ver = D::ABI_VERSION;
    ops.process_mad = Some(mad::process::<D>);
    for fill in [
        ah::fill_ops::<D>,
        cq::fill_ops::<D>,
        device::fill_ops::<D>,
        mapped::fill_ops,
        mr::fill_ops::<D>,
        port::fill_ops::<D>,
        srq::fill_ops::<D>,
        qp::fill_ops::<D>,
        stats::fill_ops::<D>,
    ] {
        fill(&mut ops);
    }
    Ok(ops)
}

impl<'bound, D: Driver> Registration<'bound, D> {
    /// Registers `driver` as `prefix` and the lowest free number, with adaptive moderation on.
    /// `events` reach the device's clients while the registration lasts.
    pub fn new(
        parent: &'bound Device<Bound>,
        prefix: &str,
        driver: Arc<D>,
        events: Arc<Events>,
    ) -> Result<Self> {
        // ib_core uses the name as a format.
        if prefix.contains('%') {
            return Err(EINVAL);
        }
        let name = CString::try_from_fmt(fmt!("{prefix}%d"))?;
        let ops = operations::<D>()?;
        let attr = driver.device_attr();
        let vectors = c_int::try_from(attr.vectors)?;
        let data = DeviceData {
            driver,
            attr,
            quotas: Quotas::default(),
            regions: Regions::new(attr.max_mr)?,
            counters: stats::Names::new::<D>()?,
        };
        let data = Arc::new(data, GFP_KERNEL)?;

        // SAFETY: The size is at least that of the C structure.
        let raw = unsafe { bindings::rdma_rs_alloc_device(DeviceObject::<D>::SIZE) };
        if raw.is_null() {
            return Err(ENOMEM);
        }
        // SAFETY: `raw` is new, and nothing else has it yet. `Device` is a transparent wrapper of
        // `struct device`, and registering takes a reference to the parent.
        let device = unsafe {
            DeviceObject::put(raw, data);
            bindings::ib_set_device_ops(raw, &*ops);
            bindings::rdma_rs_set_parent(raw, ptr::from_ref(parent).cast_mut().cast());
            (*raw).node_type = bindings::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = attr.guid.to_be();
            (*raw).node_desc = attr.description;
            (*raw).phys_port_cnt = 1;
            (*raw).num_comp_vectors = vectors;
            (*raw).local_dma_lkey = LOCAL_DMA_KEY.0;
            // The provider has the kernel post its sends and arm its queues.
            (*raw).uverbs_cmd_mask |= (1 << bindings::IB_USER_VERBS_CMD_POST_SEND)
                | (1 << bindings::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
            (*raw).set_use_cq_dim(1);
            Allocation(raw, PhantomData)
        };
        // SAFETY: The device is set up, and its operations suit its data. Without a DMA device its
        // clients pass kernel addresses, as `mr` expects.
        to_result(unsafe {
            bindings::ib_register_device(raw, name.as_char_ptr(), ptr::null_mut())
        })?;
        // SAFETY: `drop` disconnects before it unregisters.
        unsafe { events.connect(raw) };
        Ok(Self {
            device,
            events,
            _parent: PhantomData,
        })
    }

    /// The name that the device has now.
    pub fn name(&self) -> Result<CString> {
        // SAFETY: The device is valid. The array is part of it, so a renaming at the same time can
        // at worst mix the two names.
        let name = unsafe { (&raw const (*self.device.0).name).read_volatile() };
        Ok(CStr::from_bytes_until_nul(&name)
            .map_err(|_| EINVAL)?
            .try_into()?)
    }
}

impl<D: Driver> Drop for Registration<'_, D> {
    fn drop(&mut self) {
        // SAFETY: The device is registered.
        unsafe {
            self.events.connect(ptr::null_mut());
            bindings::ib_unregister_device(self.device.0);
        }
    }
}
