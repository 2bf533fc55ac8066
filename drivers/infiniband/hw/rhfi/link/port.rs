// SPDX-License-Identifier: GPL-2.0

//! The port: its agents and its link under one lock, and the way of each change to the chip and to
//! the layer above.

use super::{
    agents::{AgentView, LinkWork},
    credits::LOCAL_CREDITS,
    freeze::Engines,
    hw_counters,
    media::Media,
    settings,
    state::{Halt, Link},
};
use crate::{
    hw::Dc8051,
    stats::{Stats, SwCounter},
    tx::MAX_MTU,
};
use kernel::{
    impl_has_delayed_work, new_delayed_work, new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::{msecs_to_jiffies, Instant, Monotonic, Msecs},
    workqueue::{self, DelayedWork, WorkItem},
};
use rdma::Event;
use rhfi_chip::{cce::CceRevision, dc8051::Dc8051LocalGuid, irq::ErrorBlock};
use rhfi_mgmt::{Agent, Config, LinkStatus, Node, Source, Verdict};
use rhfi_trace::FreezeCause;
use rhfi_transport::{OpaPortParams, GID_TBL_LEN};
use rhfi_wire::{mad::opa::LinkDownReason, Guid, PortState};

/// How long the response to an SMP that takes the link down is given to leave.
const RESPONSE_DELAY: Msecs = 50;
/// How long the link stays Offline after a failure.
const RETRY_DELAY: Msecs = 500;

/// Whoever sends and receives through a port. It is called under the port's lock.
pub(crate) trait PortClient: Send + Sync + 'static {
    /// The port's state, addresses or tables have changed.
    fn set_params(&self, params: &OpaPortParams);

    /// The link has gone down, and the send contexts and SDMA engines have been emptied. No
    /// interrupt will come for the QPs that were waiting for them.
    fn link_down(self: &Arc<Self>);

    /// The HFI has failed, and will carry no more traffic.
    fn device_fatal(&self);

    /// The agents or the link may have changed, so that a trap is due or has been repressed.
    fn update_traps(self: &Arc<Self>, agent: &mut Agent, link: &LinkStatus);

    /// Passes on an asynchronous event of the port.
    fn dispatch_event(&self, event: Event);
}

/// What is under a port's lock.
pub(crate) struct LockedPort {
    agent: KBox<Agent>,
    link: KBox<Link>,
    /// What the work item is to do.
    pending: Option<LinkWork>,
    epoch: Instant<Monotonic>,
}

impl LockedPort {
    /// A port that is Offline, and whose first settings the chip has been given.
    ///
    /// Not inlined, so that the agents are off the stack again before the probe goes on.
    #[inline(never)]
    pub(crate) fn new(
        engines: &Engines,
        stats: &Arc<Stats>,
        dc8051: Dc8051,
        media: Media,
    ) -> Result<Self> {
        let chip = &engines.chip;
        let node = Node {
            guid: Guid::new(chip.checked_read(Dc8051LocalGuid)?),
            device_id: chip.variant.raw(),
            revision: CceRevision::MINOR.get(chip.revision).into(),
            capacity: LOCAL_CREDITS,
            // It has the name of the IB device, and so is set after the registration.
            description: [0; rdma::NODE_DESC_LEN],
        };
        let mut agent = KBox::new(Agent::new(node), GFP_KERNEL)?;
        agent.config.opa_mtu_cap = MAX_MTU;
        let link = Link::new(engines, stats, dc8051, media, agent.config.policy)?;
        let this = Self {
            agent,
            link,
            pending: None,
            epoch: Instant::now(),
        };
        this.program();
        engines.users.set_params(&this.params(), false);
        Ok(this)
    }

    pub(crate) fn node(&self) -> &Node {
        &self.agent.node
    }

    pub(crate) fn config(&self) -> &Config {
        &self.agent.config
    }

    pub(crate) fn link_status(&self) -> LinkStatus {
        self.link.status()
    }

    pub(crate) fn media(&self) -> &Media {
        &self.link.media
    }

    /// What the transport needs to know of the port.
    pub(crate) fn params(&self) -> OpaPortParams {
        self.agent.config.opa_endpoint(&self.link.status())
    }

    fn program(&self) {
        settings::program(&self.link.engines, &self.agent.config, &self.params());
    }

    /// Adds the P_Key and Q_Key violations that QPs have seen to PortInfo's counts, which saturate.
    fn collect_violations(&mut self) {
        let (violations, stats) = (&mut self.agent.config.violations, &self.link.counters.stats);
        for (count, new) in [
            (&mut violations.p_key, SwCounter::NewPKeyViolations),
            (&mut violations.q_key, SwCounter::NewQKeyViolations),
        ] {
            *count = count.saturating_add(stats[new].take().try_into().unwrap_or(u16::MAX));
        }
    }
}

/// An HFI's only port.
#[pin_data]
pub(crate) struct Port<C: PortClient> {
    #[pin]
    locked: Mutex<LockedPort>,
    #[pin]
    work: DelayedWork<Self>,
    client: Arc<C>,
}

impl_has_delayed_work! {
    impl{C: PortClient} HasDelayedWork<Self> for Port<C> { self.work }
}

impl<C: PortClient> WorkItem for Port<C> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.update(|port| match port.pending.take() {
            Some(LinkWork::Bounce(reason)) => this.drive_link(port, |link| link.start(reason)),
            Some(LinkWork::Disable) => this.drive_link(port, Link::disable),
            None => {}
        });
    }
}

impl<C: PortClient> Port<C> {
    pub(crate) fn new(port: LockedPort, client: &Arc<C>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            locked <- new_mutex!(port),
            work <- new_delayed_work!("Port::work"),
            client: client.clone(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Starts Polling for the first time, or has that done when the module is ready.
    pub(crate) fn start_link(self: &Arc<Self>) -> Result {
        self.update(|port| match port.link.is_halted() {
            true => Err(EIO),
            false => port.link.start(LinkDownReason::Bounce),
        })
    }

    /// Stops the link, all DMA and the work item, until the device is bound again.
    pub(crate) fn halt(self: &Arc<Self>, cause: Halt) {
        let halted_now = self.update(|port| {
            let running = !port.link.is_halted();
            if running {
                port.link.halt(cause);
            }
            running
        });
        kernel_ext::work::disable_delayed_sync(self);
        if halted_now && cause != Halt::Shutdown {
            self.client.device_fatal();
        }
    }

    /// Shows `query` the port as it is now.
    pub(crate) fn query<R>(&self, query: impl FnOnce(&LockedPort) -> R) -> R {
        let port = &mut *self.locked.lock();
        port.collect_violations();
        query(port)
    }

    /// Updates `values`, in the order of [`super::PORT_COUNTER_NAMES`].
    pub(crate) fn read_hw_counters(&self, values: &mut [u64]) {
        hw_counters::port::read(&mut self.locked.lock().link.counters, values);
    }

    /// The counter at `index` of [`super::DEVICE_COUNTER_NAMES`], unless it is out of reach just now.
    pub(crate) fn read_device_counter(self: &Arc<Self>, index: usize) -> Option<u64> {
        // Some take a command of the 8051, after whose timeout the link has to be bounced.
        self.update(|port| hw_counters::device::read(&mut port.link, index))
    }

    /// Lets the host change what the agents report, such as the node's description.
    pub(crate) fn modify(self: &Arc<Self>, change: impl FnOnce(&mut Agent)) {
        self.update(|port| change(&mut port.agent));
    }

    /// Offers a MAD to the SMA and the PMA.
    pub(crate) fn process_mad(
        self: &Arc<Self>,
        source: &Source,
        request: &[u8],
        response: &mut [u8],
    ) -> Verdict {
        self.update(|port| {
            let mut view = AgentView {
                link: &mut port.link,
                epoch: port.epoch,
                deferred: None,
            };
            let verdict = port.agent.process(&mut view, source, request, response);
            if let Some(work) = view.deferred {
                self.schedule(port, work, RESPONSE_DELAY);
            }
            verdict
        })
    }

    /// Acts on the 8051's host messages.
    pub(crate) fn handle_host_messages(self: &Arc<Self>) {
        self.update(|port| self.drive_link(port, Link::handle_host_messages));
    }

    /// Acts on a module that has been pulled or plugged in, or that has an alarm.
    pub(crate) fn handle_cage_events(self: &Arc<Self>) {
        self.update(|port| self.drive_link(port, Link::handle_cage_events));
    }

    /// Recovers from `errors` of `block`. If that fails, the link is bounced.
    pub(crate) fn recover(self: &Arc<Self>, block: ErrorBlock, errors: u64) {
        let recover = |Link { engines, .. }: &mut Link| match block {
            ErrorBlock::SendContext(number) => engines.tx.restart_send_context(number),
            ErrorBlock::SdmaEngine(number) => engines.tx.restart_sdma_engine(number),
            // The status may not show the freeze yet.
            _ if errors & block.freezing_errors() != 0 || engines.chip.is_frozen() => {
                engines.flush(FreezeCause::ChipError)
            }
            _ => Ok(()),
        };
        self.update(|port| self.drive_link(port, recover));
    }

    fn schedule(self: &Arc<Self>, port: &mut LockedPort, work: LinkWork, delay: Msecs) {
        port.pending = Some(work);
        // An item that is queued already will find the work. For one that is disabled, none is due.
        let _ = workqueue::system_long().enqueue_delayed(self.clone(), msecs_to_jiffies(delay));
    }

    /// Runs `action` on the link. If that fails, the link goes Offline and is started again later.
    fn drive_link(
        self: &Arc<Self>,
        port: &mut LockedPort,
        action: impl FnOnce(&mut Link) -> Result,
    ) {
        if port.link.is_halted() || action(&mut port.link).is_ok() {
            return;
        }
        // A chip that cannot even go Offline is left alone until an SMP asks for the link.
        if port
            .link
            .go_offline(LinkDownReason::NeighborUnknown)
            .is_ok()
            && port.pending.is_none()
        {
            self.schedule(port, LinkWork::Bounce(LinkDownReason::Bounce), RETRY_DELAY);
        }
    }

    /// Lets `change` at the port, and then passes what it has changed on to the chip and the client.
    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut LockedPort) -> R) -> R {
        let port = &mut *self.locked.lock();
        port.collect_violations();
        let (old, old_config, old_downs) =
            (port.params(), port.agent.config, port.link.status().downs);
        let result = change(port);

        port.link.policy = port.agent.config.policy;
        if let Some(reason) = port.link.must_bounce().filter(|_| port.pending.is_none()) {
            self.schedule(port, LinkWork::Bounce(reason), RESPONSE_DELAY);
        }

        if let Some(delay) = port
            .link
            .start_due
            .take()
            .filter(|_| port.pending.is_none())
        {
            self.schedule(port, LinkWork::Bounce(LinkDownReason::Bounce), delay);
        }

        let (new, config) = (port.params(), &port.agent.config);
        if *config != old_config {
            port.program();
        }
        if new != old {
            self.client.set_params(&new);
        }
        let went_down = port.link.status().downs != old_downs;
        if went_down {
            self.client.link_down();
        }
        if new != old || went_down {
            port.link.engines.users.set_params(&new, went_down);
        }

        let events = [
            (Event::Down, went_down),
            (Event::Lid, (new.lid, new.lmc) != (old.lid, old.lmc)),
            (
                Event::Gid,
                (0..GID_TBL_LEN).any(|index| new.gid(index) != old.gid(index)),
            ),
            (Event::PKeys, new.pkeys != old.pkeys),
            (
                Event::Manager,
                (config.sm_lid, config.sm_sl) != (old_config.sm_lid, old_config.sm_sl),
            ),
            (
                Event::Active,
                new.state == PortState::Active && old.state != new.state,
            ),
            (Event::Reregister, port.agent.take_reregister()),
        ];
        for (event, _) in events.into_iter().filter(|&(_, due)| due) {
            self.client.dispatch_event(event);
        }
        self.client
            .update_traps(&mut port.agent, &port.link.status());
        result
    }
}
