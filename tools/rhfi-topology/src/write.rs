// SPDX-License-Identifier: MIT

//! Writes a net file, which ibsim also reads.

use crate::{NodeType, Rate, Topology};
use std::fmt;

impl fmt::Display for Topology {
    /// Writes the nodes' names and the cables. Other details are left to their defaults.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for node in &self.nodes {
            let kind = match node.kind {
                NodeType::Adapter => "Hca",
                NodeType::Switch => "Switch",
                NodeType::Router => "Rt",
            };
            writeln!(f, "{kind} {} \"{}\"", node.port_count(), node.name)?;
            for (number, peer) in node.cables() {
                write!(f, "[{number}] \"{}\"[{}]", self.node(peer).name, peer.port)?;
                match node.ports[usize::from(number)].rate {
                    rate if rate == Rate::default() => writeln!(f)?,
                    rate => writeln!(f, " # {rate}")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
