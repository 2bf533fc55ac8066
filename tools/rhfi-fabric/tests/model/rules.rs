// SPDX-License-Identifier: MIT

//! Each rule of the chip is recorded when it is broken, and only then.

use crate::rig::{packet, user::Psm, Rig, OUTSIDE_MEMORY, RCVHDRQ_LEN};
use rhfi_chip::dc8051::{config::*, *};
use rhfi_chip::{asic::*, cce::*, firmware::FirmwareKind, rxe::*, sdma::*, txe::*};
use rhfi_fabric::{
    clock::Scale,
    control::{Plug, Request},
    hfi::{Fault, Neighbor, Rule, Timing, Wait},
    standin, Adapter,
};
use rhfi_wire::{kdeth::TidCtrl, Speed};

impl Rig {
    pub(crate) fn broken_rules(&mut self) -> Vec<String> {
        let violations = self.with(|adapter| adapter.stats().violations);
        violations.into_iter().map(|it| it.rule).collect()
    }

    pub(crate) fn seeded(mut self) -> Self {
        self.on_both(|rig| {
            rig.with(|adapter| adapter.set_timing(Timing::seeded(1, Scale::DEFAULT)))
        });
        self
    }

    pub(crate) fn inject(&mut self, fault: Fault) {
        self.control(Request::Fault {
            port: "near".into(),
            fault,
        });
    }

    pub(crate) fn heat(&mut self, celsius: u8) {
        self.control(Request::Temperature {
            port: "near".into(),
            celsius,
            module: false,
        });
    }

    pub(crate) fn plug(&mut self, state: Plug) {
        self.control(Request::Link {
            port: "near".into(),
            state,
        });
    }

    /// Two HFIs at VerifyCap, the first of which is shown `neighbor`.
    pub(crate) fn facing(neighbor: Neighbor) -> Self {
        let mut rig = Self::powered();
        rig.control(Request::Neighbor {
            port: "near".into(),
            neighbor,
        });
        Self::poll(rig)
    }

    /// Starts Polling again, as it should be done.
    pub(crate) fn poll_again(&mut self) {
        assert!(self.load_firmware(FirmwareKind::Fabric, &standin::image(FirmwareKind::Fabric)));
        self.request(Phy::Polling);
    }
}

/// A rig whose first host has broken `rule`.
fn breaking(rule: Rule) -> Rig {
    let mut rig = match rule {
        Rule::StaleCredits | Rule::CreditTimer | Rule::ShortPsns => Rig::polling(),
        Rule::UninitializedMemory | Rule::FirstOffer => Rig::powered(),
        Rule::CreditOverrun => Rig::activate(Rig::facing(Neighbor {
            credits: Some(10),
            ..Neighbor::default()
        })),
        _ => Rig::active(),
    }
    .seeded();
    assert_eq!(rig.broken_rules(), [""; 0], "{rule:?}");
    match rule {
        Rule::KdethPrefix => {
            rig.write(SendBthQp, RcvBthQp::ZERO);
            rig.send_with(&packet(0), Pbc::INSERT_HCRC.put(IHCRC_NONE));
        }
        Rule::UninitializedMemory => rig.write(RcvCtrl, RcvCtrl::PORT_ENABLE.mask()),
        Rule::CreditOverrun => (0..RCVHDRQ_LEN + 10).for_each(|_| rig.send(&packet(0))),
        Rule::StaleCredits => rig.write(SendCmCreditVl(3), SendCmCreditVl::SHARED_LIMIT.put(1)),
        Rule::CreditTimer => rig.write(SendCmTimerCtrl, 0),
        Rule::ShortPsns => rig.write(RcvCtrl, RcvCtrl::ZERO),
        Rule::CmResetPending => {
            rig.write(SendCtrl, SendCtrl::CM_RESET.mask());
            rig.write(SendCmCreditVl(0), SendCmCreditVl::ZERO);
        }
        Rule::EnabledAtUnfreeze => {
            rig.write(CceCtrl, CceCtrl::SPC_FREEZE.mask());
            rig.write(CceCtrl, CceCtrl::SPC_UNFREEZE.mask());
        }
        Rule::SerdesNotReset => [Phy::Offline, Phy::Polling]
            .into_iter()
            .for_each(|it| rig.request(it)),
        Rule::LogicalStateUp => {
            rig.inject(Fault::Timeout {
                wait: Wait::LogicalDown,
            });
            rig.request(Phy::Offline);
            rig.poll_again();
        }
        Rule::OfflineTwice => (0..2).for_each(|_| rig.request(Phy::Offline)),
        Rule::ResetUnderLink => rig.write(CceDcCtrl, CceDcCtrl::DC_RESET.mask()),
        Rule::DisableWithoutTail => rig.write(RcvCtxtCtrl(0), RcvCtxtCtrl::ZERO),
        Rule::DisableBeforeHalt => {
            rig.store(PIO_BASE + PIO_WINDOW - BLOCK, 0);
            rig.enable_send_context(false);
        }
        Rule::PioBlockZero => rig.write(SendCtxtCtrl(1), SendCtxtCtrl::ENABLE.mask()),
        Rule::PioOverlap => {
            let blocks = SendCtxtCtrl::BASE.put(128) | SendCtxtCtrl::DEPTH.put(8);
            rig.write(SendCtxtCtrl(1), blocks | SendCtxtCtrl::ENABLE.mask());
        }
        Rule::RcvArrayOverlap => {
            rig.write(RcvTidCtrl(1), RcvTidCtrl::TID_PAIR_CNT.put(1));
            rig.write(RcvCtxtCtrl(1), RcvCtxtCtrl::ENABLE.mask());
        }
        Rule::ChangedWhileEnabled => rig.write(RcvKeyCtrl(0), RcvKeyCtrl::JOB_KEY_ENABLE.mask()),
        Rule::UnmappedBuffer => {
            rig.on_both(Rig::open_user_context);
            rig.set_tid(0, OUTSIDE_MEMORY as usize, ARRAY_PAGE);
            rig.at(1)
                .send_user(&Psm::expected(0, TidCtrl::Even, 0, 8).bytes());
            rig.at(0);
        }
        Rule::UntunedSerdes => {
            rig.request(Phy::Offline);
            rig.write(Dc8051Rst, Dc8051Rst::M8051W.mask());
            rig.write(Dc8051Rst, Dc8051Rst::ZERO);
            rig.poll_again();
        }
        Rule::FirstOffer => {
            rig.boot();
            rig.load_config(TX_SETTINGS, TxSettings::MAX_RATE.put(Speed::ANY));
            rig.request(Phy::Polling);
        }
        Rule::ResourceNotOwned => _ = rig.read(AsicEepData),
        Rule::FlagsWithoutMutex => rig.write(AsicCfgScratch(0), 0),
        Rule::RunningTooHot => [105, 104].into_iter().for_each(|it| rig.heat(it)),
        Rule::CleanupWhileHalting => rig.write(
            SendDmaCtrl(0),
            SendDmaCtrl::HALT.mask() | SendDmaCtrl::CLEANUP.mask(),
        ),
    }
    if let Rule::StaleCredits | Rule::CreditTimer | Rule::ShortPsns = rule {
        rig.request(Phy::LinkUp);
    }
    rig
}

#[test]
fn each_rule_is_recorded_by_its_name_and_outlasts_a_reset() {
    for &rule in Rule::ALL {
        let mut rig = breaking(rule);
        rig.with(Adapter::power_up);
        assert_eq!(rig.broken_rules(), [rule.name()]);
        assert_eq!(rig.at(1).broken_rules(), [""; 0], "{rule:?}");
    }
}

#[test]
fn an_overrun_takes_the_link_down() {
    let mut rig = breaking(Rule::CreditOverrun);
    rig.on_both(|rig| assert!(Dc8051ErrInfo::LINK_GOING_DOWN.get(rig.host_message())));
}

#[test]
fn the_manual_lists_each_rule() {
    let manual = include_str!("../../../../Documentation/emulator.rst");
    for rule in Rule::ALL {
        assert!(manual.contains(&format!("``{}``", rule.name())), "{rule:?}");
    }
}
