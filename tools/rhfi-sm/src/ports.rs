// SPDX-License-Identifier: MIT

//! Gives ports their addresses and link settings, and activates them.

use crate::{exchange::Exchange, survey::Survey};
use anyhow::Result;
use rhfi_topology::End;
use rhfi_umad::Transport;
use rhfi_wire::{
    mad::{
        smp::{capability, Attribute, PortInfo},
        subnet::{read, Request},
    },
    Gid, PKey, PortState, Sl,
};

/// How long a packet may live in the subnet: 4.096 µs times two to this power, about a second.
pub(crate) const SUBNET_TIMEOUT: u8 = 18;

/// A host that takes no packets blocks a switch's port for a quarter of that.
const HOST_QUEUE_LIFE: u8 = SUBNET_TIMEOUT - 2;

/// The errors in a row that a port puts up with before it sends a trap.
const ERROR_LIMIT: u8 = 8;

impl Survey {
    /// The lanes that both ends of a cable have.
    pub(crate) fn common_lanes(&self, a: End, b: End) -> u8 {
        self.info(a).vl_cap.min(self.info(b).vl_cap)
    }

    /// The ports that have states: those with a cable, and an enhanced port 0. One of each node at a time.
    fn linked_ports(&self) -> Vec<End> {
        let own = self
            .switches()
            .filter(|(_, switch)| switch.enhanced_port0)
            .map(|(end, _)| end);
        let mut ends: Vec<End> = self
            .topology
            .cables()
            .flat_map(|(a, b)| [a, b])
            .chain(own)
            .collect();
        ends.sort_by_key(|end| (end.port, end.node));
        ends
    }

    /// The Set that addresses and arms a port, unless it has all that. A running link is left alone.
    fn wanted(&self, end: End, is_new: bool) -> Option<PortInfo> {
        let (old, peer) = (self.info(end), self.topology[end].peer);
        let mut new = old.unchanged();
        if self.topology.end_port(end) == end {
            new = PortInfo {
                gid_prefix: Gid::DEFAULT_PREFIX,
                lid: Some(self.topology[end].lid).filter(|lid| lid.is_unicast())?,
                lmc: 0,
                sm_lid: self.topology[self.own].lid,
                sm_sl: Sl::default(),
                subnet_timeout: SUBNET_TIMEOUT,
                // Its multicast groups are not known here.
                client_reregister: is_new && old.capabilities & capability::CLIENT_REREGISTER != 0,
                ..new
            };
        }
        let has_states = peer.is_some()
            || self.facts[end.node]
                .switch
                .get()
                .is_some_and(|it| it.enhanced_port0);
        if has_states && old.state == PortState::Init.raw() {
            let peer = peer.unwrap_or(end);
            new = PortInfo {
                state: PortState::Armed.raw(),
                operational_vls: self.common_lanes(end, peer),
                neighbor_mtu: old.mtu_cap.min(self.info(peer).mtu_cap),
                head_of_queue_life: if self.topology.node(peer).is_switch() {
                    SUBNET_TIMEOUT
                } else {
                    HOST_QUEUE_LIFE
                },
                phy_error_limit: ERROR_LIMIT,
                overrun_limit: ERROR_LIMIT,
                ..new
            };
        }
        (new != old.unchanged()).then_some(new)
    }

    /// Sends the Sets, and returns what went wrong.
    fn apply(
        &self,
        exchange: &mut Exchange<impl Transport>,
        sets: impl Iterator<Item = (End, PortInfo)>,
    ) -> Result<Vec<String>> {
        let (mut failed, mut troubles) = (Vec::new(), Vec::new());
        let requests = sets.map(|(end, new)| {
            let (_, route, request) = self.set_port(end, &new);
            ((end, new.state), route, request)
        });
        exchange.run(requests, |(end, state), answer| match answer {
            Ok(data) => self.cell(end).set(Some(read(&data))),
            Err(failure) => failed.push((end, state, failure)),
        })?;

        // If an answer was lost, the port has refused to enter the same state again.
        let answers = exchange.all(failed.iter().map(|(end, ..)| self.get_port(*end)))?;
        for ((end, state, failure), (_, answer)) in failed.into_iter().zip(answers) {
            match answer.map(|data| read::<PortInfo>(&data)) {
                Ok(info) if info.state == state => self.cell(end).set(Some(info)),
                _ => troubles.push(format!(
                    "{}: cannot set PortInfo: {failure}",
                    self.topology.label(end)
                )),
            }
        }
        Ok(troubles)
    }

    /// Makes `ends` full members of the default partition.
    pub(crate) fn admit(
        &self,
        exchange: &mut Exchange<impl Transport>,
        ends: impl Iterator<Item = End>,
    ) -> Result<Vec<String>> {
        let (mut sets, mut troubles) = (Vec::new(), Vec::new());
        let mut report = |end, failure| {
            troubles.push(format!(
                "{}: P_Key table: {failure}",
                self.topology.label(end)
            ))
        };
        let full = PKey::DEFAULT.get().to_be_bytes();
        exchange.run(
            ends.map(|end| (end, self.route(end), Request::get(Attribute::PKeyTable, 0))),
            |end, answer| match answer {
                Ok(table) if table.chunks(full.len()).any(|key| key == full) => {}
                Ok(mut table) => {
                    table[..full.len()].copy_from_slice(&full);
                    sets.push((
                        end,
                        self.route(end),
                        Request::set(Attribute::PKeyTable, 0, table),
                    ));
                }
                Err(failure) => report(end, failure),
            },
        )?;
        exchange.run(sets, |end, answer| {
            answer.map_or_else(|failure| report(end, failure), drop)
        })?;
        Ok(troubles)
    }

    pub(crate) fn arm(
        &self,
        exchange: &mut Exchange<impl Transport>,
        is_new: impl Fn(End) -> bool,
    ) -> Result<Vec<String>> {
        // Others may turn to the manager as soon as they know its LID, so its own port is first.
        let mut troubles = self.apply(
            exchange,
            self.wanted(self.own, is_new(self.own))
                .map(|new| (self.own, new))
                .into_iter(),
        )?;
        let plain = self
            .switches()
            .filter(|(_, switch)| !switch.enhanced_port0)
            .map(|(end, _)| end);
        let ends = plain
            .chain(self.linked_ports())
            .filter(|&end| end != self.own);
        troubles.extend(self.apply(
            exchange,
            ends.filter_map(|end| Some((end, self.wanted(end, is_new(end))?))),
        )?);
        Ok(troubles)
    }

    /// Hosts are last, so that the way is open when they start to send.
    pub(crate) fn activate(&self, exchange: &mut Exchange<impl Transport>) -> Result<Vec<String>> {
        let is_ready = |&end: &End| {
            self.info(end).state == PortState::Armed.raw()
                && self.topology[end]
                    .peer
                    .is_none_or(|peer| self.info(peer).state >= PortState::Armed.raw())
        };
        let mut ends = self.linked_ports();
        ends.retain(is_ready);
        ends.sort_by_key(|&end| (!self.topology.node(end).is_switch(), end != self.own));
        let active = |end| {
            (
                end,
                PortInfo {
                    state: PortState::Active.raw(),
                    ..self.info(end).unchanged()
                },
            )
        };
        self.apply(exchange, ends.into_iter().map(active))
    }

    /// Names the ports that are not Active, as when a link has trained again since it was surveyed.
    pub(crate) fn laggards(&self) -> impl Iterator<Item = String> + '_ {
        self.linked_ports()
            .into_iter()
            .filter(|&end| self.info(end).state != PortState::Active.raw())
            .map(|end| format!("{} has not become Active", self.topology.label(end)))
    }
}
