// SPDX-License-Identifier: GPL-2.0

//! MSI-X vectors with their handlers.
//!
//! The constructors in [`kernel::irq`] are unsafe, because a handler that borrows must not be
//! leaked. These handlers own what they use.

use crate::{bindings, pci::raw};
use kernel::{
    device::Bound,
    error::to_result,
    irq::ThreadedHandler,
    pci::{self, IrqType, IrqTypes, IrqVectorRegistration},
    prelude::*,
    str::CString,
};

/// # Invariants
///
/// `handler` is registered for `irq` under `_name`, with its own address as the cookie.
struct Line<H> {
    irq: c_uint,
    handler: Pin<KBox<H>>,
    _name: CString,
}

impl<H> Drop for Line<H> {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant. This waits for the handler to finish.
        unsafe {
            bindings::free_irq(
                self.irq,
                core::ptr::from_ref(&*self.handler).cast_mut().cast(),
            )
        };
    }
}

/// # Safety
///
/// `handler` must point to a live `H`.
unsafe extern "C" fn hard<H: ThreadedHandler>(
    _irq: c_int,
    handler: *mut c_void,
) -> bindings::irqreturn_t {
    // SAFETY: By this function's requirements.
    bindings::irqreturn_t(unsafe { &*handler.cast::<H>() }.handle() as c_uint)
}

/// # Safety
///
/// `handler` must point to a live `H`.
unsafe extern "C" fn thread<H: ThreadedHandler>(
    _irq: c_int,
    handler: *mut c_void,
) -> bindings::irqreturn_t {
    // SAFETY: By this function's requirements.
    bindings::irqreturn_t(unsafe { &*handler.cast::<H>() }.handle_threaded() as c_uint)
}

/// A device's MSI-X vectors, each with a handler.
pub struct Vectors<'bound, H> {
    // The handlers go before their vectors.
    _lines: KVec<Line<H>>,
    _vectors: IrqVectorRegistration<'bound>,
}

impl<'bound, H: ThreadedHandler + Send + 'static> Vectors<'bound, H> {
    /// Sets up `count` vectors. `handler` gives each its name in `/proc/interrupts` and its handler.
    pub fn new(
        device: &'bound pci::Device<Bound>,
        count: u32,
        mut handler: impl FnMut(usize) -> Result<(CString, H)>,
    ) -> Result<Self> {
        let vectors =
            device.alloc_irq_vectors(count, count, IrqTypes::default().with(IrqType::MsiX))?;
        let mut lines = KVec::new();
        for index in 0..count {
            // SAFETY: The device is valid.
            let irq = c_uint::try_from(unsafe { bindings::pci_irq_vector(raw(device), index) })?;
            let (name, handler) = handler(index as usize)?;
            let handler = KBox::pin(handler, GFP_KERNEL)?;
            let cookie = core::ptr::from_ref(&*handler).cast_mut().cast();
            // SAFETY: The handler and the name are on the heap, where the `Line` keeps them until
            // it has freed the interrupt, or for ever if it is leaked.
            to_result(unsafe {
                bindings::request_threaded_irq(
                    irq,
                    Some(hard::<H>),
                    Some(thread::<H>),
                    0,
                    name.as_char_ptr(),
                    cookie,
                )
            })?;
            lines.push(
                Line {
                    irq,
                    handler,
                    _name: name,
                },
                GFP_KERNEL,
            )?;
        }
        Ok(Self {
            _lines: lines,
            _vectors: vectors,
        })
    }
}
