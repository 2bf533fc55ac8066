// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Datagrams to bytes and back.

use proptest::prelude::*;
use rhfi_wire::{
    header::{Common, ICRC_LEN},
    ud::{Datagram, GlobalRoute},
    Gid, Lid, PKey, Psn, QKey, Qpn, Sc, Sl,
};

fn emit(datagram: &Datagram) -> Vec<u8> {
    let mut buffer = [0xff; Datagram::MAX_LEN];
    datagram
        .emit(&mut buffer, |payload| payload.fill(0xaa))
        .unwrap()
        .to_vec()
}

fn parse(packet: &[u8]) -> Option<Datagram> {
    let mut rest = packet;
    let common = Common::take(&mut rest)?;
    Datagram::parse(&common, rest, packet.len() + ICRC_LEN, false)
}

#[test]
fn the_layout_is_that_of_the_specification() {
    let datagram = Datagram {
        sc: Sc::new(1),
        sl: Sl::new(2),
        dlid: Lid::new(0x0304),
        slid: Lid::new(0x0506),
        pkey: PKey::new(0x8001),
        dest_qp: Qpn::new(0x070809),
        psn: Psn::new(0x0a0b0c),
        qkey: QKey::new(0x11223344),
        source_qp: Qpn::new(0x0d0e0f),
        solicited: true,
        payload_len: 1,
        ..Datagram::default()
    };
    let dwords: [u32; 8] = [
        0x1022_0304,
        0x0009_0506,
        0x64b0_8001,
        0x0007_0809,
        0x000a_0b0c,
        0x1122_3344,
        0x000d_0e0f,
        0xaa00_0000,
    ];
    assert_eq!(emit(&datagram), dwords.map(u32::to_be_bytes).concat());
}

prop_compose! {
    fn any_datagram()(
        words: [u32; 6], gid: Option<[u8; 16]>, immediate: Option<u32>, payload_len in 0..=4096usize,
    ) -> Datagram {
        Datagram {
            sc: Sc::new(words[0] as u8 % 16),
            dlid: Lid::new(words[1] as u16),
            slid: Lid::new(words[2] as u16),
            dest_qp: Qpn::new(words[3]),
            psn: Psn::new(words[4]),
            qkey: QKey::new(words[5]),
            global: gid.map(|gid| GlobalRoute { dest: Gid::from_bytes(gid), ..GlobalRoute::default() }),
            immediate,
            payload_len,
            ..Datagram::default()
        }
    }
}

proptest! {
    #[test]
    fn a_datagram_reads_back(datagram in any_datagram()) {
        prop_assert_eq!(parse(&emit(&datagram)), Some(datagram));
    }

    #[test]
    fn a_cut_packet_is_refused(datagram in any_datagram(), cut: prop::sample::Index) {
        let packet = emit(&datagram);
        prop_assert_eq!(parse(&packet[..cut.index(packet.len())]), None);
    }

    #[test]
    fn a_damaged_header_never_claims_more_than_arrived(datagram in any_datagram(), at in 0..28usize, byte: u8) {
        let mut packet = emit(&datagram);
        packet[at] = byte;
        prop_assert!(parse(&packet).is_none_or(|read| read.packet_len() == packet.len() + ICRC_LEN));
    }
}
