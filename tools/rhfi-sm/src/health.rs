// SPDX-License-Identifier: MIT

//! Counts the traps about each port, and says what is to be done about them.

use crate::survey::Seat;
use rhfi_wire::mad::subnet::Trap;
use std::{collections::BTreeMap, time::Duration};

/// After this many traps, a cable between switches gets no routes.
pub(crate) const UNHEALTHY: u32 = 10;

/// After this many, the babbling port policy disables it.
pub(crate) const BABBLING: u32 = 250;

/// The quiet after which a count is forgotten, for a healthy port and for an unhealthy one.
const MEMORY: Duration = Duration::from_secs(5);
pub(crate) const LONG_MEMORY: Duration = Duration::from_secs(60);

/// Traps that were on their way when a link was mended do not have it mended again.
const HOLD_OFF: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    /// Say that the port has begun to complain.
    Report(Trap),
    /// Correct its lanes, and retrain it. A link that has often been retrained in vain is only
    /// retrained if its lanes were wrong.
    Mend {
        often: bool,
    },
    Avoid(Trap),
    Babbles(Trap),
    Trust,
}

#[derive(Default)]
struct Record {
    count: u32,
    last: Duration,
    mended: Option<Duration>,
}

impl Record {
    fn is_unhealthy(&self) -> bool {
        self.count >= UNHEALTHY
    }

    fn has_lapsed(&self, now: Duration) -> bool {
        now >= self.last
            + if self.is_unhealthy() {
                LONG_MEMORY
            } else {
                MEMORY
            }
    }
}

#[derive(Default)]
pub(crate) struct Health {
    records: BTreeMap<Seat, Record>,
    actions: Vec<(Seat, Action)>,
}

impl Health {
    pub(crate) fn count(&mut self, seat: Seat, trap: Trap, now: Duration) {
        let record = self.records.entry(seat).or_default();
        if record.has_lapsed(now) && !record.is_unhealthy() {
            *record = Record::default();
        }
        (record.count, record.last) = (record.count.saturating_add(1), now);
        match record.count {
            1 => self.actions.push((seat, Action::Report(trap))),
            UNHEALTHY => self.actions.push((seat, Action::Avoid(trap))),
            BABBLING => self.actions.push((seat, Action::Babbles(trap))),
            _ => {}
        }
        if trap == Trap::FlowControl && record.mended.is_none_or(|then| now >= then + HOLD_OFF) {
            record.mended = Some(now);
            self.actions.push((
                seat,
                Action::Mend {
                    often: record.is_unhealthy(),
                },
            ));
        }
    }

    /// Ages the counts, and returns what has become due.
    pub(crate) fn take_actions(&mut self, now: Duration) -> Vec<(Seat, Action)> {
        self.records.retain(|&seat, record| {
            let lapsed = record.has_lapsed(now);
            self.actions
                .extend((lapsed && record.is_unhealthy()).then_some((seat, Action::Trust)));
            !lapsed
        });
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn unhealthy(&self) -> impl Iterator<Item = Seat> + '_ {
        self.records
            .iter()
            .filter(|(_, record)| record.is_unhealthy())
            .map(|(&seat, _)| seat)
    }
}
