// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DIM for completion queues: more completions, and more of them per event, are better.

use crate::{stats::Reference, Dim, Sample, Stats};
use core::cmp::Ordering;

/// The number of profiles. The table itself belongs to ib_core.
pub const PROFILES: u8 = 9;

/// A steady queue must bring this many completions per hundred events for each step of its
/// profile, or the moderation only adds latency and is dropped.
const YIELD_PER_PROFILE: i32 = 50;

/// Accounts for one poll of a completion queue, whose counters now stand at `sample`.
pub fn advance(dim: &mut Dim, sample: &Sample) {
    dim.advance(sample, *sample, decide);
}

fn compare(now: &Stats, before: &Stats) -> Ordering {
    let Some(completions) = Reference::new(before.completions) else {
        return Ordering::Equal;
    };
    completions.trend(now.completions).then_with(|| {
        Reference::new(before.completions_per_event).map_or(Ordering::Equal, |ratio| {
            ratio.trend(now.completions_per_event)
        })
    })
}

fn decide(dim: &mut Dim, stats: Stats) {
    let trend = compare(&stats, &dim.previous);
    dim.previous = stats;

    let tuner = &mut dim.tuner;
    tuner.confine(PROFILES);
    if tuner.is_parked() {
        return;
    }
    if trend.is_eq() {
        if stats.completions_per_event <= YIELD_PER_PROFILE.saturating_mul(tuner.profile.into()) {
            tuner.profile = 0;
        }
        return;
    }
    if trend.is_lt() {
        tuner.turn();
    }
    if tuner.step(PROFILES).is_err() {
        tuner.turn();
    }
}
