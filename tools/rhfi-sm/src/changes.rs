// SPDX-License-Identifier: MIT

//! Tells in words how two surveys differ.

use crate::survey::Survey;
use rhfi_topology::End;

/// The most lines of one kind that a sweep logs.
const MAX_LINES: usize = 20;

/// `lines`, cut short if they are many.
pub(crate) fn abridge(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES - 1).len();
        lines.push(format!("and {more} more"));
    }
    lines
}

/// What `this` has and `other` lacks.
fn surplus<'a>(
    this: &'a Survey,
    other: &'a Survey,
    [node_verb, link_verb]: [&'a str; 2],
) -> impl Iterator<Item = String> + 'a {
    let nodes = this
        .topology
        .nodes
        .iter()
        .filter(|node| !other.nodes.contains_key(&node.guid));
    let nodes = nodes.map(move |node| {
        format!(
            "{:?} {:?} (GUID {:#018x}) {node_verb}",
            node.kind,
            node.description,
            node.guid.get()
        )
    });
    let is_missing = |&(a, b): &(End, End)| {
        other
            .find(this.seat(a))
            .and_then(|a| other.topology[a].peer)
            .map(|b| other.seat(b))
            != Some(this.seat(b))
    };
    let cables = this.topology.cables().filter(is_missing);
    nodes.chain(cables.map(move |(a, b)| {
        format!(
            "the link from {} to {} {link_verb}",
            this.topology.label(a),
            this.topology.label(b)
        )
    }))
}

pub(crate) fn between(old: &Survey, new: &Survey) -> Vec<String> {
    let mut lines = abridge(surplus(old, new, ["has gone", "is down"]).collect());
    lines.extend(abridge(surplus(new, old, ["has come", "is up"]).collect()));
    lines
}
