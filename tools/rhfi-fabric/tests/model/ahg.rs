// SPDX-License-Identifier: MIT

//! Automatic header generation, with the edits that hfi1 makes for a process.

use crate::{
    rig::{user::*, with_pbc, Rig},
    sdma::{engine, fragment, poke, submit, whole, DATA},
};
use rhfi_chip::{sdma::*, txe::*};
use rhfi_wire::{
    kdeth::{self, Kdeth},
    Psn, DWORD,
};

const SLOT: usize = 31;
const FIRST_LEN: usize = 64;

fn ahg(mode: HeaderMode) -> DescQw1 {
    DescQw1::HEADER_MODE.put(mode.raw()) | DescQw1::HEADER_INDEX.put(SLOT)
}

fn edit(dword: usize, start: u32, bits: u32, value: u16) -> AhgUpdate {
    AhgUpdate::ENABLE.mask()
        | AhgUpdate::INDEX.put(dword)
        | AhgUpdate::FIELD_START.put(start)
        | AhgUpdate::FIELD_LEN.put(bits)
        | AhgUpdate::VALUE.put(value)
}

/// An engine that has sent one packet and kept its header.
fn primed() -> Rig {
    let mut rig = engine();
    rig.on_both(Rig::open_user_context);
    let buffer = with_pbc(&Psm::eager(FIRST_LEN).bytes(), Pbc::ZERO);
    poke(&mut rig, DATA, &buffer);
    submit(&mut rig, 0, whole(buffer.len()), ahg(HeaderMode::Copy));
    rig.pass(1000);
    rig
}

/// Sends `payload` behind a generated header, in descriptors from number `*count` on.
fn send(rig: &mut Rig, count: &mut usize, first: DescQw1, edits: &[AhgUpdate], payload: &[u8]) {
    let first = first | DescQw1::HEADER_UPDATE1.put(edits[0]);
    let mut descriptors = vec![(DescQw0::FIRST_DESC.mask(), first)];
    for four in edits[1..].chunks(4) {
        let raw = |index: usize| four.get(index).map_or(0, |it| it.raw());
        descriptors.push((
            DescQw0::from_raw(raw(0) | (raw(1) << 32)),
            DescQw1::from_raw(raw(2) | (raw(3) << 32)),
        ));
    }
    descriptors.push((
        fragment(0, payload.len()) | DescQw0::LAST_DESC.mask(),
        DescQw1::ZERO,
    ));
    poke(rig.at(0), DATA, payload);
    for (qw0, qw1) in descriptors {
        submit(rig, *count, qw0, qw1);
        *count += 1;
    }
    rig.pass(1000);
}

#[test]
fn each_mode_edits_a_fresh_copy_of_the_kept_header() {
    let mut wanted = Psm::eager(8).psn(Psn::new(0x0102_0304));
    let five = [
        edit(0, 0, 12, ((PBC_LEN + kdeth::HEADER_LEN + 8) / DWORD) as u16),
        edit(3, 0, 16, (wanted.lrh.dwords as u16).swap_bytes()),
        edit(6, 0, 16, 0x0201),
        // Its low bits are where another descriptor has its generation.
        edit(6, 16, 16, 0x0403),
        edit(7, 0, 16, 0x800c),
    ];
    wanted = wanted.with(Kdeth::from_raw(0x800c));
    let more = [
        // The bits of the value above the field's would change the version.
        edit(7, 16, 14, 0xc155),
        edit(15, 0, 16, 0x2211),
        AhgUpdate::ENABLE.replace(edit(14, 0, 16, 0), false),
        edit(15, 16, 16, 0x4433),
    ];
    let mut longest = wanted.clone().with(Kdeth::TID.put(0x155)).bytes();
    longest[kdeth::HEADER_LEN - DWORD..][..DWORD].copy_from_slice(&[0x11, 0x22, 0x33, 0x44]);

    let (mut rig, mut count) = (primed(), 1);
    for (entry, (mode, edits, bytes)) in [
        (HeaderMode::Update3, [&five[..], &more].concat(), longest),
        (HeaderMode::Update2, five.to_vec(), wanted.bytes()),
        (
            HeaderMode::Update1,
            vec![five[3]],
            Psm::eager(FIRST_LEN).psn(Psn::new(0x0304)).bytes(),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        send(
            &mut rig,
            &mut count,
            ahg(mode),
            &edits,
            &bytes[kdeth::HEADER_LEN..],
        );
        assert_eq!(rig.read(SendDmaHead(0)), count as u64, "{mode:?}");
        assert_eq!(rig.at(1).user_received(1 + entry), bytes, "{mode:?}");
    }
    assert_eq!(rig.user_received(0), Psm::eager(FIRST_LEN).bytes());
    let stats = rig.at(0).stats();
    assert_eq!((stats.ahg_packets, stats.kdeth_sdma_packets), (3, 4));
}

#[test]
fn a_header_that_cannot_be_generated_halts_the_engine() {
    use SendDmaEngErrStatus as Error;

    let good = ahg(HeaderMode::Update1);
    for (first, cause) in [
        (DescQw1::HEADER_INDEX.replace(good, 0), Error::HEADER_SELECT),
        (DescQw1::HEADER_MODE.replace(good, 5), Error::HEADER_SELECT),
        (good | DescQw1::HEADER_DWS.put(6), Error::HEADER_ADDRESS),
        (good | DescQw1::HEADER_DWS.put(7), Error::LENGTH_MISMATCH),
    ] {
        let mut rig = primed();
        send(
            &mut rig,
            &mut 1,
            first,
            &[edit(6, 0, 16, 1)],
            &[0; FIRST_LEN],
        );
        assert_eq!(
            rig.read(SendDmaEngErrStatus(0)),
            cause.mask() | Error::HALT.mask()
        );
        assert_eq!(rig.stats().packets_sent, 1);
    }
}
