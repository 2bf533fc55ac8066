// SPDX-License-Identifier: MIT

//! Packets that an SDMA engine fetches from its descq.

use crate::rig::{packet, with_pbc, Rig, OUTSIDE_MEMORY, RCVHDRQ_LEN};
use rhfi_chip::{
    cce::{CceCtrl, CceIntStatus},
    irq::{ErrorBlock, IrqSource},
    rxe::Rhf,
    sdma::*,
    txe::{Pbc, SendChecks, SendEgressErrStatus, SendSc2Vlt},
};
use rhfi_fabric::{clock::Scale, hfi::Timing};

// Where things are in the host's memory.
const DESCQ: usize = 0x8_0000;
pub(crate) const DATA: usize = 0x9_0000;

const DESCQ_LEN: usize = DESCQ_GROUP;

/// An Active link, with SDMA engine 0 running at HFI 0.
pub(crate) fn engine() -> Rig {
    let mut rig = Rig::active();
    rig.write(SendDmaBaseAddr(0), DESCQ as u64);
    rig.write(
        SendDmaLenGen(0),
        SendDmaLenGen::LENGTH.put(DESCQ_LEN / DESCQ_GROUP) | SendDmaLenGen::CHECK_GENERATION.mask(),
    );
    rig.write(
        SendDmaCtrl(0),
        SendDmaCtrl::ENABLE.mask() | SendDmaCtrl::INT_ENABLE.mask(),
    );
    rig
}

pub(crate) fn poke(rig: &mut Rig, address: usize, bytes: &[u8]) {
    rig.with(|adapter| adapter.host.memory[address..][..bytes.len()].copy_from_slice(bytes));
}

/// Puts a PBC and `packet` at [`DATA`], and returns their length.
pub(crate) fn stage(rig: &mut Rig, packet: &[u8]) -> usize {
    let buffer = with_pbc(packet, Pbc::ZERO);
    poke(rig, DATA, &buffer);
    buffer.len()
}

/// The first word of a descriptor for `len` bytes at `offset` from [`DATA`].
pub(crate) fn fragment(offset: usize, len: usize) -> DescQw0 {
    DescQw0::PHY_ADDR.put((DATA + offset) as u64) | DescQw0::BYTE_COUNT.put(len)
}

/// The first word of a packet's only descriptor.
pub(crate) fn whole(len: usize) -> DescQw0 {
    fragment(0, len) | DescQw0::FIRST_DESC.mask() | DescQw0::LAST_DESC.mask()
}

/// Adds descriptor number `count` of the descq's life.
pub(crate) fn submit(rig: &mut Rig, count: usize, qw0: DescQw0, qw1: DescQw1) {
    let bytes = [qw0.raw(), qw1.raw()].map(u64::to_le_bytes).concat();
    poke(rig, DESCQ + count % DESCQ_LEN * DESC_LEN, &bytes);
    rig.write(SendDmaTail(0), ((count + 1) % DESCQ_LEN) as u64);
}

pub(crate) fn raised(rig: &mut Rig, source: IrqSource) -> bool {
    rig.read(CceIntStatus(source.word())) & source.bit() != 0
}

#[test]
fn descriptors_become_packets_lap_after_lap() {
    const SPLIT: usize = 11;
    let generation = |count: usize| DescQw1::GENERATION.put(count / DESCQ_LEN);

    let mut rig = engine();
    for count in 0..150 {
        let sent = packet(count);
        let len = stage(rig.at(0), &sent);
        let (first, last) = (2 * count, 2 * count + 1);
        let front = fragment(0, SPLIT) | DescQw0::FIRST_DESC.mask();
        let back = fragment(SPLIT, len - SPLIT) | DescQw0::LAST_DESC.mask();
        submit(&mut rig, first, front, generation(first));
        assert_eq!(rig.read(SendDmaHead(0)), (first % DESCQ_LEN) as u64);
        submit(&mut rig, last, back, generation(last));
        rig.pass(100);

        assert_eq!(rig.at(1).received(count % RCVHDRQ_LEN), sent);
        rig.moderate((count + 1) % RCVHDRQ_LEN, 0, 0);
    }
}

#[test]
fn the_three_sdma_interrupts_come_when_asked_for() {
    let mut rig = engine();
    let sources = [
        IrqSource::SdmaDone(0),
        IrqSource::SdmaProgress(0),
        IrqSource::SdmaIdle(0),
    ];
    rig.write(SendDmaDescCnt(0), 2);
    rig.write(SendDmaReloadCnt(0), 200);
    let len = stage(&mut rig, &packet(0));
    for (count, (qw1, wanted)) in [
        (DescQw1::ZERO, [false; 3]),
        (DescQw1::ZERO, [false, true, false]),
        (DescQw1::INT_REQ.mask(), [true, true, false]),
    ]
    .into_iter()
    .enumerate()
    {
        submit(&mut rig, count, whole(len), qw1);
        rig.pass(199);
        assert_eq!(sources.map(|source| raised(&mut rig, source)), wanted);
    }
    rig.pass(1);
    assert!(raised(&mut rig, IrqSource::SdmaIdle(0)));
}

#[test]
fn a_bad_descriptor_halts_the_engine() {
    use SendDmaEngErrStatus as Error;

    let len = stage(&mut engine(), &packet(8));
    let (good, plain) = (whole(len), DescQw1::ZERO);
    for (qw0, qw1, cause) in [
        (
            DescQw0::FIRST_DESC.replace(good, false),
            plain,
            Error::FIRST_DESC,
        ),
        (good, DescQw1::GENERATION.put(1), Error::GEN_MISMATCH),
        (
            DescQw0::PHY_ADDR.replace(good, OUTSIDE_MEMORY),
            plain,
            Error::MEM_READ,
        ),
        (whole(len + 1), plain, Error::WRONG_DW),
        (whole(len + 4), plain, Error::LENGTH_MISMATCH),
        (good | DescQw0::BYTE_COUNT.mask(), plain, Error::TOO_LONG),
    ] {
        let mut rig = engine();
        rig.write(SendDmaEngErrMask(0), u64::MAX);
        stage(&mut rig, &packet(8));
        submit(&mut rig, 0, qw0, qw1);
        assert_eq!(
            rig.read(SendDmaEngErrStatus(0)),
            cause.mask() | Error::HALT.mask()
        );
        assert!(raised(
            &mut rig,
            IrqSource::Error(ErrorBlock::SdmaEngine(0))
        ));
        assert_eq!(rig.at(1).rhf(0), Rhf::ZERO);
    }
}

#[test]
fn a_packet_on_the_wrong_vl_is_dropped() {
    let mut rig = engine();
    rig.write(
        SendDmaCheckEnable(0),
        SendChecks::ENABLE.mask() | SendChecks::VL_MAPPING.mask(),
    );
    // SC0 maps to VL1, and the PBC says VL0.
    rig.write(SendSc2Vlt(0), 1);
    let len = stage(&mut rig, &packet(8));
    submit(&mut rig, 0, whole(len), DescQw1::ZERO);
    assert_eq!(
        rig.read(SendEgressErrStatus),
        SendEgressErrStatus::SDMA_DISALLOWED.put(1)
    );
    assert_eq!(rig.read(SendDmaHead(0)), 1);
    assert_eq!(rig.at(1).rhf(0), Rhf::ZERO);
}

fn seeded_engine(seed: u64) -> Rig {
    let mut rig = engine();
    rig.with(|adapter| adapter.set_timing(Timing::seeded(seed, Scale::DEFAULT)));
    rig
}

#[test]
fn memory_that_changes_after_the_doorbell_shows_on_the_cable() {
    let mut rig = seeded_engine(1);
    let mut sent = packet(64);
    let len = stage(&mut rig, &sent);
    submit(&mut rig, 0, whole(len), DescQw1::ZERO);
    *sent.last_mut().unwrap() ^= 0xff;
    stage(&mut rig, &sent);
    rig.pass(1000);
    assert_eq!(rig.at(1).received(0), sent);
}

#[test]
fn an_engine_is_no_faster_than_the_link() {
    let mut rig = engine();
    let len = stage(&mut rig, &packet(4096));
    (0..3).for_each(|count| submit(&mut rig, count, whole(len), DescQw1::ZERO));
    for head in 1..=3 {
        assert_eq!(rig.read(SendDmaHead(0)), head);
        rig.pass(len as u64 / 16);
    }
}

/// The cycles from a doorbell to the interrupt, and to the head in memory.
fn delays(seed: u64) -> [usize; 2] {
    const HEAD: usize = 0x7_0000;
    let mut rig = seeded_engine(seed);
    rig.write(SendDmaHeadAddr(0), HEAD as u64);
    let len = stage(&mut rig, &packet(0));
    submit(
        &mut rig,
        0,
        whole(len),
        DescQw1::INT_REQ.mask() | DescQw1::HEAD_TO_HOST.mask(),
    );
    let mut delays = [0; 2];
    for _ in 0..3000 {
        delays[0] += usize::from(!raised(&mut rig, IrqSource::SdmaDone(0)));
        delays[1] += usize::from(rig.word(HEAD) != 1);
        rig.pass(1);
    }
    delays
}

#[test]
fn the_head_reaches_memory_after_the_interrupt_as_the_seed_says() {
    let [interrupt, head] = delays(1);
    assert!(0 < interrupt && interrupt < head && head < 3000);
    assert_eq!(delays(1), [interrupt, head]);
    assert_ne!(delays(2), [interrupt, head]);
}

#[test]
fn a_clean_up_does_not_finish_while_halt_is_set() {
    let mut rig = engine();
    for (halt, cleaned_up) in [(true, false), (false, true)] {
        rig.write(
            SendDmaCtrl(0),
            SendDmaCtrl::CLEANUP.mask() | SendDmaCtrl::HALT.put(halt),
        );
        assert_eq!(
            SendDmaStatus::CLEANED_UP.get(rig.read(SendDmaStatus(0))),
            cleaned_up
        );
    }
}

#[test]
fn an_unfreeze_rewinds_the_descq() {
    let mut rig = engine();
    let len = stage(&mut rig, &packet(0));
    submit(&mut rig, 0, whole(len), DescQw1::ZERO);
    for (ctrl, head) in [(CceCtrl::SPC_FREEZE, 1), (CceCtrl::SPC_UNFREEZE, 0)] {
        rig.write(CceCtrl, ctrl.mask());
        assert_eq!(rig.read(SendDmaHead(0)), head);
    }
}
