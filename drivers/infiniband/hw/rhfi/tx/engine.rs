// SPDX-License-Identifier: GPL-2.0

//! The transmit engine (TXE) as a whole: its start, its recovery, and who waits for it.

use super::{
    csrs::SendCtxtCsrs,
    iowait::{IoWait, IoWaitLists},
    loopback::Loopback,
    pio::{PioStatus, SendContext, END_BLOCK, SEND_CONTEXTS},
    sdma::{DescqStatus, SdmaEngine, SDMA_ENGINES},
};
use crate::{fault::Faults, hw::Chip, qpn::QpIndex, stats::Stats};
use core::ops::Range;
use kernel::{
    device::{Bound, Device},
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use rhfi_chip::{
    rxe::{RcvBthQp, KDETH_QP_PREFIX},
    sdma::{DescQw0, DescQw1, EngineMap},
    txe::{self, SendBthQp, SendContexts, SendCtrl, SendDmaMemSize, SendPioMemSize},
};
use rhfi_trace::trace;
use rhfi_wire::packet::Headers;

const FENCE_PAUSE: Delta = Delta::from_micros(100);

/// Every way that a port has to send.
#[pin_data]
pub(crate) struct Tx {
    pub(super) contexts: Pin<KBox<[SendContext]>>,
    pub(super) engines: Pin<KBox<[SdmaEngine]>>,
    /// The mask of an [`EngineMap`].
    vls_in_use: Atomic<u32>,
    /// The last that [`Self::next_engine_affinity`] has returned.
    engine_affinity: Atomic<usize>,
    #[pin]
    pub(super) loopback: Loopback,
    #[pin]
    pub(super) iowait: IoWaitLists,
    /// Held while a send context or an SDMA engine is restarted, which sleeps.
    #[pin]
    restarting: Mutex<()>,
    pub(super) stats: Arc<Stats>,
    pub(super) faults: Arc<Faults>,
    chip: Arc<Chip>,
}

impl Tx {
    pub(crate) fn new(
        device: &Device<Bound>,
        chip: &Arc<Chip>,
        stats: &Arc<Stats>,
        faults: &Arc<Faults>,
    ) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            contexts: SendContext::all(device, chip)?,
            engines: SdmaEngine::all(device, chip)?,
            vls_in_use: Atomic::new(0),
            engine_affinity: Atomic::new(0),
            loopback <- Loopback::new(),
            iowait <- IoWaitLists::new(),
            restarting <- new_mutex!(()),
            stats: stats.clone(),
            faults: faults.clone(),
            chip: chip.clone(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(super) fn device(&self) -> &Device {
        self.chip.device().as_ref()
    }

    /// The send contexts and the blocks of PIO memory that the kernel does not use.
    pub(crate) fn unused(&self) -> Result<(Range<usize>, Range<usize>)> {
        let contexts = (self.chip.checked_read(SendContexts)? as usize).min(txe::CONTEXTS);
        let blocks = self.chip.checked_read(SendPioMemSize)? as usize / txe::BLOCK;
        Ok((SEND_CONTEXTS..contexts, END_BLOCK..blocks))
    }

    /// Shares the SDMA engines among the data VLs in the mask `vls`.
    pub(crate) fn map_engines(&self, vls: u8) {
        self.vls_in_use.store(vls.into(), Relaxed);
    }

    /// How the SDMA engines are now shared.
    pub(super) fn engine_map(&self) -> EngineMap {
        EngineMap(self.vls_in_use.load(Relaxed) as u8)
    }

    /// Has QPs take the engines of a VL in turn.
    pub(super) fn next_engine_affinity(&self) -> usize {
        self.engine_affinity.fetch_add(1, Relaxed)
    }

    fn close(&self) {
        self.contexts.iter().for_each(SendContext::close);
        self.engines.iter().for_each(SdmaEngine::close);
    }

    /// Makes every send fail, runs `while_closed`, and then starts every SDMA engine and send
    /// context, empty. If `while_closed` fails, they stay closed.
    pub(crate) fn restart_after(&self, while_closed: impl FnOnce() -> Result) -> Result {
        let (chip, _restarting) = (&self.chip, self.restarting.lock());
        self.close();
        while_closed()?;

        let blocks = chip.checked_read(SendDmaMemSize)? as usize / (txe::BLOCK * SDMA_ENGINES);
        self.engines
            .iter()
            .try_for_each(|engine| engine.start(blocks))?;
        self.contexts.iter().try_for_each(SendContext::restart)?;
        chip.write(SendBthQp, RcvBthQp::KDETH_QP.put(KDETH_QP_PREFIX));
        // The VLs that are not in use stay banned.
        let banned = chip.checked_read(SendCtrl)? & SendCtrl::UNSUPPORTED_VL.mask();
        chip.write(
            SendCtrl,
            banned | SendCtrl::SEND_ENABLE.mask() | SendCtrl::VL_ARBITER_ENABLE.mask(),
        );
        Ok(())
    }

    /// Disables every send context and SDMA engine, as the end of a freeze requires. This is for
    /// the closures of [`Self::restart_after`] and [`Self::stop_after`].
    pub(crate) fn disable(&self) {
        self.contexts.iter().for_each(SendContext::disable);
        self.engines.iter().for_each(SdmaEngine::disable);
    }

    /// Empties and enables a send context that an error has halted.
    pub(crate) fn restart_send_context(&self, number: usize) -> Result {
        let _restarting = self.restarting.lock();
        self.contexts.get(number).ok_or(EINVAL)?.recover()
    }

    /// Empties and enables a process's send context, with `configure` in between.
    pub(crate) fn restart_user_context(
        &self,
        context: &SendCtxtCsrs,
        configure: impl FnOnce() -> Result,
    ) -> Result {
        let _restarting = self.restarting.lock();
        context.restart(configure)
    }

    /// Empties and enables an SDMA engine that an error has halted.
    pub(crate) fn restart_sdma_engine(&self, number: usize) -> Result {
        let _restarting = self.restarting.lock();
        self.engines.get(number).ok_or(EINVAL)?.restart()
    }

    /// Whether the SDMA engine `number` needs [`Self::restart_stuck_engines`]. This does not sleep.
    pub(crate) fn is_stuck(&self, number: usize) -> bool {
        self.engines.get(number).is_some_and(SdmaEngine::is_stuck)
    }

    /// Drops the packets of every SDMA engine that has long made no progress.
    pub(crate) fn restart_stuck_engines(&self) {
        self.engines
            .iter()
            .for_each(|engine| self.restart_if_stuck(engine));
    }

    fn restart_if_stuck(&self, engine: &SdmaEngine) {
        let _restarting = self.restarting.lock();
        if engine.is_stuck() {
            trace!(sdma_error(self.device(), engine.number, None));
            dev_warn!(
                self.chip.device(),
                "SDMA engine {} is stuck: dropping its packets\n",
                engine.number
            );
            // A failure has been logged, and leaves the descq empty too.
            let _ = engine.restart();
        }
    }

    /// Sleeps until the SDMA engines are done with the memory that they have been lent so far.
    pub(crate) fn fence(&self) {
        for engine in self.engines.iter() {
            let end = engine.lent_until();
            while !engine.has_finished(end) {
                fsleep(FENCE_PAUSE);
                if engine.is_stuck() {
                    self.restart_if_stuck(engine);
                }
            }
        }
    }

    /// Makes every send fail for good. Once `stop_chip` has kept the chip from host memory, it
    /// unmaps and forgets the packets of the SDMA engines.
    pub(crate) fn stop_after(&self, stop_chip: impl FnOnce()) {
        let _restarting = self.restarting.lock();
        self.close();
        stop_chip();
        self.engines.iter().for_each(SdmaEngine::flush);
    }

    /// Switches the send contexts' credit interrupts off, until a QP next has to wait.
    pub(crate) fn disable_credit_intr(&self) {
        self.contexts
            .iter()
            .for_each(SendContext::disable_credit_intr);
    }

    /// The state of the send context `number`.
    pub(crate) fn pio_status(&self, number: usize) -> Option<PioStatus> {
        self.contexts.get(number).map(SendContext::status)
    }

    /// The state of the descq of the SDMA engine `number`.
    pub(crate) fn descq_status(&self, number: usize) -> Option<DescqStatus> {
        self.engines.get(number).map(SdmaEngine::status)
    }

    /// The descriptor `number` of an SDMA engine, unless that has been finished.
    pub(crate) fn descriptor(&self, engine: usize, number: u64) -> Option<(DescQw0, DescQw1)> {
        self.engines.get(engine)?.descriptor(number)
    }

    /// Passes `deliver` the headers and payloads in the loopback queue. Only one caller at a time
    /// gets any.
    pub(crate) fn drain_loopback(&self, deliver: impl FnMut(&Headers, &[u8])) {
        self.loopback.drain(deliver);
    }

    /// Takes QPs off the list of `wait`, oldest first, for the caller to run them.
    ///
    /// It ends after those that are on the list now, or when an SDMA engine is full again, since
    /// that will interrupt again.
    pub(crate) fn take_waiters(&self, wait: IoWait) -> impl Iterator<Item = QpIndex> + '_ {
        let has_room = move || match wait {
            IoWait::Sdma(number) => self.engines.get(number).is_some_and(SdmaEngine::has_room),
            IoWait::Pio | IoWait::Loopback => true,
        };
        if let IoWait::Sdma(number) = wait {
            // Even if no QP waits.
            self.engines
                .get(number)
                .into_iter()
                .for_each(SdmaEngine::reap);
        }
        let count = if has_room() { self.iowait.len(wait) } else { 0 };
        (0..count)
            .take_while(move |_| has_room())
            .filter_map(move |_| self.iowait.pop(wait))
    }
}

/// The SDMA engines that have new descriptors. Dropping this writes their `SendDmaTail`s, so that
/// many packets share one CSR write.
pub(crate) struct Doorbells<'a> {
    pub(super) tx: &'a Tx,
    /// A bit for each engine.
    due: u16,
}

static_assert!(SDMA_ENGINES <= u16::BITS as usize);

impl<'a> Doorbells<'a> {
    pub(crate) fn new(tx: &'a Tx) -> Self {
        Self { tx, due: 0 }
    }

    pub(super) fn add(&mut self, engine: usize) {
        self.due |= 1u16.wrapping_shl(engine as u32);
    }
}

impl Drop for Doorbells<'_> {
    fn drop(&mut self) {
        while let Some(engine) = self.tx.engines.get(self.due.trailing_zeros() as usize) {
            self.due &= self.due.wrapping_sub(1);
            engine.ring_doorbell();
        }
    }
}
