// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The headers of KDETH packets.

use proptest::prelude::*;
use rhfi_wire::{
    header::Lrh,
    kdeth::{psn, qpn, Kdeth, TidCtrl, VERSION},
    JobKey, Layout, Psn, Qpn,
};

#[test]
fn a_kdeth_is_little_endian() {
    let bytes = [0x03, 0x80, 0x05, 0x6e, 0x34, 0x12, 0xcd, 0xab];
    let kdeth = Kdeth::parse(&bytes).unwrap();
    assert_eq!(kdeth.byte_offset(), 3 * 64);
    assert_eq!(Kdeth::TID.get(kdeth), 0x205);
    assert_eq!(Kdeth::TID_CTRL.get(kdeth), TidCtrl::Both);
    assert!(Kdeth::SUPPRESS_HEADER.get(kdeth) && !Kdeth::INTERRUPT.get(kdeth));
    assert_eq!(Kdeth::VERSION.get(kdeth), VERSION);
    assert_eq!(Kdeth::JOB_KEY.get(kdeth), JobKey::new(0x1234));

    let mut out = [0; Kdeth::LEN];
    kdeth.emit(&mut out).unwrap();
    assert_eq!(out, bytes);
    assert_eq!(Kdeth::parse(&bytes[1..]), None);
}

#[test]
fn a_qpn_names_a_context_and_a_flow() {
    let dest = Qpn::new(0x80_fa11);
    assert_eq!((qpn::PREFIX.get(dest), qpn::FLOW.get(dest)), (0x80, 31));
    assert_eq!((qpn::SUBCONTEXT.get(dest), qpn::CONTEXT.get(dest)), (2, 17));
}

#[test]
fn an_lrh_has_room_for_the_largest_mtu() {
    let lrh = Lrh::parse(&[0, 2, 0, 1, 0x0a, 0x0f, 0, 2]).unwrap();
    assert_eq!(lrh.dwords * 4, 56 + 10240 + 4);
}

proptest! {
    #[test]
    fn a_flow_wraps_within_its_generation(raw: u32, packets: u32) {
        let next = psn::advance(Psn::new(raw), packets);
        prop_assert_eq!(psn::GENERATION.get(next), (raw >> 11) & 0xf_ffff);
        prop_assert_eq!(psn::SEQUENCE.get(next), raw.wrapping_add(packets) % 2048);
    }
}
