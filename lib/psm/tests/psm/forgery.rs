// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a process may not send.

use crate::rig::{at, be32, le32, policy, port, Request, JOB_KEY, PKEY};
use proptest::prelude::*;
use rhfi_chip::txe::{SendChecks, SendCtxtCheckSlid};
use rhfi_psm::{sdma::Packet, Refusal, SendPolicy};
use rhfi_wire::{Lid, PKey, PortState};

#[test]
fn each_forged_field_is_named() {
    for (place, bytes, refusal) in [
        (at::SLID, &[0, 12][..], Refusal::Slid),
        (at::SLID, &[0xff, 0xff], Refusal::Slid),
        (at::PKEY, &[0x80, 0x02], Refusal::PKey),
        (at::PKEY, &[0xff, 0xff], Refusal::PKey),
        (at::JOB_KEY, &[0, 0], Refusal::JobKey),
        (at::OPCODE, &[0x64], Refusal::Opcode),
        (at::OPCODE, &[0x85], Refusal::Opcode),
        (at::QPN, &[0], Refusal::NotKdeth),
        (at::LRH + 1, &[3], Refusal::NotKdeth),
        (at::LRH + 1, &[0], Refusal::NotKdeth),
        (at::LRH, &[0x01], Refusal::NotKdeth),
        (at::LRH, &[0x10], Refusal::Vl),
        (at::PBC + 1, &[0x10], Refusal::Vl),
        (at::PBC + 3, &[0x40], Refusal::Vl),
        (at::PBC + 2, &[0x80], Refusal::Pbc),
        (at::PBC + 3, &[0x10], Refusal::Pbc),
        (at::PBC + 3, &[0x20], Refusal::Pbc),
    ] {
        let sent = Request::eager(8, 64).set(place, bytes).send();
        assert_eq!(sent, Err(refusal), "{bytes:x?} at {place}");
    }
}

#[test]
fn only_operational_data_vls_are_open() {
    let open = |vl: &u8| {
        let mut request = Request::eager(8, 64);
        request
            .set(at::LRH, &[vl << 4])
            .set(at::PBC + 1, &[vl << 4]);
        request.send().is_ok()
    };
    assert_eq!(Vec::from_iter((0..16).filter(open)), [0, 1]);
}

#[test]
fn a_static_rate_and_what_libpsm2_leaves_uninitialized_are_dropped() {
    let packets = Request::eager(8, 64)
        .set(at::PBC + 4, &[9, 9, 0xff, 0xff])
        .send();
    assert_eq!(le32(&packets.unwrap()[0].header, at::PBC + 4), 0);
}

#[test]
fn a_context_needs_a_pkey_of_its_port() {
    let (mut policy, mut port) = (SendPolicy::new(JOB_KEY), port());
    let request = Request::eager(8, 64);
    for (pkey, refusal) in [
        (0xffff, Refusal::ManagementPKey),
        (0x7fff, Refusal::ManagementPKey),
        (0x0001, Refusal::UnknownPKey),
        (0, Refusal::UnknownPKey),
    ] {
        assert_eq!(policy.set_pkey(&port, PKey::new(pkey)), Err(refusal));
    }
    assert_eq!(request.send_with((&policy, &port)), Err(Refusal::NoPKey));
    assert_eq!(policy.checks(&port).raw(), 0x3f_ffff);

    policy.set_pkey(&port, PKEY).unwrap();
    assert!(request.send_with((&policy, &port)).is_ok());
    assert_eq!(policy.checks(&port).raw(), 0x3f_efff);

    port.pkeys[0] = PKEY.limited();
    assert_eq!(request.send_with((&policy, &port)), Err(Refusal::NoPKey));
    assert!(SendChecks::KDETH.get(policy.checks(&port)));
}

#[test]
fn the_chip_is_told_the_ports_lids() {
    let mut port = port();
    assert_eq!(
        SendPolicy::slids(&port),
        SendCtxtCheckSlid::from_raw(0xfffc_0008)
    );
    port.lid = Lid::new(0x1_0008);
    assert!(SendChecks::KDETH.get(policy().checks(&port)));
    let sent = Request::eager(8, 64).send_with((&policy(), &port));
    assert_eq!(sent, Err(Refusal::Slid));
}

#[test]
fn a_port_that_is_coming_up_blames_no_header() {
    let mut port = port();
    (port.state, port.lid) = (PortState::Init, Lid::new(0));
    let sent = Request::eager(8, 64).send_with((&policy(), &port));
    assert_eq!(sent, Err(Refusal::PortDown));
}

proptest! {
    #[test]
    fn no_change_of_a_header_gets_a_forgery_through(
        len in 0..9000usize,
        flips in prop::collection::vec(0..36 * 8usize, 1..4),
    ) {
        let mut request = Request::eager(len, 4096);
        for bit in flips {
            request.header[bit / 8] ^= 1 << (bit % 8);
        }
        for Packet { header, data } in request.send().unwrap_or_default() {
            let vl = u32::from(header[at::LRH] >> 4);
            prop_assert!(vl < 2 && data.len() <= 4096);
            prop_assert_eq!(le32(&header, at::PBC), (vl << 12) | (data.len().div_ceil(4) as u32 + 16));
            prop_assert_eq!(be32(&header, at::LRH) & 0x0f0f_0000, 0x2_0000);
            prop_assert_eq!(be32(&header, at::LRH_LEN) & 0xfffc, 8);
            prop_assert_eq!(be32(&header, at::OPCODE) & 0xc000_ffff, 0xc000_8001);
            prop_assert_eq!(header[at::QPN], 0x80);
            prop_assert_eq!(le32(&header, at::JOB_KEY) as u16, JOB_KEY.get());
        }
    }
}
