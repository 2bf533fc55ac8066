// SPDX-License-Identifier: GPL-2.0

//! Messages that dynamic debug switches on, which the `kernel` crate's `dev_dbg!` does not reach.

use crate::{bindings, device::raw_device};
use core::fmt;
use kernel::device::Device;

/// Logs a line about `device`, as C's `dev_dbg()` does.
pub fn debug(device: &Device, message: fmt::Arguments<'_>) {
    // SAFETY: The device is valid. The helper takes `fmt::Arguments`.
    unsafe { bindings::kernel_ext_dbg(raw_device(device), (&raw const message).cast()) }
}
