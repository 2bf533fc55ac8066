// SPDX-License-Identifier: GPL-2.0

//! Memory and registers that processes map, and that can be taken from them at any time.
//!
//! [`kernel::mm::virt`] can insert only counted pages, has no fault handlers, and takes nothing back.

mod backing;
mod vma;

pub use vma::Mapping;

use crate::{
    bindings,
    pci::Window,
    scope::{Held, Scope},
};
use backing::{Backing, DmaPages, VirtualPages};
use core::ops::Range;
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    device::{Bound, Device},
    dma::DmaAddress,
    new_mutex, new_spinlock,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        barrier::{smp_mb, Full},
        Arc, Mutex, SpinLock,
    },
};
use vma::Places;

/// # Invariants
///
/// The backing has `len` bytes, which are whole pages. None of them is in a process's page table
/// unless `places` is `Some` and lists the place.
#[pin_data]
struct Shared {
    len: usize,
    /// A fault holds this while it allocates page tables.
    #[pin]
    places: Mutex<Option<Places>>,
    /// It has a lock of its own, so that a store waits for no process.
    #[pin]
    backing: SpinLock<Option<Backing>>,
}

/// Takes the memory from all processes and frees it, when it is dropped.
struct Revoker(Arc<Shared>);

impl Drop for Revoker {
    fn drop(&mut self) {
        let mut places = self.0.places.lock();
        if let Some(places) = places.take() {
            places.unmap(self.0.len);
        }
        let backing = self.0.backing.lock().take();
        drop(backing);
    }
}

/// Whole pages that processes may map.
///
/// When this is dropped or its scope ends, the pages are taken out of every process and freed. An
/// access then raises `SIGBUS`. A device must have been stopped from using them before that.
///
/// Memory starts as zeros, and is charged to the current task's memory cgroup. No method may be
/// called from an interrupt.
///
/// # Examples
///
/// ```
/// use kernel::{page::PAGE_SIZE, prelude::*};
/// use kernel_ext::{scope::Scope, user_memory::{Mapping, UserMemory}};
///
/// struct StatusPage(UserMemory);
///
/// impl StatusPage {
///     fn new(scope: &Scope) -> Result<Self> {
///         let page = UserMemory::new(scope, PAGE_SIZE)?;
///         page.store(0, 1)?;
///         Ok(Self(page))
///     }
///
///     /// For `FileOperations::mmap`.
///     fn mmap(&self) -> Mapping {
///         self.0.read_only()
///     }
/// }
/// ```
pub struct UserMemory {
    shared: Arc<Shared>,
    _held: Held,
}

fn whole_pages(len: usize) -> Result<usize> {
    (len > 0 && len % PAGE_SIZE == 0)
        .then_some(len)
        .ok_or(EINVAL)
}

impl UserMemory {
    /// # Safety
    ///
    /// The backing that `make` returns must have `len` bytes.
    unsafe fn with_backing(
        scope: &Scope,
        len: usize,
        make: impl FnOnce(&Device<Bound>) -> Result<Backing>,
    ) -> Result<Self> {
        let len = whole_pages(len)?;
        let (_held, shared) = scope.hold(|device| {
            let backing = make(device)?;
            // INVARIANT: By this function's requirements.
            let shared = pin_init!(Shared {
                len,
                places <- new_mutex!(Some(Places::default())),
                backing <- new_spinlock!(Some(backing)),
            });
            let shared = Arc::pin_init(shared, GFP_KERNEL_ACCOUNT)?;
            Ok((Revoker(shared.clone()), shared))
        })?;
        Ok(Self { shared, _held })
    }

    /// `len` bytes that only CPUs use.
    pub fn new(scope: &Scope, len: usize) -> Result<Self> {
        // SAFETY: That is how many are allocated.
        unsafe { Self::with_backing(scope, len, |_| VirtualPages::new(len).map(Backing::Virtual)) }
    }

    /// `count` buffers of `len` bytes each, which the scope's device may read and write.
    ///
    /// It fails where the device's DMA is not coherent, or would take a bounce buffer.
    pub fn for_dma(scope: &Scope, count: usize, len: usize) -> Result<Self> {
        let allocate = |device: &Device<Bound>| {
            let mut buffers = KVec::with_capacity(count, GFP_KERNEL_ACCOUNT)?;
            for _ in 0..count {
                // SAFETY: The buffer is dropped under the scope's lock: by a failure, or by the revoker.
                buffers.push(unsafe { DmaPages::new(device, len) }?, GFP_KERNEL_ACCOUNT)?;
            }
            Ok(Backing::Dma(buffers))
        };
        let total = whole_pages(len)?.checked_mul(count).ok_or(EINVAL)?;
        // SAFETY: That is how many the buffers have together.
        unsafe { Self::with_backing(scope, total, allocate) }
    }

    /// The registers at the offsets `range` of `window`, with the window's caching.
    pub fn of_window(scope: &Scope, window: &Window, range: Range<usize>) -> Result<Self> {
        let (len, (function, start, caching)) = (range.len(), window.locate(range)?);
        let first_pfn = (start % PAGE_SIZE == 0)
            .then_some(start / PAGE_SIZE)
            .ok_or(EINVAL)?;
        let backing = Backing::Io {
            first_pfn,
            caching,
            _function: function.clone(),
        };
        // SAFETY: `locate` has checked that the window has them.
        unsafe { Self::with_backing(scope, len, |_| Ok(backing)) }
    }

    /// Where the device finds the buffer `index` of [`Self::for_dma`].
    pub fn dma_address(&self, index: usize) -> Result<DmaAddress> {
        match self.shared.backing.lock().as_ref().ok_or(ENODEV)? {
            Backing::Dma(buffers) => Ok(buffers.get(index).ok_or(EINVAL)?.address),
            _ => Err(EINVAL),
        }
    }

    /// Passes `write` the address of byte `offset`. It and the rest of its page can be written until
    /// `write` returns, though processes and the device may be using them too.
    fn write_at(&self, offset: usize, write: impl FnOnce(*mut u8)) -> Result {
        (offset < self.shared.len).then_some(()).ok_or(EINVAL)?;
        let backing = self.shared.backing.lock();
        // SAFETY: By the invariant of `Shared`, the backing has `len` bytes.
        write(unsafe { backing.as_ref().ok_or(ENODEV)?.address(offset) }.ok_or(EINVAL)?);
        Ok(())
    }

    /// Writes the word at `offset`, which must be aligned. It shows whole, and after all that this
    /// thread has done so far. Registers are refused.
    pub fn store(&self, offset: usize, value: u64) -> Result {
        (offset.checked_rem(size_of::<u64>()) == Some(0))
            .then_some(())
            .ok_or(EINVAL)?;
        smp_mb(Full);
        // SAFETY: An aligned word is within its page.
        self.write_at(offset, |at| unsafe {
            at.cast::<u64>().write_volatile(value)
        })
    }

    /// Fills the memory with zeros. Registers are refused.
    pub fn zero(&self) -> Result {
        (0..self.shared.len)
            .step_by(PAGE_SIZE)
            .try_for_each(|offset| {
                // SAFETY: The address is that of a page. Only the kernel's own `memset` may meet bytes
                // that others use meanwhile.
                self.write_at(offset, |page| unsafe {
                    bindings::kernel_ext_zero_page(page.cast())
                })
            })
    }

    /// Lets a process read the memory. It cannot make that writable.
    pub fn read_only(&self) -> Mapping {
        Mapping {
            shared: self.shared.clone(),
            writable: false,
        }
    }

    /// Lets a process read and write the memory.
    pub fn writable(&self) -> Mapping {
        Mapping {
            writable: true,
            ..self.read_only()
        }
    }
}
