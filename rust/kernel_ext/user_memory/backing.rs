// SPDX-License-Identifier: GPL-2.0

//! What is behind a [`UserMemory`](super::UserMemory).

use crate::{
    bindings,
    device::raw_device,
    pci::{Caching, Function},
};
use kernel::{
    device::{Bound, Device},
    dma::DmaAddress,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, Arc},
};

/// Contiguous pages that a device and the CPU share, with no need for a sync.
///
/// [`kernel::dma::Coherent`] does not tell its pages, and can be mapped only as a whole VMA.
///
/// # Invariants
///
/// This owns `len` bytes at `page` and their mapping at `address`, and is dropped while `device`
/// is bound.
pub(super) struct DmaPages {
    device: ARef<Device>,
    page: *mut bindings::page,
    len: usize,
    pub(super) address: DmaAddress,
}

impl DmaPages {
    /// Allocates `len` bytes of zeros.
    ///
    /// # Safety
    ///
    /// The result must be dropped while `device` is still bound.
    pub(super) unsafe fn new(device: &Device<Bound>, len: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: The device is bound.
        let page =
            unsafe { bindings::kernel_ext_alloc_dma_pages(raw_device(device), len, &mut address) };
        if page.is_null() {
            return Err(ENOMEM);
        }
        // INVARIANT: By this function's requirements.
        Ok(Self {
            device: device.into(),
            page,
            len,
            address,
        })
    }
}

impl Drop for DmaPages {
    fn drop(&mut self) {
        let device = raw_device(&self.device);
        // SAFETY: By the type's invariant.
        unsafe { bindings::kernel_ext_free_dma_pages(device, self.len, self.page, self.address) }
    }
}

/// # Invariants
///
/// This owns an allocation of `vmalloc` at that address.
pub(super) struct VirtualPages(*mut c_void);

impl VirtualPages {
    /// Allocates `len` bytes of zeros.
    pub(super) fn new(len: usize) -> Result<Self> {
        // SAFETY: The call has no requirements.
        let start = unsafe { bindings::kernel_ext_vzalloc_accounted(len) };
        // INVARIANT: It has just been allocated.
        (!start.is_null()).then(|| Self(start)).ok_or(ENOMEM)
    }
}

impl Drop for VirtualPages {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe { bindings::vfree(self.0) }
    }
}

pub(super) enum Backing {
    /// Buffers of one size.
    Dma(KVec<DmaPages>),
    Virtual(VirtualPages),
    /// A part of a BAR that the function has reserved.
    Io {
        first_pfn: usize,
        caching: Caching,
        _function: Arc<Function>,
    },
}

// SAFETY: Any thread may free the memory.
unsafe impl Send for Backing {}

impl Backing {
    /// The buffer that holds byte `offset`, and that byte's offset in it.
    fn dma_buffer(buffers: &[DmaPages], offset: usize) -> Option<(&DmaPages, usize)> {
        let len = buffers.first()?.len;
        Some((
            buffers.get(offset.checked_div(len)?)?,
            offset.checked_rem(len)?,
        ))
    }

    /// The CPU's address of byte `offset`, unless that is in a BAR.
    ///
    /// # Safety
    ///
    /// The backing must have more than `offset` bytes.
    pub(super) unsafe fn address(&self, offset: usize) -> Option<*mut u8> {
        let (start, offset) = match self {
            Self::Dma(buffers) => {
                let (buffer, offset) = Self::dma_buffer(buffers, offset)?;
                // SAFETY: By the invariant of `DmaPages`, which are never high memory.
                let start = unsafe { bindings::kernel_ext_page_address(buffer.page) };
                (start, offset)
            }
            Self::Virtual(pages) => (pages.0, offset),
            Self::Io { .. } => return None,
        };
        Some(start.cast::<u8>().wrapping_add(offset))
    }

    /// The page frame number of byte `offset`.
    ///
    /// # Safety
    ///
    /// The backing must have more than `offset` bytes.
    pub(super) unsafe fn pfn(&self, offset: usize) -> Option<usize> {
        let (first, offset) = match self {
            Self::Dma(buffers) => {
                let (buffer, offset) = Self::dma_buffer(buffers, offset)?;
                // SAFETY: By the invariant of `DmaPages`.
                let first = unsafe { bindings::kernel_ext_page_to_pfn(buffer.page) };
                (first, offset)
            }
            Self::Virtual(pages) => {
                let address = pages.0.wrapping_byte_add(offset);
                // SAFETY: By this function's requirements, the address is within the allocation.
                (unsafe { bindings::vmalloc_to_pfn(address) }, 0)
            }
            Self::Io { first_pfn, .. } => (*first_pfn, offset),
        };
        first.checked_add(offset / PAGE_SIZE)
    }
}
