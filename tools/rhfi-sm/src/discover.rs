// SPDX-License-Identifier: MIT

//! Walks the subnet breadth first. Each step asks the whole frontier at once.

use crate::{
    exchange::{Answer, Exchange, Route},
    survey::{Facts, Survey},
};
use anyhow::{anyhow, bail, ensure, Result};
use rhfi_topology::{End, Node, NodeType, Topology, MAX_NODES, MAX_PORTS};
use rhfi_umad::Transport;
use rhfi_wire::{
    mad::{
        smp::{Attribute, NodeInfo},
        subnet::{data_of, read, Data, Request, SmState, SwitchInfo, MAX_HOPS},
    },
    PortState,
};
use std::cell::Cell;

pub(crate) fn discover(exchange: &mut Exchange<impl Transport>) -> Result<Survey> {
    let mut survey = Survey {
        topology: Topology::default(),
        facts: Vec::new(),
        nodes: Default::default(),
        routes: Default::default(),
        troubles: Vec::new(),
        own: End { node: 0, port: 0 },
    };
    let node_info = Request::get(Attribute::NodeInfo, 0);
    let local = exchange
        .one(Route::LOCAL, node_info)?
        .map_err(|failure| anyhow!("the local port: {failure}"))?;
    let own = survey.node(read(&local))?;
    survey.own = survey.topology.end_port(own);
    survey.routes.insert(survey.own, Route::LOCAL);

    let mut new = vec![survey.own];
    while !new.is_empty() {
        survey.examine(exchange, &new)?;
        let mut probes = Vec::new();
        for end in new
            .drain(..)
            .flat_map(|end| survey.exits(end))
            .collect::<Vec<_>>()
        {
            match survey.route(end).then(end.port) {
                Some(route) => probes.push(((end, route), route, node_info)),
                None => survey.trouble(
                    end,
                    format_args!("its peer is more than {MAX_HOPS} hops away"),
                ),
            }
        }
        for ((from, route), answer) in exchange.all(probes)? {
            match answer
                .map_err(|failure| anyhow!("{failure}"))
                .and_then(|data| survey.join(from, read(&data)))
            {
                Ok(end) if survey.routes.contains_key(&end) => {}
                Ok(end) => {
                    survey.routes.insert(end, route);
                    new.push(end);
                }
                Err(error) => survey.trouble(from, format_args!("its peer at {route}: {error}")),
            }
        }
    }
    ensure!(
        survey.cell(survey.own).get().is_some(),
        "the local port does not describe itself"
    );

    for (a, b) in survey.topology.cables().collect::<Vec<_>>() {
        if !(survey.is_up(a) && survey.is_up(b)) {
            survey.topology.disconnect(a);
        }
    }
    Ok(survey)
}

impl Survey {
    fn trouble(&mut self, end: End, what: impl std::fmt::Display) {
        self.troubles
            .push(format!("{}: {what}", self.topology.label(end)));
    }

    fn is_up(&self, end: End) -> bool {
        self.info(end).state > PortState::Down.raw()
    }

    /// Finds or adds the node that has answered, and returns the port that the request came in by.
    fn node(&mut self, info: NodeInfo) -> Result<End> {
        let (guid, Some(kind)) = (info.node_guid, NodeType::from_raw(info.node_type)) else {
            bail!("it has the unknown type {}", info.node_type);
        };
        let first = u8::from(kind != NodeType::Switch);
        ensure!(
            info.ports <= MAX_PORTS && (first..=info.ports).contains(&info.local_port),
            "it answers from port {} of {}",
            info.local_port,
            info.ports
        );
        let node = match self.nodes.get(&guid) {
            Some(&node) => node,
            None => {
                ensure!(
                    self.facts.len() < MAX_NODES,
                    "the subnet has more than {MAX_NODES} nodes"
                );
                self.nodes.insert(guid, self.facts.len());
                self.facts.push(Facts {
                    node: info,
                    switch: Cell::new(None),
                    ports: vec![Cell::new(None); usize::from(info.ports) + 1],
                });
                self.topology
                    .add(Node::new(
                        Node::discovered_name(kind, guid),
                        kind,
                        guid,
                        info.ports,
                    ))
                    .node
            }
        };
        let (end, known) = (
            End {
                node,
                port: info.local_port,
            },
            self.facts[node].node,
        );
        ensure!(
            (known.node_type, known.ports) == (info.node_type, info.ports),
            "another node has its GUID {:#018x}",
            guid.get()
        );
        let end_port = self.topology.end_port(end);
        self.topology[end_port].guid = info.port_guid;
        Ok(end)
    }

    /// Notes the cable from `from` to the node that has answered, and returns that one's end port.
    fn join(&mut self, from: End, info: NodeInfo) -> Result<End> {
        let to = self.node(info)?;
        let fits = |a: End, b: End| self.topology[a].peer.is_none_or(|peer| peer == b);
        ensure!(
            to.port != 0 && to != from && fits(to, from) && fits(from, to),
            "another node has its GUID {:#018x}, or the cable has just moved",
            info.node_guid.get()
        );
        self.topology.connect(from, to);
        Ok(self.topology.end_port(to))
    }

    /// The ports of a new end port's node that lead to somewhere unknown.
    fn exits(&self, end: End) -> Vec<End> {
        let ports = match end.port {
            0 => 1..=self.topology.node(end).port_count(),
            port => port..=port,
        };
        let ends = ports.map(|port| end.with_port(port));
        ends.filter(|&end| self.is_up(end) && self.topology[end].peer.is_none())
            .collect()
    }

    fn accept(&mut self, end: End, attribute: Attribute, answer: Answer) -> Option<Data> {
        answer
            .map_err(|failure| self.trouble(end, format_args!("{attribute:?}: {failure}")))
            .ok()
    }

    /// Reads all that is needed of new end ports and their nodes.
    fn examine(&mut self, exchange: &mut Exchange<impl Transport>, new: &[End]) -> Result<()> {
        let switches = || new.iter().copied().filter(|end| end.port == 0);
        let get = |attribute| move |end: End| ((end, attribute), end, attribute);
        let questions = (new.iter().copied().map(get(Attribute::NodeDescription)))
            .chain(new.iter().copied().map(get(Attribute::PortInfo)))
            .chain(switches().map(get(Attribute::SwitchInfo)))
            .map(|(key, end, attribute)| {
                let modifier = if attribute == Attribute::PortInfo {
                    end.port.into()
                } else {
                    0
                };
                (key, self.route(end), Request::get(attribute, modifier))
            });
        for ((end, attribute), answer) in exchange.all(questions)? {
            match (attribute, self.accept(end, attribute, answer)) {
                (_, None) => {}
                (Attribute::PortInfo, Some(data)) => self.cell(end).set(Some(read(&data))),
                (Attribute::SwitchInfo, Some(data)) => {
                    self.facts[end.node].switch.set(Some(read(&data)))
                }
                (_, Some(data)) => {
                    let text = data.split(|&byte| byte == 0).next().unwrap_or_default();
                    self.topology.nodes[end.node].description =
                        String::from_utf8_lossy(text).into();
                }
            }
        }

        let mut whole = Vec::new();
        for end in switches() {
            match self.facts[end.node]
                .switch
                .take()
                .zip(self.cell(end).take())
            {
                Some((switch, port)) => {
                    self.facts[end.node].switch.set(Some(switch));
                    self.cell(end).set(Some(port));
                    whole.push((end, switch));
                }
                None => self.trouble(end, "the switch is left out"),
            }
        }

        // The sign of a change is cleared before the ports are read, so that none is missed. While
        // another manager may be the master, the sign is its to clear.
        let master = exchange.desk.state() == SmState::Master;
        let is_ours = |(end, switch): &&(End, SwitchInfo)| {
            switch.port_state_change && (master || !self.info(*end).sm_lid.is_unicast())
        };
        let clear = |(end, switch): &(End, SwitchInfo)| {
            (
                (),
                self.route(*end),
                Request::set(Attribute::SwitchInfo, 0, data_of(switch)),
            )
        };
        exchange.run(whole.iter().filter(is_ours).map(clear), |(), _| {})?;

        // One port of each switch at a time, because an agent has little room for requests.
        let ports =
            (1..=MAX_PORTS).flat_map(|port| whole.iter().map(move |(end, _)| end.with_port(port)));
        let ports = ports.filter(|&end| end.port <= self.topology.node(end).port_count());
        for (end, answer) in exchange.all(ports.map(|end| self.get_port(end)))? {
            let data = self.accept(end, Attribute::PortInfo, answer);
            self.cell(end).set(data.map(|data| read(&data)));
        }
        Ok(())
    }
}
