// SPDX-License-Identifier: MIT

//! Packets that an SDMA engine fetches, in both formats, and their steering.

use crate::rig::{packet, Rig, HEADERS};
use rhfi_chip::{
    cce::{self, ErrorBlock, Source},
    rxe::{self, bypass, rhf, rsm_match, rsm_rule, rsm_select, PacketType},
    sdma::{ctrl, error, options, piece, ring},
    txe::{check, egress_error, pbc},
    Reg,
};
use rhfi_wire::header16::first;

const RING: usize = 0x8_0000;
const DATA: usize = 0x9_0000;
const WHOLE: u64 = piece::FIRST.mask() | piece::LAST.mask();

fn engine() -> Rig {
    let mut rig = Rig::active();
    rig.write(Reg::SendDmaBaseAddr(0), RING as u64);
    rig.write(
        Reg::SendDmaLenGen(0),
        ring::DESCRIPTORS.put(1) | ring::CHECK_GENERATION.mask(),
    );
    rig.write(
        Reg::SendDmaCtrl(0),
        ctrl::ENABLE.mask() | ctrl::INTERRUPTS.mask(),
    );
    rig
}

fn poke(rig: &mut Rig, address: usize, bytes: &[u8]) {
    rig.with(|adapter| adapter.host.memory[address..][..bytes.len()].copy_from_slice(bytes));
}

/// Puts `packet` in memory behind its PBC, and returns the first word of its descriptor.
fn stage(rig: &mut Rig, packet: &[u8], flags: u64) -> u64 {
    poke(
        rig,
        DATA,
        &[
            &(flags | pbc::DWORDS.put(2 + packet.len() / 4)).to_le_bytes(),
            packet,
        ]
        .concat(),
    );
    DATA as u64 | piece::BYTES.put(8 + packet.len())
}

/// Adds descriptor number `count` of the ring's life.
fn submit(rig: &mut Rig, count: usize, words: [u64; 2]) {
    poke(
        rig,
        RING + count % 64 * 16,
        &words.map(u64::to_le_bytes).concat(),
    );
    rig.write(Reg::SendDmaTail(0), (count as u64 + 1) % 64);
}

fn raised(rig: &mut Rig, source: Source) -> bool {
    rig.read(Reg::CceIntStatus(source.word())) & source.bit() != 0
}

#[test]
fn pieces_become_packets_lap_after_lap() {
    let mut rig = engine();
    for count in 0..150 {
        let sent = packet(count);
        let whole = stage(rig.at(0), &sent, 0);
        let [front, back] =
            [2 * count, 2 * count + 1].map(|count| options::GENERATION.put(count / 64));
        submit(
            &mut rig,
            2 * count,
            [piece::BYTES.replace(whole, 11) | piece::FIRST.mask(), front],
        );
        assert_eq!(rig.read(Reg::SendDmaHead(0)), 2 * count as u64 % 64);
        submit(
            &mut rig,
            2 * count + 1,
            [
                (whole + 11 - piece::BYTES.put(11)) | piece::LAST.mask(),
                back,
            ],
        );

        assert_eq!(rig.at(1).received(count % 32), sent);
        rig.moderate((count + 1) % 32, 0, 0);
    }
}

#[test]
fn the_three_interrupts_come_when_asked_for() {
    let mut rig = engine();
    let sources = [
        Source::SdmaDone(0),
        Source::SdmaProgress(0),
        Source::SdmaIdle(0),
    ];
    rig.write(Reg::SendDmaDescCnt(0), 2);
    rig.write(Reg::SendDmaReloadCnt(0), 200);
    let whole = stage(&mut rig, &packet(0), 0) | WHOLE;
    for (count, (flags, wanted)) in [
        (0, [false; 3]),
        (0, [false, true, false]),
        (options::INTERRUPT.mask(), [true, true, false]),
    ]
    .into_iter()
    .enumerate()
    {
        submit(&mut rig, count, [whole, flags]);
        rig.pass(199);
        assert_eq!(sources.map(|source| raised(&mut rig, source)), wanted);
    }
    rig.pass(1);
    assert!(raised(&mut rig, Source::SdmaIdle(0)));
}

#[test]
fn a_bad_descriptor_halts_the_engine() {
    let good = stage(&mut engine(), &packet(8), 0) | WHOLE;
    for (words, cause) in [
        ([good & !piece::FIRST.mask(), 0], error::FIRST_DESCRIPTOR),
        ([good, options::GENERATION.put(1)], error::GENERATION),
        ([good | (1 << 40), 0], error::MEMORY_READ),
        ([good + piece::BYTES.put(1), 0], error::PARTIAL_DWORD),
        ([good + piece::BYTES.put(4), 0], error::LENGTH_MISMATCH),
        ([good | piece::BYTES.mask(), 0], error::TOO_LONG),
    ] {
        let mut rig = engine();
        rig.write(Reg::SendDmaEngErrMask(0), u64::MAX);
        stage(&mut rig, &packet(8), 0);
        submit(&mut rig, 0, words);
        assert_eq!(
            rig.errors(ErrorBlock::SdmaEngine(0)),
            cause.mask() | error::HALTED.mask()
        );
        assert!(raised(&mut rig, Source::Error(ErrorBlock::SdmaEngine(0))));
        assert_eq!(rig.at(1).flags(0), 0);
    }
}

#[test]
fn a_packet_on_the_wrong_lane_is_dropped() {
    let mut rig = engine();
    rig.write(
        Reg::SendDmaCheckEnable(0),
        check::ENABLE.mask() | check::VL_MAPPING.mask(),
    );
    rig.write(Reg::SendSc2Vlt(0), 1);
    let whole = stage(&mut rig, &packet(8), 0) | WHOLE;
    submit(&mut rig, 0, [whole, 0]);
    assert_eq!(
        rig.errors(ErrorBlock::Egress),
        egress_error::SDMA_DISALLOWED.put(1)
    );
    assert_eq!((rig.read(Reg::SendDmaHead(0)), rig.at(1).flags(0)), (1, 0));
}

#[test]
fn a_ring_outside_memory_raises_an_error() {
    let mut rig = Rig::active();
    rig.at(1).write(Reg::RcvHdrAddr(0), 1 << 40);
    rig.at(0).send(&packet(0), 0);
    assert_eq!(
        rig.at(1).errors(ErrorBlock::Cce),
        cce::error::PCIE_TRANSMIT.mask()
    );
}

#[test]
fn a_16b_packet_is_split_after_its_first_header() {
    let mut rig = Rig::active();
    rig.at(1).write(
        Reg::RcvCtrl,
        rxe::ctrl::PORT.mask() | rxe::ctrl::BYPASS.mask(),
    );
    rig.write(Reg::RcvBypass, bypass::HEADER_DWORDS.put(4));
    let sent = [first::FLITS.put(5), 9, 1, 2, 0]
        .map(u64::to_le_bytes)
        .concat();
    rig.at(0)
        .send(&sent, pbc::BYPASS.mask() | pbc::BYPASS_ICRC.mask());
    rig.send(&sent, pbc::BYPASS.mask());

    let flags = rig.at(1).flags(0);
    assert_eq!(
        (
            rhf::TYPE.get(flags),
            rhf::HEADER_OFFSET.get(flags),
            rhf::ERRORS.get(flags)
        ),
        (PacketType::Bypass.raw(), 26, 0)
    );
    assert_eq!(rig.received(0)[..35], sent[..35]);
    assert!(rhf::ICRC_ERROR.get(rig.flags(1)));
}

#[test]
fn a_rule_steers_before_the_queue_pair_does() {
    let mut rig = Rig::active();
    // Queue pairs go to context 1, which is off. The rule sends datagrams to entry 8, context 0.
    rig.at(1).write(Reg::RcvQpMapTable(0), 1);
    rig.write(Reg::RcvRsmMapTable(0), u64::MAX);
    rig.write(
        Reg::RcvRsmCfg(2),
        rsm_rule::ENABLE.put(1 << 2) | rsm_rule::FIRST_ENTRY.put(8) | rsm_rule::TYPE.put(2),
    );
    rig.write(Reg::RcvRsmSelect(2), rsm_select::FIELD1.put(64 + 56));
    rig.write(
        Reg::RcvCtrl,
        rxe::ctrl::PORT.mask() | rxe::ctrl::QP_MAP.mask() | rxe::ctrl::RSM.mask(),
    );
    for (opcode, arrives) in [(0x04, false), (0x64, true)] {
        rig.at(1).write(
            Reg::RcvRsmMatch(2),
            rsm_match::MASK1.put(0xff) | rsm_match::VALUE1.put(opcode),
        );
        rig.at(0).send(&packet(0), 0);
        assert_eq!(rig.at(1).word(HEADERS + 120) != 0, arrives);
    }
}

#[test]
fn what_is_not_modelled_is_named_once() {
    let mut rig = Rig::powered();
    rig.write(Reg::RcvTidCtrl(0), 1);
    rig.read(Reg::RcvTidCtrl(5));
    rig.store(0x70_0000, 1);
    let names = rig.with(|adapter| adapter.stats().unmodelled);
    assert_eq!(
        Vec::from_iter(names),
        ["RcvTidCtrl", "the register at 0x700000"]
    );
}
