// SPDX-License-Identifier: GPL-2.0

//! The life of the link: training, its logical states, downgrades and recovery.

mod training;

use crate::{chip::Chip, counters::PortCounters, dc8051::Dc8051, device::Hfi};
use kernel::{prelude::*, time::Delta};
use rhfi_chip::{
    cce::ErrorBlock,
    dc::{flag, message, port_config, Phy},
    Reg,
};
use rhfi_counters::Waits;
use rhfi_mgmt::{LinkPolicy, LinkStatus};
use rhfi_wire::{LinkRate, PhysState, PortState};
use training::Peer;

const STATE_TIMEOUT: Delta = Delta::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Between two trainings.
    Offline,
    Disabled,
    Polling,
    Training(Peer),
    Up(Peer, PortState),
}

pub(crate) struct Link {
    pub(crate) counters: PortCounters,
    /// Applies from the next training on.
    pub(crate) policy: LinkPolicy,
    dc8051: Dc8051,
    state: State,
    rate: LinkRate,
}

impl Link {
    pub(crate) fn new(dc8051: Dc8051, policy: LinkPolicy) -> Self {
        Self {
            counters: PortCounters::default(),
            policy,
            dc8051,
            state: State::Offline,
            rate: LinkRate::FULL,
        }
    }

    pub(crate) fn status(&self) -> LinkStatus {
        let (state, phys) = match self.state {
            State::Offline | State::Polling => (PortState::Down, PhysState::Polling),
            State::Disabled => (PortState::Down, PhysState::Disabled),
            State::Training(_) => (PortState::Down, PhysState::Training),
            State::Up(_, state) => (state, PhysState::LinkUp),
        };
        LinkStatus {
            state,
            phys,
            rate: self.rate,
        }
    }

    /// Starts to look for a peer, after taking down the link if there is one.
    pub(crate) fn start(&mut self, hfi: &Hfi) -> Result {
        self.stop(hfi)?;
        training::offer(&hfi.chip, &mut self.dc8051, self.policy)?;
        self.dc8051.request_state(&hfi.chip, Phy::Polling)?;
        self.state = State::Polling;
        Ok(())
    }

    /// Takes the link down until the next [`Self::start`].
    pub(crate) fn disable(&mut self, hfi: &Hfi) -> Result {
        self.stop(hfi)?;
        self.dc8051.request_state(&hfi.chip, Phy::Disabled)?;
        self.state = State::Disabled;
        Ok(())
    }

    /// Takes the link offline. The port counts as down even if the chip fails.
    pub(crate) fn stop(&mut self, hfi: &Hfi) -> Result {
        let was_up = matches!(
            core::mem::replace(&mut self.state, State::Offline),
            State::Up(..)
        );
        let offline = self.dc8051.go_offline(&hfi.chip);
        if was_up {
            dev_info!(hfi.chip.device(), "link down\n");
            self.counters.note_link_down(&hfi.chip);
            hfi.empty_engines()?;
        }
        offline
    }

    /// Moves a link that is up on to Armed or Active.
    pub(crate) fn advance(&mut self, chip: &Chip, to: PortState) -> Result {
        let State::Up(peer, _) = self.state else {
            return Err(ENOTCONN);
        };
        chip.update(Reg::DccCfgPortConfig, port_config::STATE, to.raw());
        chip.wait(
            "the port's new state",
            Reg::DccCfgPortConfig,
            STATE_TIMEOUT,
            |config| {
                // The link may have dropped meanwhile, of which a message will tell.
                [to.raw(), PortState::Down.raw()].contains(&port_config::STATE.get(config))
            },
        )?;
        self.state = State::Up(peer, to);
        Ok(())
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
            State::Polling | State::Training(_) if failed => Err(ENOTCONN),
            State::Up(..) if message::GOING_DOWN.get(message) => self.start(hfi),
            State::Up(..) if message::DOWNGRADED.get(message) => self.follow_width(chip, &cycles),
            State::Polling if message::VERIFY_CAP.get(message) => {
                self.state = State::Training(training::agree(chip, &mut self.dc8051, self.policy)?);
                self.dc8051.request_state(chip, Phy::LinkUp)
            }
            State::Training(peer) if message::LINK_UP.get(message) => {
                self.come_up(hfi, peer, &cycles)
            }
            // A message about a link that has gone since.
            _ => Ok(()),
        }
    }

    fn come_up(&mut self, hfi: &Hfi, peer: Peer, cycles: &Waits) -> Result {
        let chip = &hfi.chip;
        self.rate = LinkRate {
            width: training::trained_width(chip, &mut self.dc8051)?,
            speed: peer.speed,
        };
        self.counters.xmit_wait.set_rate(cycles, self.rate);
        training::share_credits(chip, &peer);
        self.state = State::Up(peer, PortState::Init);
        dev_info!(
            chip.device(),
            "link up, {:?} at {:?}\n",
            self.rate.width,
            self.rate.speed
        );
        Ok(())
    }

    fn follow_width(&mut self, chip: &Chip, cycles: &Waits) -> Result {
        // With no lanes left the link is down.
        self.rate.width = training::working_width(chip, &mut self.dc8051)?.ok_or(ENOTCONN)?;
        self.counters.xmit_wait.set_rate(cycles, self.rate);
        dev_info!(
            chip.device(),
            "the link's width is now {:?}\n",
            self.rate.width
        );
        Ok(())
    }
}
