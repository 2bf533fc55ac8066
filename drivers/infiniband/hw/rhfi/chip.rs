// SPDX-License-Identifier: GPL-2.0

//! Access to the chip's registers, and its resets.

use core::ops::Range;
use kernel::{
    device::Core, dma::DmaMask, io::poll::read_poll_timeout, pci, prelude::*, sync::Arc,
    time::Delta,
};
use kernel_ext::pci::{Caching, Function, Window};
use rhfi_chip::{
    cce::{ctrl, dc_ctrl, revision, revision2, status},
    txe, Field, Reg, Variant, BAR_SIZE,
};

/// What a read gives when nothing answers it.
pub(crate) const NO_ANSWER: u64 = u64::MAX;

const REGISTERS: Range<usize> = 0..txe::PIO_BASE;
const SEND_BUFFERS: Range<usize> = txe::PIO_BASE..BAR_SIZE;

const DMA_MASK: DmaMask = DmaMask::new::<48>();
const FREEZE_TIMEOUT: Delta = Delta::from_millis(20);

pub(crate) struct Chip {
    pub(crate) variant: Variant,
    /// Whether this is the second of its ASIC's two HFIs.
    pub(crate) second: bool,
    pub(crate) revision: u8,
    pub(crate) send_buffers: Window,
    registers: Window,
    function: Arc<Function>,
}

impl Chip {
    /// Enables the device, and checks that it is a chip that this driver knows.
    pub(crate) fn new(pdev: &pci::Device<Core<'_>>, variant: Variant) -> Result<Self> {
        let function = Function::enable(pdev, crate::driver::NAME, DMA_MASK)
            .inspect_err(|error| dev_err!(pdev, "cannot enable the device: {error:?}\n"))?;
        let map = |range, caching| {
            Window::map(&function, range, caching)
                .inspect_err(|error| dev_err!(pdev, "cannot map 64 MiB of BAR 0: {error:?}\n"))
        };
        let mut chip = Self {
            variant,
            second: false,
            revision: 0,
            registers: map(REGISTERS, Caching::Uncached)?,
            send_buffers: map(SEND_BUFFERS, Caching::WriteCombining)?,
            function,
        };

        let (first, second) = (
            chip.checked_read(Reg::CceRevision)?,
            chip.checked_read(Reg::CceRevision2)?,
        );
        if revision::STEPPING.get(first) == 0 || revision2::IMPLEMENTATION.get(second) != 0 {
            dev_err!(pdev, "A0 chips and simulators are not supported\n");
            return Err(ENODEV);
        }
        chip.second = revision2::HFI_ID.get(second);
        chip.revision = revision::MINOR.get(first);
        Ok(chip)
    }

    pub(crate) fn device(&self) -> &pci::Device {
        self.function.device()
    }

    /// The HFI's bit in the registers that the two HFIs of an ASIC share.
    pub(crate) fn hfi_bit(&self) -> u8 {
        1 << u8::from(self.second)
    }

    /// A register that does not exist reads as a chip that does not answer.
    pub(crate) fn read(&self, reg: Reg) -> u64 {
        reg.offset()
            .and_then(|offset| self.registers.read(offset))
            .unwrap_or(NO_ANSWER)
    }

    /// Reads a register that never holds all ones.
    pub(crate) fn checked_read(&self, reg: Reg) -> Result<u64> {
        match self.read(reg) {
            NO_ANSWER => {
                dev_err!(
                    self.device(),
                    "the chip does not answer a read of {reg:?}\n"
                );
                Err(EIO)
            }
            value => Ok(value),
        }
    }

    pub(crate) fn check_alive(&self) -> Result {
        self.checked_read(Reg::CceRevision).map(drop)
    }

    pub(crate) fn write(&self, reg: Reg, value: u64) {
        if reg
            .offset()
            .and_then(|offset| self.registers.write(offset, value))
            .is_none()
        {
            dev_err!(self.device(), "there is no register {reg:?}\n");
        }
    }

    /// Writes, and waits until the chip has seen it.
    pub(crate) fn write_flushed(&self, reg: Reg, value: u64) {
        self.write(reg, value);
        self.read(reg);
    }

    /// Changes one field of a register.
    pub(crate) fn update<T: rhfi_bits::Bits>(&self, reg: Reg, field: Field<T>, value: T) {
        self.write(reg, field.replace(self.read(reg), value));
    }

    /// Writes a table of bytes that is spread over `array`, from its start.
    pub(crate) fn write_bytes(&self, array: fn(usize) -> Reg, bytes: &[u8]) {
        for (index, word) in
            rhfi_chip::firmware::words::<{ rhfi_chip::REG_SIZE }>(bytes).enumerate()
        {
            self.write(array(index), word);
        }
    }

    /// Sleeps until `reg` is `ready`, and returns its value. A failure is logged with `what`.
    pub(crate) fn wait(
        &self,
        what: &str,
        reg: Reg,
        timeout: Delta,
        ready: impl Fn(u64) -> bool,
    ) -> Result<u64> {
        const PAUSE: Delta = Delta::from_micros(50);
        let value = read_poll_timeout(
            || self.checked_read(reg),
            |&value| ready(value),
            PAUSE,
            timeout,
        );
        match value {
            // The thread may have been off its CPU for the whole time.
            Err(error) if error == ETIMEDOUT => Some(self.checked_read(reg)?)
                .filter(|&value| ready(value))
                .ok_or_else(|| {
                    dev_err!(self.device(), "timed out waiting for {what}\n");
                    error
                }),
            value => value,
        }
    }

    /// Returns the chip to a known state, whatever an earlier driver left.
    pub(crate) fn reset(&self, pdev: &pci::Device<Core<'_>>) -> Result {
        self.stop_engines();
        self.hold_link_layer(true);
        kernel_ext::pcie::reset_function(pdev)
            .inspect_err(|error| dev_err!(pdev, "the function-level reset failed: {error:?}\n"))?;
        self.hold_link_layer(false);
        self.check_alive()
    }

    /// Holds the link layer in reset, which erases the 8051's firmware, or lets it go.
    pub(crate) fn hold_link_layer(&self, hold: bool) {
        self.write_flushed(Reg::CceDcCtrl, dc_ctrl::RESET.put(hold));
    }

    fn stop_engines(&self) {
        self.write(Reg::SendCtrl, 0);
        self.write(Reg::RcvCtrl, 0);
        for word in 0..rhfi_chip::cce::SOURCES / rhfi_chip::cce::SOURCES_PER_WORD {
            self.write(Reg::CceIntMask(word), 0);
        }
    }

    /// Stops the chip for good, so that its memory can be freed.
    pub(crate) fn shut_down(&self) {
        self.stop_engines();
        self.hold_link_layer(true);
        self.function.stop_dma();
    }

    /// Freezes the send and receive engines, which empties them, or lets them go.
    pub(crate) fn freeze(&self, frozen: bool) -> Result {
        self.write(
            Reg::CceCtrl,
            if frozen { ctrl::FREEZE } else { ctrl::UNFREEZE }.mask(),
        );
        let wanted = if frozen { status::FROZEN.mask() } else { 0 };
        self.wait(
            "the engines to freeze or thaw",
            Reg::CceStatus,
            FREEZE_TIMEOUT,
            |value| value & status::FROZEN.mask() == wanted,
        )
        .map(drop)
    }
}
