// SPDX-License-Identifier: MIT

//! An InfiniBand subnet manager.
//!
//! It has one thread of control. [`Manager`] decides what to do next, and does it in batches of
//! requests through an `Exchange`. Whatever else arrives meanwhile goes to the `Desk`, which answers
//! at once from the last finished `View` of the subnet, and notes what the manager has to do about it.

#![forbid(unsafe_code)]

mod admin;
mod changes;
mod desk;
mod discover;
pub mod dump;
mod election;
mod exchange;
mod forwarding;
mod health;
pub mod lids;
mod manager;
mod mend;
mod ports;
pub mod roots;
mod survey;
mod sweep;

pub use exchange::Pace;
pub use manager::{Config, Event, Manager, Signals};

/// The text of the lines of a list that are not empty or comments, each with its number.
fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
