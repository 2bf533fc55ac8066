// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Omni-Path's MTUs of 8192 and 10240.

use crate::rig::*;
use rhfi_transport::{OpaPortParams, PortCount};
use rhfi_verbs::{QpState, WcStatus};
use rhfi_wire::{Mtu, OpaMtu, Vl};

/// With 9B packets, and with 16B ones.
const LIDS: [u32; 2] = [1, 0x1_0000];

#[test]
fn a_path_mtu_of_10240_gives_packets_of_8192() {
    for (lid, opcode) in LIDS.into_iter().flat_map(|lid| [(lid, WRITE), (lid, READ)]) {
        let [mut a, mut b] = Setup {
            lid,
            omni_path: true,
            ..Setup::RC
        }
        .pair();
        a.qp.set_path_mtu(OpaMtu::Bytes10240);
        b.qp.set_path_mtu(OpaMtu::Bytes8192);
        a.modify_state(QpState::ReadyToSend);
        a.post_send(opcode, 0..20_000);
        let requests = a.run();
        let responses = b.respond_to(&requests);
        a.respond_to(&responses);

        let lens = requests
            .iter()
            .chain(&responses)
            .map(|it| it.payload().len());
        assert_eq!(
            Vec::from_iter(lens.filter(|&len| len > 0)),
            [8192, 8192, 3616]
        );
        assert_eq!(a.wq.send_cq, [WcStatus::Success]);
        assert_eq!(a.wq.memory[..20_000], b.wq.memory[..20_000]);
    }
}

#[test]
fn a_reset_forgets_the_path_mtu() {
    let [mut a, _] = Setup::RC.pair();
    a.qp.set_path_mtu(OpaMtu::Bytes8192);
    assert_eq!(a.qp.attributes().mtu, Mtu::Bytes4096);
    a.modify_state(QpState::Reset);
    a.modify(|modify| {
        (modify.state, modify.attributes.mtu) = (QpState::ReadyToReceive, Mtu::Bytes4096)
    });
    assert_eq!(a.qp.path_mtu(), OpaMtu::Bytes4096);
}

#[test]
fn a_datagram_must_fit_the_vl_at_both_ends() {
    for lid in LIDS {
        let setup = Setup {
            lid,
            omni_path: true,
            ..Setup::UD
        };
        let [mut a, mut b] = setup.pair();
        (a.tx.opa_mtu, b.tx.opa_mtu) = (Some(OpaMtu::Bytes10240), Some(OpaMtu::Bytes8192));
        b.wq.rq.extend([0..20_000, 0..20_000]);
        for len in [8192, 10240, 10241] {
            a.post_ud(setup.address(1), QKEY, 0..len);
        }
        b.respond_to(&a.run());
        assert_eq!(
            a.wq.send_cq,
            [WcStatus::Success, WcStatus::Success, WcStatus::LocalLength]
        );
        assert_eq!(
            (b.wq.recv_cq.len(), &b.tx.counts[..]),
            (1, &[PortCount::Dropped][..])
        );
    }
}

#[test]
fn infiniband_sees_no_mtu_above_4096() {
    let mut mtus = [Some(OpaMtu::Bytes10240); Vl::COUNT];
    mtus[1..3].copy_from_slice(&[Some(OpaMtu::Bytes1024), None]);
    let port = OpaPortParams::new(port(1), mtus);
    let of = |vl| {
        (
            port.vl_mtu(vl).map(Mtu::bytes),
            port.opa_vl_mtu(vl).map(OpaMtu::bytes),
            port.payload_limit(vl).bytes(),
        )
    };
    assert_eq!(of(Vl::new(0)), (Some(4096), Some(10240), 10240));
    assert_eq!(of(Vl::new(1)), (Some(1024), Some(1024), 4096));
    assert_eq!(of(Vl::new(2)), (None, None, 4096));
    assert_eq!(of(Vl::VL15), (Some(2048), Some(2048), 4096));
}
