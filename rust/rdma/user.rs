// SPDX-License-Identifier: GPL-2.0

//! The private data of a process's command.

use crate::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    error::to_result,
    prelude::*,
    uaccess::{UserPtr, UserSlice},
};

/// # Invariants
///
/// The pointer is to the `udata` of a command that lasts for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct User<'a>(NonNull<bindings::ib_udata>, PhantomData<&'a ()>);

impl User<'_> {
    /// Returns `None` for a kernel client.
    ///
    /// # Safety
    ///
    /// `raw` must be what ib_core has passed to an operation, which the result must not outlive.
    pub(crate) unsafe fn new(raw: *mut bindings::ib_udata) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, PhantomData))
    }

    pub(crate) fn context(self) -> *mut bindings::ib_ucontext {
        // SAFETY: By the type's invariant.
        unsafe { bindings::rdma_rs_udata_context(self.0.as_ptr()) }
    }

    fn raw(&self) -> &bindings::ib_udata {
        // SAFETY: By the type's invariant.
        unsafe { self.0.as_ref() }
    }

    /// Answers with `offset`. A provider that has no room for it would not map its queues.
    pub(crate) fn respond(self, offset: u64) -> Result {
        if self.raw().outlen < size_of_val(&offset) {
            return Err(EINVAL);
        }
        let answer = (&raw const offset).cast();
        // SAFETY: By the type's invariant, and the length is that of the answer.
        to_result(unsafe {
            bindings::_ib_respond_udata(self.0.as_ptr(), answer, size_of_val(&offset))
        })
    }

    /// Answers with `offset` at the address that the command holds.
    pub(crate) fn respond_indirectly(self, offset: u64) -> Result {
        let command = UserSlice::new(
            UserPtr::from_ptr(self.raw().inbuf.cast_mut()),
            self.raw().inlen,
        );
        let address = UserPtr::from_addr(command.reader().read::<u64>()?.try_into()?);
        UserSlice::new(address, size_of_val(&offset))
            .writer()
            .write(&offset)
    }
}
