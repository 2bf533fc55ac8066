// SPDX-License-Identifier: MIT

//! Routing for fat trees, whole or damaged, that is free of credit loops on one virtual lane.
//!
//! The work has four steps:
//!
//! 1. `shape` finds the levels of the tree, and ranks the switches. A route may move towards the
//!    first rank and then away from it, but never back. That rules out credit loops on any topology.
//! 2. `reach` finds the shortest such routes to each switch.
//! 3. `spread` chooses among them by arithmetic on the hosts' numbers, which is perfect on a whole
//!    tree.
//! 4. `balance` moves routes off the links that damage has overloaded.
//!
//! The result depends only on the cables and the GUIDs, not on the order of the nodes.

#![forbid(unsafe_code)]

mod balance;
mod graph;
mod multicast;
mod reach;
mod report;
mod shape;
mod spread;

pub use report::Report;

use graph::Graph;
use rayon::prelude::*;
use reach::Reach;
use rhfi_topology::{End, Topology};
use rhfi_wire::Guid;
use shape::Shape;
use std::{fmt, num::NonZeroU8};

/// The most switches that can be routed. Memory grows with their square.
pub const MAX_SWITCHES: usize = 1 << 14;

/// A topology has more than [`MAX_SWITCHES`].
#[derive(Clone, Copy, Debug)]
pub struct TooLarge(usize);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} switches are more than the {MAX_SWITCHES} that can be routed",
            self.0
        )
    }
}

impl std::error::Error for TooLarge {}

/// A port that a switch forwards to. "No route" is `None`, which takes no more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port(NonZeroU8);

impl Port {
    /// Returns `None` for 255, which is no port.
    fn new(number: u8) -> Option<Self> {
        NonZeroU8::new(!number).map(Self)
    }

    /// Its number. Zero is the switch itself.
    pub fn get(self) -> u8 {
        !self.0.get()
    }
}

/// What the caller knows beyond the topology.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The top switches, or adapters on them. Where there are none, they are found.
    pub roots: Vec<Guid>,
    /// Whether the top switches get routes to each other.
    pub connect_roots: bool,
    /// The node of the subnet manager, which every switch must reach even if it is a top switch.
    pub manager: Option<usize>,
    /// Ports of switches whose hosts are away. They are routed as if present, so that a host's
    /// coming and going moves no other route.
    pub vacant: Vec<End>,
}

/// The forwarding tables of a topology.
pub struct Routes {
    graph: Graph,
    shape: Shape,
    /// By destination switch.
    reach: Vec<Reach>,
    /// A row for each destination, with an entry for each switch.
    tables: Vec<Option<Port>>,
}

/// What every switch does with packets for one port.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    routes: &'a Routes,
    row: &'a [Option<Port>],
}

impl Destination<'_> {
    /// The entry of a switch, given by its index in the topology.
    pub fn port(self, node: usize) -> Option<Port> {
        self.row[self.routes.graph.switch(node)?]
    }
}

impl Routes {
    /// Routes `topology`, on all cores.
    pub fn new(topology: &Topology, options: &Options) -> Result<Self, TooLarge> {
        let mut graph = Graph::new(topology, &options.vacant);
        if graph.len() > MAX_SWITCHES {
            return Err(TooLarge(graph.len()));
        }
        let shape = Shape::new(&graph, &graph.find(topology, &options.roots));
        graph.arrange(&shape);
        let reach: Vec<Reach> = (0..graph.len())
            .into_par_iter()
            .map(|to| Reach::new(&graph, &shape, to))
            .collect();
        let mut tables = spread::tables(&graph, &shape, &reach);
        balance::improve(&graph, &reach, &mut tables);
        if !options.connect_roots {
            let manager = options.manager.and_then(|node| graph.switch(node));
            spread::part_roots(&graph, &shape, manager, &mut tables);
        }
        Ok(Self {
            graph,
            shape,
            reach,
            tables,
        })
    }

    /// The routes to an adapter's port or to a switch's port 0, unless it is on no switch.
    pub fn to(&self, end: End) -> Option<Destination<'_>> {
        let row = self.graph.row(end)?;
        Some(Destination {
            routes: self,
            row: &self.tables[row * self.graph.len()..][..self.graph.len()],
        })
    }

    /// The cables on the way between two switches, also where that route is left out of the tables.
    pub fn hops(&self, from: usize, to: usize) -> Option<u16> {
        self.reach[self.graph.switch(to)?].hops(self.graph.switch(from)?)
    }

    /// The ports that a packet leaves by on its way, or `None` if it does not arrive.
    pub fn path(&self, topology: &Topology, from: End, to: End) -> Option<Vec<End>> {
        let (mut path, mut at) = (Vec::new(), from);
        while at != to {
            let out = match topology.node(at).is_switch() {
                true => at.with_port(self.to(to)?.port(at.node)?.get()),
                false => path.is_empty().then_some(at)?,
            };
            at = topology.end_port(
                topology[out]
                    .peer
                    .filter(|_| path.len() <= self.graph.len())?,
            );
            path.push(out);
        }
        Some(path)
    }

    /// The number of switches on each level of the tree, from the leaves up. Returns `None` if the
    /// topology is not a tree.
    pub fn levels(&self) -> Option<Vec<usize>> {
        let top = self
            .shape
            .level
            .iter()
            .max()
            .filter(|_| self.shape.is_tree)?;
        Some(
            (0..=*top)
                .map(|level| self.shape.level.iter().filter(|&&it| it == level).count())
                .collect(),
        )
    }

    /// The shape in words.
    pub fn shape(&self) -> String {
        match self.levels() {
            _ if self.graph.len() == 0 => "no switch".into(),
            Some(levels) => {
                let levels: Vec<_> = levels.iter().map(usize::to_string).collect();
                format!("a tree of {} switches", levels.join(" + "))
            }
            None => format!("{} switches that form no tree", self.graph.len()),
        }
    }

    /// How many switches [`Options::roots`] has named.
    pub fn given_roots(&self) -> usize {
        self.shape.given_roots
    }
}
