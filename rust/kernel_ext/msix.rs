// SPDX-License-Identifier: GPL-2.0

//! MSI-X vectors with their handlers.
//!
//! [`kernel::irq`] has no safe constructor, because a registration must not be leaked, and takes
//! only static names. Here devres frees what is leaked, and a name can hold the device's address.

use crate::{bindings, device::raw_device};
use core::mem;
use kernel::{
    device::Bound,
    devres::Devres,
    irq::{Flags, IrqRequest, ThreadedHandler, ThreadedRegistration},
    pci::{self, IrqType, IrqTypes, IrqVectorRegistration},
    prelude::*,
    str::CString,
};

/// # Invariants
///
/// This is dropped while the device is still bound. The `'static` in a field stands for the life of
/// the fields after it.
struct Requested<H: ThreadedHandler + 'static> {
    handlers: KVec<Pin<KBox<ThreadedRegistration<'static, H>>>>,
    names: KVec<CString>,
    vectors: IrqVectorRegistration<'static>,
}

/// What [`Vectors::new`] needs to know of a vector.
pub struct Vector<H> {
    /// Its name in `/proc/interrupts`.
    pub name: CString,
    /// Its handler.
    pub handler: H,
    /// Which of the online CPUs it starts on, counted round and round from those of the device's NUMA
    /// node. With `None`, the kernel chooses.
    pub spread: Option<usize>,
}

/// A device's MSI-X vectors, each with a threaded handler.
///
/// They are freed, after the handlers have finished, when this is dropped or the device is unbound,
/// whichever comes first.
///
/// # Examples
///
/// ```
/// use kernel::{device::Bound, irq::{IrqReturn, ThreadedHandler}, pci, prelude::*, str::CString};
/// use kernel_ext::msix::{Vector, Vectors};
///
/// struct Queue(usize);
///
/// impl ThreadedHandler for Queue {
///     fn handle_threaded(&self) -> IrqReturn {
///         IrqReturn::Handled
///     }
/// }
///
/// fn request(pdev: &pci::Device<Bound>) -> Result<Vectors<Queue>> {
///     Vectors::new(pdev, 4, |index| {
///         let name = CString::try_from_fmt(fmt!("queue{index}"))?;
///         Ok(Vector { name, handler: Queue(index), spread: Some(index) })
///     })
/// }
/// ```
pub struct Vectors<H: ThreadedHandler + Send + 'static> {
    _requested: Devres<Requested<H>>,
}

impl<H: ThreadedHandler + Send> Vectors<H> {
    /// Sets up `count` vectors, each as `describe` says.
    pub fn new(
        device: &pci::Device<Bound>,
        count: u32,
        mut describe: impl FnMut(usize) -> Result<Vector<H>>,
    ) -> Result<Self> {
        let vectors =
            device.alloc_irq_vectors(count, count, IrqTypes::default().with(IrqType::MsiX))?;
        // INVARIANT: A failure below drops this. After that, `Devres` does by the unbind.
        let mut requested = Requested {
            handlers: KVec::new(),
            names: KVec::new(),
            // SAFETY: Only the lifetime changes, and by the invariant the device stays bound.
            vectors: unsafe {
                mem::transmute::<IrqVectorRegistration<'_>, IrqVectorRegistration<'static>>(vectors)
            },
        };

        for index in 0..requested.vectors.len() {
            let Vector {
                name,
                handler,
                spread,
            } = describe(index)?;
            requested.names.push(name, GFP_KERNEL)?;
            let name: &CStr = requested.names.last().ok_or(ENOMEM)?;
            let request = IrqRequest::from(requested.vectors.index(index)?);
            let irq = request.irq();
            // SAFETY: The name's bytes are on the heap, and a request holds no reference. Both are
            // used only by the registration, which is dropped before `names` and `vectors`.
            let (name, request) = unsafe {
                (
                    &*core::ptr::from_ref(name),
                    mem::transmute::<IrqRequest<'_>, IrqRequest<'static>>(request),
                )
            };
            let handler = Ok::<_, Error>(handler);
            // SAFETY: By the invariant, the registration is dropped.
            let init =
                unsafe { ThreadedRegistration::new(request, Flags::TRIGGER_NONE, name, handler) };
            requested
                .handlers
                .push(KBox::pin_init(init, GFP_KERNEL)?, GFP_KERNEL)?;
            if let Some(nth) = spread {
                // SAFETY: The device is valid. A vector that cannot be moved works where it is, so
                // the result does not matter.
                unsafe {
                    bindings::kernel_ext_spread_irq(irq, nth as u32, raw_device(device.as_ref()))
                };
            }
        }
        Ok(Self {
            _requested: Devres::new(device.as_ref(), requested)?,
        })
    }
}
