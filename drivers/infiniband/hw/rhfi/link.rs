// SPDX-License-Identifier: GPL-2.0

//! The life of the link: training, its logical states, downgrades and recovery.

mod credits;
mod training;

pub(crate) use credits::CAPACITY;

use crate::{chip::Chip, counters::PortCounters, dc8051::Dc8051, device::Hfi};
use kernel::{prelude::*, time::Delta};
use rhfi_chip::{
    cce::ErrorBlock,
    dc::{
        self, flag, idle, link_quality, message, port_config, Announcement, Command, Phy, Setting,
    },
    Reg,
};
use rhfi_counters::Waits;
use rhfi_mgmt::{Buffers, LinkPolicy, LinkStatus};
use rhfi_wire::{mad::opa::DownReason, LinkRate, PhysState, PortState};
use training::Peer;

const STATE_TIMEOUT: Delta = Delta::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Between two trainings.
    Offline,
    Disabled,
    Polling,
    Training(Peer),
    Up,
}

pub(crate) struct Link {
    pub(crate) counters: PortCounters,
    pub(crate) policy: LinkPolicy,
    dc8051: Dc8051,
    state: State,
    /// All but the physical state, which follows from `state`.
    status: LinkStatus,
    buffers: Buffers,
}

impl Link {
    #[inline(never)]
    pub(crate) fn new(dc8051: Dc8051, policy: LinkPolicy) -> Result<KBox<Self>> {
        let link = Self {
            counters: PortCounters::default(),
            policy,
            dc8051,
            state: State::Offline,
            status: LinkStatus::NEW,
            buffers: Buffers::default(),
        };
        Ok(KBox::new(link, GFP_KERNEL)?)
    }

    pub(crate) fn status(&self) -> LinkStatus {
        let phys = match self.state {
            State::Offline | State::Polling => PhysState::Polling,
            State::Disabled => PhysState::Disabled,
            State::Training(_) => PhysState::Training,
            State::Up => PhysState::LinkUp,
        };
        LinkStatus {
            phys,
            ..self.status
        }
    }

    /// Whether the link is up at a width that its policy does not allow.
    pub(crate) fn breaks_policy(&self) -> bool {
        self.state == State::Up && !self.policy.allows(&self.status)
    }

    /// From 0, for no link, to 5.
    pub(crate) fn quality(&mut self, chip: &Chip) -> u8 {
        let setting =
            (self.state == State::Up).then(|| self.dc8051.get(chip, Setting::LinkQuality));
        setting
            .and_then(Result::ok)
            .map_or(0, |setting| link_quality::INDICATOR.get(setting))
    }

    pub(crate) fn buffers(&self) -> Buffers {
        self.buffers
    }

    pub(crate) fn set_buffers(&mut self, chip: &Chip, buffers: &Buffers) -> Result {
        credits::change(chip, &self.buffers, buffers)?;
        self.buffers = *buffers;
        Ok(())
    }

    /// Starts to look for a peer. A link that is up goes down first, for `reason`.
    pub(crate) fn start(&mut self, hfi: &Hfi, reason: DownReason) -> Result {
        self.stop(hfi, reason)?;
        training::offer(&hfi.chip, &mut self.dc8051, self.policy)?;
        self.dc8051.request_state(&hfi.chip, Phy::Polling)?;
        self.state = State::Polling;
        Ok(())
    }

    /// Takes the link down until the next [`Self::start`].
    pub(crate) fn disable(&mut self, hfi: &Hfi) -> Result {
        self.stop(hfi, DownReason::Disabled)?;
        self.dc8051.request_state(&hfi.chip, Phy::Disabled)?;
        self.state = State::Disabled;
        Ok(())
    }

    /// Takes the link offline. The port counts as down even if the chip fails.
    pub(crate) fn stop(&mut self, hfi: &Hfi, reason: DownReason) -> Result {
        let was_up = core::mem::replace(&mut self.state, State::Offline) == State::Up;
        let offline = self.dc8051.go_offline(&hfi.chip);
        if was_up {
            dev_info!(hfi.chip.device(), "link down: {reason:?}\n");
            self.status = LinkStatus {
                state: PortState::Down,
                neighbor: None,
                downs: self.counters.note_link_down(&hfi.chip),
                down_reason: Some(reason),
                ..self.status
            };
            hfi.empty_engines()?;
        }
        offline
    }

    /// Moves a link that is up on to Armed or Active, and tells the neighbour.
    pub(crate) fn advance(&mut self, chip: &Chip, to: Announcement) -> Result {
        if self.state != State::Up {
            return Err(ENOTCONN);
        }
        let state = match to {
            Announcement::Armed => PortState::Armed,
            Announcement::Active => PortState::Active,
        };
        chip.update(Reg::DccCfgPortConfig, port_config::STATE, state.raw());
        chip.wait(
            "the port's new state",
            Reg::DccCfgPortConfig,
            STATE_TIMEOUT,
            |config| {
                // The link may have dropped meanwhile, of which a message will tell.
                [state.raw(), PortState::Down.raw()].contains(&port_config::STATE.get(config))
            },
        )?;
        self.status.state = state;

        let message = idle::TYPE.put(dc::IDLE_MANAGEMENT) | idle::ANNOUNCEMENT.put(to.raw());
        self.dc8051
            .command(chip, Command::SendIdleMessage, message)
            .map(drop)
    }

    /// Acts on the 8051's message. After a failure, the link has to be started again.
    pub(crate) fn take_message(&mut self, hfi: &Hfi) -> Result {
        let (chip, regs) = (&hfi.chip, ErrorBlock::Dc8051.regs());
        let flags = chip.checked_read(regs.status)?;
        let message = if flag::MESSAGE.get(flags) {
            chip.read(Reg::Dc8051ErrInfo)
        } else {
            0
        };
        // Whatever is counted after the acknowledgement belongs to the new rate.
        let cycles = self.counters.wait_cycles(chip);
        chip.write(regs.clear, flags);
        if flags & !flag::MESSAGE.mask() != 0 {
            dev_err!(chip.device(), "the 8051 reports the errors {flags:#x}\n");
        }

        let failed = message::TRAINING_FAILED.get(message) != 0;
        match self.state {
            State::Polling | State::Training(_) if failed => return Err(ENOTCONN),
            State::Up if message::GOING_DOWN.get(message) => {
                return self.start(hfi, DownReason::NeighborUnknown)
            }
            State::Up if message::DOWNGRADED.get(message) => self.follow_width(hfi, &cycles)?,
            State::Polling if message::VERIFY_CAP.get(message) => {
                self.state = State::Training(training::agree(chip, &mut self.dc8051, self.policy)?);
                self.dc8051.request_state(chip, Phy::LinkUp)?;
            }
            State::Training(peer) if message::LINK_UP.get(message) => {
                self.come_up(chip, peer, &cycles)?
            }
            // A message about a link that has gone since.
            _ => {}
        }
        if self.state == State::Up && message::IDLE_MESSAGE.get(message) {
            self.hear_neighbor(chip)?;
        }
        Ok(())
    }

    fn come_up(&mut self, chip: &Chip, peer: Peer, cycles: &Waits) -> Result {
        let width = training::trained_width(chip, &mut self.dc8051)?;
        let rate = LinkRate {
            width,
            speed: peer.speed,
        };
        self.counters.xmit_wait.set_rate(cycles, rate);
        self.buffers = Buffers::even(CAPACITY.credits, peer.vl15_credits);
        credits::start(chip, peer.allocation_unit, &self.buffers);

        self.status = LinkStatus {
            state: PortState::Init,
            rate,
            rx_width: width,
            trained_width: width,
            crc: peer.crc,
            neighbor: Some(training::neighbor(chip, &mut self.dc8051)?),
            ..self.status
        };
        self.state = State::Up;
        dev_info!(chip.device(), "link up: {}\n", format_args!("{rate}"));
        Ok(())
    }

    fn follow_width(&mut self, hfi: &Hfi, cycles: &Waits) -> Result {
        // With no lanes left the link is down.
        let Some((tx, rx)) = training::working_widths(&hfi.chip, &mut self.dc8051)? else {
            return self.start(hfi, DownReason::NeighborUnknown);
        };
        (self.status.rate.width, self.status.rx_width) = (tx, rx);
        self.counters.xmit_wait.set_rate(cycles, self.status.rate);
        dev_info!(
            hfi.chip.device(),
            "link downgraded: {}\n",
            format_args!("{}", self.status.rate)
        );
        if self.breaks_policy() {
            self.start(hfi, DownReason::WidthPolicy)?;
        }
        Ok(())
    }

    fn hear_neighbor(&mut self, chip: &Chip) -> Result {
        let message = self.dc8051.command(
            chip,
            Command::ReadIdleMessage,
            idle::TYPE.put(dc::IDLE_MANAGEMENT),
        )?;
        let announcement = Announcement::from_raw(idle::ANNOUNCEMENT.get(message));
        if let Some(neighbor) = &mut self.status.neighbor {
            neighbor.normal |= announcement.is_some();
        }
        match (announcement, self.status.state) {
            (Some(to @ Announcement::Active), PortState::Armed) if self.policy.follow_neighbor => {
                self.advance(chip, to)
            }
            _ => Ok(()),
        }
    }
}
