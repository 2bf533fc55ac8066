// SPDX-License-Identifier: MIT

//! What is known of the subnet.

use crate::exchange::Route;
use rhfi_routing::Routes;
use rhfi_topology::{End, Rate, Topology};
use rhfi_wire::{
    mad::{
        smp::{capability, Attribute, NodeInfo, PortInfo, KNOWS_EXTENDED_SPEEDS},
        subnet::{data_of, Request, SwitchInfo},
    },
    Guid, Lid,
};
use rustc_hash::FxHashMap;
use std::{cell::Cell, collections::BTreeMap};

/// What a node has said. The cells follow its answers to later requests.
pub(crate) struct Facts {
    pub(crate) node: NodeInfo,
    pub(crate) switch: Cell<Option<SwitchInfo>>,
    pub(crate) ports: Vec<Cell<Option<PortInfo>>>,
}

/// A port by a name that outlasts a sweep: its node's GUID and its number.
pub(crate) type Seat = (Guid, u8);

/// The result of a walk through the subnet.
pub(crate) struct Survey {
    /// It has only the cables whose two ends have answered.
    pub(crate) topology: Topology,
    /// By node.
    pub(crate) facts: Vec<Facts>,
    pub(crate) nodes: FxHashMap<Guid, usize>,
    /// To each end port.
    pub(crate) routes: FxHashMap<End, Route>,
    /// What had to be left out, and why.
    pub(crate) troubles: Vec<String>,
    /// The manager's port.
    pub(crate) own: End,
}

impl Survey {
    pub(crate) fn cell(&self, end: End) -> &Cell<Option<PortInfo>> {
        &self.facts[end.node].ports[usize::from(end.port)]
    }

    /// All zero if the port has not answered.
    pub(crate) fn info(&self, end: End) -> PortInfo {
        self.cell(end).get().unwrap_or_default()
    }

    /// The route to the agent of a port that the walk has reached.
    pub(crate) fn route(&self, end: End) -> Route {
        self.routes[&self.topology.end_port(end)]
    }

    pub(crate) fn seat(&self, end: End) -> Seat {
        (self.topology.node(end).guid, end.port)
    }

    pub(crate) fn find(&self, (guid, port): Seat) -> Option<End> {
        let node = *self.nodes.get(&guid)?;
        (port <= self.topology.nodes[node].port_count()).then_some(End { node, port })
    }

    /// The ports that need a LID and have answered.
    pub(crate) fn end_ports(&self) -> impl Iterator<Item = End> + '_ {
        self.topology
            .end_ports()
            .filter(|&end| self.cell(end).get().is_some())
    }

    /// Port 0 of each switch that has answered, with what it said.
    pub(crate) fn switches(&self) -> impl Iterator<Item = (End, SwitchInfo)> + '_ {
        let facts = self.facts.iter().enumerate();
        facts.filter_map(|(node, facts)| Some((End { node, port: 0 }, facts.switch.get()?)))
    }

    pub(crate) fn rate(&self, end: End) -> Rate {
        Rate::active(&self.info(end), &self.info(self.topology.end_port(end)))
    }

    fn modifier(&self, end: End) -> u32 {
        let knows =
            self.info(self.topology.end_port(end)).capabilities & capability::EXTENDED_SPEEDS != 0;
        u32::from(end.port) | if knows { KNOWS_EXTENDED_SPEEDS } else { 0 }
    }

    pub(crate) fn get_port(&self, end: End) -> (End, Route, Request) {
        (
            end,
            self.route(end),
            Request::get(Attribute::PortInfo, self.modifier(end)),
        )
    }

    pub(crate) fn set_port(&self, end: End, new: &PortInfo) -> (End, Route, Request) {
        (
            end,
            self.route(end),
            Request::set(Attribute::PortInfo, self.modifier(end), data_of(new)),
        )
    }
}

/// A subnet with its addresses and its routes.
pub(crate) struct View {
    pub(crate) survey: Survey,
    pub(crate) routes: Routes,
    pub(crate) by_lid: BTreeMap<Lid, End>,
    pub(crate) by_guid: FxHashMap<Guid, End>,
}

impl View {
    pub(crate) fn new(survey: Survey, routes: Routes) -> Self {
        let topology = &survey.topology;
        let ends = || {
            survey
                .end_ports()
                .filter(|&end| topology[end].lid.is_unicast())
        };
        Self {
            by_lid: ends().map(|end| (topology[end].lid, end)).collect(),
            by_guid: ends().map(|end| (topology[end].guid, end)).collect(),
            survey,
            routes,
        }
    }
}
