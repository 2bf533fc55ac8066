// SPDX-License-Identifier: MIT

//! Moves routes off overloaded links.
//!
//! A link's load is the number of host pairs that use it. Each step changes one table entry, if
//! that lowers the sum of the squares of the loads' excess over a threshold. The threshold starts at
//! the lower bound, so routes that harm no one stay as they are.

use crate::{graph::Graph, reach::Reach, Port};
use rayon::prelude::*;

/// The table entries that may be looked at, over all passes. This bounds the time.
const EFFORT: usize = 1 << 27;
const MIN_PASSES: usize = 4;
const MAX_PASSES: usize = 48;

/// The rows of the hosts on `switch`.
fn host_rows(graph: &Graph, switch: usize) -> impl Iterator<Item = std::ops::Range<usize>> + '_ {
    let it = &graph.switches[switch];
    (it.row + 1..=it.row + it.hosts.len()).map(|row| row * graph.len()..(row + 1) * graph.len())
}

/// Sets `flows` to the number of hosts whose packets pass each switch. `order` is nearest first.
fn gather(
    graph: &Graph,
    row: &[Option<Port>],
    order: &[usize],
    flows: &mut Vec<u64>,
    mut carry: impl FnMut(usize, u64),
) {
    flows.clear();
    flows.extend(
        graph
            .switches
            .iter()
            .map(|switch| switch.hosts.len() as u64),
    );
    for &switch in order.iter().rev() {
        if let Some((slot, peer)) = graph.follow(row, switch).filter(|_| flows[switch] != 0) {
            flows[peer] += flows[switch];
            carry(slot, flows[switch]);
        }
    }
}

/// The host pairs on each link, by slot.
fn loads(graph: &Graph, reach: &[Reach], tables: &[Option<Port>]) -> Vec<u64> {
    let zero = || vec![0; graph.slots()];
    let add = |mut loads: Vec<u64>, to: usize| {
        let (order, mut flows) = (reach[to].order(), Vec::new());
        for row in host_rows(graph, to) {
            gather(graph, &tables[row], &order, &mut flows, |slot, flow| {
                loads[slot] += flow
            });
        }
        loads
    };
    let edge = (0..graph.len())
        .into_par_iter()
        .filter(|&to| !graph.switches[to].hosts.is_empty());
    edge.fold(zero, add)
        .reduce(zero, |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())
}

/// What the busiest link carries at the least: some switch's traffic, spread evenly over its links.
pub(crate) fn lower_bound(graph: &Graph, reach: &[Reach], hosts: impl Fn(usize) -> u64) -> u64 {
    let edge: Vec<usize> = (0..graph.len())
        .filter(|&switch| hosts(switch) != 0)
        .collect();
    let bound = |&to: &usize| {
        let others: u64 = edge
            .iter()
            .filter(|&&from| reach[to].hops(from) > Some(0))
            .map(|&from| hosts(from))
            .sum();
        (hosts(to) * others).div_ceil(graph.switches[to].links.len().max(1) as u64)
    };
    edge.iter().map(bound).max().unwrap_or(0)
}

struct Search<'a> {
    graph: &'a Graph,
    loads: Vec<u64>,
    threshold: u64,
    flows: Vec<u64>,
    /// By switch: whether its route has a link above the threshold.
    hot: Vec<bool>,
}

impl Search<'_> {
    /// The links from `switch` on, each with the switch behind it.
    fn route<'a>(
        graph: &'a Graph,
        row: &'a [Option<Port>],
        switch: usize,
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        std::iter::successors(graph.follow(row, switch), |&(_, peer)| {
            graph.follow(row, peer)
        })
    }

    fn shift(&mut self, row: &[Option<Port>], switch: usize, change: impl Fn(u64) -> u64) {
        for (slot, peer) in Self::route(self.graph, row, switch) {
            self.loads[slot] = change(self.loads[slot]);
            self.flows[peer] = change(self.flows[peer]);
        }
    }

    /// What `flow` more would cost on the route that leaves `switch` by `port`.
    fn price(
        &self,
        row: &[Option<Port>],
        (switch, port): (usize, u8),
        peer: usize,
        flow: u64,
    ) -> u64 {
        let excess = |load: u64| load.saturating_sub(self.threshold).pow(2);
        let slots = Self::route(self.graph, row, peer)
            .map(|(slot, _)| slot)
            .chain([self.graph.slot(switch, port)]);
        slots
            .map(|slot| excess(self.loads[slot] + flow) - excess(self.loads[slot]))
            .sum()
    }

    /// Improves the routes to one host, and returns how many that carry traffic have moved.
    fn improve(&mut self, reach: &Reach, order: &[usize], row: &mut [Option<Port>]) -> usize {
        let (graph, mut moves) = (self.graph, 0);
        gather(graph, row, order, &mut self.flows, |_, _| {});
        self.hot.fill(false);
        for &switch in order {
            let (Some(port), Some((slot, peer))) = (row[switch], graph.follow(row, switch)) else {
                continue;
            };
            self.hot[switch] = self.hot[peer] || self.loads[slot] > self.threshold;
            if !self.hot[switch] {
                continue;
            }
            // A switch that no one passes should still offer a good route to those behind it.
            let flow = self.flows[switch];
            self.shift(row, switch, |load| load - flow);
            let mut best = (
                self.price(row, (switch, port.get()), peer, flow.max(1)),
                0,
                port.get(),
            );
            for link in graph.switches[switch]
                .links
                .iter()
                .filter(|link| reach.allows(switch, link))
            {
                let price = self.price(row, (switch, link.port), link.peer as usize, flow.max(1));
                best = best.min((
                    price,
                    1 + self.loads[graph.slot(switch, link.port)],
                    link.port,
                ));
            }
            row[switch] = Port::new(best.2);
            self.shift(row, switch, |load| load + flow);
            self.hot[switch] = best.0 != 0;
            moves += usize::from(best.2 != port.get() && flow != 0);
        }
        moves
    }
}

pub(crate) fn improve(graph: &Graph, reach: &[Reach], tables: &mut [Option<Port>]) {
    let mut search = Search {
        graph,
        loads: loads(graph, reach, tables),
        threshold: lower_bound(graph, reach, |switch| {
            graph.switches[switch].hosts.len() as u64
        }),
        flows: Vec::new(),
        hot: vec![false; graph.len()],
    };
    let busiest = |search: &Search<'_>| search.loads.iter().copied().max().unwrap_or(0);
    for _ in 0..(EFFORT / tables.len().max(1)).clamp(MIN_PASSES, MAX_PASSES) {
        let before = busiest(&search);
        if before <= search.threshold {
            return;
        }
        let mut moves = 0;
        for to in (0..graph.len()).filter(|&to| !graph.switches[to].hosts.is_empty()) {
            let order = reach[to].order();
            moves += host_rows(graph, to)
                .map(|row| search.improve(&reach[to], &order, &mut tables[row]))
                .sum::<usize>();
        }
        if moves == 0 {
            return;
        }
        // The bound is out of reach, so make room for the worst links at the cost of the others.
        let after = busiest(&search);
        if after >= before {
            search.threshold += (after - search.threshold).div_ceil(4);
        }
    }
}
