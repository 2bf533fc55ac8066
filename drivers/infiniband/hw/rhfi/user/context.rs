// SPDX-License-Identifier: GPL-2.0

//! A user context while it is assigned: what its processes have in common, and what they are told.

use super::{
    receive::{UserReceive, EAGER_LEN, RCVHDRQ_LEN},
    refuse,
    send::UserSend,
    tids::TidTable,
};
use crate::{hw::Chip, tx::Tx};
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    dma::DmaAddress,
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    sync::{Arc, Mutex},
};
use kernel_ext::{chrdev::Readiness, scope::Scope, user_memory::UserMemory};
use rhfi_psm::{
    abi::{DeviceStatus, Events, PollType, PortStatus, MAX_SUBCONTEXTS},
    Job, SendPolicy, Share,
};
use rhfi_transport::PortParams;
use rhfi_wire::{PKey, PortState};

/// Where the words of `hfi1_status` are.
const DEVICE_STATUS: usize = 0;
const PORT_STATUS: usize = size_of::<DeviceStatus>();

/// The memory through which the processes of a shared context pass each other their packets. The
/// driver only lends it.
pub(super) struct SharedAreas {
    pub(super) state: UserMemory,
    pub(super) rcvhdrqs: UserMemory,
    pub(super) eager: UserMemory,
}

impl SharedAreas {
    fn new(scope: &Scope, processes: usize) -> Result<Self> {
        Ok(Self {
            state: UserMemory::new(scope, PAGE_SIZE)?,
            rcvhdrqs: UserMemory::new(scope, RCVHDRQ_LEN.saturating_mul(processes))?,
            eager: UserMemory::new(scope, EAGER_LEN.saturating_mul(processes))?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// A process has switched the receive context off.
    Deaf,
    /// The chip has been emptied. Neither side works until a process resets the context.
    Frozen,
    /// The chip is not the context's to use: not yet, or no longer.
    Off,
}

struct State {
    phase: Phase,
    policy: SendPolicy,
    poll_type: PollType,
    /// For each subcontext that is in use, what it has not acknowledged.
    events: [Option<Events>; MAX_SUBCONTEXTS],
    /// The subcontext that has ended the last freeze, until it has acknowledged that.
    thawed_by: Option<usize>,
}

#[pin_data]
pub(super) struct Context {
    pub(super) job: Job,
    chip: Arc<Chip>,
    pub(super) send: UserSend,
    pub(super) receive: UserReceive,
    pub(super) events: UserMemory,
    pub(super) status: UserMemory,
    pub(super) shared: Option<SharedAreas>,
    #[pin]
    pub(super) tids: Mutex<TidTable>,
    #[pin]
    state: Mutex<State>,
}

impl Context {
    /// Allocates a context's memory. It does not touch the chip.
    pub(super) fn new(
        chip: &Arc<Chip>,
        (scope, share): (&Scope, &Share),
        dummy_tail: DmaAddress,
        job: Job,
    ) -> Result<Arc<Self>> {
        let shared = || SharedAreas::new(scope, job.subcontexts());
        let init = try_pin_init!(Self {
            shared: job.is_shared().then(shared).transpose()?,
            chip: chip.clone(),
            send: UserSend::new(chip, scope, share)?,
            receive: UserReceive::new(chip, scope, share, dummy_tail)?,
            events: UserMemory::new(scope, PAGE_SIZE)?,
            status: UserMemory::new(scope, PAGE_SIZE)?,
            tids <- new_mutex!(TidTable::new(chip, share)?),
            state <- new_mutex!(State {
                phase: Phase::Off,
                policy: SendPolicy::new(job.owner.job_key()),
                poll_type: PollType::AnyRcv,
                events: [None; MAX_SUBCONTEXTS],
                thawed_by: None,
            }),
            job,
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Runs `action` on the state, unless the device has failed or gone.
    fn with<R>(&self, action: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        match &mut *self.state.lock() {
            State {
                phase: Phase::Off, ..
            } => Err(EIO),
            state => action(state),
        }
    }

    /// Enables both sides. Whether or not this fails, [`Self::shut_down`] must follow.
    pub(super) fn start(&self, tx: &Tx, port: &PortParams) -> Result {
        let state = &mut *self.state.lock();
        state.phase = Phase::Running;
        let present = DeviceStatus::INITTED.mask() | DeviceStatus::CHIP_PRESENT.mask();
        self.status.store(DEVICE_STATUS, present.raw())?;
        self.show_port(port)?;
        self.send.enforce(&state.policy, port);
        self.send.restart(tx)?;
        self.receive.set_up(self.job.owner.job_key())?;
        self.receive.start()
    }

    /// Disables both sides, so that the memory can be freed and the chip's contexts be used again.
    pub(super) fn shut_down(&self) {
        if core::mem::replace(&mut self.state.lock().phase, Phase::Off) != Phase::Off {
            self.send.stop();
            self.receive.tear_down();
        }
    }

    /// Tells the processes that the chip has been stopped for good.
    pub(super) fn fail(&self) {
        self.state.lock().phase = Phase::Off;
        // This fails only when the page has been taken from the processes.
        let _ = self
            .status
            .store(DEVICE_STATUS, DeviceStatus::HWERROR.mask().raw());
    }

    /// Where the events of `subcontext` are in their page.
    pub(super) fn events_offset(subcontext: usize) -> usize {
        subcontext.saturating_mul(size_of::<Events>())
    }

    fn set_events(&self, state: &mut State, subcontext: usize, events: Option<Events>) {
        if let Some(slot) = state.events.get_mut(subcontext) {
            *slot = events;
            let word = events.unwrap_or_default().raw();
            // As in `fail`.
            let _ = self.events.store(Self::events_offset(subcontext), word);
        }
    }

    fn post(&self, state: &mut State, new: Events) {
        for (subcontext, events) in state.events.into_iter().enumerate() {
            self.set_events(state, subcontext, events.map(|events| events | new));
        }
    }

    /// Takes a free subcontext.
    pub(super) fn join(&self) -> Result<usize> {
        self.with(|state| {
            let mut subcontexts = state.events.iter().take(self.job.subcontexts());
            let free = subcontexts.position(Option::is_none).ok_or(EBUSY)?;
            let frozen = Events::FROZEN.put(state.phase == Phase::Frozen);
            self.set_events(state, free, Some(frozen));
            Ok(free)
        })
    }

    /// The subcontexts that are in use.
    pub(super) fn processes(&self) -> usize {
        self.state.lock().events.iter().flatten().count()
    }

    /// Gives `subcontext` back, and says whether it was the last.
    pub(super) fn leave(&self, subcontext: usize) -> bool {
        let state = &mut *self.state.lock();
        self.set_events(state, subcontext, None);
        state.thawed_by.take_if(|it| *it == subcontext);
        state.events.iter().all(Option::is_none)
    }

    fn show_port(&self, port: &PortParams) -> Result {
        let active = port.state == PortState::Active;
        let status = PortStatus::IB_READY.put(active) | PortStatus::IB_CONF.put(active);
        self.status.store(PORT_STATUS, status.raw())
    }

    /// Follows a change of the port, which `events` describe.
    pub(super) fn follow(&self, port: &PortParams, events: Events) {
        let _ = self.with(|state| {
            // No data leaves before that, and tables that the SM has yet to fill in would only
            // make the context halt.
            if matches!(port.state, PortState::Armed | PortState::Active) {
                self.send.enforce(&state.policy, port);
            }
            self.post(state, events);
            self.show_port(port)
        });
    }

    /// Stops receiving before the chip is emptied, and asks the processes for a reset.
    pub(super) fn freeze(&self) {
        let _ = self.with(|state| {
            // A process reads its rcvhdrq to the end once it has seen the event.
            self.receive.stop();
            state.phase = Phase::Frozen;
            self.post(state, Events::FROZEN.mask());
            Ok(())
        });
    }

    /// Clears `events` of `subcontext`. A freeze that has come since the last reset is not cleared,
    /// or nothing would ever end it.
    pub(super) fn acknowledge(&self, subcontext: usize, events: Events) -> Result {
        self.with(|state| {
            let kept =
                Events::from_raw(!events.raw()) | Events::FROZEN.put(state.phase == Phase::Frozen);
            let old = state.events.get(subcontext).copied().flatten();
            self.set_events(state, subcontext, old.map(|old| old & kept));
            state
                .thawed_by
                .take_if(|it| *it == subcontext && Events::FROZEN.get(events));
            Ok(())
        })
    }

    /// Restarts the send context after a halt, and both sides after a freeze. It fails with `ENOLCK`
    /// if there has been neither.
    pub(super) fn reset(&self, tx: &Tx, subcontext: usize) -> Result {
        self.with(|state| {
            // A process that has ended a freeze while it meant to end a halt has yet to rewind its
            // rcvhdrq, and will ask again when it has.
            let frozen = state.phase == Phase::Frozen || state.thawed_by == Some(subcontext);
            if !self.send.has_failed()? && !frozen {
                return Err(ENOLCK);
            }
            self.send.restart(tx)?;
            if frozen {
                self.receive.stop();
                self.receive.start()?;
                (state.phase, state.thawed_by) = (Phase::Running, Some(subcontext));
            }
            Ok(())
        })
    }

    /// Switches the receive context off, or on with its rings empty. A frozen one stays so.
    pub(super) fn set_receiving(&self, on: bool) -> Result {
        self.with(|state| {
            match (state.phase, on) {
                (Phase::Running, false) => {
                    self.receive.stop();
                    state.phase = Phase::Deaf;
                }
                (Phase::Deaf, true) => {
                    self.receive.start()?;
                    state.phase = Phase::Running;
                }
                _ => {}
            }
            Ok(())
        })
    }

    pub(super) fn set_pkey(&self, port: &PortParams, pkey: PKey) -> Result {
        self.with(|state| {
            let chosen = state.policy.set_pkey(port, pkey);
            chosen.map_err(|refusal| refuse(self.chip.device().as_ref(), refusal))?;
            self.send.enforce(&state.policy, port);
            Ok(())
        })
    }

    pub(super) fn policy(&self) -> Result<SendPolicy> {
        self.with(|state| Ok(state.policy))
    }

    pub(super) fn force_credit_return(&self) -> Result {
        self.with(|_| {
            self.send.force_credit_return();
            Ok(())
        })
    }

    pub(super) fn set_poll_type(&self, poll_type: PollType) -> Result {
        self.with(|state| {
            state.poll_type = poll_type;
            Ok(())
        })
    }

    /// What `poll` reports. If that is nothing, an interrupt will tell of a change.
    pub(super) fn poll(&self) -> Readiness {
        let ready = self.with(|state| match state.poll_type {
            PollType::Urgent => Ok(self.receive.take_urgent()),
            PollType::AnyRcv => Ok(self.receive.await_entry()),
        });
        match ready {
            Ok(true) => Readiness::Readable,
            Ok(false) => Readiness::Idle,
            Err(_) => Readiness::Failed,
        }
    }
}
