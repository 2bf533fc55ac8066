// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DIM for network queues: more bytes are better, then more packets, then fewer events.

use crate::{stats::Reference, Dim, Heading, Sample, Stats, Tuner};
use core::cmp::Ordering;

/// The number of profiles in each table.
pub const PROFILES: u8 = 5;

/// The profile that a queue starts with.
pub const DEFAULT_PROFILE: u8 = 1;

/// The search rests after this many steps.
const STAMINA: u8 = 2 * PROFILES;

/// How long, and for how many packets, an interrupt may be held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The longest delay in microseconds.
    pub micros: u16,
    /// The most packets.
    pub packets: u16,
}

/// The side of a device that a queue serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Receive.
    Rx,
    /// Transmit.
    Tx,
}

/// What starts a device's moderation timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerStart {
    /// The previous event.
    Event,
    /// A completion.
    Completion,
}

/// The standard profiles, weakest first.
pub fn profiles(direction: Direction, start: TimerStart) -> [Profile; PROFILES as usize] {
    use {Direction::*, TimerStart::*};
    match (direction, start) {
        (Rx, Event) => [(1, 256), (8, 256), (64, 256), (128, 256), (256, 256)],
        (Rx, Completion) => [(2, 256), (8, 128), (16, 64), (32, 64), (64, 64)],
        (Tx, Event) => [(1, 128), (8, 128), (32, 128), (64, 128), (128, 128)],
        (Tx, Completion) => [(5, 128), (8, 64), (16, 32), (32, 32), (64, 32)],
    }
    .map(|(micros, packets)| Profile { micros, packets })
}

/// Entry `index` of a table of profiles, or the nearest one if there is no such entry.
pub fn nearest<T>(table: &[T; PROFILES as usize], index: i32) -> &T {
    let [.., last] = table;
    table
        .get(usize::try_from(index).unwrap_or(0))
        .unwrap_or(last)
}

/// Accounts for one event of a queue whose counters stood at `sample`. A window that opens does
/// so at the time `now`.
pub fn advance(dim: &mut Dim, sample: &Sample, now: i64) {
    let next = Sample {
        time: now,
        completions: dim.start.completions,
        ..*sample
    };
    dim.advance(sample, next, decide);
}

fn compare(now: &Stats, before: &Stats) -> Ordering {
    for (rate, earlier) in [(now.bytes, before.bytes), (now.packets, before.packets)] {
        // After an idle window any traffic is a gain, and there is nothing more to compare.
        let Some(reference) = Reference::new(earlier) else {
            return rate.cmp(&0);
        };
        let trend = reference.trend(rate);
        if trend.is_ne() {
            return trend;
        }
    }
    Reference::new(before.events)
        .map_or(Ordering::Equal, |events| events.trend(now.events).reverse())
}

/// Takes a step if the tuner can, and otherwise says how it should park.
fn try_step(tuner: &mut Tuner) -> Option<fn(&mut Tuner)> {
    if tuner.tired >= STAMINA {
        return Some(Tuner::park_tired);
    }
    if tuner.step(PROFILES).is_err() {
        return Some(Tuner::park_on_top);
    }
    tuner.tired = tuner.tired.saturating_add(1);
    None
}

fn resume(tuner: &mut Tuner) {
    tuner.heading = match tuner.profile {
        0 => Heading::Right,
        _ => Heading::Left,
    };
    try_step(tuner);
}

fn decide(dim: &mut Dim, stats: Stats) {
    let trend = compare(&stats, &dim.previous);
    let tuner = &mut dim.tuner;
    tuner.confine(PROFILES);

    match tuner.heading {
        // Keep the window that was parked on as the reference, so that a slow drift adds up.
        Heading::ParkedOnTop if trend.is_eq() => return,
        Heading::ParkedOnTop => resume(tuner),
        Heading::ParkedTired => {
            tuner.tired = tuner.tired.saturating_sub(1);
            if tuner.tired == 0 {
                resume(tuner);
            }
        }
        Heading::Right | Heading::Left => {
            if trend.is_le() {
                tuner.turn();
            }
            if tuner.on_top() {
                tuner.park_on_top();
            } else if let Some(park) = try_step(tuner) {
                park(tuner);
            }
        }
    }
    dim.previous = stats;
}
