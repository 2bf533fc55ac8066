// SPDX-License-Identifier: GPL-2.0

//! The current task's credentials, as the initial user namespace sees them.
//!
//! [`kernel::task::Kuid`] gives a number only for the task's own namespace, where a user can choose it.

use crate::bindings;

/// The real user ID.
pub fn uid() -> u32 {
    kernel::current!().uid().into_raw().val
}

/// Whether the task has `CAP_SYS_ADMIN`.
pub fn is_admin() -> bool {
    // SAFETY: The call has no requirements.
    unsafe { bindings::kernel_ext_is_admin() }
}
