// SPDX-License-Identifier: GPL-2.0

//! What lies between the SerDes and the neighbor: the board and the QSFP module.

use crate::hw::{qsfp, Board, Chip};
use core::fmt::{self, Formatter};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{Instant, Monotonic, Msecs},
};
use rhfi_board::{
    platform::PortType,
    qsfp::{enable_tx, take_alarms, NoAnswer, SerialId},
    tuning::{Cage, Refusal, Tuning},
};
use rhfi_mgmt::MediaStatus;
use rhfi_wire::mad::Status;

/// A module's interrupt pin means nothing for this long after it has got its power.
const INRUSH_TIME: Msecs = 500;
/// By this time it has pulled that pin low to say that it has started, or never will.
const START_TIME: Msecs = INRUSH_TIME + 2000;
const START_POLL: Msecs = 50;

/// A module gets this many tries, so far apart, before the link is started without its help.
const MAX_TRIES: u8 = 5;
const RETRY_DELAY: Msecs = 500;

/// Why Polling cannot start now.
pub(super) enum NotReady {
    /// It may after this long.
    Wait(Msecs),
    /// It cannot until a module is plugged in.
    Refused,
}

pub(crate) struct Media {
    chip: Arc<Chip>,
    board: Option<Board>,
    /// When the module was plugged in or let out of its reset.
    powered: Instant<Monotonic>,
    module: Option<SerialId>,
    /// The accesses of this module that have failed in a row.
    failures: u8,
    /// The outcome of the last [`Self::prepare`] that had one.
    outcome: Option<Result<Tuning, Refusal>>,
}

impl Media {
    /// The media of an HFI that has let its module out of its reset at the time `powered`.
    pub(crate) fn new(chip: &Arc<Chip>, board: Option<Board>, powered: Instant<Monotonic>) -> Self {
        Self {
            chip: chip.clone(),
            board,
            powered,
            module: None,
            failures: 0,
            outcome: None,
        }
    }

    fn port_type(&self) -> Option<PortType> {
        self.board.map(|board| board.config.port_type)
    }

    pub(super) fn status(&self) -> MediaStatus {
        MediaStatus {
            port_type: self.port_type().map_or(0, PortType::raw),
            offline_reason: self.outcome.and_then(Result::err).map(Refusal::raw),
        }
    }

    /// Counts a failed access. After the last try it says `why`, and lets the link start anyway.
    fn try_again(&mut self, why: &str) -> Result<(), NotReady> {
        self.failures = self.failures.saturating_add(1);
        if self.failures == MAX_TRIES {
            dev_warn!(
                self.chip.device(),
                "the SerDes stay untuned for the QSFP module: {why}\n"
            );
        }
        (self.failures >= MAX_TRIES)
            .then_some(())
            .ok_or(NotReady::Wait(RETRY_DELAY))
    }

    /// Reads the serial ID of a module that has started.
    #[inline(never)]
    fn identify(&mut self) -> Result<(), NotReady> {
        let age = Msecs::try_from(self.powered.elapsed().as_millis()).unwrap_or(Msecs::MAX);
        if age < INRUSH_TIME {
            return Err(NotReady::Wait(INRUSH_TIME.saturating_sub(age)));
        }
        if age < START_TIME && self.failures == 0 && !qsfp::is_interrupting(&self.chip) {
            return Err(NotReady::Wait(START_POLL));
        }
        let Ok(module) = qsfp::with_bus(&self.chip, |bus| SerialId::read(bus)) else {
            return self.try_again("it does not answer");
        };
        // Nothing on I2C tells of a byte that was damaged on its way.
        match module.technology() {
            Ok(_) => self.failures = 0,
            Err(flaw) => self.try_again(flaw)?,
        }
        self.module = Some(module);
        dev_info!(
            self.chip.device(),
            "QSFP module: {}\n",
            format_args!("{}", Names(&module))
        );
        self.report_alarms();
        Ok(())
    }

    /// Makes the module ready for a link, and returns what the 8051 must be told.
    pub(super) fn prepare(&mut self, full_speed: bool) -> Result<Tuning, NotReady> {
        let present = qsfp::is_present(&self.chip);
        if present && self.module.is_none() && self.port_type() == Some(PortType::Qsfp) {
            self.identify()?;
        }
        let cage = match &self.module {
            _ if !present => Cage::Empty,
            Some(module) => Cage::Module(module),
            None => Cage::Occupied,
        };
        let outcome = self.board.map_or(Ok(Tuning::UNTUNED), |board| {
            Tuning::new(&board.config, cage, full_speed)
        });
        let is_news = self.outcome.replace(outcome) != Some(outcome);
        let tuning = outcome.map_err(|refusal| {
            if is_news {
                dev_notice!(
                    self.chip.device(),
                    "the port stays Offline: {}\n",
                    refusal.text()
                );
            }
            NotReady::Refused
        })?;

        if let Some(module) = self.module.as_ref().filter(|_| tuning.presets.is_some()) {
            match qsfp::with_bus(&self.chip, |bus| tuning.configure(bus, module)) {
                Ok(()) => self.failures = 0,
                Err(NoAnswer) => self.try_again("it does not take its settings")?,
            }
        }
        Ok(tuning)
    }

    /// Switches an active module's lasers off, for a link that has gone Offline.
    pub(super) fn stop_tx(&self) {
        let is_active = matches!(self.outcome, Some(Ok(tuning)) if tuning.presets.is_some());
        if is_active && qsfp::is_present(&self.chip) {
            // If it does not answer, the next `prepare` will tell.
            let _ = qsfp::with_bus(&self.chip, |bus| enable_tx(bus, false));
        }
    }

    fn report_alarms(&self) {
        let report = |what| {
            dev_warn!(
                self.chip.device(),
                "the QSFP module's {what} is out of its range\n"
            )
        };
        // A module that does not answer is starting again, and will interrupt again.
        let _ = qsfp::with_bus(&self.chip, |bus| {
            take_alarms(bus).map(|all| all.for_each(report))
        });
    }

    /// Handles the cage's interrupt, and says whether the link must be started anew.
    pub(super) fn handle_events(&mut self) -> bool {
        let events = qsfp::take_events(&self.chip);
        let matters = matches!(self.port_type(), Some(PortType::Qsfp | PortType::Variable));
        if events.presence && matters {
            let change = if qsfp::is_present(&self.chip) {
                "plugged in"
            } else {
                "pulled"
            };
            dev_info!(self.chip.device(), "QSFP module {change}\n");
            (self.powered, self.module) = (Instant::now(), None);
            (self.failures, self.outcome) = (0, None);
        } else if events.attention && self.module.is_some() {
            self.report_alarms();
            return self.has_lost_settings();
        }
        events.presence && matters
    }

    /// The probe of the ASIC's other HFI resets this module too. A port that is Polling learns of that
    /// only from the module, which interrupts when it has started again.
    fn has_lost_settings(&self) -> bool {
        let (Some(Ok(tuning)), Some(module)) = (&self.outcome, &self.module) else {
            return false;
        };
        qsfp::with_bus(&self.chip, |bus| tuning.is_lost(bus, module)).unwrap_or(false)
    }

    /// The statuses are those of hfi1's `__subn_get_opa_cable_info`.
    pub(super) fn cable_info(&self, address: usize, out: &mut [u8]) -> Result<(), Status> {
        if self.port_type() == Some(PortType::Qsfp) && !qsfp::is_present(&self.chip) {
            return Err(Status::BadAttribute);
        }
        let module = self.module.as_ref().ok_or(Status::BadValue)?;
        qsfp::with_bus(&self.chip, |bus| module.cable_info(bus, address, out))
            .map_err(|NoAnswer| Status::BadValue)
    }
}

/// A module's vendor, part number and serial number, as text that is safe to print.
struct Names<'a>(&'a SerialId);

impl fmt::Display for Names<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [vendor, part, serial] = self.0.names().map(<[u8]>::escape_ascii);
        write!(f, "\"{vendor}\" \"{part}\" \"{serial}\"")
    }
}

impl fmt::Display for Media {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.board {
            Some(Board { config, source }) => writeln!(f, "source {source}\nconfig {config:?}"),
            None => writeln!(f, "source none"),
        }?;
        match &self.module {
            Some(module) => writeln!(f, "module {}", Names(module)),
            None if qsfp::is_present(&self.chip) => writeln!(f, "module unread"),
            None => writeln!(f, "module none"),
        }?;
        match self.outcome {
            Some(Ok(tuning)) => {
                writeln!(f, "tuning {:?}, {} dB", tuning.method, tuning.channel_loss)
            }
            Some(Err(refusal)) => writeln!(f, "offline {}", refusal.text()),
            None => Ok(()),
        }
    }
}
