// SPDX-License-Identifier: MIT

//! What the manager does about ports that complain.

use crate::{
    exchange::Exchange,
    health::{Action, BABBLING, LONG_MEMORY, UNHEALTHY},
    survey::Survey,
};
use anyhow::Result;
use rhfi_topology::End;
use rhfi_umad::Transport;
use rhfi_wire::{
    mad::{
        smp::{PortInfo, NO_CHANGE},
        subnet::read,
    },
    PhysState, PortState,
};
use tracing::{info, warn};

impl Survey {
    /// Whether routes can do without the cable of `end`, which a host's cannot.
    pub(crate) fn is_trunk(&self, end: End) -> bool {
        self.topology[end].peer.is_some_and(|peer| {
            [end, peer]
                .iter()
                .all(|&it| self.topology.node(it).is_switch())
        })
    }

    /// Carries out `action`, and returns whether a sweep must follow.
    pub(crate) fn act(
        &self,
        exchange: &mut Exchange<impl Transport>,
        end: End,
        action: Action,
        policy: bool,
    ) -> Result<bool> {
        let port = self.topology.label(end);
        match action {
            Action::Report(trap) => warn!(
                "{port} sends trap {} ({trap:?}); repeats are counted, not logged",
                trap.raw()
            ),
            Action::Mend { often } => return self.mend(exchange, end, often),
            Action::Avoid(trap) if self.is_trunk(end) => {
                warn!(
                    "{port} is unhealthy after {UNHEALTHY} traps such as {}; routing around it",
                    trap.raw()
                );
                return Ok(true);
            }
            Action::Trust if self.is_trunk(end) => {
                info!("{port} is healthy again after {LONG_MEMORY:?} with no trap");
                return Ok(true);
            }
            Action::Avoid(_) | Action::Trust => {}
            Action::Babbles(trap) => {
                let why = format!("{port} has sent {BABBLING} traps such as {}", trap.raw());
                if policy {
                    return self.disable(exchange, end, &why);
                }
                warn!("{why}; --babbling-port-policy would take its link out of service");
            }
        }
        Ok(false)
    }

    /// Reads both ends of a cable anew, and returns those that answer.
    fn refresh(&self, exchange: &mut Exchange<impl Transport>, ends: [End; 2]) -> Result<Vec<End>> {
        let answers = exchange.all(ends.map(|end| self.get_port(end)))?;
        let note = |(end, answer): (End, crate::exchange::Answer)| {
            self.cell(end).set(Some(read(&answer.ok()?)));
            Some(end)
        };
        Ok(answers.into_iter().filter_map(note).collect())
    }

    fn mend(&self, exchange: &mut Exchange<impl Transport>, end: End, often: bool) -> Result<bool> {
        let Some(peer) = self.topology[end].peer else {
            return Ok(!often);
        };
        let answering = self.refresh(exchange, [end, peer])?;
        let Some((&target, others)) = answering.split_first() else {
            warn!(
                "{}: neither it nor its peer answers",
                self.topology.label(end)
            );
            return Ok(true);
        };
        let (lanes, state) = (self.common_lanes(end, peer), self.info(target).state);
        let is_wrong = |&end: &End| self.info(end).operational_vls != lanes;
        if state == PortState::Down.raw() || (often && !answering.iter().any(is_wrong)) {
            return Ok(false);
        }
        if target != end {
            warn!(
                "{} does not answer; acting on its peer",
                self.topology.label(end)
            );
        }
        for &end in answering.iter().filter(|end| is_wrong(end)) {
            info!(
                "{}: correcting OperationalVLs from {} to {lanes}",
                self.topology.label(end),
                self.info(end).operational_vls
            );
        }

        let set = |end: End, state| {
            self.set_port(
                end,
                &PortInfo {
                    operational_vls: lanes,
                    state,
                    ..self.info(end).unchanged()
                },
            )
        };
        exchange.all(
            others
                .iter()
                .copied()
                .filter(is_wrong)
                .map(|end| set(end, NO_CHANGE)),
        )?;
        if state == PortState::Init.raw() {
            exchange.all([set(target, NO_CHANGE)])?;
        } else {
            info!(
                "{}: setting it Down, so that the link retrains",
                self.topology.label(target)
            );
            // The answer may be lost with the link.
            let (_, route, request) = set(target, PortState::Down.raw());
            exchange.fire(route, request)?;
        }
        Ok(true)
    }

    fn disable(
        &self,
        exchange: &mut Exchange<impl Transport>,
        end: End,
        why: &str,
    ) -> Result<bool> {
        let mut ends = [end, self.topology[end].peer.unwrap_or(end)];
        if ends.contains(&self.own) {
            warn!("{why}, but that is the manager's own link, which it leaves up");
            return Ok(false);
        }
        // The route to the nearer end does not cross the cable, so that end can be enabled again.
        ends.sort_by_key(|&end| self.route(end).ports().len());
        let near = ends[0];
        let off = PortInfo {
            state: PortState::Down.raw(),
            phys_state: PhysState::Disabled.raw(),
            ..self.info(near).unchanged()
        };
        let (_, route, request) = self.set_port(near, &off);
        let label = self.topology.label(near);
        match exchange.one(route, request)? {
            Ok(_) => warn!("{why}: disabled its link at {label}; to undo that: rhfi-portstate -D {route} {} enable", near.port),
            Err(failure) => warn!("{why}, but {label} cannot be switched off: {failure}"),
        }
        Ok(true)
    }
}
