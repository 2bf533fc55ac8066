// SPDX-License-Identifier: MIT

//! Two guests' HFIs, with two switches between them.

use crate::rig::{
    packet_to,
    user::{Psm, MTU},
    Rig, VAU,
};
use proptest::prelude::*;
use rhfi_chip::txe::{SendCmCreditVl, SendCmGlobalCredit};
use rhfi_fabric::{
    clock::TRAP_PERIOD,
    control::Request as Control,
    switch::{Datagram, DropReason, MadClients},
};
use rhfi_topology::{End, Topology};
use rhfi_wire::{
    mad::{
        smp::{Attribute, PortInfo},
        subnet::{
            self, data_of, read, Data, Directed, Mad, Notice, Request, SwitchInfo, Trap, NO_PORT,
        },
        Class, Header, Method, MAD_LEN,
    },
    Layout, Lid, PortState, Qpn,
};

/// Ports 2 and 3 join the switches.
const NET: &str = r#"
Hca 1 "near"
[1] "A"[1]

Hca 1 "far"
[1] "B"[1]

Hca 1 "sm"
[1] "A"[4]

Switch 4 "A"
[2] "B"[2]
[3] "B"[3]

Switch 4 "B"
"#;
const SM: End = End { node: 2, port: 1 };
const A: usize = 3;
const B: usize = 4;
const FAR: Lid = Lid::new(1);

/// The LID of a node that has no guest is its index.
fn lid(node: usize) -> Lid {
    Lid::new(node as u32)
}

fn path(node: usize) -> &'static [u8] {
    &[1, 2][..node - SM.node]
}

impl Rig {
    fn post(&mut self, dlid: Lid, qp: Qpn, mad: Mad) -> Result<(), DropReason> {
        let datagram = Datagram {
            slid: Lid::default(),
            dlid,
            source_qp: qp,
            dest_qp: qp,
            mad,
        };
        self.fabric.with_subnet(|subnet| subnet.send(SM, datagram))
    }

    fn received_mads(&mut self) -> Vec<Mad> {
        std::iter::from_fn(|| self.fabric.with_subnet(|subnet| subnet.recv()))
            .map(|(_, it)| it.mad)
            .collect()
    }

    fn subn_set(&mut self, node: usize, attribute: Attribute, modifier: u32, data: Data) {
        let mad = Request::set(attribute, modifier, data)
            .directed(&Directed::pure(0), path(node))
            .unwrap();
        self.post(Lid::PERMISSIVE, Qpn::SMI, mad).unwrap();
        assert_eq!(read::<Header>(&self.received_mads()[0]).status, 0);
    }

    fn change(&mut self, node: usize, port: u8, change: impl FnOnce(&mut PortInfo)) {
        let mut info = self
            .fabric
            .subnet()
            .port_info(End { node, port })
            .unchanged();
        change(&mut info);
        self.subn_set(node, Attribute::PortInfo, port.into(), data_of(&info));
    }

    /// `ports` are for the far HFI, the SM and the two switches.
    fn set_lft(&mut self, node: usize, ports: [u8; 4]) {
        let mut block = [NO_PORT; 64];
        block[1..=ports.len()].copy_from_slice(&ports);
        self.subn_set(node, Attribute::LinearForwarding, 0, block);
    }

    fn switched() -> Self {
        Self::switched_as(NET)
    }

    fn switched_as(net: &str) -> Self {
        let mut rig = Self::on(Topology::parse("net", net).unwrap());
        rig.fabric
            .with_subnet(|subnet| subnet.set_clients(SM, MadClients::Sm));
        for (node, port) in [(SM.node, 1), (A, 0), (B, 0)] {
            rig.change(node, port, |info| {
                (info.lid, info.sm_lid) = (lid(node), lid(SM.node))
            });
        }
        for (node, ports) in [(A, [2, 4, 0, 2]), (B, [1, 2, 2, 0])] {
            rig.subn_set(
                node,
                Attribute::SwitchInfo,
                0,
                data_of(&SwitchInfo {
                    linear_fdb_top: 63,
                    ..SwitchInfo::default()
                }),
            );
            rig.set_lft(node, ports);
        }
        for state in [PortState::Armed, PortState::Active] {
            for (node, port) in [A, B]
                .into_iter()
                .flat_map(|node| [1, 2, 3].map(|port| (node, port)))
            {
                rig.change(node, port, |info| info.state = state.raw());
            }
        }
        rig.at(0);
        rig
    }

    fn drops(&mut self, reason: DropReason) -> u64 {
        let ends = [A, B]
            .into_iter()
            .flat_map(|node| (0..=4).map(move |port| End { node, port }));
        ends.filter_map(|end| {
            self.fabric
                .with_subnet(|subnet| subnet.stats(end))
                .drops
                .get(&reason)
                .copied()
        })
        .sum()
    }

    fn arrivals(&self) -> u64 {
        self.fabric.adapters()[1].stats().packets_received
    }
}

#[test]
fn a_packet_follows_the_lfts_and_an_unset_entry_is_a_counted_drop() {
    let mut rig = Rig::switched();
    rig.send(&packet_to(FAR, 100));
    assert_eq!(rig.at(1).received(0), packet_to(FAR, 100));
    for dlid in [Lid::new(0), Lid::new(9), Lid::new(64), Lid::MULTICAST_BASE] {
        rig.at(0).send(&packet_to(dlid, 4));
    }
    assert_eq!((rig.arrivals(), rig.drops(DropReason::NoRoute)), (1, 4));
}

#[test]
fn forwarding_loops_end_in_counted_drops() {
    let mut rig = Rig::switched();
    rig.set_lft(B, [3, 2, 2, 0]);
    rig.send(&packet_to(FAR, 4));
    assert_eq!(
        rig.post(
            FAR,
            Qpn::SMI,
            Request::get(Attribute::NodeInfo, 0).routed(0)
        ),
        Err(DropReason::Loop)
    );
    assert_eq!(rig.drops(DropReason::Loop), 2);

    let mut everywhere = [0; 64];
    everywhere[1] = 0b1110;
    for node in [A, B] {
        rig.subn_set(node, Attribute::MulticastForwarding, 0, everywhere);
    }
    rig.send(&packet_to(Lid::MULTICAST_BASE, 4));
    assert!(rig.drops(DropReason::Loop) > 2);
    assert_eq!(rig.arrivals(), 1);
}

#[test]
fn a_host_that_takes_nothing_makes_each_port_on_the_way_wait() {
    let mut rig = Rig::switched();
    let wait = |rig: &mut Rig, node, port| {
        rig.fabric
            .with_subnet(|subnet| subnet.stats(End { node, port }))
            .wait_cycles
    };
    // The rcvhdrq takes 31, and each link about three more.
    (0..16).for_each(|_| rig.send(&packet_to(FAR, 4096)));
    rig.pass(100);
    assert_eq!(wait(&mut rig, A, 2), 0);
    (0..24).for_each(|_| rig.send(&packet_to(FAR, 4096)));
    rig.pass(500);
    assert_eq!(
        [
            wait(&mut rig, B, 1),
            wait(&mut rig, A, 2),
            wait(&mut rig, A, 3)
        ],
        [500, 500, 0]
    );
}

#[test]
fn a_slow_link_keeps_its_rate_however_seldom_the_clock_moves() {
    let mut rig = Rig::switched_as(&NET.replace(r#""B"[2]"#, r#""B"[2] 1xSDR"#));
    let sent = |rig: &mut Rig| {
        let stats = rig
            .fabric
            .with_subnet(|it| it.stats(End { node: A, port: 2 }));
        stats.packets_sent
    };
    // At 2.5 Gb/s, a packet of 52 bytes takes 134 cycles.
    (0..400).for_each(|_| rig.send(&packet_to(lid(B), 20)));
    let burst = sent(&mut rig);
    rig.pass(250 * 134);
    assert_eq!(sent(&mut rig) - burst, 250);
}

#[test]
fn a_trap_is_repeated_until_it_is_repressed() {
    let mut rig = Rig::switched();
    rig.control(Control::Link {
        port: "A:3".into(),
        state: rhfi_fabric::control::Plug::Down,
    });
    assert_eq!(rig.received_mads().len(), 2);
    rig.pass(TRAP_PERIOD);
    for mut trap in rig.received_mads() {
        let notice: Notice = read(&subnet::data(&trap));
        assert_eq!(notice.number, Trap::LinkState.raw());
        if notice.issuer == lid(B) {
            Header {
                method: Method::TrapRepress.raw(),
                ..read(&trap)
            }
            .emit(&mut trap);
            rig.post(lid(B), Qpn::SMI, trap).unwrap();
        }
    }
    rig.pass(TRAP_PERIOD);
    let issuers: Vec<_> = rig
        .received_mads()
        .iter()
        .map(|trap| read::<Notice>(&subnet::data(trap)).issuer)
        .collect();
    assert_eq!(issuers, [lid(A)]);
}

#[test]
fn unequal_operational_vls_raise_trap_131_until_they_are_mended() {
    let mut rig = Rig::switched();
    let traps = |rig: &mut Rig| {
        rig.pass(TRAP_PERIOD);
        let notices = rig
            .received_mads()
            .into_iter()
            .map(|trap| read::<Notice>(&subnet::data(&trap)));
        notices
            .filter(|it| (it.number, it.port) == (Trap::FlowControl.raw(), 3))
            .count()
    };
    rig.change(A, 3, |info| info.operational_vls = 2);
    assert_eq!([traps(&mut rig), traps(&mut rig)], [2, 2]);
    rig.change(B, 3, |info| info.operational_vls = 2);
    assert_eq!(traps(&mut rig), 0);
}

#[test]
fn a_lossy_cable_loses_its_share() {
    let mut rig = Rig::switched();
    rig.control(Control::Loss {
        port: "A:2".into(),
        drop: 20.0,
        corrupt: 70.0,
    });
    (0..200).for_each(|_| rig.send(&packet_to(FAR, 4)));
    let (lost, corrupt) = (rig.drops(DropReason::Lost), rig.drops(DropReason::Corrupt));
    assert!((20..60).contains(&lost) && (120..160).contains(&corrupt));
    // The cable also takes the traps that its errors cause.
    assert!((200..210).contains(&(rig.arrivals() + lost + corrupt)));
}

proptest! {
    /// Each is answered, passed on to a guest, or dropped for a reason.
    #[test]
    fn no_mad_harms_the_fabric(
        mads in prop::collection::vec((
            prop::sample::select(&[Class::Subnet, Class::SubnetDirected, Class::Performance][..]),
            (0..4u8, 0..0x24u16, 0..5u8, 0..5u8, any::<bool>(), 0..6u32),
            prop::collection::vec(prop_oneof![4 => 0..5u8, 1 => any::<u8>()], MAD_LEN),
        ), 1..100),
    ) {
        let mut rig = Rig::switched();
        for (class, (method, attribute, hop_pointer, hop_count, returning, number), bytes) in mads {
            let mut mad: Mad = bytes.try_into().unwrap();
            let header = Header { base_version: 1, class: class.raw(), class_version: 1, method, attribute, hop_pointer, hop_count, returning, modifier: number, ..Header::default() };
            let rest = header.emit(&mut mad).unwrap();
            let dlid = if number % 2 == 0 { Directed::pure(0).emit(rest).map_or(FAR, |_| Lid::PERMISSIVE) } else { Lid::new(number) };
            let _ = rig.post(dlid, if class == Class::Performance { Qpn::GSI } else { Qpn::SMI }, mad);
            rig.send(&packet_to(Lid::new(number), 4));
            rig.pass(TRAP_PERIOD / 8);
        }
        prop_assert!(rig.fabric.control(Control::Draw).is_ok());
    }
}

#[test]
fn the_longest_kdeth_packet_crosses_and_one_that_no_buffer_holds_blocks_nothing() {
    let mut rig = Rig::switched();
    rig.on_both(Rig::open_user_context);
    let mut rig = rig.unchecked();
    rig.write(
        SendCmGlobalCredit,
        SendCmGlobalCredit::AU.put(VAU) | SendCmGlobalCredit::TOTAL_CREDIT_LIMIT.put(300),
    );
    rig.write(SendCmCreditVl(0), SendCmCreditVl::DEDICATED_LIMIT.put(300));
    let [giant, longest] = [16_000, MTU].map(|len| {
        let mut packet = Psm::eager(len);
        packet.lrh.dlid = FAR;
        packet
    });
    assert_eq!(rig.exchange(&giant), None);
    assert!(rig.exchange(&longest).is_some());
    assert_eq!(rig.user_received(0), longest.bytes());
    assert_eq!(rig.drops(DropReason::Malformed), 1);
}
