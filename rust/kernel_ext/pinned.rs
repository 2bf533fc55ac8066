// SPDX-License-Identifier: GPL-2.0

//! Pages of a process that are pinned for DMA, and their mappings for a device to write.
//!
//! The `kernel` crate cannot pin pages, and maps only whole scatterlists.

use crate::{
    bindings,
    device::raw_device,
    scope::{Held, Scope},
};
use core::ops::Range;
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    device::Device,
    dma::DmaAddress,
    error::to_result,
    mm::Mm,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// Pages that count in an address space's `VmPin`.
///
/// # Invariants
///
/// `pages` have been added to the count of `mm`, and this is to take them off.
struct Charge {
    mm: ARef<Mm>,
    pages: usize,
}

impl Charge {
    fn new(pages: usize) -> Result<Self> {
        let task = current!();
        let mm: &Mm = task.mm().ok_or(EFAULT)?;
        // SAFETY: `mm` is valid, and is that of the task whose limit counts.
        to_result(unsafe { bindings::kernel_ext_charge_pinned(mm.as_raw(), pages) })?;
        // INVARIANT: They have just been added.
        Ok(Self {
            mm: mm.into(),
            pages,
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe { bindings::kernel_ext_uncharge_pinned(self.mm.as_raw(), self.pages) }
    }
}

/// The pinned pages under a range of a process's addresses. Dropping this may sleep.
///
/// # Examples
///
/// ```
/// use kernel::{prelude::*, sync::Arc, uaccess::UserPtr};
/// use kernel_ext::{pinned::{DmaMapping, PinnedPages}, scope::Scope};
///
/// /// Lets a device write to the page at `address`, until the result is dropped.
/// fn lend(scope: &Scope, address: UserPtr) -> Result<DmaMapping> {
///     let pages = Arc::new(PinnedPages::for_writing(address, 1)?, GFP_KERNEL)?;
///     DmaMapping::new(scope, &pages, 0..1)
/// }
/// ```
///
/// # Invariants
///
/// This owns a pin of each of `pages`, which was taken for writing if `writable` is set.
pub struct PinnedPages {
    pages: KVVec<*mut bindings::page>,
    writable: bool,
    /// The range's place in the pages.
    bytes: Range<usize>,
    _charge: Charge,
}

// SAFETY: Any thread may drop a pin.
unsafe impl Send for PinnedPages {}
// SAFETY: A shared reference only reads the list of pages.
unsafe impl Sync for PinnedPages {}

impl PinnedPages {
    /// Pins `len` bytes at `start` in the current process, for a device to read.
    ///
    /// It fails with `EFAULT` unless they are mapped, and with `ENOMEM` if the process's pinned
    /// pages would exceed its `RLIMIT_MEMLOCK` and it lacks `CAP_IPC_LOCK`. It may wait for the
    /// process's page faults, and so without a bound.
    pub fn for_reading(start: UserPtr, len: usize) -> Result<Self> {
        Self::new(start, len, false)
    }

    /// The same for a device to write. The process must be able to write them too.
    pub fn for_writing(start: UserPtr, len: usize) -> Result<Self> {
        Self::new(start, len, true)
    }

    fn new(start: UserPtr, len: usize, writable: bool) -> Result<Self> {
        let start = start.as_const_ptr().addr();
        start.checked_add(len).ok_or(EFAULT)?;
        let offset = start % PAGE_SIZE;
        let bytes = offset..offset.saturating_add(len);
        let count = bytes.end.div_ceil(PAGE_SIZE);
        let _charge = Charge::new(count)?;
        // INVARIANT: There are no pages yet.
        let mut this = Self {
            pages: KVVec::with_capacity(count, GFP_KERNEL_ACCOUNT)?,
            writable,
            bytes,
            _charge,
        };
        while this.pages.len() < count {
            let done = this.pages.len();
            let left = count.saturating_sub(done);
            let address = (start & !(PAGE_SIZE - 1)).wrapping_add(done.wrapping_mul(PAGE_SIZE));
            let room = this.pages.spare_capacity_mut().as_mut_ptr().cast();
            // SAFETY: The vector has room for `left` more. The address is checked by the callee.
            let pinned = unsafe {
                bindings::kernel_ext_pin_pages(address, left.try_into()?, writable, room)
            };
            to_result(pinned)?;
            if pinned == 0 {
                return Err(EFAULT);
            }
            // SAFETY: That many, which are at most `left`, have been written.
            // INVARIANT: Each has been pinned as `writable` says.
            unsafe { this.pages.inc_len(pinned as usize) };
        }
        Ok(this)
    }

    /// The number of bytes that were asked for.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The page frame number of each page.
    pub fn pfns(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        // SAFETY: By the type's invariant, the page is valid.
        let pfn = |&page| unsafe { bindings::kernel_ext_page_to_pfn(page) };
        self.pages.iter().map(pfn)
    }

    /// Where byte `offset` of the range is in the kernel's direct map, and how many bytes of the
    /// range follow it in that page. They stay allocated while `self` lives.
    pub fn locate(&self, offset: usize) -> Option<(*const u8, usize)> {
        let at = self.bytes.clone().nth(offset)?;
        let (page, within) = (*self.pages.get(at / PAGE_SIZE)?, at % PAGE_SIZE);
        // SAFETY: By the type's invariant, the page is valid.
        let start = unsafe { bindings::kernel_ext_page_address(page) }.cast::<u8>();
        let len = PAGE_SIZE
            .saturating_sub(within)
            .min(self.bytes.end.saturating_sub(at));
        (!start.is_null()).then(|| (start.wrapping_add(within).cast_const(), len))
    }
}

impl Drop for PinnedPages {
    fn drop(&mut self) {
        let count = self.pages.len();
        // SAFETY: By the type's invariant.
        unsafe {
            bindings::unpin_user_pages_dirty_lock(self.pages.as_mut_ptr(), count, self.writable)
        }
    }
}

/// # Invariants
///
/// This owns a mapping of `len` bytes of `_pages` at `address`, and is dropped while `device` is bound.
struct Mapped {
    device: ARef<Device>,
    address: DmaAddress,
    len: usize,
    _pages: Arc<PinnedPages>,
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe {
            bindings::kernel_ext_unmap_pages(raw_device(&self.device), self.address, self.len)
        }
    }
}

/// Pinned pages that a device may write, until this is dropped or its scope ends.
///
/// The process sees what the device writes at once. Where that would take a bounce buffer, there is
/// no mapping. The driver must have stopped the device from writing before the mapping ends.
pub struct DmaMapping {
    address: DmaAddress,
    _held: Held,
}

impl DmaMapping {
    /// Maps the pages at the indices `run`, which must be physically contiguous and pinned for writing.
    pub fn new(scope: &Scope, pages: &Arc<PinnedPages>, run: Range<usize>) -> Result<Self> {
        let run = pages.pages.get(run).filter(|_| pages.writable);
        let (&first, len) = run
            .and_then(|run| Some((run.first()?, run.len().checked_mul(PAGE_SIZE)?)))
            .ok_or(EINVAL)?;
        // SAFETY: By the invariant of `PinnedPages`, the page is valid.
        let pfn = |&page| unsafe { bindings::kernel_ext_page_to_pfn(page) };
        let pfns = run.into_iter().flatten().map(pfn);
        if pfns.zip(pfn(&first)..usize::MAX).any(|(is, due)| is != due) {
            return Err(EINVAL);
        }
        let (_held, address) = scope.hold(|device| {
            let mut address = 0;
            // SAFETY: The device is bound, and `len` bytes from `first` on are pinned for writing.
            to_result(unsafe {
                bindings::kernel_ext_map_pages(raw_device(device), first, len, &mut address)
            })?;
            // INVARIANT: The mapping has just been made, and the scope drops this in time.
            let mapped = Mapped {
                device: device.into(),
                address,
                len,
                _pages: pages.clone(),
            };
            Ok((mapped, address))
        })?;
        Ok(Self { address, _held })
    }

    /// Where the device finds the first page.
    pub fn dma_address(&self) -> DmaAddress {
        self.address
    }
}
