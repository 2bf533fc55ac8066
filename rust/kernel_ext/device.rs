// SPDX-License-Identifier: GPL-2.0

//! `Device::as_raw`, which the `kernel` crate keeps to itself.

use kernel::{bindings, device::Device};

/// The C structure behind `device`.
pub fn raw_device(device: &Device) -> *mut bindings::device {
    // `Device` is a transparent wrapper of `Opaque<device>`.
    core::ptr::from_ref(device).cast_mut().cast()
}
