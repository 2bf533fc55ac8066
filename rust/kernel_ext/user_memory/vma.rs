// SPDX-License-Identifier: GPL-2.0

//! The VMAs of a [`UserMemory`](super::UserMemory): their faults, and their revocation.
//!
//! A page enters a page table only in a fault, by its number and without a reference. So nothing
//! can pin it, and once it has been taken out of all page tables it can be freed.

use super::{backing::Backing, Shared};
use crate::{bindings, pci::Caching};
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    mm::virt::{flags, VmaNew},
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc,
    types::ForeignOwnable,
};

/// An address space, and the page of it at which the memory starts.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    space: *mut bindings::address_space,
    first_page: usize,
}

// SAFETY: Any thread may unmap a range of an address space.
unsafe impl Send for Place {}
// SAFETY: A shared reference gives only the numbers.
unsafe impl Sync for Place {}

/// Where a memory is mapped.
///
/// # Invariants
///
/// Each place is listed with the number of its [`View`]s, which is not zero. Their VMAs keep the
/// file, and so the address space, alive.
#[derive(Default)]
pub(super) struct Places(KVec<(Place, usize)>);

impl Places {
    fn add(&mut self, place: Place) -> Result {
        match self.0.iter_mut().find(|(listed, _)| *listed == place) {
            Some((_, views)) => *views = views.checked_add(1).ok_or(ENOMEM)?,
            None => self.0.push((place, 1), GFP_KERNEL_ACCOUNT)?,
        }
        Ok(())
    }

    fn remove(&mut self, place: Place) {
        self.0.retain(|(listed, views)| {
            *views = views.saturating_sub((*listed == place).into());
            *views > 0
        });
    }

    /// Takes the `len` bytes of the memory out of every page table. Whatever else is mapped at the
    /// same place comes back with its next fault.
    pub(super) fn unmap(&self, len: usize) {
        const EVEN_COWS: c_int = 1;
        for (place, _) in self.0.iter() {
            let start = place.first_page.wrapping_mul(PAGE_SIZE);
            // SAFETY: By the type's invariant, the address space is alive.
            unsafe {
                bindings::unmap_mapping_range(place.space, start as i64, len as i64, EVEN_COWS)
            };
        }
    }
}

/// What one call of `mmap` has made. Each VMA that has come of it has a reference as its private data.
struct View {
    shared: Arc<Shared>,
    place: Place,
}

impl Drop for View {
    fn drop(&mut self) {
        if let Some(places) = &mut *self.shared.places.lock() {
            places.remove(self.place);
        }
    }
}

impl View {
    const OPERATIONS: &bindings::vm_operations_struct = &bindings::vm_operations_struct {
        open: Some(Self::open),
        close: Some(Self::close),
        fault: Some(Self::fault),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// Must be called as this operation of a VMA that [`Mapping::install`] has set up.
    unsafe extern "C" fn open(vma: *mut bindings::vm_area_struct) {
        // SAFETY: The VMA is a copy of one that still has its reference.
        let view = unsafe { Arc::<Self>::borrow((*vma).vm_private_data) };
        Arc::<Self>::from(view).into_foreign();
    }

    /// # Safety
    ///
    /// As for [`Self::open`].
    unsafe extern "C" fn close(vma: *mut bindings::vm_area_struct) {
        // SAFETY: The VMA has a reference, and is not used again. It lets go of its file only later.
        drop(unsafe { Arc::<Self>::from_foreign((*vma).vm_private_data) });
    }

    /// # Safety
    ///
    /// As for [`Self::open`].
    unsafe extern "C" fn fault(fault: *mut bindings::vm_fault) -> bindings::vm_fault_t {
        // SAFETY: The fault and its VMA, which has a reference, are valid during this call.
        let (view, vma, page, address) = unsafe {
            let at = &(*fault).__bindgen_anon_1;
            let view = Arc::<Self>::borrow((*at.vma).vm_private_data);
            (view, at.vma, at.pgoff, at.address)
        };
        let shared = &view.shared;
        let places = shared.places.lock();
        let pfn = page
            .checked_sub(view.place.first_page)
            .and_then(|page| page.checked_mul(PAGE_SIZE))
            .filter(|&offset| offset < shared.len && places.is_some())
            // SAFETY: By the invariant of `Shared`, the backing has `len` bytes.
            .and_then(|offset| unsafe { shared.backing.lock().as_ref()?.pfn(offset) });
        match pfn {
            // SAFETY: The VMA is a shared one of page frame numbers. The lock holds off the
            // revocation, which takes the page out again before it is freed.
            Some(pfn) => unsafe { bindings::vmf_insert_pfn(vma, address, pfn) },
            None => bindings::vm_fault_reason_VM_FAULT_SIGBUS,
        }
    }
}

/// Leave for a process to map a [`UserMemory`](super::UserMemory), shared and as a whole.
pub struct Mapping {
    pub(super) shared: Arc<Shared>,
    pub(super) writable: bool,
}

impl Mapping {
    /// Makes `vma` show the memory.
    ///
    /// # Safety
    ///
    /// `vma` must be that of a call of a file's `mmap`, which has not changed it and returns this
    /// result. The file must keep this module loaded.
    pub(crate) unsafe fn install(self, vma: &VmaNew) -> Result {
        let Self { shared, writable } = self;
        if vma.flags() & flags::SHARED == 0 || vma.end().wrapping_sub(vma.start()) != shared.len {
            return Err(EINVAL);
        }
        if vma.executable() || (vma.writable() && !writable) {
            return Err(EPERM);
        }
        vma.try_clear_mayexec()?;
        if !writable {
            vma.try_clear_maywrite()?;
        }
        let caching = match shared.backing.lock().as_ref().ok_or(ENODEV)? {
            Backing::Io { caching, .. } => Some(*caching),
            _ => None,
        };

        let raw = vma.as_ptr();
        // SAFETY: By this function's requirements, the VMA is valid and has a file.
        let place = unsafe {
            Place {
                space: (*(*raw).vm_file).f_mapping,
                first_page: (*raw).vm_pgoff,
            }
        };
        let room = kernel::sync::UniqueArc::new_uninit(GFP_KERNEL_ACCOUNT)?;
        // INVARIANT: Nothing fails from here on, so the view is made and the VMA gets it.
        Option::as_mut(&mut shared.places.lock())
            .ok_or(ENODEV)?
            .add(place)?;
        let view = Arc::from(room.write(View { shared, place }));
        // SAFETY: The VMA is still being set up. The operations suit its private data.
        unsafe {
            bindings::kernel_ext_vma_map_pfns(
                raw,
                matches!(caching, Some(Caching::Uncached)),
                matches!(caching, Some(Caching::WriteCombining)),
            );
            (*raw).vm_private_data = view.into_foreign();
            (*raw).vm_ops = View::OPERATIONS;
        }
        Ok(())
    }
}
