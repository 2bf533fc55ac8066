// SPDX-License-Identifier: MIT

//! The shortest routes to one switch that never fall in rank and then rise.

use crate::{
    graph::{Graph, Link},
    shape::Shape,
};

/// Twice the hops from a switch, plus one unless all its routes only fall.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Way(u16);

impl Way {
    const NONE: Self = Self(u16::MAX);

    fn new(hops: u16, rises: bool) -> Self {
        Self(2 * hops + u16::from(rises))
    }

    fn hops(self) -> u16 {
        self.0 / 2
    }

    fn rises(self) -> bool {
        self.0 % 2 == 1
    }
}

/// By switch.
pub(crate) struct Reach(Vec<Way>);

impl Reach {
    pub(crate) fn new(graph: &Graph, shape: &Shape, to: usize) -> Self {
        let mut must_fall = vec![false; graph.len()];
        let reach = Self::search(graph, to, &must_fall);
        let stranded = |switch: usize| {
            reach.0[switch] == Way::NONE
                && graph
                    .neighbors(switch)
                    .any(|peer| reach.0[peer] != Way::NONE)
        };
        if !(0..graph.len()).any(stranded) {
            return reach;
        }

        // Every switch can rise to the first rank, so one falling route from there is enough.
        let mut switch = to;
        while let Some(above) = graph
            .neighbors(switch)
            .filter(|&peer| shape.rank[peer] < shape.rank[switch])
            .min_by_key(|&peer| shape.rank[peer])
        {
            (must_fall[above], switch) = (true, above);
        }
        Self::search(graph, to, &must_fall)
    }

    fn search(graph: &Graph, to: usize, must_fall: &[bool]) -> Self {
        let mut ways = vec![Way::NONE; graph.len()];
        ways[to] = Way::new(0, false);
        let (mut queue, mut next) = (vec![to], 0);
        while let Some(&switch) = queue.get(next) {
            let way = ways[switch];
            for link in &graph.switches[switch].links {
                // Packets take this link the other way.
                let (peer, rises) = (link.peer as usize, !link.rising);
                let new = Way::new(way.hops() + 1, rises);
                if ways[peer].hops() < new.hops()
                    || if rises { must_fall[peer] } else { way.rises() }
                {
                    continue;
                }
                if ways[peer] == Way::NONE {
                    queue.push(peer);
                    ways[peer] = new;
                } else if rises {
                    ways[peer] = new;
                }
            }
            next += 1;
        }
        Self(ways)
    }

    pub(crate) fn hops(&self, from: usize) -> Option<u16> {
        Some(self.0[from])
            .filter(|&way| way != Way::NONE)
            .map(Way::hops)
    }

    /// Whether `from` may forward by `link`.
    pub(crate) fn allows(&self, from: usize, link: &Link) -> bool {
        let (here, there) = (self.0[from], self.0[link.peer as usize]);
        there.hops() + 1 == here.hops()
            && if link.rising {
                here.rises()
            } else {
                !there.rises()
            }
    }

    /// The other switches that have a route, nearest first.
    pub(crate) fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.0.len())
            .filter(|&switch| self.hops(switch) > Some(0))
            .collect();
        order.sort_by_key(|&switch| self.0[switch].hops());
        order
    }
}
