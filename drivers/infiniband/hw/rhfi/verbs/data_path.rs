// SPDX-License-Identifier: GPL-2.0

//! What all QPs share to send and receive, and the work items that run them.

use super::{device::IbDevice, mcast::McastTable, qp::QpTable, receive::RxBatch};
use crate::{
    fault::Faults,
    link::PortClient,
    qpn::QpIndex,
    rx::RcvContext,
    stats::Stats,
    tx::{Doorbells, IoWait, Tx, SDMA_ENGINES},
};
use kernel::{
    device::Device,
    impl_has_delayed_work, impl_has_work, new_delayed_work, new_spinlock_irq, new_work,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Release},
        Arc, SpinLockIrq,
    },
    workqueue::{self, DelayedWork, Work, WorkItem},
};
use rhfi_mgmt::{Agent, LinkStatus, Traps};
use rhfi_transport::OpaPortParams;
use rhfi_verbs::Budget;
use rhfi_wire::Qpn;

/// The id of the work item that delivers the loopback queue's packets.
const LOOPBACK: u64 = 0;
/// The id of the work item that restarts stuck SDMA engines.
const SDMA_WATCHDOG: u64 = 1;
/// The id of the work item that sends traps.
pub(super) const TRAP_TIMER: u64 = 2;

/// A QP's own copy of the port's parameters, so that its packets take no lock of the device.
pub(super) struct CachedParams {
    generation: u32,
    pub(super) params: OpaPortParams,
}

/// The QPs of a port, and what they need to run. Nothing here sleeps or takes the port's lock, but
/// for the watchdog's work item, which sleeps.
#[pin_data]
pub(crate) struct DataPath {
    #[pin]
    pub(super) qps: QpTable<IbDevice>,
    #[pin]
    pub(super) mcast: McastTable,
    #[pin]
    pub(super) params: SpinLockIrq<OpaPortParams>,
    /// Counts the changes of `params`.
    generation: Atomic<u32>,
    pub(super) tx: Arc<Tx>,
    pub(super) stats: Arc<Stats>,
    pub(super) faults: Arc<Faults>,
    pub(crate) events: Arc<rdma::Events>,
    /// For messages.
    pub(super) device: ARef<Device>,
    #[pin]
    loopback: Work<Self, LOOPBACK>,
    #[pin]
    sdma_watchdog: Work<Self, SDMA_WATCHDOG>,
    #[pin]
    pub(super) traps: SpinLockIrq<Traps>,
    #[pin]
    trap_timer: DelayedWork<Self, TRAP_TIMER>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self, TRAP_TIMER> for DataPath { self.trap_timer }
}

impl_has_work! {
    impl HasWork<Self, LOOPBACK> for DataPath { self.loopback }
    impl HasWork<Self, SDMA_WATCHDOG> for DataPath { self.sdma_watchdog }
}

impl DataPath {
    pub(crate) fn new(
        device: &Device,
        tx: &Arc<Tx>,
        stats: &Arc<Stats>,
        faults: &Arc<Faults>,
        params: &OpaPortParams,
    ) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            qps <- QpTable::new(),
            mcast <- McastTable::new(),
            params <- new_spinlock_irq!(*params),
            generation: Atomic::new(0),
            tx: tx.clone(),
            stats: stats.clone(),
            faults: faults.clone(),
            events: Arc::pin_init(rdma::Events::new(), GFP_KERNEL)?,
            device: device.into(),
            loopback <- new_work!("DataPath::loopback"),
            sdma_watchdog <- new_work!("DataPath::sdma_watchdog"),
            traps <- new_spinlock_irq!(Traps::default()),
            trap_timer <- new_delayed_work!("DataPath::trap_timer"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Cancels the work items for good, and waits for them.
    pub(crate) fn disable_work(self: &Arc<Self>) {
        kernel_ext::work::disable_delayed_sync::<_, TRAP_TIMER>(self);
        kernel_ext::work::disable_sync::<_, SDMA_WATCHDOG>(self);
        kernel_ext::work::disable_sync::<_, LOOPBACK>(self);
    }

    pub(super) fn copy_params(&self) -> CachedParams {
        CachedParams {
            generation: self.generation.load(Acquire),
            params: *self.params.lock(),
        }
    }

    /// Brings `cached` up to date, which costs one load if it is.
    pub(super) fn refresh(&self, cached: &mut CachedParams) {
        if self.generation.load(Acquire) != cached.generation {
            *cached = self.copy_params();
        }
    }

    /// Delivers up to `budget` packets of `context`, and returns how much of the budget is spent.
    pub(crate) fn poll(self: &Arc<Self>, context: &RcvContext, budget: usize) -> usize {
        let mut batch = RxBatch::new(self, budget);
        context.poll(budget, |packet, after| batch.receive(packet, after))
    }

    /// Runs the QPs on the iowait list of `wait`.
    pub(crate) fn wake(self: &Arc<Self>, wait: IoWait) {
        let doorbells = &mut Doorbells::new(&self.tx);
        for qp in self
            .tx
            .take_waiters(wait)
            .filter_map(|index| self.qps.at(index))
        {
            qp.with(|queues, qp| qp.run(self, queues, doorbells, &mut Budget::default()));
        }
    }

    /// Runs the QPs that wait for an SDMA engine that is not full.
    fn wake_sdma_waiters(self: &Arc<Self>) {
        (0..SDMA_ENGINES).for_each(|engine| self.wake(IoWait::Sdma(engine)));
    }

    /// Runs every QP that waits for the chip, after that has been emptied.
    pub(crate) fn wake_all_waiters(self: &Arc<Self>) {
        self.wake(IoWait::Pio);
        self.wake_sdma_waiters();
    }

    /// Has the packets in the loopback queue delivered.
    pub(super) fn schedule_loopback(self: &Arc<Self>) {
        // An item that is queued already will find them.
        let _ = workqueue::system_highpri().enqueue::<_, LOOPBACK>(self.clone());
    }

    /// Has the SDMA engine `number` restarted if it is stuck.
    pub(super) fn check_sdma_engine(self: &Arc<Self>, number: usize) {
        if self.tx.is_stuck(number) {
            let _ = workqueue::system_long().enqueue::<_, SDMA_WATCHDOG>(self.clone());
        }
    }
}

impl WorkItem<LOOPBACK> for DataPath {
    type Pointer = Arc<Self>;

    /// A packet that is sent meanwhile queues the item again.
    fn run(this: Arc<Self>) {
        // Interrupts are on between two QPs here, so a whole group may have its copies at once.
        let mut batch = RxBatch::new(&this, usize::MAX);
        this.tx.drain_loopback(|headers, payload| {
            batch.deliver(headers, payload.into(), true);
        });
        drop(batch);
        this.wake(IoWait::Loopback);
    }
}

impl WorkItem<SDMA_WATCHDOG> for DataPath {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.tx.restart_stuck_engines();
        this.wake_sdma_waiters();
    }
}

impl PortClient for DataPath {
    fn set_params(&self, params: &OpaPortParams) {
        *self.params.lock() = *params;
        self.generation.fetch_add(1, Release);
    }

    fn link_down(self: &Arc<Self>) {
        self.wake_all_waiters();
    }

    /// QP0 and QP1 are spared, so that the port can still be asked what is wrong.
    fn device_fatal(&self) {
        (0..QpIndex::COUNT)
            .filter_map(|index| self.qps.at(QpIndex::new(index)))
            .filter(|qp| !matches!(qp.number(), Qpn::SMI | Qpn::GSI))
            .for_each(|qp| qp.fail());
        self.events.device_fatal();
    }

    fn update_traps(self: &Arc<Self>, agent: &mut Agent, link: &LinkStatus) {
        self.with_traps(|traps| {
            let before = traps.deadline();
            traps.follow(agent, link);
            traps.deadline() != before
        });
    }

    fn dispatch_event(&self, event: rdma::Event) {
        self.events.send(event);
    }
}
