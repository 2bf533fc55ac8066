// SPDX-License-Identifier: GPL-2.0

//! The rings that a process maps, as `include/uapi/rdma/rvt-abi.h` lays them out.
//!
//! The process can rewrite all of a ring at any moment. Each word is therefore read once, and the
//! two indices are checked each time that they are read.

use crate::{bindings, user::User};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    error::{from_result, to_result},
    page::PAGE_SHIFT,
    prelude::*,
    sync::atomic::{Acquire, Atomic, Release},
};
use rhfi_verbs::Indices;

const WORD: usize = size_of::<u64>();

/// Memory from `vmalloc_user`, which this owns. Pages that are still mapped outlive it.
struct Memory(NonNull<u64>);

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: This owns the memory.
        unsafe { bindings::vfree(self.0.as_ptr().cast()) }
    }
}

/// What `mmap` finds by its offset.
#[repr(C)]
struct Offer {
    entry: bindings::rdma_user_mmap_entry,
    memory: Memory,
}

enum Owner {
    Kernel(#[expect(dead_code, reason = "it is here to be dropped")] Memory),
    /// An [`Offer`] in the process's table, which ib_core frees after its removal.
    Process(NonNull<bindings::rdma_user_mmap_entry>),
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Self::Process(entry) = self {
            // SAFETY: The entry is in its table, by the requirements of `MappedRing::new`.
            unsafe { bindings::rdma_user_mmap_entry_remove(entry.as_ptr()) }
        }
    }
}

/// An entry of a ring.
pub(crate) struct Entry<'a>(*mut [u64], PhantomData<&'a MappedRing>);

impl Entry<'_> {
    fn words(&self) -> impl Iterator<Item = *mut u64> + '_ {
        (0..self.0.len()).map(|index| self.0.cast::<u64>().wrapping_add(index))
    }

    pub(crate) fn read(&self) -> impl Iterator<Item = u64> + '_ {
        // SAFETY: The word is in the ring, which is borrowed.
        self.words().map(|word| unsafe { word.read_volatile() })
    }

    /// Writes as many of `values` as fit.
    pub(crate) fn write(&self, values: impl IntoIterator<Item = u64>) {
        for (word, value) in self.words().zip(values) {
            // SAFETY: The word is in the ring, which is borrowed.
            unsafe { word.write_volatile(value) };
        }
    }
}

/// A word with the head and the tail, and then the entries. Dropping it may sleep.
///
/// # Invariants
///
/// `owner` keeps `1 + slots * stride` words at `base` alive.
pub(crate) struct MappedRing {
    base: NonNull<u64>,
    slots: u32,
    stride: usize,
    owner: Owner,
}

// SAFETY: Neither the memory nor its entry belongs to a thread.
unsafe impl Send for MappedRing {}

impl MappedRing {
    /// A ring for `capacity` entries of `stride` words, which `user` can map.
    ///
    /// # Safety
    ///
    /// The ring must be dropped before the object that `user`'s command is about is gone.
    pub(crate) unsafe fn new(capacity: u32, stride: usize, user: Option<User<'_>>) -> Result<Self> {
        let slots = capacity.checked_add(1).ok_or(EINVAL)?;
        let len = stride
            .checked_mul(slots as usize)
            .and_then(|words| words.checked_add(1)?.checked_mul(WORD))
            .ok_or(EINVAL)?;
        // SAFETY: Any size may be asked for.
        let base = unsafe { bindings::rdma_rs_vmalloc_user(len) };
        let base = NonNull::new(base.cast()).ok_or(ENOMEM)?;
        let memory = Memory(base);
        let Some(user) = user else {
            return Ok(Self {
                base,
                slots,
                stride,
                owner: Owner::Kernel(memory),
            });
        };

        let offer = KBox::into_raw(KBox::new(
            Offer {
                entry: Default::default(),
                memory,
            },
            GFP_KERNEL,
        )?);
        // SAFETY: The entry is the first field of the offer, which stays until `free` is called.
        to_result(unsafe {
            bindings::rdma_user_mmap_entry_insert(user.context(), offer.cast(), len)
        })
        // SAFETY: ib_core has not taken the offer.
        .inspect_err(|_| unsafe { free(offer.cast()) })?;
        let owner = Owner::Process(NonNull::new(offer.cast()).ok_or(ENOMEM)?);
        Ok(Self {
            base,
            slots,
            stride,
            owner,
        })
    }

    /// What the process is to pass to `mmap`.
    pub(crate) fn offset(&self) -> u64 {
        match self.owner {
            Owner::Kernel(_) => 0,
            Owner::Process(entry) => {
                // SAFETY: The entry is in its table, and its place there does not change.
                (unsafe { (*entry.as_ptr()).start_pgoff } as u64) << PAGE_SHIFT
            }
        }
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.slots.saturating_sub(1)
    }

    /// The head, which the producer moves, and the tail.
    fn ends(&self) -> &[Atomic<u32>; 2] {
        // SAFETY: By the type's invariant the word is there, and the kernel has no other way to it.
        unsafe { self.base.cast().as_ref() }
    }

    fn indices(&self) -> Option<Indices> {
        let [head, tail] = self.ends();
        Indices::new(self.slots, head.load(Acquire), tail.load(Acquire))
    }

    fn entry(&self, slot: u32) -> Option<Entry<'_>> {
        let first = self
            .stride
            .checked_mul(slot as usize)?
            .checked_add(1)
            .filter(|_| slot < self.slots)?;
        let words = core::ptr::slice_from_raw_parts_mut(
            self.base.as_ptr().wrapping_add(first),
            self.stride,
        );
        Some(Entry(words, PhantomData))
    }

    /// The entries in use. A ring whose indices make no sense is both empty and full.
    pub(crate) fn len(&self) -> u32 {
        self.indices().map_or(0, Indices::used)
    }

    /// Adds an entry, or fails with `ENOMEM` as the verbs do.
    pub(crate) fn push(&mut self, words: impl IntoIterator<Item = u64>) -> Result {
        let (slot, next) = self.indices().and_then(Indices::produce).ok_or(ENOMEM)?;
        self.entry(slot).ok_or(ENOMEM)?.write(words);
        self.ends()[0].store(next, Release);
        Ok(())
    }

    /// Removes the oldest entry, after `read` has copied it.
    pub(crate) fn pop<T>(&mut self, read: impl FnOnce(Entry<'_>) -> T) -> Option<T> {
        let (slot, next) = self.indices()?.consume()?;
        let value = read(self.entry(slot)?);
        self.ends()[1].store(next, Release);
        Some(value)
    }

    pub(crate) fn clear(&mut self) {
        self.ends().iter().for_each(|end| end.store(0, Release));
    }

    /// Moves the entries to `other` and changes places with that, unless they do not fit.
    pub(crate) fn resize(&mut self, other: &mut Self) -> Result {
        let len = Some(self.len())
            .filter(|&len| len <= other.capacity())
            .ok_or(EINVAL)?;
        for _ in 0..len {
            self.pop(|entry| other.push(entry.read()));
        }
        core::mem::swap(self, other);
        Ok(())
    }
}

pub(crate) fn fill_ops(ops: &mut bindings::ib_device_ops) {
    ops.mmap = Some(mmap);
    ops.mmap_free = Some(free);
}

/// # Safety
///
/// Must be called by ib_core as the `mmap` of a device whose entries are all [`Offer`]s.
unsafe extern "C" fn mmap(
    context: *mut bindings::ib_ucontext,
    area: *mut bindings::vm_area_struct,
) -> c_int {
    from_result(|| {
        // SAFETY: By this function's requirements.
        let entry = NonNull::new(unsafe { bindings::rdma_user_mmap_entry_get(context, area) })
            .ok_or(EINVAL)?;
        // SAFETY: The reference that has just been taken keeps the offer alive until it is put.
        Ok(unsafe {
            let memory = (*entry.cast::<Offer>().as_ptr()).memory.0;
            let status = bindings::remap_vmalloc_range(area, memory.as_ptr().cast(), 0);
            bindings::rdma_user_mmap_entry_put(entry.as_ptr());
            status
        })
    })
}

/// # Safety
///
/// `entry` must be that of an [`Offer`] that nothing uses any more.
unsafe extern "C" fn free(entry: *mut bindings::rdma_user_mmap_entry) {
    // SAFETY: By this function's requirements, and the offer came from `into_raw`.
    drop(unsafe { KBox::from_raw(entry.cast::<Offer>()) });
}
