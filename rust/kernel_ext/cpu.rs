// SPDX-License-Identifier: GPL-2.0

//! The topology of the CPUs, which [`kernel::cpu`] does not show.

use crate::{bindings, device::raw_device};
use kernel::device::Device;

/// The number of cores that are online. The threads of a core count as one.
pub fn online_cores() -> usize {
    // SAFETY: The call has no requirements.
    unsafe { bindings::kernel_ext_online_cores() as usize }
}

/// The NUMA node that `device` is attached to, if it has one.
pub fn numa_node(device: &Device) -> Option<u32> {
    // SAFETY: The device is valid.
    unsafe { bindings::kernel_ext_numa_node(raw_device(device)) }
        .try_into()
        .ok()
}
