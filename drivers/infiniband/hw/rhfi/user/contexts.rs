// SPDX-License-Identifier: GPL-2.0

//! The user contexts of a device: their assignment, and what the link and the interrupts tell them.

use super::{context::Context, refuse, sdma::SdmaQueue, subcontext::Subcontext};
use crate::{
    hw::{irq, Chip},
    link::UserClient,
    rx::Rx,
    stats::Stats,
    tx::Tx,
};
use kernel::{
    device::{Bound, Device},
    dma::DmaAddress,
    impl_has_delayed_work, new_delayed_work, new_mutex, new_spinlock,
    prelude::*,
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        poll::PollCondVarBox,
        Arc, Mutex, SpinLock,
    },
    time::{msecs_to_jiffies, Msecs},
    workqueue::{self, DelayedWork, WorkItem},
};
use kernel_ext::scope::Scope;
use rhfi_chip::irq::IrqSource;
use rhfi_psm::{
    abi::{Events, MAX_SUBCONTEXTS},
    Job, Owner, Refusal, Resources, Share, Shares,
};
use rhfi_transport::OpaPortParams;
use rhfi_wire::PKey;

kernel_ext::module_params! {
    signed
    NUM_USER_CONTEXTS: "num_user_contexts" = -1,
        "The most contexts for PSM2 (default -1: one for each CPU core, its threads not counted)";
}

/// How often the SDMA engines are looked at while processes have requests.
const WATCHDOG_PERIOD: Msecs = 1000;

/// A share of the chip, which lasts for as long as the device.
pub(super) struct Slot {
    pub(super) share: Share,
    /// Of the memory and the mappings of its context.
    pub(super) scope: Scope,
    pub(super) pollers: PollCondVarBox,
}

impl Slot {
    fn sources(&self) -> [IrqSource; 2] {
        [IrqSource::RcvAvail, IrqSource::RcvUrgent].map(|source| source(self.share.rcv_context))
    }
}

struct Table {
    /// `None` once the chip has been stopped.
    tx: Option<Arc<Tx>>,
    /// What is assigned in each slot.
    contexts: KVec<Option<Arc<Context>>>,
}

impl Table {
    fn assigned(&self) -> impl Iterator<Item = &Arc<Context>> {
        self.contexts.iter().flatten()
    }
}

#[pin_data]
pub(crate) struct UserContexts {
    pub(super) chip: Arc<Chip>,
    stats: Arc<Stats>,
    slots: KVec<Slot>,
    dummy_tail: DmaAddress,
    stopped: Atomic<bool>,
    /// Held while a process is given a context, and so while that is allocated.
    #[pin]
    assigning: Mutex<()>,
    /// Held for the whole of a freeze, so that no context starts in one.
    #[pin]
    table: Mutex<Table>,
    /// Changed only under the lock of `table`. It is `None` until the port exists.
    #[pin]
    port: SpinLock<Option<OpaPortParams>>,
    /// The queue of each subcontext. They take turns to be first at the engines.
    #[pin]
    queues: Mutex<KVec<Arc<SdmaQueue>>>,
    #[pin]
    watchdog: DelayedWork<Self>,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for UserContexts { self.watchdog }
}

impl UserContexts {
    /// Shares out what `tx` and `rx` leave of the chip.
    pub(crate) fn new(
        device: &Device<Bound>,
        chip: &Arc<Chip>,
        (tx, rx): (&Arc<Tx>, &Rx),
        stats: &Arc<Stats>,
    ) -> Result<Arc<Self>> {
        let ((send_contexts, blocks), (rcv_contexts, array)) = (tx.unused()?, rx.unused()?);
        let free = Resources {
            rcv_contexts,
            send_contexts,
            blocks,
            array,
        };
        let wanted = usize::try_from(NUM_USER_CONTEXTS.get())
            .unwrap_or_else(|_| kernel_ext::cpu::online_cores());
        let shares = Shares::new(free, wanted);
        let count = shares.count();
        if count < wanted {
            dev_warn!(
                device,
                "the chip has room for {count} user contexts, not {wanted}\n"
            );
        }

        let (mut slots, mut contexts) = (KVec::new(), KVec::new());
        for share in shares.iter() {
            let slot = Slot {
                share,
                scope: Scope::new(device)?,
                pollers: PollCondVarBox::new(c"Slot::pollers", static_lock_class!())?,
            };
            slots.push(slot, GFP_KERNEL)?;
            contexts.push(None, GFP_KERNEL)?;
        }
        stats.user_contexts.add(count);
        let queues = KVec::with_capacity(count.saturating_mul(MAX_SUBCONTEXTS), GFP_KERNEL)?;
        let init = try_pin_init!(Self {
            chip: chip.clone(),
            stats: stats.clone(),
            slots,
            dummy_tail: rx.dummy_tail()?,
            stopped: Atomic::new(false),
            assigning <- new_mutex!(()),
            table <- new_mutex!(Table { tx: Some(tx.clone()), contexts }),
            port <- new_spinlock!(None),
            queues <- new_mutex!(queues),
            watchdog <- new_delayed_work!("UserContexts::watchdog"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(super) fn refuse(&self, refusal: Refusal) -> Error {
        refuse(self.chip.device().as_ref(), refusal)
    }

    /// Fails with `EIO` once the chip has been stopped.
    pub(super) fn check_running(&self) -> Result {
        (!self.stopped.load(Relaxed)).then_some(()).ok_or(EIO)
    }

    pub(super) fn port(&self) -> Result<OpaPortParams> {
        self.port.lock().ok_or(EIO)
    }

    pub(super) fn slot(&self, index: usize) -> Result<&Slot> {
        self.slots.get(index).ok_or(EINVAL)
    }

    /// The slot for `job`, and its context if it has a shared one already.
    fn find(&self, job: &Job) -> Result<(usize, Option<Arc<Context>>)> {
        let table = self.table.lock();
        for (index, context) in table.contexts.iter().enumerate() {
            let admits = context.as_ref().map_or(Ok(false), |it| it.job.admits(job));
            if admits.map_err(|refusal| self.refuse(refusal))? {
                return Ok((index, context.clone()));
            }
        }
        let free = table.contexts.iter().position(Option::is_none);
        Ok((free.ok_or(EBUSY)?, None))
    }

    /// Gives a process a context for `job`, or its part in a shared one.
    pub(super) fn assign(self: &Arc<Self>, job: Job) -> Result<Subcontext> {
        let _assigning = self.assigning.lock();
        let (index, mut shared) = self.find(&job)?;
        let Slot { share, scope, .. } = self.slot(index)?;
        let queue = SdmaQueue::new(scope, index)?;
        // This goes round again, once, if the last process of a shared context has just left it.
        let (context, number) = loop {
            let new = shared.is_none();
            let allocate = || Context::new(&self.chip, (scope, share), self.dummy_tail, job);
            let context = shared.take().map_or_else(allocate, Ok)?;
            if let Some(number) = self.join(index, &context, new, &queue)? {
                break (context, number);
            }
        };
        Ok(Subcontext {
            contexts: self.clone(),
            slot: index,
            context,
            number,
            queue,
        })
    }

    /// Takes a subcontext of `context` for `queue`, and starts a `new` context. There is none if an
    /// old one has left its slot meanwhile.
    fn join(
        &self,
        index: usize,
        context: &Arc<Context>,
        new: bool,
        queue: &Arc<SdmaQueue>,
    ) -> Result<Option<usize>> {
        let Table { tx, contexts } = &mut *self.table.lock();
        let (tx, slot) = (
            tx.as_ref().ok_or(EIO)?,
            contexts.get_mut(index).ok_or(EINVAL)?,
        );
        let number = if new {
            let started = context.start(tx, &*self.port()?);
            let number = started.and_then(|()| context.join());
            let number = number.inspect_err(|_| context.shut_down())?;
            *slot = Some(context.clone());
            self.stats.open_contexts.add(1);
            number
        } else if slot.is_some() {
            context.join()?
        } else {
            return Ok(None);
        };
        queue.open(tx);
        // There is room for every subcontext.
        let _ = self.queues.lock().push_within_capacity(queue.clone());
        Ok(Some(number))
    }

    /// Takes back `subcontext`, which has no TIDs and no SDMA requests left.
    pub(super) fn release(&self, subcontext: &Subcontext) {
        let table = &mut *self.table.lock();
        subcontext.queue.close();
        self.queues
            .lock()
            .retain(|queue| !Arc::ptr_eq(queue, &subcontext.queue));
        if subcontext.context.leave(subcontext.number) {
            subcontext.context.shut_down();
            // The subcontext has the last reference, so the memory is freed after the unlock.
            table.contexts.get_mut(subcontext.slot).map(Option::take);
            self.stats.open_contexts.sub(1);
        }
    }

    /// As [`Context::reset`]. It waits for the end of a freeze.
    pub(super) fn reset(&self, subcontext: &Subcontext) -> Result {
        let table = self.table.lock();
        let tx = table.tx.as_ref().ok_or(EIO)?;
        subcontext.context.reset(tx, subcontext.number)
    }

    /// As [`Context::set_pkey`]. The lock keeps the port as it is meanwhile.
    pub(super) fn set_pkey(&self, context: &Context, pkey: PKey) -> Result {
        let _table = self.table.lock();
        context.set_pkey(&*self.port()?, pkey)
    }

    /// Has the watchdog look at the SDMA engines, for as long as a process has requests.
    pub(super) fn watch_sdma(self: &Arc<Self>) {
        // An item that is queued already will do. For one that is disabled, none is due.
        let _ = workqueue::system_long()
            .enqueue_delayed(self.clone(), msecs_to_jiffies(WATCHDOG_PERIOD));
    }

    /// Feeds the SDMA engines from the processes' queues, and completes their requests.
    pub(crate) fn run_sdma(&self) {
        if self.stats.open_contexts.get() == 0 {
            return;
        }
        let queues = &mut *self.queues.lock();
        queues.iter().for_each(|queue| queue.run());
        if let Some(first) = queues.iter().position(|queue| queue.is_busy()) {
            queues.rotate_left(first.saturating_add(1));
        }
    }

    /// Each context's share of the chip and, if it is assigned, its owner and how many processes it has.
    pub(crate) fn snapshot(&self) -> impl Iterator<Item = (&Share, Option<(Owner, usize)>)> {
        self.slots.iter().enumerate().map(|(index, slot)| {
            let table = self.table.lock();
            let context = table.contexts.get(index).and_then(Option::as_ref);
            (
                &slot.share,
                context.map(|it| (it.job.owner, it.processes())),
            )
        })
    }

    /// The numbers of the contexts' send contexts.
    pub(crate) fn send_contexts(&self) -> impl Iterator<Item = usize> + '_ {
        self.slots.iter().map(|slot| slot.share.send_context)
    }

    /// The sources that [`Self::wake_pollers`] handles.
    pub(crate) fn sources(&self) -> impl Iterator<Item = IrqSource> + '_ {
        self.slots.iter().flat_map(Slot::sources)
    }

    /// Wakes the processes whose contexts have interrupted. It is they that clear the sources.
    pub(crate) fn wake_pollers(&self) {
        let mut statuses = [(); 2].map(|()| irq::Status::new(&self.chip));
        for slot in self.slots.iter() {
            let mut sources = slot.sources().into_iter().zip(&mut statuses);
            if sources.any(|(source, status)| status.has(source)) {
                slot.pollers.notify_all();
            }
        }
    }

    /// Takes every mapping from the processes, and unpins and frees all that they have. The chip must
    /// have been stopped.
    pub(crate) fn revoke(self: &Arc<Self>) {
        kernel_ext::work::disable_delayed_sync(self);
        for context in self.table.lock().assigned() {
            context.tids.lock().revoke();
        }
        self.slots.iter().for_each(|slot| slot.scope.close());
    }
}

impl WorkItem for UserContexts {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        if this.queues.lock().iter().any(|queue| queue.is_busy()) {
            // An engine that is restarted interrupts.
            this.table
                .lock()
                .tx
                .as_deref()
                .map(Tx::restart_stuck_engines);
            this.watch_sdma();
        }
    }
}

impl UserClient for UserContexts {
    fn set_params(&self, new: &OpaPortParams, went_down: bool) {
        let table = self.table.lock();
        let old = self.port.lock().replace(*new).unwrap_or(*new);
        let events = Events::LINKDOWN.put(went_down)
            | Events::LID_CHANGE.put(new.lid != old.lid)
            | Events::LMC_CHANGE.put(new.lmc != old.lmc)
            | Events::SL2VL_CHANGE.put(new.channels != old.channels);
        table
            .assigned()
            .for_each(|context| context.follow(new, events));
        // Requests that are waiting have been checked against the old parameters.
        if *new != old {
            self.queues.lock().iter().for_each(|queue| queue.abort());
        }
    }

    fn freeze_during(&self, flush: &dyn Fn() -> Result) -> Result {
        let table = self.table.lock();
        self.queues.lock().iter().for_each(|queue| queue.abort());
        table.assigned().for_each(|context| context.freeze());
        flush()
    }

    fn stop_after(&self, stop_chip: &dyn Fn()) {
        let table = &mut *self.table.lock();
        self.stopped.store(true, Relaxed);
        table.assigned().for_each(|context| context.fail());
        stop_chip();
        table.tx = None;
        self.queues.lock().iter().for_each(|queue| queue.close());
        self.slots.iter().for_each(|slot| slot.pollers.notify_all());
    }
}
