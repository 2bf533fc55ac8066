// SPDX-License-Identifier: GPL-2.0

//! The operations by which ib_core makes and frees memory regions.

use super::{Domain, Entry, Pages, Regions};
use crate::{bindings, object::device, Driver};
use core::{mem, ptr};
use kernel::{
    error::{from_err_ptr, from_result},
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
};
use rhfi_verbs::{Access, Key, Paging, Region};

/// The most pages of a fast region.
pub(crate) const MAX_FAST_PAGES: u32 = 1 << 12;

/// A process's pinned pages.
struct Umem(*mut bindings::ib_umem);

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: This owns the pages, and no region lists them any more.
        unsafe { bindings::ib_umem_release(self.0) }
    }
}

/// ib_core's structure, and what follows it.
#[repr(C)]
#[derive(Default)]
struct Mr {
    raw: bindings::ib_mr,
    /// Its place in the table. The owner may change the keys in `raw`.
    key: Key,
    umem: Option<Umem>,
    /// The list of pages while `ib_sg_to_pages` adds to it.
    listing: KVVec<usize>,
}

impl Mr {
    /// Enters the region in the table and gives it to ib_core.
    fn publish(
        mut this: KBox<Self>,
        regions: &Regions,
        entry: Entry,
    ) -> Result<*mut bindings::ib_mr> {
        this.key = regions.insert(entry)?;
        (this.raw.lkey, this.raw.rkey) = (this.key.0, this.key.0);
        Ok(KBox::into_raw(this).cast())
    }
}

pub(crate) fn fill_ops<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma::<D>);
    ops.reg_user_mr = Some(register_user::<D>);
    ops.alloc_mr = Some(alloc_fast::<D>);
    ops.map_mr_sg = Some(map_fast::<D>);
    ops.dereg_mr = Some(deregister::<D>);
}

fn to_pointer(make: impl FnOnce() -> Result<*mut bindings::ib_mr>) -> *mut bindings::ib_mr {
    make().unwrap_or_else(Error::to_ptr)
}

/// # Safety
///
/// `raw` must be that of an [`Mr`] whose `listing` nothing else is using.
unsafe extern "C" fn add_page(raw: *mut bindings::ib_mr, page: u64) -> c_int {
    // SAFETY: By this function's requirements.
    let listing = unsafe { &mut (*raw.cast::<Mr>()).listing };
    // The device has no DMA device, so its DMA addresses are kernel addresses.
    listing
        .push_within_capacity(page as usize)
        .map_or(ENOMEM.to_errno(), |()| 0)
}

/// # Safety
///
/// Must be called by ib_core as the `get_dma_mr` of a device of `D`.
unsafe extern "C" fn get_dma<D: Driver>(
    pd: *mut bindings::ib_pd,
    access: c_int,
) -> *mut bindings::ib_mr {
    // SAFETY: By this function's requirements, which also mean that the client is the kernel.
    let device = unsafe { device::<D>((*pd).device) };
    let entry = Entry::kernel(Domain::new(pd, true), Access::from_raw(access as u32));
    to_pointer(|| {
        Mr::publish(
            KBox::new(Mr::default(), GFP_KERNEL)?,
            &device.regions,
            entry,
        )
    })
}

/// # Safety
///
/// Must be called by ib_core as the `reg_user_mr` of a device of `D`.
unsafe extern "C" fn register_user<D: Driver>(
    pd: *mut bindings::ib_pd,
    address: u64,
    len: u64,
    start: u64,
    access: c_int,
    handle: *mut bindings::ib_dmah,
    _udata: *mut bindings::ib_udata,
) -> *mut bindings::ib_mr {
    // SAFETY: By this function's requirements.
    let (raw_device, device) = unsafe { ((*pd).device, device::<D>((*pd).device)) };
    to_pointer(|| {
        if !handle.is_null() {
            return Err(EOPNOTSUPP);
        }
        start
            .checked_add(len.checked_sub(1).ok_or(EINVAL)?)
            .ok_or(EINVAL)?;
        let mut mr = KBox::new(Mr::default(), GFP_KERNEL)?;
        // SAFETY: This runs in the process that the address is of. Pages that may be written are
        // pinned for that.
        let umem = from_err_ptr(unsafe {
            bindings::rdma_rs_umem_get(raw_device, address.try_into()?, len.try_into()?, access)
        })?;
        mr.umem = Some(Umem(umem));

        let paging = Paging {
            shift: PAGE_SHIFT as u32,
            first_offset: address.rem_euclid(PAGE_SIZE as u64),
        };
        let pages = usize::try_from(paging.first_offset.saturating_add(len))?.div_ceil(PAGE_SIZE);
        (mr.listing, mr.raw.page_size) =
            (KVVec::with_capacity(pages, GFP_KERNEL)?, PAGE_SIZE as u32);
        // SAFETY: The list is that of `umem`, and `mr` is not shared yet.
        unsafe {
            let list = &(*umem).sgt_append.sgt;
            bindings::ib_sg_to_pages(
                (&raw mut *mr).cast(),
                list.sgl,
                list.nents.try_into()?,
                ptr::null_mut(),
                Some(add_page),
            );
        }
        if mr.listing.len() != pages {
            return Err(EFAULT);
        }

        (mr.raw.iova, mr.raw.length) = (start, len);
        let (domain, access) = (Domain::new(pd, false).id, Access::from_raw(access as u32));
        let region = Region {
            key: Key::default(),
            domain,
            access,
            start,
            len,
        };
        let pages = Pages::Pinned(mem::take(&mut mr.listing));
        Mr::publish(
            mr,
            &device.regions,
            Entry {
                valid: true,
                region,
                paging,
                pages,
            },
        )
    })
}

/// # Safety
///
/// Must be called by ib_core as the `alloc_mr` of a device of `D`.
unsafe extern "C" fn alloc_fast<D: Driver>(
    pd: *mut bindings::ib_pd,
    kind: bindings::ib_mr_type,
    pages: u32,
) -> *mut bindings::ib_mr {
    // SAFETY: By this function's requirements.
    let device = unsafe { device::<D>((*pd).device) };
    to_pointer(|| {
        if kind != bindings::IB_MR_TYPE_MEM_REG || pages > MAX_FAST_PAGES {
            return Err(EINVAL);
        }
        let entry = Entry {
            valid: false,
            region: Region {
                domain: Domain::new(pd, true).id,
                ..Region::default()
            },
            paging: Paging::default(),
            pages: Pages::Fast(KVVec::with_capacity(pages as usize, GFP_KERNEL)?),
        };
        Mr::publish(
            KBox::new(Mr::default(), GFP_KERNEL)?,
            &device.regions,
            entry,
        )
    })
}

/// Gives a fast region other pages. It is invalid until a request registers it.
///
/// # Safety
///
/// Must be called by ib_core as the `map_mr_sg` of a device of `D`.
unsafe extern "C" fn map_fast<D: Driver>(
    raw: *mut bindings::ib_mr,
    list: *mut bindings::scatterlist,
    count: c_int,
    offset: *mut c_uint,
) -> c_int {
    let mr = raw.cast::<Mr>();
    // SAFETY: By this function's requirements.
    let (device, key, page_size) =
        unsafe { (device::<D>((*raw).device), (*mr).key, (*raw).page_size) };
    from_result(|| {
        let mapped = device.regions.with(key, |entry| {
            let (Pages::Fast(pages), true) = (&mut entry.pages, page_size as usize == PAGE_SIZE)
            else {
                return Err(rhfi_verbs::Denied);
            };
            entry.valid = false;
            pages.clear();
            // SAFETY: The arguments are the caller's, and the entry's lock guards `listing`.
            let (mapped, start, len) = unsafe {
                mem::swap(pages, &mut (*mr).listing);
                let mapped = bindings::ib_sg_to_pages(raw, list, count, offset, Some(add_page));
                mem::swap(pages, &mut (*mr).listing);
                (mapped, (*raw).iova, (*raw).length)
            };
            entry.paging = Paging {
                shift: PAGE_SHIFT as u32,
                first_offset: start.rem_euclid(PAGE_SIZE as u64),
            };
            entry.region.len = len;
            Ok(mapped)
        });
        mapped.map_err(|_| EINVAL)
    })
}

/// # Safety
///
/// Must be called by ib_core as the `dereg_mr` of a device of `D`.
unsafe extern "C" fn deregister<D: Driver>(
    raw: *mut bindings::ib_mr,
    _udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: By this function's requirements. The region came from `publish`.
    let (device, mr) = unsafe { (device::<D>((*raw).device), KBox::from_raw(raw.cast::<Mr>())) };
    device.regions.remove(mr.key);
    device.driver.fence();
    0
}
