// SPDX-License-Identifier: GPL-2.0

//! Access to the chip's CSRs and PIO send buffers, and its resets.

use core::ops::Range;
use kernel::{
    device::Core,
    dma::DmaMask,
    io::{poll::read_poll_timeout, Io},
    pci,
    prelude::*,
    sync::Arc,
    time::Delta,
};
use kernel_ext::pci::{Caching, Function, Window};
use rhfi_chip::{
    cce::{CceCtrl, CceDcCtrl, CceIntMask, CceRevision, CceRevision2, CceStatus},
    irq,
    rxe::RcvCtrl,
    txe::{self, SendCtrl},
    Bits, Csr, Field, Reg, Variant, BAR_SIZE, REG_SIZE,
};

/// What a read gives when no device completes it.
const ALL_ONES: u64 = u64::MAX;

const CSRS: Range<usize> = 0..txe::PIO_BASE;
const PIO_BUFFERS: Range<usize> = txe::PIO_BASE..BAR_SIZE;
const DMA_MASK: DmaMask = DmaMask::new::<48>();
const FREEZE_TIMEOUT: Delta = Delta::from_millis(20);

/// An enabled and mapped HFI. Dropping it disables the device.
pub(crate) struct Chip {
    pub(crate) variant: Variant,
    /// Whether this is the second of its ASIC's two HFIs.
    pub(crate) is_hfi1: bool,
    pub(crate) revision: CceRevision,
    /// The windows of all send contexts, write-combined.
    pub(crate) pio_buffers: Window,
    /// All CSRs, of which a process is given a page.
    pub(crate) csrs: Window,
    function: Arc<Function>,
}

impl Chip {
    /// Enables the device for the driver `name`, and checks that it is a chip that this one knows.
    pub(crate) fn new(
        pdev: &pci::Device<Core<'_>>,
        name: &'static CStr,
        variant: Variant,
    ) -> Result<Arc<Self>> {
        let function = Function::enable(pdev, name, DMA_MASK)
            .inspect_err(|error| dev_err!(pdev, "cannot enable the device: {error:?}\n"))?;
        let map = |range, caching| {
            Window::map(pdev, &function, range, caching)
                .inspect_err(|error| dev_err!(pdev, "cannot map 64 MiB of BAR 0: {error:?}\n"))
        };
        let mut chip = Self {
            variant,
            is_hfi1: false,
            revision: CceRevision::ZERO,
            csrs: map(CSRS, Caching::Uncached)?,
            pio_buffers: map(PIO_BUFFERS, Caching::WriteCombining)?,
            function,
        };

        let (revision, revision2) = (
            chip.checked_read(CceRevision)?,
            chip.checked_read(CceRevision2)?,
        );
        if CceRevision::STEPPING.get(revision) == 0 || CceRevision2::IMPL_CODE.get(revision2) != 0 {
            dev_err!(pdev, "A0 chips and simulators are not supported\n");
            return Err(ENODEV);
        }
        chip.is_hfi1 = CceRevision2::HFI_ID.get(revision2);
        chip.revision = revision;
        Ok(Arc::new(chip, GFP_KERNEL)?)
    }

    pub(crate) fn device(&self) -> &pci::Device {
        self.function.device()
    }

    /// This HFI's bit in the CSRs that the two HFIs of an ASIC share.
    pub(crate) fn hfi_bit(&self) -> u8 {
        1 << u8::from(self.is_hfi1)
    }

    /// The callers work the offset out, since for most it is a constant.
    #[inline(never)]
    fn read_at(&self, offset: Option<usize>) -> u64 {
        self.csrs
            .try_access_with(|io| io.try_read64(offset.ok_or(EINVAL)?))
            .unwrap_or(ALL_ONES)
    }

    #[inline(never)]
    fn write_at(&self, offset: Option<usize>, value: u64) -> Result {
        self.csrs
            .try_access_with(|io| io.try_write64(value, offset.ok_or(EINVAL)?))
    }

    #[cold]
    fn not_written(&self, reg: Reg, error: Error) {
        dev_err!(self.device(), "cannot write {reg:?}: {error:?}\n");
    }

    /// Reads a CSR. A chip that has gone reads as all ones, and so does an index out of range.
    #[inline]
    pub(crate) fn read<V: Bits>(&self, csr: Csr<V>) -> V {
        V::from_bits(self.read_at(csr.offset()))
    }

    /// Reads a CSR that never holds all ones, and so notices a chip that has gone.
    pub(crate) fn try_read<V: Bits>(&self, csr: Csr<V>) -> Option<V> {
        Some(self.read(csr)).filter(|value| value.to_bits() != ALL_ONES)
    }

    /// As [`Self::try_read`], but logs the failure.
    pub(crate) fn checked_read<V: Bits>(&self, csr: Csr<V>) -> Result<V> {
        self.try_read(csr)
            .ok_or_else(|| self.no_answer(csr.untyped()))
    }

    #[cold]
    fn no_answer(&self, reg: Reg) -> Error {
        dev_err!(
            self.device(),
            "the chip does not answer a read of {reg:?}\n"
        );
        EIO
    }

    /// Reads a counter, which may hold all ones, unless the chip has gone.
    pub(crate) fn read_counter(&self, counter: Reg) -> Option<u64> {
        self.try_read(counter)
            .or_else(|| self.try_read(CceRevision).map(|_| ALL_ONES))
    }

    /// Fails if the chip has gone.
    pub(crate) fn check_alive(&self) -> Result {
        self.checked_read(CceRevision).map(drop)
    }

    #[inline]
    pub(crate) fn write<V: Bits>(&self, csr: Csr<V>, value: V) {
        if let Err(error) = self.write_at(csr.offset(), value.to_bits()) {
            self.not_written(csr.untyped(), error);
        }
    }

    /// Writes a CSR and reads it back, since a PCIe write is posted.
    pub(crate) fn write_flushed<V: Bits>(&self, csr: Csr<V>, value: V) {
        self.write(csr, value);
        self.read(csr);
    }

    /// Changes one field of a CSR.
    pub(crate) fn update<V: Bits, T: Bits>(&self, csr: Csr<V>, field: Field<T, V>, value: T) {
        self.write(csr, field.replace(self.read(csr), value));
    }

    /// Writes a table of bytes that is spread over the CSRs of `array`, from its start.
    pub(crate) fn write_bytes(&self, array: fn(usize) -> Reg, bytes: &[u8]) {
        for (index, word) in rhfi_chip::firmware::words::<REG_SIZE>(bytes).enumerate() {
            self.write(array(index), word);
        }
    }

    /// Sleeps until `csr` is `ready`, and returns its value. A timeout is logged with `what`.
    pub(crate) fn wait<V: Bits>(
        &self,
        what: &str,
        csr: Csr<V>,
        timeout: Delta,
        ready: impl Fn(V) -> bool,
    ) -> Result<V> {
        const PAUSE: Delta = Delta::from_micros(50);
        match read_poll_timeout(
            || self.checked_read(csr),
            |&value| ready(value),
            PAUSE,
            timeout,
        ) {
            // The thread may have been off its CPU for the whole time.
            Err(error) if error == ETIMEDOUT => Some(self.checked_read(csr)?)
                .filter(|&value| ready(value))
                .ok_or_else(|| {
                    dev_err!(self.device(), "timed out waiting for {what}\n");
                    error
                }),
            value => value,
        }
    }

    /// As [`Self::wait`], for a timeout that the driver can live with. Says whether there was none.
    pub(crate) fn wait_or_go_on<V: Bits>(
        &self,
        what: &str,
        csr: Csr<V>,
        timeout: Delta,
        ready: impl Fn(V) -> bool,
    ) -> Result<bool> {
        match self.wait(what, csr, timeout, ready) {
            Err(error) if error == ETIMEDOUT => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// Returns the chip to a known state by an FLR, whatever an earlier driver left.
    pub(crate) fn reset(&self, pdev: &pci::Device<Core<'_>>) -> Result {
        self.quiesce();
        self.set_dc_reset(true);
        kernel_ext::pcie::reset_function(pdev)
            .inspect_err(|error| dev_err!(pdev, "the function-level reset failed: {error:?}\n"))?;
        self.set_dc_reset(false);
        self.check_alive()
    }

    /// Holds the link layer (DC) in reset, which erases the 8051's firmware, or releases it.
    pub(crate) fn set_dc_reset(&self, hold: bool) {
        self.write_flushed(CceDcCtrl, CceDcCtrl::DC_RESET.put(hold));
    }

    /// Disables the TXE and the RXE, and masks every interrupt source.
    pub(crate) fn quiesce(&self) {
        self.write(SendCtrl, SendCtrl::ZERO);
        self.write(RcvCtrl, RcvCtrl::ZERO);
        for word in 0..irq::SOURCES / irq::SOURCES_PER_WORD {
            self.write(CceIntMask(word), 0);
        }
    }

    /// Keeps the chip from host memory until it is probed again, whatever state it is in.
    pub(crate) fn stop_dma(&self) {
        self.function.clear_master();
    }

    /// Starts an SPC freeze, which discards the packets in the TXE and the RXE, or ends it.
    pub(crate) fn set_frozen(&self, frozen: bool) -> Result {
        let (command, wanted) = if frozen {
            (CceCtrl::SPC_FREEZE, CceStatus::FROZE.mask())
        } else {
            (CceCtrl::SPC_UNFREEZE, CceStatus::ZERO)
        };
        self.write(CceCtrl, command.mask());
        self.wait_or_go_on(
            "the SPC freeze to start or end",
            CceStatus,
            FREEZE_TIMEOUT,
            |status| status & CceStatus::FROZE.mask() == wanted,
        )
        .map(drop)
    }

    /// Whether the chip is in an SPC freeze, which a severe error starts by itself.
    pub(crate) fn is_frozen(&self) -> bool {
        CceStatus::FROZE.get(self.read(CceStatus)) != 0
    }
}
