// SPDX-License-Identifier: MIT

//! Decides what to do next.

use crate::{
    admin::Admin,
    desk::Desk,
    discover::discover,
    election::{elect, Candidate, Rival},
    exchange::{Exchange, Pace},
    health::Health,
    sweep::Sweeper,
};
use anyhow::Result;
use rhfi_umad::Transport;
use rhfi_wire::mad::subnet::SmState;
use std::{
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering},
        Arc,
    },
    time::Duration,
};
use tracing::{info, warn};

/// How often the master looks at its own port, and at the ages of counts.
const TICK: Duration = Duration::from_millis(250);

/// How often a standby manager asks the master, and how many answers it must miss.
const POLL: Duration = Duration::from_secs(1);
const MISSES: u8 = 3;

/// The pause after a sweep. It doubles while traps cause sweeps that find nothing.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// The longest wait before an incomplete sweep is repeated.
const MAX_RETRY: Duration = Duration::from_secs(10);

/// A manager's settings.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// From 0 to 15. The highest becomes the master.
    pub priority: u8,
    /// How often the switches are asked for changes whose traps were lost.
    pub interval: Option<Duration>,
    /// Where LIDs are kept.
    pub lid_file: Option<PathBuf>,
    /// Names the top switches. Each sweep reads it anew.
    pub root_file: Option<PathBuf>,
    /// Whether the top switches get routes to each other.
    pub connect_roots: bool,
    /// Whether a link that keeps sending traps is disabled.
    pub babbling_port_policy: bool,
    /// How requests are sent.
    pub pace: Pace,
}

/// Flags that a signal handler can set.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    /// Makes the present step fail, and each later one.
    pub stop: Arc<AtomicBool>,
    /// Asks for a sweep.
    pub sweep: Arc<AtomicBool>,
}

/// What a step has come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Nothing that the caller needs to know.
    None,
    /// The whole subnet is up.
    Up,
    /// Some nodes do not answer, and the rest is up.
    Partial,
    /// Some ports or switches have not taken their settings.
    Failed,
    /// The manager's own port has no link.
    NoLink,
    /// This manager of higher rank has the subnet.
    Outranked(String),
}

/// A subnet manager on one port.
pub struct Manager<T> {
    exchange: Exchange<T>,
    sweeper: Sweeper,
    config: Config,
    signals: Signals,
    /// The master, and how many polls it has missed.
    superior: Option<(Rival, u8)>,
    has_link: bool,
    next_tick: Duration,
    next_check: Duration,
    /// The earliest time for the next sweep, and the pause that led to that.
    next_sweep: Duration,
    pause: Duration,
    /// When an incomplete sweep is repeated, and the wait that led to that.
    retry: Option<(Duration, Duration)>,
}

impl<T: Transport> Manager<T> {
    /// Reads the files that `config` names. It sends nothing yet.
    pub fn new(transport: T, config: Config, signals: Signals) -> Result<Self> {
        let mut desk = Desk::new(Candidate::new(config.priority));
        desk.ask_for_sweep(|| "the start".into());
        Ok(Self {
            exchange: Exchange::new(transport, desk, config.pace, signals.clone()),
            sweeper: Sweeper::new(&config)?,
            config,
            signals,
            superior: None,
            has_link: true,
            next_tick: Duration::ZERO,
            next_check: Duration::ZERO,
            next_sweep: Duration::ZERO,
            pause: MIN_PAUSE,
            retry: None,
        })
    }

    /// Does what is due, or waits a moment. After an error the next steps try again.
    pub fn step(&mut self) -> Result<Event> {
        let (now, state) = (self.exchange.now(), self.exchange.desk.state());
        if self.signals.sweep.swap(false, Ordering::Relaxed) {
            self.exchange.desk.ask_for_sweep(|| "a signal".into());
        }
        if self.retry.is_some_and(|(due, _)| due <= now) {
            self.exchange
                .desk
                .ask_for_sweep(|| "an incomplete sweep".into());
        }
        if state != SmState::Standby && self.superior.take().is_some() {
            self.exchange.desk.sweep = Some("a change of master".into());
        }

        let tick = now >= self.next_tick;
        match state {
            SmState::Standby | SmState::NotActive => {
                self.exchange.desk.sweep = None;
                if tick {
                    self.next_tick = now + POLL;
                    self.poll()?;
                }
            }
            SmState::Discovering => self
                .exchange
                .desk
                .ask_for_sweep(|| "the search for a master".into()),
            SmState::Master => self.govern(now, tick)?,
        }
        if let Some(why) = self.exchange.desk.sweep.take_if(|_| now >= self.next_sweep) {
            return self.sweep(&why);
        }

        let due = self
            .exchange
            .desk
            .sweep
            .as_ref()
            .map_or(self.next_tick, |_| self.next_sweep);
        let wait = if self.exchange.desk.admin.has_work() {
            Duration::ZERO
        } else {
            due.saturating_sub(self.exchange.now())
        };
        self.exchange.serve(wait.min(TICK))?;
        Ok(Event::None)
    }

    fn poll(&mut self) -> Result<()> {
        if let Some((master, misses)) = &mut self.superior {
            *misses = if master.poll(&mut self.exchange)? {
                0
            } else {
                *misses + 1
            };
            if *misses >= MISSES && self.exchange.desk.state() == SmState::Standby {
                info!("{master} has gone");
                self.exchange.desk.candidate.state = SmState::Discovering;
            }
        }
        Ok(())
    }

    /// The master's work between sweeps.
    fn govern(&mut self, now: Duration, tick: bool) -> Result<()> {
        let exchange = &mut self.exchange;
        let Some(view) = exchange.desk.view.clone() else {
            exchange.desk.ask_for_sweep(|| "a change of master".into());
            return Ok(());
        };
        let (survey, mut why) = (&view.survey, None);
        if !self.sweeper.multicast(exchange)?.is_empty() {
            why = why.or(Some("a multicast table that could not be written".into()));
        }
        if tick {
            self.next_tick = now + TICK;
            why = why.or(survey.glance(exchange)?);
        }
        if let Some(interval) = self.config.interval.filter(|_| now >= self.next_check) {
            self.next_check = now + interval;
            why = why.or(survey.canvass(exchange)?);
        }
        // This is last, so that a port is mended in the state in which it complained.
        for (seat, action) in exchange.desk.health.take_actions(now) {
            if let Some(end) = survey.find(seat) {
                if survey.act(exchange, end, action, self.config.babbling_port_policy)? {
                    why = Some(format!("the traps of {}", survey.topology.label(end)));
                }
            }
        }
        exchange.desk.sweep = exchange.desk.sweep.take().or(why);
        Ok(())
    }

    fn sweep(&mut self, why: &str) -> Result<Event> {
        let rested = self.exchange.now() > self.next_sweep + MAX_PAUSE;
        let result = self.try_sweep(why);
        let now = self.exchange.now();
        self.pause = match result {
            Ok((Event::NoLink, _)) => TICK,
            Ok((_, changed)) if changed || rested => MIN_PAUSE,
            _ => MAX_PAUSE.min(self.pause * 2),
        };
        self.next_sweep = now + self.pause;
        self.next_check = now + self.config.interval.unwrap_or_default();
        self.retry =
            matches!(result, Err(_) | Ok((Event::Partial | Event::Failed, _))).then(|| {
                let wait = self.retry.map_or(TICK, |(_, wait)| MAX_RETRY.min(wait * 2));
                (now + wait, wait)
            });
        result.map(|(event, _)| event)
    }

    /// Also returns whether anything had changed.
    fn try_sweep(&mut self, why: &str) -> Result<(Event, bool)> {
        let survey = discover(&mut self.exchange)?;
        let had_link = std::mem::replace(
            &mut self.has_link,
            survey.own.port == 0 || survey.topology[survey.own].peer.is_some(),
        );
        if !self.has_link {
            if had_link {
                warn!("the local port has no link to a node that answers; waiting for one");
            }
            // Whoever is at the other end later may have a master of their own.
            self.exchange.desk.candidate.state = SmState::Discovering;
            self.abdicate();
            return Ok((Event::NoLink, false));
        }
        if let Some(master) = elect(&mut self.exchange, &survey)? {
            self.abdicate();
            let event = if master.outranks(&self.exchange.desk.candidate) {
                Event::Outranked(master.to_string())
            } else {
                Event::None
            };
            self.superior = Some((master, 0));
            return Ok((event, true));
        }
        let outcome = self
            .sweeper
            .configure(&mut self.exchange, survey, &self.config, why)?;
        let event = match (outcome.set_all, outcome.saw_all) {
            (true, true) => Event::Up,
            (true, false) => Event::Partial,
            (false, _) => Event::Failed,
        };
        Ok((event, outcome.changed))
    }

    fn abdicate(&mut self) {
        let desk = &mut self.exchange.desk;
        (desk.view, desk.admin, desk.health) = (None, Admin::default(), Health::default());
        self.sweeper.abdicate();
    }
}
