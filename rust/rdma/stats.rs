// SPDX-License-Identifier: GPL-2.0

//! The port's `hw_counters`.

use crate::{bindings, object::device, Driver, PORT};
use core::{ptr, slice};
use kernel::prelude::*;

/// [`Driver::COUNTERS`] as ib_core wants them.
pub(crate) struct Names(KVec<bindings::rdma_stat_desc>);

impl Names {
    pub(crate) fn new<D: Driver>() -> Result<Self> {
        let mut names = KVec::new();
        for name in D::COUNTERS {
            names.push(
                bindings::rdma_stat_desc {
                    name: name.as_char_ptr(),
                    ..Default::default()
                },
                GFP_KERNEL,
            )?;
        }
        Ok(Self(names))
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.alloc_hw_port_stats = Some(alloc::<D>);
    ops.get_hw_stats = Some(read::<D>);
}

/// # Safety
///
/// Must be called by ib_core as the `alloc_hw_port_stats` of a device of `D`.
unsafe extern "C" fn alloc<D: Driver>(
    raw: *mut bindings::ib_device,
    _port: u32,
) -> *mut bindings::rdma_hw_stats {
    /// ib_core may reuse the last values for this many milliseconds.
    const LIFESPAN: c_ulong = 0;

    // SAFETY: By this function's requirements.
    let names = &unsafe { device::<D>(raw) }.counters.0;
    c_int::try_from(names.len()).map_or(ptr::null_mut(), |count| {
        // SAFETY: The names stay until the device is unregistered, after which none is read.
        unsafe { bindings::rdma_alloc_hw_stats_struct(names.as_ptr(), count, LIFESPAN) }
    })
}

/// # Safety
///
/// Must be called by ib_core as the `get_hw_stats` of a device of `D`.
unsafe extern "C" fn read<D: Driver>(
    raw: *mut bindings::ib_device,
    stats: *mut bindings::rdma_hw_stats,
    port: u32,
    _index: c_int,
) -> c_int {
    if port != PORT {
        return EINVAL.to_errno();
    }
    // SAFETY: By this function's requirements, `stats` is from `alloc`, and the caller has it locked
    // or to itself.
    unsafe {
        let values = slice::from_raw_parts_mut((&raw mut (*stats).value).cast(), D::COUNTERS.len());
        device::<D>(raw).driver.read_counters(values);
        (*stats).num_counters
    }
}
