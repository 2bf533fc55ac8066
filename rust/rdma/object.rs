// SPDX-License-Identifier: GPL-2.0

//! The structures that ib_core allocates with room for a driver's data behind them.

use crate::{bindings, Driver};
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
    types::Opaque,
};

/// ib_core's structure `Raw`, followed by `T`.
#[repr(C)]
pub(crate) struct Object<Raw, T> {
    raw: Opaque<Raw>,
    data: MaybeUninit<T>,
}

impl<Raw, T> Object<Raw, T> {
    /// The size that ib_core must allocate.
    pub(crate) const SIZE: usize = {
        assert!(align_of::<Self>() <= kernel::bindings::ARCH_KMALLOC_MINALIGN);
        size_of::<Self>()
    };

    /// Where the data of `raw` is.
    fn slot(raw: *mut Raw) -> *mut T {
        raw.wrapping_byte_add(core::mem::offset_of!(Self, data))
            .cast()
    }

    /// # Safety
    ///
    /// `raw` must have been allocated with [`Self::SIZE`], and its data must not be in use.
    pub(crate) unsafe fn put(raw: *mut Raw, data: T) {
        // SAFETY: By this function's requirements.
        unsafe { Self::slot(raw).write(data) }
    }

    /// # Safety
    ///
    /// `raw` must have been given its data, which must not be taken during `'a`.
    pub(crate) unsafe fn get<'a>(raw: *mut Raw) -> &'a T {
        // SAFETY: By this function's requirements.
        unsafe { &*Self::slot(raw) }
    }

    /// # Safety
    ///
    /// `raw` must have been given its data, which must not be used again.
    pub(crate) unsafe fn take(raw: *mut Raw) -> T {
        // SAFETY: By this function's requirements.
        unsafe { Self::slot(raw).read() }
    }
}

/// What follows a `struct ib_device`.
pub(crate) struct DeviceData<D> {
    pub(crate) driver: Arc<D>,
    pub(crate) attr: crate::DeviceAttr,
    pub(crate) quotas: Quotas,
    pub(crate) regions: crate::mr::Regions,
    pub(crate) counters: crate::stats::Names,
}

pub(crate) type DeviceObject<D> = Object<bindings::ib_device, Arc<DeviceData<D>>>;

/// The data of the device that ib_core has called an operation of.
///
/// # Safety
///
/// `raw` must be the device of a [`Registration<D>`](crate::Registration), and `'a` must end with
/// the operation.
pub(crate) unsafe fn device<'a, D: Driver>(
    raw: *mut bindings::ib_device,
) -> &'a Arc<DeviceData<D>> {
    // SAFETY: The data is there from before the registration until ib_core has stopped calling.
    unsafe { DeviceObject::<D>::get(raw) }
}

/// How many objects of each kind exist.
#[derive(Default)]
pub(crate) struct Quotas {
    pub(crate) pds: Quota,
    pub(crate) ahs: Quota,
    pub(crate) cqs: Quota,
    pub(crate) srqs: Quota,
}

pub(crate) struct Quota(Atomic<u32>);

impl Default for Quota {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Quota {
    /// Has `create` make one more, unless there are `limit` already.
    pub(crate) fn take<T>(&self, limit: u32, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let created = if self.0.fetch_add(1, Relaxed) < limit {
            create()
        } else {
            Err(ENOMEM)
        };
        created.inspect_err(|_| self.give_back())
    }

    pub(crate) fn give_back(&self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
