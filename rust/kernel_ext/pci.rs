// SPDX-License-Identifier: GPL-2.0

//! An enabled PCI function, and mappings of parts of its first BAR.
//!
//! [`kernel::pci::Bar`] maps only a whole BAR, uncached, and nothing there disables a device again.

use crate::bindings;
use core::ops::Range;
use kernel::{
    device::{Bound, Core, DeviceContext},
    devres::Devres,
    dma::{Device as _, DmaMask},
    error::to_result,
    io::{Mmio, MmioRaw, Region},
    pci,
    prelude::*,
    sync::{aref::ARef, Arc},
};

const BAR: u32 = 0;

/// The C structure behind `device`.
pub(crate) fn raw<Ctx: DeviceContext>(device: &pci::Device<Ctx>) -> *mut bindings::pci_dev {
    // `pci::Device` is a transparent wrapper of `Opaque<pci_dev>`.
    core::ptr::from_ref(device).cast_mut().cast()
}

/// # Invariants
///
/// The device has been enabled and its first BAR reserved, and this is to undo both.
struct Enabled(ARef<pci::Device>);

impl Drop for Enabled {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe {
            bindings::pci_release_region(raw(&self.0), BAR as c_int);
            bindings::pci_disable_device(raw(&self.0));
        }
    }
}

/// A function that is enabled, is a bus master, and has its first BAR reserved.
///
/// It is disabled when this is dropped or the device is unbound, whichever comes first.
///
/// # Examples
///
/// ```
/// use kernel::{device::Core, dma::DmaMask, io::Io, pci, prelude::*};
/// use kernel_ext::pci::{Caching, Function, Window};
///
/// fn revision(pdev: &pci::Device<Core<'_>>) -> Result<u64> {
///     let function = Function::enable(pdev, c"example", DmaMask::new::<48>())?;
///     let csrs = Window::map(pdev, &function, 0..0x1000, Caching::Uncached)?;
///     csrs.try_access_with(|io| io.try_read64(0))
/// }
/// ```
pub struct Function {
    device: ARef<pci::Device>,
    bar: Range<u64>,
    enabled: Devres<Enabled>,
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

        device.enable_device_mem()?;
        // SAFETY: The device is valid, and `name` lasts for ever.
        let reserved = to_result(unsafe {
            bindings::pci_request_region(raw(device), BAR as c_int, name.as_char_ptr())
        });
        // SAFETY: The device was enabled above.
        reserved.inspect_err(|_| unsafe { bindings::pci_disable_device(raw(device)) })?;
        // INVARIANT: Both have just been done.
        let enabled = Devres::new(device.as_ref(), Enabled(device.into()))?;

        // SAFETY: Only the thread of a bus callback has a `Core` device, and a driver that has yet
        // to make its device a bus master has no DMA going on. The reservation shows that there is
        // no other `Function` of it.
        unsafe { device.dma_set_mask_and_coherent(mask) }?;
        device.set_master();
        let device = device.into();
        Ok(Arc::new(
            Self {
                device,
                bar,
                enabled,
            },
            GFP_KERNEL,
        )?)
    }

    /// The device.
    pub fn device(&self) -> &pci::Device {
        &self.device
    }

    /// Forbids the function to do DMA and to interrupt. After the unbind this does nothing, since
    /// the device may be another driver's.
    pub fn clear_master(&self) {
        if let Some(enabled) = self.enabled.try_access() {
            // SAFETY: The device is valid, and the call does not sleep.
            unsafe { bindings::pci_clear_master(raw(&enabled.0)) };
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

/// # Invariants
///
/// This owns an I/O mapping of that address and size.
struct Mapping(MmioRaw<Region>);

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe { bindings::iounmap(self.0.addr() as *mut c_void) };
    }
}

/// A mapped range of a function's first BAR.
///
/// It is unmapped when this is dropped or the device is unbound, whichever comes first.
pub struct Window {
    // Both ways, the mapping goes before the reservation: devres releases in reverse order.
    mapping: Devres<Mapping>,
    function: Arc<Function>,
    /// Its physical addresses.
    addresses: Range<u64>,
    caching: Caching,
}

impl Window {
    /// Maps `range`, which must lie within the BAR. `function` must be of this binding of `device`.
    pub fn map(
        device: &pci::Device<Bound>,
        function: &Arc<Function>,
        range: Range<usize>,
        caching: Caching,
    ) -> Result<Self> {
        if function
            .enabled
            .try_access_with(|Enabled(own)| raw(own) == raw(device))
            != Some(true)
        {
            return Err(ENODEV);
        }
        let address = |offset: usize| {
            function
                .bar
                .start
                .checked_add(offset as u64)
                .filter(|&it| it <= function.bar.end)
        };
        let start = address(range.end).and(address(range.start)).ok_or(EINVAL)?;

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
        let io = MmioRaw::new_region(base as usize, range.len()).inspect_err(|_| {
            // SAFETY: The mapping has just been made, and nothing has it.
            unsafe { bindings::iounmap(base) }
        })?;
        Ok(Self {
            // INVARIANT: `io` is the mapping that has just been made.
            mapping: Devres::new(device.as_ref(), Mapping(io))?,
            function: function.clone(),
            addresses: start..start.saturating_add(range.len() as u64),
            caching,
        })
    }

    /// The function, the physical address and the caching of `range`, if that is within the window.
    pub(crate) fn locate(&self, range: Range<usize>) -> Result<(&Arc<Function>, usize, Caching)> {
        let address = |offset: usize| self.addresses.start.checked_add(offset as u64);
        let within = address(range.end).filter(|&end| end <= self.addresses.end);
        let start = within.and(address(range.start)).ok_or(EINVAL)?;
        Ok((&self.function, start.try_into()?, self.caching))
    }

    /// Lends the window to `access`, which must not sleep. Offsets count from the window's start.
    /// After the unbind this fails with `ENODEV`.
    #[inline]
    pub fn try_access_with<R>(
        &self,
        access: impl FnOnce(Mmio<'_, Region>) -> Result<R>,
    ) -> Result<R> {
        let mapping = self.mapping.try_access().ok_or(ENODEV)?;
        // SAFETY: By the invariant of `Mapping`. The guard holds off the revocation until `access`
        // has returned, and the view cannot escape from that.
        access(unsafe { Mmio::from_raw(mapping.0) })
    }
}
