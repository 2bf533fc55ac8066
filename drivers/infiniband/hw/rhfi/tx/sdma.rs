// SPDX-License-Identifier: GPL-2.0

//! SDMA engines, which fetch packets from host memory.

mod descq;

pub(crate) use descq::DescqStatus;
pub(super) use descq::Submitted;
pub(crate) use rhfi_chip::txe::SDMA_ENGINES;

use super::txreq::{send_checks, TxError, TxReq};
use crate::hw::{irq, Chip};
use core::time::Duration;
use descq::Descq;
use kernel::{
    device::{Bound, Device},
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    time::Delta,
};
use rdma::SgeSegment;
use rhfi_chip::{
    irq::IrqSource,
    sdma::{
        DescQw0, DescQw1, SendDmaCheckEnable, SendDmaCheckVl, SendDmaCtrl, SendDmaMemory,
        SendDmaStatus, SendDmaTail,
    },
    txe::{Pbc, SendDmaEngines, ALL_BUT_DATA_VLS},
};

const HALT_TIMEOUT: Delta = Delta::from_millis(10);

/// An engine that has descriptors and finishes none for this long is stuck. It is then emptied, so
/// that the WQEs whose memory it holds can complete.
const STUCK: Duration = Duration::from_secs(5);

/// An engine, with its descriptor queue.
#[pin_data]
pub(super) struct SdmaEngine {
    chip: Arc<Chip>,
    pub(super) number: usize,
    #[pin]
    descq: SpinLockIrq<Descq>,
}

impl SdmaEngine {
    /// All [`SDMA_ENGINES`], not yet started.
    pub(super) fn all(device: &Device<Bound>, chip: &Arc<Chip>) -> Result<Pin<KBox<[Self]>>> {
        let count = chip.checked_read(SendDmaEngines)?;
        if count < SDMA_ENGINES as u64 {
            dev_err!(device, "{count} SDMA engines are too few\n");
            return Err(ENODEV);
        }
        let engine = |number| {
            try_pin_init!(Self {
                chip: chip.clone(),
                number,
                descq <- new_spinlock_irq!(Descq::new(device, chip, *number)?),
            })
        };
        KBox::pin_slice(engine, SDMA_ENGINES, GFP_KERNEL)
    }

    /// Gives the engine its `blocks` of the chip's SDMA memory, and starts it.
    pub(super) fn start(&self, blocks: usize) -> Result {
        let (chip, number) = (&self.chip, self.number);
        chip.write(
            SendDmaMemory(number),
            SendDmaMemory::INDEX.put(blocks.saturating_mul(number))
                | SendDmaMemory::CNT.put(blocks),
        );
        chip.write(SendDmaCheckEnable(number), send_checks());
        // The engines can be shared anew among the data VLs at any time.
        chip.write(SendDmaCheckVl(number), ALL_BUT_DATA_VLS);
        self.restart()
    }

    /// Halts the engine and has it clean up. After some errors only the second shows in its status.
    fn stop(&self) -> Result {
        let (chip, ctrl, status) = (
            &self.chip,
            SendDmaCtrl(self.number),
            SendDmaStatus(self.number),
        );
        chip.write(ctrl, SendDmaCtrl::HALT.mask());
        chip.wait_or_go_on("an SDMA engine to halt", status, HALT_TIMEOUT, |status| {
            SendDmaStatus::HALTED.get(status)
        })?;
        chip.write(ctrl, SendDmaCtrl::CLEANUP.mask());
        chip.wait(
            "an SDMA engine's clean-up",
            status,
            HALT_TIMEOUT,
            |status| SendDmaStatus::CLEANED_UP.get(status),
        )
        .map(drop)
    }

    /// Disables the engine, which has been closed.
    pub(super) fn disable(&self) {
        self.chip.write(SendDmaCtrl(self.number), SendDmaCtrl::ZERO);
    }

    /// Empties and enables the engine, also if it has halted.
    pub(super) fn restart(&self) -> Result {
        let (chip, number) = (&self.chip, self.number);
        self.close();
        let stopped = self.stop();
        if stopped.is_err() {
            // WQEs must complete, and their memory is then no longer the chip's to read.
            dev_err!(
                chip.device(),
                "SDMA engine {number} does not stop: cutting the chip off\n"
            );
            chip.stop_dma();
        }
        let descq = &mut *self.descq.lock();
        if descq.flush() {
            // Whoever waits for the packets that have been dropped is woken as if they had left.
            irq::force(chip, IrqSource::SdmaDone(number));
        }
        stopped?;
        descq.open();
        chip.write(
            SendDmaCtrl(number),
            SendDmaCtrl::ENABLE.mask() | SendDmaCtrl::INT_ENABLE.mask(),
        );
        Ok(())
    }

    /// Makes every send fail until the next restart.
    pub(super) fn close(&self) {
        self.descq.lock().close();
    }

    /// Unmaps and forgets every packet. The chip must have been stopped.
    pub(super) fn flush(&self) {
        self.descq.lock().flush();
    }

    /// Adds a packet to the descq, where it waits for [`Self::ring_doorbell`].
    ///
    /// If there is room, `commit` gives the PBC. If not, `iowait` is called before the interrupt
    /// that tells of room can be handled.
    pub(super) fn submit<D: rdma::Driver>(
        &self,
        req: &TxReq<'_, '_, D>,
        commit: impl FnOnce() -> Pbc,
        iowait: impl FnOnce(),
    ) -> Result<Submitted, TxError> {
        let descq = &mut *self.descq.lock();
        descq.submit(req, commit).inspect_err(|error| {
            if matches!(error, TxError::Full) {
                iowait();
            }
        })
    }

    /// Adds a process's packet to the descq, where it waits for [`Self::ring_doorbell`], and returns
    /// the number of the descriptor after its last.
    pub(super) fn submit_for_user<'a>(
        &self,
        header: &[u8],
        payload: impl Iterator<Item = SgeSegment<'a>> + Clone,
    ) -> Result<u64, TxError> {
        self.descq.lock().submit_for_user(header, payload)
    }

    /// Tells the chip of the descriptors that have been added.
    pub(super) fn ring_doorbell(&self) {
        // Tails must reach the chip in order, so the lock is held.
        let descq = &mut *self.descq.lock();
        if let Some(tail) = descq.publish() {
            self.chip.write(SendDmaTail(self.number), tail as u64);
        }
    }

    /// Whether the descriptors before `end` are finished.
    pub(super) fn has_finished(&self, end: u64) -> bool {
        self.descq.lock().has_finished(end)
    }

    /// As [`Self::has_finished`], for a caller that the engine's interrupt will run again. If they
    /// are not known to be, `iowait` is called as in [`Self::submit`].
    pub(super) fn is_known_finished(&self, end: u64, iowait: impl FnOnce()) -> bool {
        let descq = &mut *self.descq.lock();
        let finished = descq.is_known_finished(end);
        if !finished {
            iowait();
        }
        finished
    }

    /// Unmaps what the engine has finished.
    pub(super) fn reap(&self) {
        self.descq.lock().reap();
    }

    /// The descriptor after the last that points into the memory of a WQE or an MR.
    pub(super) fn lent_until(&self) -> u64 {
        self.descq.lock().lent_until()
    }

    pub(super) fn status(&self) -> DescqStatus {
        self.descq.lock().status()
    }

    /// The descriptor `number`, unless it has been finished.
    pub(super) fn descriptor(&self, number: u64) -> Option<(DescQw0, DescQw1)> {
        self.descq.lock().descriptor(number).ok()
    }

    /// Whether the descq has room for any one packet.
    pub(super) fn has_room(&self) -> bool {
        self.descq.lock().has_room()
    }

    /// Whether the engine has made no progress for [`STUCK`], as far as calls of this have seen.
    pub(super) fn is_stuck(&self) -> bool {
        self.descq.lock().standstill(rdma::now()) > STUCK
    }
}
