// SPDX-License-Identifier: GPL-2.0

//! An enabled PCI function, and mappings of parts of its first BAR.
//!
//! [`kernel::pci::Bar`] maps a whole BAR uncached, and nothing there disables a device again.

use crate::bindings;
use core::ops::Range;
use kernel::{
    device::{Core, DeviceContext},
    dma::{Device as _, DmaMask},
    error::to_result,
    pci,
    prelude::*,
    sync::{aref::ARef, Arc},
};

const BAR: u32 = 0;
const WORD: usize = size_of::<u64>();

/// The C structure behind `device`.
pub(crate) fn raw<Ctx: DeviceContext>(device: &pci::Device<Ctx>) -> *mut bindings::pci_dev {
    // `pci::Device` is a transparent wrapper of `Opaque<pci_dev>`.
    core::ptr::from_ref(device).cast_mut().cast()
}

/// A function that is enabled, may do DMA, and has its first BAR reserved.
pub struct Function {
    device: ARef<pci::Device>,
    bar: Range<u64>,
}

impl Function {
    /// Enables `device` for the driver `name`, with DMA addresses within `mask`.
    pub fn enable(
        device: &pci::Device<Core<'_>>,
        name: &'static CStr,
        mask: DmaMask,
    ) -> Result<Arc<Self>> {
        let start = device.resource_start(BAR)?;
        let bar = start..start.checked_add(device.resource_len(BAR)?).ok_or(EINVAL)?;
        // SAFETY: Only the thread of a bus callback has a `Core` device, and a driver that has yet
        // to enable its device has no DMA going on.
        unsafe { device.dma_set_mask_and_coherent(mask) }?;
        device.enable_device_mem()?;
        // SAFETY: The device is valid, and `name` lasts for ever.
        let reserved = to_result(unsafe {
            bindings::pci_request_region(raw(device), BAR as c_int, name.as_char_ptr())
        });
        // SAFETY: The device was enabled above.
        reserved.inspect_err(|_| unsafe { bindings::pci_disable_device(raw(device)) })?;
        device.set_master();
        Ok(Arc::new(
            Self {
                device: device.into(),
                bar,
            },
            GFP_KERNEL,
        )?)
    }

    /// The device.
    pub fn device(&self) -> &pci::Device {
        &self.device
    }

    /// Forbids the function to do DMA and to interrupt.
    pub fn stop_dma(&self) {
        // SAFETY: The device is valid.
        unsafe { bindings::pci_clear_master(raw(&self.device)) };
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: `enable` did what these undo.
        unsafe {
            bindings::pci_release_region(raw(&self.device), BAR as c_int);
            bindings::pci_disable_device(raw(&self.device));
        }
    }
}

/// How the CPU treats accesses to a [`Window`].
#[derive(Clone, Copy)]
pub enum Caching {
    /// Each goes to the device by itself, in order.
    Uncached,
    /// Writes may be merged and reordered until a barrier.
    WriteCombining,
}

/// A mapped range of a function's first BAR. Offsets count from the start of the BAR.
///
/// # Invariants
///
/// `base` is an I/O mapping of `range`, which starts at a multiple of eight.
pub struct Window {
    base: *mut c_void,
    range: Range<usize>,
    _function: Arc<Function>,
}

// SAFETY: An I/O mapping belongs to no thread.
unsafe impl Send for Window {}
// SAFETY: The accessors may be called from many CPUs at once.
unsafe impl Sync for Window {}

impl Window {
    /// Maps `range`, which must lie within the BAR.
    pub fn map(function: &Arc<Function>, range: Range<usize>, caching: Caching) -> Result<Self> {
        let address = |offset: usize| {
            function
                .bar
                .start
                .checked_add(offset as u64)
                .filter(|&it| it <= function.bar.end)
        };
        let start = address(range.end)
            .and(address(range.start))
            .filter(|start| start.checked_rem(WORD as u64) == Some(0))
            .ok_or(EINVAL)?;
        // SAFETY: The range is within a BAR that `function` has reserved.
        let base = unsafe {
            match caching {
                Caching::Uncached => bindings::ioremap(start, range.len()),
                Caching::WriteCombining => bindings::ioremap_wc(start, range.len()),
            }
        };
        if base.is_null() {
            return Err(ENOMEM);
        }
        Ok(Self {
            base,
            range,
            _function: function.clone(),
        })
    }

    #[inline]
    fn word(&self, offset: usize) -> Option<*mut c_void> {
        let inside = offset % WORD == 0 && offset.checked_add(WORD)? <= self.range.end;
        offset
            .checked_sub(self.range.start)
            .filter(|_| inside)
            .map(|at| self.base.wrapping_byte_add(at))
    }

    /// Reads the word at `offset`, if that is in the window.
    #[inline]
    pub fn read(&self, offset: usize) -> Option<u64> {
        self.word(offset)
            // SAFETY: `word` gives an aligned address within the mapping.
            .map(|address| unsafe { bindings::readq(address) })
    }

    /// Writes the word at `offset`, if that is in the window.
    #[inline]
    pub fn write(&self, offset: usize, value: u64) -> Option<()> {
        self.word(offset)
            // SAFETY: `word` gives an aligned address within the mapping.
            .map(|address| unsafe { bindings::writeq(value, address) })
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe { bindings::iounmap(self.base) };
    }
}
