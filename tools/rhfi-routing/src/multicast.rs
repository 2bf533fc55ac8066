// SPDX-License-Identifier: MIT

//! Multicast trees.
//!
//! Each switch joins one neighbour of an earlier rank. That is a spanning tree whatever the unicast
//! tables hold, and a packet on it rises and then falls as unicast does.

use crate::Routes;
use rhfi_topology::{End, Topology};
use std::collections::{BTreeMap, BTreeSet};

impl Routes {
    /// The ports of switches that forward a group with these `members`, which are adapters' ports
    /// and switches' ports 0. Groups with different numbers take different planes.
    pub fn multicast(
        &self,
        topology: &Topology,
        number: usize,
        members: impl IntoIterator<Item = End>,
    ) -> BTreeSet<End> {
        let mut tree = BTreeMap::<usize, BTreeSet<u8>>::new();
        let mut tops = Vec::new();
        for member in members {
            let mut next = if member.port == 0 {
                Some(member)
            } else {
                topology[member].peer
            };
            while let Some((end, switch)) =
                next.and_then(|end| Some((end, self.graph.switch(end.node)?)))
            {
                let ports = tree.entry(end.node).or_default();
                let joined = !ports.is_empty();
                ports.insert(end.port);
                if joined {
                    break;
                }
                let rising: Vec<_> = self.graph.switches[switch]
                    .links
                    .iter()
                    .filter(|link| link.rising)
                    .collect();
                let Some(link) = number.checked_rem(rising.len()).map(|index| rising[index]) else {
                    tops.push(end.node);
                    break;
                };
                ports.insert(link.port);
                next = topology[end.with_port(link.port)].peer;
            }
        }

        // Above the point where all members meet, the tree leads to no one.
        while let Some(node) = tops.pop() {
            if let (1, Some(&port)) = (tree[&node].len(), tree[&node].first()) {
                if let Some(below) = topology[End { node, port }]
                    .peer
                    .filter(|it| tree.contains_key(&it.node))
                {
                    tree.remove(&node);
                    tree.entry(below.node).or_default().remove(&below.port);
                    tops.push(below.node);
                }
            }
        }
        tree.into_iter()
            .flat_map(|(node, ports)| ports.into_iter().map(move |port| End { node, port }))
            .collect()
    }
}
