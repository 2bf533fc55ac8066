// SPDX-License-Identifier: MIT

//! Expected receives, their TID flows, and header suppression.

use crate::rig::{user::*, Rig, RCVHDRQ_LEN};
use rhfi_chip::{rxe::*, txe::Pbc};
use rhfi_wire::{
    kdeth::{psn, Kdeth, TidCtrl},
    Psn,
};

/// The two buffers of TID 1. The odd one comes first in memory, and a gap lies between them.
const EVEN: usize = TID_BUFFERS + 4 * ARRAY_PAGE;
const EVEN_LEN: usize = 2 * ARRAY_PAGE;
const ODD: usize = TID_BUFFERS + ARRAY_PAGE;
const ODD_LEN: usize = ARRAY_PAGE;
const AREA: usize = 8 * ARRAY_PAGE;

const GENERATION: u32 = 9;

fn psn_of(generation: u32, sequence: u32) -> Psn {
    psn::SEQUENCE.replace(psn::GENERATION.put(generation), sequence)
}

/// A rig whose second process has TID 1, of 4. The entries on both sides of its share are valid.
fn receiver() -> Rig {
    let mut rig = Rig::with_processes();
    rig.at(1).set_tid(2, EVEN, EVEN_LEN);
    rig.set_tid(3, ODD, ODD_LEN);
    rig.set_tid(4, TID_BUFFERS, ARRAY_PAGE);
    rig.set_tid(ARRAY_GROUP, TID_BUFFERS, ARRAY_PAGE);
    rig
}

/// The same with a valid flow that wants `sequence` next, and has `modes`.
fn flowing(sequence: u32, modes: TidFlow) -> Rig {
    let mut rig = receiver();
    let flow = TidFlow::PSN.put(psn_of(GENERATION, sequence)) | TidFlow::VALID.mask() | modes;
    rig.write(flow_reg(), flow.raw());
    rig
}

/// Eight bytes for TID 1 that may lose their header.
fn data(generation: u32, sequence: u32) -> Psm {
    Psm::expected(1, TidCtrl::Even, 0, 8)
        .with(Kdeth::SUPPRESS_HEADER.mask())
        .psn(psn_of(generation, sequence))
}

fn flow(rig: &mut Rig) -> TidFlow {
    TidFlow::from_raw(rig.read(flow_reg()))
}

/// Takes what has been written to the expected buffers, with zeros for the rest.
fn take_area(rig: &mut Rig) -> Vec<u8> {
    rig.with(|adapter| {
        let area = &mut adapter.host.memory[TID_BUFFERS..][..AREA];
        let taken = area.to_vec();
        area.fill(0);
        taken
    })
}

/// Sends `packet`, and returns the errors in its RHF and whether any of its payload was written.
fn fate(rig: &mut Rig, packet: &Psm) -> (Option<Rhf>, bool) {
    let errors = rig.exchange(packet).map(|rhf| rhf & Rhf::ERRORS.mask());
    (errors, take_area(rig) != [0; AREA])
}

#[test]
fn a_payload_goes_to_its_tid_and_nowhere_else() {
    let large = Kdeth::OFFSET.put(3) | Kdeth::OFFSET_MODE.mask();
    let mut rig = receiver();
    for (sent, pieces) in [
        (Psm::expected(1, TidCtrl::Even, 4, 64), vec![(EVEN + 4, 64)]),
        (
            Psm::expected(1, TidCtrl::Even, 0, 8).with(large),
            vec![(EVEN + 192, 8)],
        ),
        (
            Psm::expected(1, TidCtrl::Odd, 0, ODD_LEN),
            vec![(ODD, ODD_LEN)],
        ),
        (
            Psm::expected(1, TidCtrl::Both, 8, MTU),
            vec![(EVEN + 8, EVEN_LEN - 8), (ODD, MTU + 8 - EVEN_LEN)],
        ),
        (
            Psm::expected(1, TidCtrl::Both, EVEN_LEN + 12, 16),
            vec![(ODD + 12, 16)],
        ),
    ] {
        let rhf = rig.exchange(&sent).unwrap();
        assert_eq!(Rhf::RCV_TYPE.get(rhf), RcvType::Expected.raw());
        assert_eq!(
            (Rhf::ERRORS.get(rhf), Rhf::USE_EGR_BFR.get(rhf)),
            (0, false)
        );
        let (mut wanted, mut payload) = (vec![0; AREA], &sent.payload[..]);
        for (address, len) in pieces {
            wanted[address - TID_BUFFERS..][..len].copy_from_slice(&payload[..len]);
            payload = &payload[len..];
        }
        assert!(take_area(&mut rig) == wanted, "{:?}", sent.kdeth);
    }
    assert_eq!(rig.stats().kdeth_expected_packets, 5);
}

#[test]
fn a_bad_tid_or_range_gets_a_tid_error_and_writes_nothing() {
    let mut rig = flowing(0, TidFlow::HDR_SUPP_ENABLE.mask());
    let cases = [
        (0, TidCtrl::Even, 0, 8),
        (2, TidCtrl::Both, 0, 8),
        (ARRAY_GROUP / 2, TidCtrl::Even, 0, 8),
        (1023, TidCtrl::Odd, 0, 8),
        (1, TidCtrl::Even, EVEN_LEN - 4, 8),
        (1, TidCtrl::Odd, 4, ODD_LEN),
        (1, TidCtrl::Both, EVEN_LEN + ODD_LEN - 4, 8),
        (1, TidCtrl::Both, EVEN_LEN + ODD_LEN + 4, 0),
    ];
    for (tid, ctrl, offset, len) in cases {
        let sent = Psm::expected(tid, ctrl, offset, len)
            .with(Kdeth::SUPPRESS_HEADER.mask())
            .psn(psn_of(GENERATION, 0));
        assert_eq!(fate(&mut rig, &sent), (Some(Rhf::TID_ERR.mask()), false));
    }
    assert_eq!(rig.stats().tid_errors, cases.len() as u64);
    assert_eq!(rig.read(RxeCounter::TidInvalid.reg()), cases.len() as u64);
    assert_eq!(rig.broken_rules(), [""; 0]);
}

#[test]
fn packets_in_order_advance_the_flow_and_may_lose_their_headers() {
    let mut rig = flowing(2046, TidFlow::HDR_SUPP_ENABLE.mask());
    for sequence in [2046, 2047, 0] {
        assert_eq!(fate(&mut rig, &data(GENERATION, sequence)), (None, true));
    }
    let mut last = data(GENERATION, 1);
    last.kdeth = Kdeth::SUPPRESS_HEADER.replace(last.kdeth, false);
    assert_eq!(fate(&mut rig, &last), (Some(Rhf::ZERO), true));
    assert_eq!(TidFlow::PSN.get(flow(&mut rig)), psn_of(GENERATION, 2));
    let stats = rig.stats();
    assert_eq!(
        (stats.kdeth_expected_packets, stats.suppressed_headers),
        (4, 3)
    );

    let mut rig = flowing(0, TidFlow::ZERO);
    assert_eq!(
        fate(&mut rig, &data(GENERATION, 0)),
        (Some(Rhf::ZERO), true)
    );
}

#[test]
fn a_flow_checks_nothing_unless_it_is_valid_and_flows_are_on() {
    let mut invalid = receiver();
    invalid.write(flow_reg(), TidFlow::HDR_SUPP_ENABLE.mask().raw());
    let mut off = flowing(0, TidFlow::HDR_SUPP_ENABLE.mask());
    off.write(RcvCtxtCtrl(USER), RcvCtxtCtrl::ENABLE.mask());
    for mut rig in [invalid, off] {
        let before = flow(&mut rig);
        for sent in [data(0, 0), data(GENERATION, 0), data(1, 7)] {
            assert_eq!(fate(&mut rig, &sent), (Some(Rhf::ZERO), true));
        }
        assert_eq!(flow(&mut rig), before);
    }
}

#[test]
fn a_gap_in_the_sequence_is_reported_and_does_not_advance_the_flow() {
    let error = (Some(Rhf::RCV_TYPE_ERR.put(FLOW_SEQ_ERR)), true);
    for (keep, later) in [(true, error), (false, (None, false))] {
        let modes = TidFlow::HDR_SUPP_ENABLE.mask() | TidFlow::KEEP_AFTER_SEQ_ERR.put(keep);
        let mut rig = flowing(4, modes);
        let before = flow(&mut rig);
        assert_eq!(fate(&mut rig, &data(GENERATION, 5)), error);
        assert_eq!(fate(&mut rig, &data(GENERATION, 6)), later);
        assert_eq!(rig.stats().flow_sequence_errors, 2);

        // Only a one clears the status.
        let marked = before | TidFlow::SEQ_MISMATCH.mask();
        for (written, read) in [(before, marked), (marked, before)] {
            rig.write(flow_reg(), written.raw());
            assert_eq!(flow(&mut rig), read);
        }
        assert_eq!(fate(&mut rig, &data(GENERATION, 4)), (None, true));
    }
}

#[test]
fn another_generation_keeps_only_what_the_flow_asks_for() {
    for (header, payload) in [(false, false), (true, false), (true, true)] {
        let modes =
            TidFlow::KEEP_ON_GEN_ERR.put(header) | TidFlow::KEEP_PAYLOAD_ON_GEN_ERR.put(payload);
        let mut rig = flowing(0, modes);
        let before = flow(&mut rig);
        assert_eq!(
            fate(&mut rig, &data(GENERATION - 1, 0)),
            (header.then(|| Rhf::RCV_TYPE_ERR.put(FLOW_GEN_ERR)), payload)
        );
        assert_eq!(flow(&mut rig), before | TidFlow::GEN_MISMATCH.mask());
        assert_eq!(rig.stats().flow_generation_errors, 1);
    }
}

#[test]
fn a_damaged_packet_keeps_its_header_and_does_not_advance_the_flow() {
    let mut rig = flowing(0, TidFlow::HDR_SUPP_ENABLE.mask()).unchecked();
    let sent = data(GENERATION, 0);
    let rhf = rig.exchange_with(&sent, Pbc::TEST_BAD_ICRC.mask()).unwrap();
    assert_eq!(rhf & Rhf::ERRORS.mask(), Rhf::ICRC_ERR.mask());
    assert_eq!(Rhf::RCV_TYPE.get(rhf), RcvType::Expected.raw());
    assert_eq!(fate(&mut rig, &sent), (None, true));
}

#[test]
fn a_full_rcvhdrq_stops_only_the_packets_that_need_an_entry() {
    let mut rig = flowing(0, TidFlow::HDR_SUPP_ENABLE.mask());
    (0..RCVHDRQ_LEN).for_each(|_| _ = rig.exchange(&Psm::eager(0)));
    assert_eq!(fate(&mut rig, &data(GENERATION, 0)), (None, true));
    let last = Psm::expected(1, TidCtrl::Even, 0, 8).psn(psn_of(GENERATION, 1));
    assert_eq!(fate(&mut rig, &last), (None, false));
    rig.drain_user_rcvhdrq();
    assert_eq!(fate(&mut rig, &last), (Some(Rhf::ZERO), true));
}

/// With the rule of hfi1's `init_fecn_handling`.
#[test]
fn an_rsm_rule_makes_an_expected_packet_eager() {
    let mut rig = flowing(0, TidFlow::HDR_SUPP_ENABLE.mask());
    rig.write(RcvRsmMapTable(0), (USER as u64) << (8 * USER));
    rig.write(
        RcvRsmCfg(0),
        RcvRsmCfg::ENABLE.put(1) | RcvRsmCfg::PACKET_TYPE.put(RcvType::Expected.raw()),
    );
    rig.write(
        RcvRsmSelect(0),
        RcvRsmSelect::FIELD1_OFFSET.put(95)
            | RcvRsmSelect::FIELD2_OFFSET.put(133)
            | RcvRsmSelect::INDEX1_OFFSET.put(64)
            | RcvRsmSelect::INDEX1_WIDTH.put(8),
    );
    rig.write(RcvRsmMatch(0), RcvRsmMatch::from_raw(0x0101_0101));
    rig.write(
        RcvCtrl,
        RcvCtrl::PORT_ENABLE.mask() | RcvCtrl::RSM_ENABLE.mask(),
    );

    let mut marked = data(GENERATION, 0);
    marked.bth.fecn = true;
    assert_eq!(fate(&mut rig, &marked), (Some(Rhf::ZERO), false));
    assert_eq!(rig.user_received(0), marked.bytes());
    assert_eq!(fate(&mut rig, &data(GENERATION, 0)), (None, true));
}
