// SPDX-License-Identifier: GPL-2.0

//! The port as its managers see it, and the way of their settings to the chip and the clients.

use crate::{chip::Chip, counters::Tally, device::Hfi, link::Link};
use core::time::Duration;
use kernel::{
    prelude::*,
    sync::Arc,
    time::{msecs_to_jiffies, Instant, Monotonic, Msecs},
    workqueue::{self, WorkItem},
};
use rdma::Event;
use rhfi_chip::{
    dc::{port_config, port_lid},
    txe::arbitration,
    Reg,
};
use rhfi_counters::{Totals, Waits};
use rhfi_mgmt::{Agent, Config, Failed, Hardware, LinkRequest, LinkStatus};
use rhfi_transport::Endpoint;
use rhfi_wire::PortState;

/// How long the answer to a request that takes the link down is given to leave.
const ANSWER_DELAY: Msecs = 50;

/// How long the link rests after a failure.
const RETRY_DELAY: Msecs = 500;

/// What the link's work item is to do.
#[derive(Clone, Copy)]
enum Chore {
    Start,
    Disable,
}

pub(crate) struct Port {
    pub(crate) agent: Agent,
    pub(crate) link: Link,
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
    pub(crate) fn new(agent: Agent, link: Link) -> Self {
        Self {
            agent,
            link,
            chore: None,
            created: Instant::now(),
        }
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
        if self.link.stop(hfi).is_ok() && self.chore.is_none() {
            self.split(hfi).1.schedule(Chore::Start, RETRY_DELAY);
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

    /// Gives the chip the settings that it acts on.
    pub(crate) fn program(&self, chip: &Chip) {
        let (endpoint, tables) = (self.endpoint(), &self.agent.config.arbitration);
        chip.write(
            Reg::DccCfgPortConfig1,
            port_lid::LID.put(endpoint.lid) | port_lid::MASK.put(!endpoint.path_mask()),
        );
        chip.update(
            Reg::DccCfgPortConfig,
            port_config::MTU,
            Config::MAX_MTU.raw(),
        );
        chip.write(Reg::SendHighPriorityLimit, tables.high_limit.into());
        for (list, entries) in [
            (Reg::SendLowPriorityList as fn(_) -> _, &tables.low),
            (Reg::SendHighPriorityList, &tables.high),
        ] {
            for (index, entry) in entries.iter().enumerate() {
                chip.write(
                    list(index),
                    arbitration::VL.put(entry.vl) | arbitration::WEIGHT.put(entry.weight),
                );
            }
        }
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
        match request {
            LinkRequest::Arm => {
                return self
                    .link
                    .advance(&self.hfi.chip, PortState::Armed)
                    .map_err(|_| Failed)
            }
            LinkRequest::Activate => {
                return self
                    .link
                    .advance(&self.hfi.chip, PortState::Active)
                    .map_err(|_| Failed)
            }
            LinkRequest::Poll => self.schedule(Chore::Start, ANSWER_DELAY),
            LinkRequest::Disable => self.schedule(Chore::Disable, ANSWER_DELAY),
        }
        Ok(())
    }

    fn totals(&mut self) -> Totals {
        self.link.counters.totals(&self.hfi.chip, &self.hfi.counts)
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
            Some(Chore::Start) => port.drive_link(&hfi, |link| link.start(&hfi)),
            Some(Chore::Disable) => port.drive_link(&hfi, |link| link.disable(&hfi)),
            None => {}
        });
    }
}

impl Hfi {
    /// Lets `change` at the port, and then passes on what it has changed.
    pub(crate) fn with_port<R>(&self, change: impl FnOnce(&mut Port) -> R) -> R {
        let port = &mut *self.port.lock();
        port.collect_violations(self);
        let (old, old_config, old_downs) = (
            port.endpoint(),
            port.agent.config,
            port.link.counters.link_downs(),
        );
        let result = change(port);

        let (new, config) = (port.endpoint(), &port.agent.config);
        port.link.policy = config.policy;
        let moved = (new.lid, new.lmc) != (old.lid, old.lmc);
        if moved || config.arbitration != old_config.arbitration {
            port.program(&self.chip);
        }
        *self.endpoint.lock() = new;

        let changes = [
            (Event::Down, port.link.counters.link_downs() != old_downs),
            (Event::Lid, moved),
            (Event::Gid, new.gid != old.gid),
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
