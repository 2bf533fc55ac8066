// SPDX-License-Identifier: MIT

//! Training, and what a cable does to a link.

use crate::rig::Rig;
use rhfi_chip::{
    dc::{message, port_config, Command, Phy},
    Reg,
};
use rhfi_fabric::{
    control::{Plug, Request},
    Adapter,
};
use rhfi_wire::PortState;

fn state(rig: &mut Rig) -> u8 {
    port_config::STATE.get(rig.read(Reg::DccCfgPortConfig))
}

#[test]
fn a_link_needs_both_hosts_to_agree() {
    let mut rig = Rig::polling();
    rig.on_both(|rig| assert_eq!(rig.message(), message::VERIFY_CAP.mask()));
    rig.request(Phy::LinkUp);
    assert_eq!((rig.message(), state(&mut rig)), (0, PortState::Down.raw()));

    rig.at(1).request(Phy::LinkUp);
    rig.on_both(|rig| {
        assert_eq!(
            (rig.message(), state(rig)),
            (message::LINK_UP.mask(), PortState::Init.raw())
        )
    });
    assert_eq!(rig.read(Reg::Dc8051RemoteGuid), 2);
}

#[test]
fn both_ends_hear_of_a_downgrade_and_a_pulled_cable() {
    let mut rig = Rig::active();
    rig.control(Request::Width {
        port: "near".into(),
        lanes: 2,
    });
    rig.control(Request::Link {
        port: "far".into(),
        state: Plug::Down,
    });
    rig.on_both(|rig| {
        assert_eq!(rig.message(), message::DOWNGRADED.mask());
        assert_eq!(
            (rig.message(), state(rig)),
            (message::GOING_DOWN.mask(), PortState::Down.raw())
        );
    });
}

#[test]
fn a_peer_that_loses_power_looks_like_a_pulled_cable() {
    let mut rig = Rig::active();
    rig.at(1).with(Adapter::power_up);
    assert_eq!(rig.at(0).message(), message::GOING_DOWN.mask());
}

#[test]
fn idle_messages_reach_the_other_host() {
    let mut rig = Rig::active();
    rig.command(Command::SendIdleMessage, 0x103);
    assert_eq!(rig.at(1).message(), message::IDLE_MESSAGE.mask());
    assert_eq!(rig.command(Command::ReadIdleMessage, 3), 0x103);
}
