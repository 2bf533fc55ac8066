// SPDX-License-Identifier: MIT

//! The HFI's view of its host: DMA and MSI-X.

use super::{interrupts::BlockError, Adapter};
use rhfi_chip::cce::CceErrStatus;

/// A DMA address that is not in the host's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAddress;

/// The computer that an HFI is plugged into.
pub trait Host {
    /// Reads the host's memory.
    fn read(&self, address: u64, data: &mut [u8]) -> Result<(), BadAddress>;

    /// Writes the host's memory. Writes become visible in the order they are made.
    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), BadAddress>;

    /// Sends the message of an MSI-X vector.
    fn interrupt(&mut self, vector: usize);
}

impl<H: Host> Adapter<H> {
    /// Reads host memory. With bus mastering off, no address is good.
    pub(super) fn dma_read(&self, address: u64, data: &mut [u8]) -> Result<(), BadAddress> {
        if !self.config.bus_master() {
            return Err(BadAddress);
        }
        self.host.read(address, data)
    }

    /// Writes host memory, if bus mastering is on. A bad address raises a CCE error.
    pub(super) fn dma_write(&mut self, address: u64, data: &[u8]) {
        _ = self.try_dma_write(address, data);
    }

    /// As [`Self::dma_write`], and says if the address was bad.
    pub(super) fn try_dma_write(&mut self, address: u64, data: &[u8]) -> Result<(), BadAddress> {
        let garbled = self.faults.garble(data);
        let data = garbled.as_deref().unwrap_or(data);
        if self.config.bus_master() && self.host.write(address, data).is_err() {
            self.raise_error(BlockError::Cce(CceErrStatus::PCIE_TRANSMIT.mask()));
            return Err(BadAddress);
        }
        Ok(())
    }
}
