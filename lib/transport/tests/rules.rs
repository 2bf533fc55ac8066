// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which datagrams leave and which are accepted, and the choice of queue pair numbers.

use proptest::prelude::*;
use rhfi_transport::{
    qpn::Allocator,
    ud::{Address, QueuePair, Refusal, Request, Unsent},
    Endpoint,
};
use rhfi_wire::{Gid, Lid, Mtu, PKey, PortState, Psn, QKey, Qpn, Vl};
use std::collections::BTreeSet;

fn port(lid: u16, pkey: u16) -> Endpoint {
    Endpoint {
        state: PortState::Active,
        lid: Lid::new(lid),
        lmc: 0,
        gid: Gid::default(),
        pkeys: [PKey::new(pkey); rhfi_transport::PKEYS],
        channels: Default::default(),
        operational_vls: 1,
        mtus: [Some(Mtu::Bytes1024); Vl::COUNT],
    }
}

fn qp(number: u32, qkey: u32) -> QueuePair {
    QueuePair {
        number: Qpn::new(number),
        qkey: QKey::new(qkey),
        pkey_index: 0,
    }
}

fn request(qkey: u32, len: usize) -> Request {
    let address = Address {
        dlid: Lid::new(2),
        ..Address::default()
    };
    Request {
        address,
        qkey: QKey::new(qkey),
        len,
        ..Request::default()
    }
}

#[test]
fn keys_decide_what_is_accepted() {
    let verdict = |from, to, qkey| {
        let datagram = qp(2, 7)
            .address(&port(1, from), &request(qkey, 0), Psn::new(0))
            .unwrap();
        qp(3, 7).accept(&port(2, to), &datagram, false)
    };
    assert_eq!(verdict(0x8001, 0x0001, 7), Ok(0));
    assert_eq!(verdict(0x8001, 0x8001, 0x8000_0000), Ok(0));
    assert_eq!(verdict(0x8001, 0x8001, 8), Err(Refusal::QKey));
    assert_eq!(verdict(0x8001, 0x8002, 7), Err(Refusal::PKey));
    assert_eq!(verdict(0x0001, 0x0001, 7), Err(Refusal::PKey));
}

#[test]
fn only_subnet_management_leaves_a_port_in_init() {
    let port = Endpoint {
        state: PortState::Init,
        ..port(1, 0xffff)
    };
    let lane = |number, len| {
        qp(number, 0)
            .address(&port, &request(0, len), Psn::new(0))
            .map(|it| port.channels.lane(it.sc))
    };
    assert_eq!(lane(0, 256), Ok(Vl::MANAGEMENT));
    assert_eq!(lane(1, 256), Err(Unsent::NoLink));
    assert_eq!(lane(0, 2049), Err(Unsent::TooLong));
}

proptest! {
    #[test]
    fn numbers_wrap_past_those_in_use(frees in prop::collection::vec(prop::option::of(0..16u32), 200)) {
        let (mut allocator, mut live) = (Allocator::new(16), BTreeSet::new());
        for free in frees {
            match allocator.next(|qpn| !live.contains(&qpn.get())) {
                Some(qpn) => prop_assert!((2..16).contains(&qpn.get()) && live.insert(qpn.get())),
                None => prop_assert_eq!(live.len(), 14),
            }
            free.map(|number| live.remove(&number));
        }
    }
}
