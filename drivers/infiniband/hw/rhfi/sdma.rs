// SPDX-License-Identifier: GPL-2.0

//! Sending by SDMA: the engines, their doorbells and their recovery.

mod ring;

pub(crate) use ring::Submitted;

use crate::{
    chip::Chip,
    device::Hfi,
    transmit::{Outgoing, Refusal, SIDES},
    waiters::Line,
};
use core::time::Duration;
use kernel::{
    device::{Bound, Device},
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    time::{delay::fsleep, Delta},
    workqueue::{self, WorkItem},
};
use rhfi_chip::{
    sdma::{ctrl, memory, status},
    txe, Reg,
};
use rhfi_wire::Vl;
use ring::Ring;

pub(crate) const ENGINES: usize = Vl::DATA_LANES as usize * SIDES;
static_assert!(ENGINES <= txe::SDMA_ENGINES && ENGINES <= u16::BITS as usize);

/// The number of the work item that restarts engines.
pub(crate) const RESCUE: u64 = 1;

const HALT_TIMEOUT: Delta = Delta::from_millis(10);
/// An engine that has packets and sends none for this long is emptied, so that their memory can be
/// given back.
const STUCK: Duration = Duration::from_secs(5);
const FENCE_PAUSE: Delta = Delta::from_micros(100);

#[pin_data]
pub(crate) struct Engine {
    number: usize,
    #[pin]
    ring: SpinLockIrq<Ring>,
}

impl Engine {
    /// Adds a packet, which waits for the doorbell. If there is no room, `wait` is called before
    /// the interrupt that tells of room can be handled.
    pub(crate) fn submit(
        &self,
        packet: &Outgoing<'_, '_>,
        wait: impl FnOnce(),
    ) -> Result<Submitted, Refusal> {
        let ring = &mut *self.ring.lock();
        ring.submit(packet).inspect_err(|refusal| {
            if matches!(refusal, Refusal::Full) {
                wait();
            }
        })
    }

    /// Whether the descriptors before `end` are finished. If not, `wait` is called as above.
    pub(crate) fn has_finished(&self, end: u64, wait: impl FnOnce()) -> bool {
        let ring = &mut *self.ring.lock();
        let finished = ring.reap() >= end;
        if !finished {
            wait();
        }
        finished
    }

    fn is_stuck(&self) -> bool {
        self.ring.lock().standstill(rdma::now()) > STUCK
    }

    fn ring_doorbell(&self, chip: &Chip) {
        // Tails must reach the chip in order, so the lock is held.
        let ring = &mut *self.ring.lock();
        if let Some(tail) = ring.publish() {
            chip.write(Reg::SendDmaTail(self.number), tail as u64);
        }
    }

    /// Empties and starts the engine, also if it has halted.
    pub(crate) fn restart(&self, chip: &Chip) -> Result {
        let (number, control) = (self.number, Reg::SendDmaCtrl(self.number));
        self.ring.lock().close();
        let halted = [
            (ctrl::HALT.mask(), status::HALTED),
            (
                ctrl::HALT.mask() | ctrl::CLEAN_UP.mask(),
                status::CLEANED_UP,
            ),
        ]
        .into_iter()
        .try_for_each(|(order, done)| {
            chip.write(control, order);
            chip.wait(
                "an SDMA engine",
                Reg::SendDmaStatus(number),
                HALT_TIMEOUT,
                |status| done.get(status),
            )
            .map(drop)
        });
        // Not even a chip that has failed may keep requests from completing.
        let ring = &mut *self.ring.lock();
        ring.abandon();
        halted?;
        ring.open(chip, number)?;
        chip.write(control, ctrl::ENABLE.mask() | ctrl::INTERRUPTS.mask());
        Ok(())
    }
}

pub(crate) struct Engines(Pin<KBox<[Engine]>>);

impl Engines {
    pub(crate) fn new(device: &Device<Bound>, chip: &Chip) -> Result<Self> {
        let count = chip.checked_read(Reg::SendDmaEngines)?;
        if count < ENGINES as u64 {
            dev_err!(device, "{count} SDMA engines are too few\n");
            return Err(ENODEV);
        }
        let engine = |number| try_pin_init!(Engine { number, ring <- new_spinlock_irq!(Ring::new(device)?) });
        KBox::pin_slice(engine, ENGINES, GFP_KERNEL).map(Self)
    }

    pub(crate) fn get(&self, number: usize) -> Option<&Engine> {
        self.0.get(number)
    }

    /// Starts every engine, empty.
    pub(crate) fn start(&self, chip: &Chip) -> Result {
        let blocks = chip.checked_read(Reg::SendDmaMemSize)? as usize / (txe::BLOCK * ENGINES);
        self.0.iter().try_for_each(|engine| {
            let number = engine.number;
            chip.write(
                Reg::SendDmaMemory(number),
                memory::FIRST.put(blocks.saturating_mul(number)) | memory::BLOCKS.put(blocks),
            );
            chip.write(Reg::SendDmaCheckEnable(number), crate::pio::CHECKS);
            chip.write(
                Reg::SendDmaCheckVl(number),
                (!(1u16 << (number / SIDES))).into(),
            );
            engine.restart(chip)
        })
    }

    /// Makes every send fail until the next start.
    pub(crate) fn close(&self) {
        self.0.iter().for_each(|engine| engine.ring.lock().close());
    }

    /// Forgets every packet, once the chip has been stopped.
    pub(crate) fn abandon(&self) {
        self.0
            .iter()
            .for_each(|engine| engine.ring.lock().abandon());
    }
}

/// Tells engines of their new packets when it is dropped, so that many share one register write.
pub(crate) struct Doorbells<'a> {
    hfi: &'a Hfi,
    /// A bit for each.
    pub(crate) engines: u16,
}

impl<'a> Doorbells<'a> {
    pub(crate) fn new(hfi: &'a Hfi) -> Self {
        Self { hfi, engines: 0 }
    }
}

impl Drop for Doorbells<'_> {
    fn drop(&mut self) {
        while let Some(engine) = self.hfi.engines.get(self.engines.trailing_zeros() as usize) {
            self.engines &= self.engines.wrapping_sub(1);
            engine.ring_doorbell(&self.hfi.chip);
        }
    }
}

impl Hfi {
    /// Gives a turn to the queue pairs that wait for an engine.
    pub(crate) fn wake_for_sdma(self: &Arc<Self>) {
        for engine in self.engines.0.iter() {
            // An engine that is full will interrupt again.
            let room = || engine.ring.lock().has_room();
            if room() {
                self.wake(Line::Sdma(engine.number), room);
            }
        }
    }

    /// Has the engine restarted if it is stuck. This does not sleep.
    pub(crate) fn watch(self: &Arc<Self>, engine: usize) {
        if self.engines.get(engine).is_some_and(Engine::is_stuck) {
            let _ = workqueue::system_long().enqueue::<_, RESCUE>(self.clone());
        }
    }

    fn rescue(&self, engine: &Engine) {
        let _port = self.port.lock();
        if engine.is_stuck() {
            dev_warn!(
                self.chip.device(),
                "SDMA engine {} is stuck: dropping its packets\n",
                engine.number
            );
            // A failure has been logged, and leaves the engine empty too.
            let _ = engine.restart(&self.chip);
        }
    }

    /// Waits until the engines are done with the memory that they have been lent so far.
    pub(crate) fn wait_for_sdma(&self) {
        for engine in self.engines.0.iter() {
            let end = engine.ring.lock().lent_until();
            while !engine.has_finished(end, || ()) {
                fsleep(FENCE_PAUSE);
                if engine.is_stuck() {
                    self.rescue(engine);
                }
            }
        }
    }
}

impl WorkItem<RESCUE> for Hfi {
    type Pointer = Arc<Self>;

    fn run(hfi: Arc<Self>) {
        hfi.engines.0.iter().for_each(|engine| hfi.rescue(engine));
        hfi.wake_for_sdma();
    }
}
