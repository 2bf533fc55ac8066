// SPDX-License-Identifier: MIT

//! Packets from a send context to a receive context, and accesses that make no sense.

use crate::rig::{csr_offsets, packet, Rig, CREDIT_RETURN, RCVHDRQ_LEN};
use proptest::prelude::*;
use rhfi_chip::{
    cce::CceErrStatus,
    rxe::{RcvEgrIndexHead, RcvPartitionKey, Rhf, TIMER_STEP},
    txe::*,
    REG_SIZE,
};
use rhfi_fabric::packet::{Format, Packet};

#[test]
fn the_icrc_covers_all_but_the_variant_fields() {
    // The LRH's VL, and the BTH's byte with FECN and BECN.
    let mut masked = packet(8);
    (masked[0], masked[12]) = (0xf0, 0xff);
    let mut whole = Packet::new(Format::InfiniBand { sc4: false }, packet(8));
    whole.set_icrc(false);
    assert_eq!(
        whole.bytes,
        [&packet(8)[..], &crc32fast::hash(&masked).to_le_bytes()].concat()
    );
}

#[test]
fn a_bad_packet_has_its_error_in_the_rhf() {
    let mut rig = Rig::active();
    rig.send_with(&packet(4), Pbc::TEST_EBP.mask());
    rig.send_with(&packet(4), Pbc::TEST_BAD_ICRC.mask());
    rig.send(&[packet(4), vec![0; 4]].concat());
    for (entry, error) in [Rhf::DC_ERR, Rhf::ICRC_ERR, Rhf::LEN_ERR]
        .into_iter()
        .enumerate()
    {
        assert_eq!(rig.at(1).rhf(entry) & Rhf::ERRORS.mask(), error.mask());
    }
}

#[test]
fn a_receive_interrupt_comes_at_the_count_or_the_time() {
    let mut rig = Rig::active();
    rig.at(1).moderate(0, 3, 10);
    for interrupts in [0, 0, 1] {
        rig.at(0).send(&packet(0));
        assert_eq!(rig.at(1).machine().interrupts, interrupts);
    }

    rig.moderate(3, 3, 10);
    rig.at(0).send(&packet(0));
    for (cycles, interrupts) in [(10 * TIMER_STEP - 1, 1), (1, 2)] {
        rig.pass(cycles);
        assert_eq!(rig.at(1).machine().interrupts, interrupts);
    }
}

#[test]
fn a_vl_without_link_credits_waits_and_counts_it() {
    let mut rig = Rig::active();
    // The rcvhdrq takes 31 packets, and the 200 link credits cover 100 more.
    (0..132).for_each(|_| rig.send(&packet(40)));
    assert_eq!(rig.read(TxeCounter::Packets.reg()), 131);
    rig.pass(500);
    rig.at(1).moderate(1, 0, 0);
    rig.pass(400);

    assert_eq!(rig.at(0).read(TxeCounter::Packets.reg()), 132);
    let waits = [
        TxeCounter::Wait,
        TxeCounter::VlWait(0),
        TxeCounter::VlWait(1),
    ];
    assert_eq!(waits.map(|counter| rig.read(counter.reg())), [500, 500, 0]);
}

#[test]
fn a_wrong_length_halts_the_send_context() {
    let mut rig = Rig::active();
    rig.write(
        SendCtxtCheckEnable(0),
        SendChecks::ENABLE.mask() | SendChecks::BAD_PKT_LEN.mask(),
    );
    rig.send(&[packet(4), vec![0; 4]].concat());
    assert_eq!(
        rig.read(SendCtxtErrStatus(0)),
        SendCtxtErrStatus::DISALLOWED_PACKET.mask()
    );
    assert!(CreditReturn::HALTED.get(rig.credit_return()));
    assert_eq!(rig.at(1).rhf(0), Rhf::ZERO);
}

#[test]
fn what_is_not_modelled_is_named_once() {
    let mut rig = Rig::powered();
    rig.write(RcvPartitionKey(0), 1);
    rig.read(RcvPartitionKey(3));
    rig.store(0x70_0000, 1);
    let names = rig.with(|adapter| adapter.stats().unmodelled);
    assert_eq!(
        Vec::from_iter(names),
        ["RcvPartitionKey", "the register at 0x700000"]
    );
}

/// The offset of a CSR, or of a word in either window of send context 0.
fn any_offset() -> impl Strategy<Value = usize> {
    let pio = (0..2usize, 0..2048usize)
        .prop_map(|(sop, word)| PIO_BASE + sop * START_OF_PACKET + word * REG_SIZE);
    prop_oneof![
        9 => prop::sample::select(Vec::from_iter(csr_offsets())),
        1 => pio,
    ]
}

proptest! {
    #[test]
    fn packets_arrive_whole_and_in_order(lens in prop::collection::vec(0..=4096usize, 1..100)) {
        let mut rig = Rig::active();
        for (count, &len) in lens.iter().enumerate() {
            rig.at(0).send(&packet(len));
            let rhf = rig.at(1).rhf(count % RCVHDRQ_LEN);
            prop_assert_eq!(rig.received(count % RCVHDRQ_LEN), packet(len));
            prop_assert_eq!(Rhf::ERRORS.get(rhf), 0);
            prop_assert_eq!(Rhf::RCV_SEQ.get(rhf), count as u8 % 13 + 1);
            rig.moderate((count + 1) % RCVHDRQ_LEN, 0, 0);
            if Rhf::USE_EGR_BFR.get(rhf) {
                rig.write(RcvEgrIndexHead(0), Rhf::EGR_INDEX.get(rhf) as u64);
            }
        }
    }

    #[test]
    fn nonsense_in_one_hfi_does_not_harm_its_neighbor(
        writes in prop::collection::vec((any_offset(), any::<u64>(), 0..64u32, 0..300usize), 1..200),
    ) {
        let mut rig = Rig::active();
        for (step, (offset, value, shift, len)) in writes.into_iter().enumerate() {
            rig.at(0).store(offset, value >> shift);
            rig.with(|adapter| adapter.read_bar(offset, &mut [0; REG_SIZE]));
            rig.at(step % 2).send(&packet(len));
            rig.pass(100);
        }
        prop_assert_eq!(rig.at(1).read(CceErrStatus), CceErrStatus::ZERO);
        prop_assert!(rig.machine().memory[..CREDIT_RETURN].iter().all(|&byte| byte == 0));
    }
}
