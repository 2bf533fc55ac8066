// SPDX-License-Identifier: GPL-2.0

//! The port as its managers see it, and the way of their settings to the chip and the clients.

use crate::{chip::Chip, counters::Tally, dc8051::Dc8051, device::Hfi, link::Link, settings};
use core::time::Duration;
use kernel::{
    prelude::*,
    sync::{atomic::Release, Arc},
    time::{msecs_to_jiffies, Instant, Monotonic, Msecs},
    workqueue::{self, WorkItem},
};
use rdma::Event;
use rhfi_chip::dc::Announcement;
use rhfi_counters::{Totals, Waits};
use rhfi_mgmt::{
    Agent, Buffers, Direction, Failed, Hardware, LinkRequest, LinkStatus, Node, Offender,
};
use rhfi_transport::{Endpoint, GIDS};
use rhfi_wire::{mad::opa::DownReason, PortState, Vl};

/// How long the answer to a request that takes the link down is given to leave.
const ANSWER_DELAY: Msecs = 50;

/// How long the link rests after a failure.
const RETRY_DELAY: Msecs = 500;

/// What the link's work item is to do.
#[derive(Clone, Copy)]
enum Chore {
    Start(DownReason),
    Disable,
}

pub(crate) struct Port {
    pub(crate) agent: KBox<Agent>,
    pub(crate) link: KBox<Link>,
    chore: Option<Chore>,
    created: Instant<Monotonic>,
}

/// The port as its agents reach it.
pub(crate) struct Access<'a> {
    hfi: &'a Arc<Hfi>,
    link: &'a mut Link,
    chore: &'a mut Option<Chore>,
    created: Instant<Monotonic>,
}

impl Port {
    /// Not inlined, so that the two large parts are off the stack again before the probe goes on.
    #[inline(never)]
    pub(crate) fn new(node: Node, dc8051: Dc8051) -> Result<Self> {
        let agent = KBox::new(Agent::new(node), GFP_KERNEL)?;
        let link = Link::new(dc8051, agent.config.policy)?;
        Ok(Self {
            agent,
            link,
            chore: None,
            created: Instant::now(),
        })
    }

    pub(crate) fn split<'a>(&'a mut self, hfi: &'a Arc<Hfi>) -> (&'a mut Agent, Access<'a>) {
        (
            &mut self.agent,
            Access {
                hfi,
                link: &mut self.link,
                chore: &mut self.chore,
                created: self.created,
            },
        )
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        self.agent.config.endpoint(&self.link.status())
    }

    /// Runs `action` on the link. If that fails, the link is taken down and started again later.
    pub(crate) fn drive_link(&mut self, hfi: &Arc<Hfi>, action: impl FnOnce(&mut Link) -> Result) {
        if action(&mut self.link).is_ok() {
            return;
        }
        // A chip that cannot even go offline is left alone until a manager asks for the link.
        if self.link.stop(hfi, DownReason::NeighborUnknown).is_ok() && self.chore.is_none() {
            self.split(hfi)
                .1
                .schedule(Chore::Start(DownReason::Bounce), RETRY_DELAY);
        }
    }

    /// Brings the violations that the data path has seen into the agent's counts.
    pub(crate) fn collect_violations(&mut self, hfi: &Hfi) {
        let collect = |count: &mut u16, new: &Tally| {
            *count = count.saturating_add(new.take().try_into().unwrap_or(u16::MAX))
        };
        let violations = &mut self.agent.config.violations;
        collect(&mut violations.p_key, &hfi.counts.new_pkey_violations);
        collect(&mut violations.q_key, &hfi.counts.new_qkey_violations);
    }

    pub(crate) fn program(&self, chip: &Chip) {
        settings::program(chip, &self.agent.config, &self.endpoint());
    }
}

impl Access<'_> {
    fn schedule(&mut self, chore: Chore, delay: Msecs) {
        *self.chore = Some(chore);
        // If the item is queued already it will find the chore. If it is disabled, nothing is due.
        let _ = workqueue::system_long().enqueue_delayed(self.hfi.clone(), msecs_to_jiffies(delay));
    }
}

impl Hardware for Access<'_> {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.created.elapsed().as_nanos().unsigned_abs())
    }

    fn link(&self) -> LinkStatus {
        self.link.status()
    }

    fn request(&mut self, request: LinkRequest) -> Result<(), Failed> {
        let chip = &self.hfi.chip;
        let done = match request {
            LinkRequest::Arm => self.link.advance(chip, Announcement::Armed),
            LinkRequest::Activate => self.link.advance(chip, Announcement::Active),
            LinkRequest::Poll => {
                self.schedule(Chore::Start(DownReason::Bounce), ANSWER_DELAY);
                Ok(())
            }
            LinkRequest::Disable => {
                self.schedule(Chore::Disable, ANSWER_DELAY);
                Ok(())
            }
        };
        done.map_err(|_| Failed)
    }

    fn link_quality(&mut self) -> u8 {
        self.link.quality(&self.hfi.chip)
    }

    fn buffers(&self) -> Buffers {
        self.link.buffers()
    }

    fn set_buffers(&mut self, buffers: &Buffers) -> Result<(), Failed> {
        self.link
            .set_buffers(&self.hfi.chip, buffers)
            .map_err(|_| Failed)
    }

    fn offender(&mut self, direction: Direction, forget: bool) -> Option<Offender> {
        self.hfi.counts.constraint_errors(direction).first(forget)
    }

    fn refuse(&mut self, offender: Offender) {
        self.hfi.counts.refuse_partition(offender);
    }

    fn totals(&mut self, lane: Option<Vl>) -> Totals {
        let (chip, counts) = (&self.hfi.chip, &self.hfi.counts);
        match lane {
            Some(vl) => crate::counters::lane_totals(chip, counts, vl),
            None => self.link.counters.totals(chip, counts),
        }
    }

    fn xmit_wait(&mut self) -> Waits {
        self.link.counters.flit_times(&self.hfi.chip)
    }

    fn clear_xmit_wait(&mut self, port: bool, lanes: u32) {
        let cycles = self.link.counters.wait_cycles(&self.hfi.chip);
        self.link.counters.xmit_wait.clear(&cycles, port, lanes);
    }
}

impl WorkItem for Hfi {
    type Pointer = Arc<Self>;

    fn run(hfi: Arc<Self>) {
        hfi.with_port(|port| match port.chore.take() {
            Some(Chore::Start(reason)) => port.drive_link(&hfi, |link| link.start(&hfi, reason)),
            Some(Chore::Disable) => port.drive_link(&hfi, |link| link.disable(&hfi)),
            None => {}
        });
    }
}

impl Hfi {
    /// Lets `change` at the port, and then passes on what it has changed.
    pub(crate) fn with_port<R>(self: &Arc<Self>, change: impl FnOnce(&mut Port) -> R) -> R {
        let port = &mut *self.port.lock();
        port.collect_violations(self);
        let (old, old_config, old_downs) =
            (port.endpoint(), port.agent.config, port.link.status().downs);
        let result = change(port);

        port.link.policy = port.agent.config.policy;
        if port.link.breaks_policy() && port.chore.is_none() {
            port.split(self)
                .1
                .schedule(Chore::Start(DownReason::WidthPolicy), ANSWER_DELAY);
        }

        let (new, config) = (port.endpoint(), &port.agent.config);
        let moved = (new.lid, new.lmc) != (old.lid, old.lmc);
        if *config != old_config {
            port.program(&self.chip);
        }
        if new != old {
            *self.endpoint.lock() = new;
            self.endpoint_version.fetch_add(1, Release);
        }
        // No credits will come back for the senders that were waiting.
        let went_down = port.link.status().downs != old_downs;
        if went_down {
            self.wake_senders();
        }

        let changes = [
            (Event::Down, went_down),
            (Event::Lid, moved),
            (
                Event::Gid,
                (0..GIDS).any(|index| new.gid(index) != old.gid(index)),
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
        changes
            .into_iter()
            .filter(|&(_, changed)| changed)
            .for_each(|(event, _)| self.events.send(event));
        result
    }
}
