// SPDX-License-Identifier: MIT

//! The first choice of routes, by each destination's number.
//!
//! This is Zahavi's D-mod-K: a leaf chooses its uplink by the lowest digit of the number, the next
//! level by the next digit. Where that link is no way to the destination, each switch falls back on
//! a different one of the others.

use crate::{
    graph::{Graph, Link},
    reach::Reach,
    shape::Shape,
    Port,
};
use rayon::prelude::*;

/// Splits `tables` into the rows of each switch: its own, then its hosts'.
fn rows_by_switch<'a>(
    graph: &Graph,
    mut tables: &'a mut [Option<Port>],
) -> Vec<&'a mut [Option<Port>]> {
    let mut parts = Vec::new();
    for switch in &graph.switches {
        let part;
        (part, tables) = tables.split_at_mut((1 + switch.hosts.len()) * graph.len());
        parts.push(part);
    }
    parts
}

pub(crate) fn tables(graph: &Graph, shape: &Shape, reach: &[Reach]) -> Vec<Option<Port>> {
    let (mut first_host, mut hosts) = (vec![0; graph.len()], 0);
    for &switch in &shape.order {
        first_host[switch] = hosts;
        hosts += graph.switches[switch].hosts.len();
    }
    let uplinks = |switch: usize| {
        let links = graph.switches[switch].links.iter().copied();
        links
            .filter(|link| shape.level[link.peer as usize] > shape.level[switch])
            .collect()
    };
    let uplinks: Vec<Vec<Link>> = (0..graph.len()).map(uplinks).collect();

    let mut tables = vec![None; graph.row_count * graph.len()];
    rows_by_switch(graph, &mut tables)
        .into_par_iter()
        .enumerate()
        .for_each(|(to, rows)| {
            let (hosts, reach, mut choices) =
                (&graph.switches[to].hosts, &reach[to], Vec::<Link>::new());
            for from in 0..graph.len() {
                let entries = rows[from..].iter_mut().step_by(graph.len());
                if from == to {
                    let ports = [0].into_iter().chain(hosts.iter().map(|host| host.port));
                    entries
                        .zip(ports)
                        .for_each(|(entry, port)| *entry = Port::new(port));
                    continue;
                }
                choices.clear();
                choices.extend(
                    graph.switches[from]
                        .links
                        .iter()
                        .filter(|link| reach.allows(from, link)),
                );
                let Some(first) = choices.first() else {
                    continue;
                };
                let usual = if shape.level[first.peer as usize] > shape.level[from] {
                    &uplinks[from]
                } else {
                    &choices
                };
                for (entry, number) in entries.zip([to].into_iter().chain(first_host[to]..)) {
                    let digits = number / shape.divider[from];
                    let link = &usual[digits % usual.len()];
                    let link = if reach.allows(from, link) {
                        link
                    } else {
                        &choices[(digits / usual.len() + from) % choices.len()]
                    };
                    *entry = Port::new(link.port);
                }
            }
        });
    tables
}

/// Takes out the routes between top switches that no other route runs along.
pub(crate) fn part_roots(
    graph: &Graph,
    shape: &Shape,
    manager: Option<usize>,
    tables: &mut [Option<Port>],
) {
    let is_root = |switch: usize| {
        shape.is_tree
            && manager != Some(switch)
            && graph
                .neighbors(switch)
                .all(|peer| shape.level[peer] < shape.level[switch])
    };
    let roots: Vec<bool> = (0..graph.len()).map(is_root).collect();
    for (to, rows) in rows_by_switch(graph, tables)
        .into_iter()
        .enumerate()
        .filter(|(to, _)| roots[*to])
    {
        let mut needed = vec![false; graph.len()];
        for from in (0..graph.len())
            .filter(|&from| from == to || !roots[from] || !graph.switches[from].hosts.is_empty())
        {
            let mut at = Some(from);
            while let Some(switch) =
                at.filter(|&switch| !std::mem::replace(&mut needed[switch], true))
            {
                at = graph.follow(rows, switch).map(|(_, peer)| peer);
            }
        }
        rows.iter_mut()
            .zip(needed)
            .filter(|(_, needed)| !needed)
            .for_each(|(entry, _)| *entry = None);
    }
}
