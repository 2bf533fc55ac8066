// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk along a list of profiles.

/// Which way the search is moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heading {
    /// Resting on the best profile found.
    #[default]
    ParkedOnTop,
    /// Resting after too many steps.
    ParkedTired,
    /// Towards more moderation.
    Right,
    /// Towards less moderation.
    Left,
}

/// A position in a list of profiles, and the way that led there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuner {
    /// The index of the current profile.
    pub profile: u8,
    /// Where the next step leads.
    pub heading: Heading,
    /// Steps in the latest run to the right.
    pub steps_right: u8,
    /// Steps in the latest run to the left.
    pub steps_left: u8,
    /// Steps since the last rest; while parked tired, windows left to rest.
    pub tired: u8,
}

/// A step would have left the list.
pub(crate) struct Edge;

impl Tuner {
    pub(crate) fn is_parked(&self) -> bool {
        matches!(self.heading, Heading::ParkedOnTop | Heading::ParkedTired)
    }

    /// Whether the search is resting, or has overshot a peak and come back one step.
    pub fn on_top(&self) -> bool {
        match self.heading {
            Heading::Right => self.steps_right == 1 && self.steps_left > 1,
            Heading::Left => self.steps_left == 1 && self.steps_right > 1,
            Heading::ParkedOnTop | Heading::ParkedTired => true,
        }
    }

    /// Starts a run in the other direction, unless parked.
    pub fn turn(&mut self) {
        match self.heading {
            Heading::Right => (self.heading, self.steps_left) = (Heading::Left, 0),
            Heading::Left => (self.heading, self.steps_right) = (Heading::Right, 0),
            Heading::ParkedOnTop | Heading::ParkedTired => {}
        }
    }

    /// Rests until the traffic changes.
    pub fn park_on_top(&mut self) {
        *self = Self {
            profile: self.profile,
            ..Self::default()
        };
    }

    /// Rests for as many windows as it has taken steps.
    pub fn park_tired(&mut self) {
        *self = Self {
            profile: self.profile,
            heading: Heading::ParkedTired,
            tired: self.tired,
            ..Self::default()
        };
    }

    /// Moves one place in a list of `len` profiles.
    pub(crate) fn step(&mut self, len: u8) -> Result<(), Edge> {
        let (next, steps) = match self.heading {
            Heading::Right => (self.profile.checked_add(1), &mut self.steps_right),
            Heading::Left => (self.profile.checked_sub(1), &mut self.steps_left),
            Heading::ParkedOnTop | Heading::ParkedTired => return Ok(()),
        };
        self.profile = next.filter(|&next| next < len).ok_or(Edge)?;
        *steps = steps.wrapping_add(1);
        Ok(())
    }

    /// Brings a profile from beyond a list of `len` back to its end.
    pub(crate) fn confine(&mut self, len: u8) {
        self.profile = self.profile.min(len.saturating_sub(1));
    }
}
