// SPDX-License-Identifier: GPL-2.0

//! How payload moves between the memory of WQEs and a device: by copy, or by DMA.

use crate::bindings;
use core::{cell::Cell, marker::PhantomData, ops::Range};
use kernel::{
    device::{Bound, Device},
    devres::Devres,
    dma::{Coherent, DmaAddress},
    prelude::*,
    sync::{
        aref::ARef,
        barrier::{smp_mb, Write},
    },
    transmute::FromBytes,
};
use kernel_ext::pinned::PinnedPages;

/// Bytes that can be copied, though a process or a device may be changing them.
///
/// # Examples
///
/// ```
/// use kernel::dma::Coherent;
/// use rdma::Bytes;
///
/// /// Copies the LRH of the packet in an eager buffer, and returns what follows it.
/// fn split(buffer: &Coherent<[u8]>, len: usize) -> Option<([u8; 8], Bytes<'_>)> {
///     let (mut lrh, mut packet) = ([0; 8], Bytes::from(buffer).get(0..len)?);
///     packet.take(&mut lrh)?;
///     Some((lrh, packet))
/// }
/// ```
///
/// # Invariants
///
/// `len` bytes at `start` can be read during `'a`.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    start: *const u8,
    len: usize,
    _memory: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        // SAFETY: The slice is borrowed for as long.
        unsafe { Self::new(bytes.as_ptr(), bytes.len()) }
    }
}

impl<'a> From<&'a Coherent<[u8]>> for Bytes<'a> {
    fn from(buffer: &'a Coherent<[u8]>) -> Self {
        // SAFETY: The buffer is borrowed for as long.
        unsafe { Self::new(buffer.as_ptr().cast(), buffer.len()) }
    }
}

impl Bytes<'_> {
    /// # Safety
    ///
    /// The arguments must keep the type's invariant.
    unsafe fn new(start: *const u8, len: usize) -> Self {
        Self {
            start,
            len,
            _memory: PhantomData,
        }
    }

    /// The number of bytes.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The bytes in `range`, if there are that many.
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        let len = range
            .end
            .checked_sub(range.start)
            .filter(|_| range.end <= self.len)?;
        Some(Self {
            start: self.start.wrapping_add(range.start),
            len,
            ..self
        })
    }

    /// Fills `out` from the front, and moves past what it took.
    pub fn take(&mut self, out: &mut [u8]) -> Option<()> {
        // SAFETY: The slice can be written.
        unsafe { self.take_raw(out.as_mut_ptr(), out.len()) }
    }

    /// # Safety
    ///
    /// `len` bytes at `out` must be valid for writes.
    unsafe fn take_raw(&mut self, out: *mut u8, len: usize) -> Option<()> {
        let rest = self.get(len..self.len)?;
        // SAFETY: By the type's invariant and this function's requirements. Only the kernel's own
        // `memcpy` may meet bytes that others change meanwhile.
        unsafe { bindings::rdma_rs_copy(out.cast(), self.start.cast(), len) };
        *self = rest;
        Some(())
    }

    /// As [`Self::take_raw`], for memory that a consumer may be polling. The last eight bytes of
    /// all show after the rest, in the order of their addresses, and an aligned word shows whole.
    ///
    /// `memcpy` may copy in any order. rdmavt has `copy_last` in `rvt_copy_sge` for this.
    ///
    /// # Safety
    ///
    /// `len` bytes at `out` must be valid for writes.
    pub(crate) unsafe fn place(&mut self, out: *mut u8, len: usize) -> Option<()> {
        let mut done = len.min(self.len.saturating_sub(size_of::<u64>()));
        // SAFETY: By this function's requirements, as `done` is at most `len`.
        unsafe { self.take_raw(out, done) }?;
        while done < len {
            let (at, left) = (out.wrapping_add(done), len.saturating_sub(done));
            // SAFETY: `left` bytes at `at` are the rest of those at `out`.
            let stored = unsafe {
                self.store::<u64>(at, left)
                    .or_else(|| self.store::<u32>(at, left))
                    .or_else(|| self.store::<u16>(at, left))
                    .or_else(|| self.store::<u8>(at, left))
            };
            done = done.saturating_add(stored?);
        }
        Some(())
    }

    /// Moves a `T` to `out` in one store, which follows all earlier ones, if it is aligned there
    /// and fits in `room` bytes. Returns its size.
    ///
    /// # Safety
    ///
    /// `room` bytes at `out` must be valid for writes.
    unsafe fn store<T: Default + FromBytes>(&mut self, out: *mut u8, room: usize) -> Option<usize> {
        let (out, size, mut value) = (out.cast::<T>(), size_of::<T>(), T::default());
        (out.is_aligned() && size <= room).then_some(())?;
        // SAFETY: `value` has `size` bytes, and is valid whatever they hold.
        unsafe { self.take_raw((&raw mut value).cast(), size) }?;
        smp_mb(Write);
        // SAFETY: `out` is aligned, and by this function's requirements has room.
        unsafe { out.write_volatile(value) };
        Some(size)
    }
}

/// The part of an SGE that lies in one page of the kernel's direct map.
#[derive(Clone, Copy)]
pub struct SgeSegment<'a>(Bytes<'a>);

impl<'a> SgeSegment<'a> {
    /// # Safety
    ///
    /// `len` bytes at `start` must be in the direct map, and stay allocated during `'a`.
    pub(crate) unsafe fn new(start: *const u8, len: usize) -> Self {
        // SAFETY: By this function's requirements.
        Self(unsafe { Bytes::new(start, len) })
    }

    /// Up to `len` bytes from `offset` on of what a process has pinned, as far as one page has them.
    pub fn of_pinned(pages: &'a PinnedPages, offset: usize, len: usize) -> Option<Self> {
        let (start, in_page) = pages.locate(offset)?;
        // SAFETY: `locate` promises both, and `pages` is borrowed for as long.
        Some(unsafe { Self::new(start, len.min(in_page)) })
    }

    /// Its bytes.
    pub fn bytes(self) -> Bytes<'a> {
        self.0
    }
}

/// The streaming mappings of a device, which end when this is dropped.
///
/// # Invariants
///
/// `device` is bound, and each slot that is in use holds the address and length of a mapping for it.
struct Table {
    device: ARef<Device>,
    slots: KVec<Cell<Option<(DmaAddress, usize)>>>,
}

impl Table {
    fn raw(&self) -> *mut bindings::device {
        kernel_ext::device::raw_device(&self.device)
    }

    fn map(&self, slot: usize, SgeSegment(bytes): SgeSegment<'_>) -> Result<DmaAddress> {
        self.unmap(slot);
        let (slot, mut address) = (self.slots.get(slot).ok_or(EINVAL)?, 0);
        let start = bytes.start.cast_mut().cast();
        // SAFETY: The device is bound, and a segment is in the direct map.
        kernel::error::to_result(unsafe {
            bindings::rdma_rs_map_for_reading(self.raw(), start, bytes.len, &mut address)
        })?;
        slot.set(Some((address, bytes.len)));
        Ok(address)
    }

    fn unmap(&self, slot: usize) {
        if let Some((address, len)) = self.slots.get(slot).and_then(Cell::take) {
            // SAFETY: By the type's invariant. The memory, which may have been freed, is not
            // touched, because the device was only to read it.
            unsafe { bindings::rdma_rs_unmap_for_reading(self.raw(), address, len) }
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        (0..self.slots.len()).for_each(|slot| self.unmap(slot));
    }
}

/// The segments that a device may read by DMA, each in a slot of its driver's choice.
///
/// Every mapping ends when this is dropped, which may sleep, or else when the device is unbound.
/// The `kernel` crate has no streaming mapping of a single buffer.
///
/// # Examples
///
/// ```
/// use rdma::{Driver, Mappings, Queues};
/// use rhfi_verbs::{Buffer, Denied};
///
/// /// Maps a payload for the descriptors from `first` on, and tells `describe` of each.
/// fn map_payload<D: Driver>(
///     queues: &Queues<'_, D>,
///     (buffer, len): (Buffer, usize),
///     mappings: &mut Mappings,
///     first: usize,
///     mut describe: impl FnMut(u64, usize),
/// ) -> Result<(), Denied> {
///     let mut slot = first;
///     queues.lend(buffer, 0, len, |segment| {
///         describe(mappings.map(slot, segment).map_err(|_| Denied)?, segment.bytes().len());
///         slot += 1;
///         Ok(())
///     })
/// }
/// ```
pub struct Mappings {
    table: Devres<Table>,
    /// Which slots may be in use. To unmap one of the others takes no RCU read lock.
    used: KVec<bool>,
}

// SAFETY: A shared reference gives no access to the table.
unsafe impl Sync for Mappings {}

impl Mappings {
    /// Makes `count` empty slots.
    pub fn new(device: &Device<Bound>, count: usize) -> Result<Self> {
        let slots = KVec::from_elem(Cell::new(None), count, GFP_KERNEL)?;
        // INVARIANT: `Devres` drops the table before the device is unbound.
        let table = Devres::new(
            device,
            Table {
                device: device.into(),
                slots,
            },
        )?;
        Ok(Self {
            table,
            used: KVec::from_elem(false, count, GFP_KERNEL)?,
        })
    }

    /// Lets the device read `segment` until `slot` is used again or unmapped. It fails with
    /// `ENODEV` after the unbind.
    ///
    /// The driver must not complete the segment's WQE before the device is done, nor let
    /// [`Driver::fence`](crate::Driver::fence) return. See also
    /// [`Queues::outlasts_dma`](crate::Queues::outlasts_dma).
    pub fn map(&mut self, slot: usize, segment: SgeSegment<'_>) -> Result<DmaAddress> {
        *self.used.get_mut(slot).ok_or(EINVAL)? = true;
        self.table.try_access().ok_or(ENODEV)?.map(slot, segment)
    }

    /// Ends the mapping in `slot`, if there is one.
    pub fn unmap(&mut self, slot: usize) {
        self.unmap_each([slot]);
    }

    /// Ends the mappings in `slots`, under one RCU read lock.
    pub fn unmap_each(&mut self, slots: impl IntoIterator<Item = usize>) {
        let is_used = |&slot: &usize| self.used.get_mut(slot).is_some_and(core::mem::take);
        let mut used = slots.into_iter().filter(is_used).peekable();
        if used.peek().is_some() {
            self.table
                .try_access_with(|table| used.for_each(|slot| table.unmap(slot)));
        }
    }
}
