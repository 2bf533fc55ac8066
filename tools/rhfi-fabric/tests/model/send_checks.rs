// SPDX-License-Identifier: MIT

//! The checks that keep a process from forging packets, in a send context and in an SDMA engine.

use crate::{
    rig::{user::*, with_pbc, Rig},
    sdma::{engine, poke, submit, whole, DATA},
};
use rhfi_chip::{sdma::*, txe::*, Field};
use rhfi_wire::{header::Lnh, kdeth::Kdeth, JobKey, Lid, PKey, Qpn, Vl, DWORD};

type Check = Field<bool, SendChecks>;

/// Packets and PBCs that differ from a process's good one, each with a check that it fails.
fn forgeries() -> Vec<(Check, Psm, Pbc)> {
    let changed = |check, change: fn(&mut Psm)| {
        let mut packet = Psm::eager(64);
        change(&mut packet);
        (check, packet, Pbc::ZERO)
    };
    let flagged = |check, pbc| (check, Psm::eager(64), pbc);
    vec![
        changed(SendChecks::JOB_KEY, |it| {
            it.kdeth = Kdeth::JOB_KEY.replace(it.kdeth, JobKey::new(JOB_KEY.get() ^ 0x8000));
        }),
        changed(SendChecks::PARTITION_KEY, |it| it.bth.pkey = PKey::DEFAULT),
        changed(SendChecks::PARTITION_KEY, |it| it.bth.pkey = PKEY.limited()),
        changed(SendChecks::SLID, |it| it.lrh.slid = Lid::from_9b(SLID + 2)),
        changed(SendChecks::SLID, |it| it.lrh.slid = Lid::PERMISSIVE),
        changed(SendChecks::OPCODE, |it| it.bth.opcode = 0x84),
        changed(SendChecks::NON_KDETH, |it| it.bth.dest_qp = Qpn::GSI),
        changed(SendChecks::RAW, |it| it.lrh.next = 0),
        changed(SendChecks::RAW_IPV6, |it| it.lrh.next = 1),
        changed(SendChecks::GRH, |it| it.lrh.next = Lnh::Grh.raw()),
        changed(SendChecks::VL_MAPPING, |it| it.lrh.vl = Vl::new(1)),
        changed(SendChecks::BAD_PKT_LEN, |it| it.lrh.dwords += 0x800),
        changed(SendChecks::TOO_LONG_IB, |it| *it = Psm::eager(MTU + DWORD)),
        flagged(SendChecks::VL, Pbc::VL.put(Vl::VL15)),
        flagged(SendChecks::BYPASS, Pbc::PACKET_BYPASS.mask()),
        flagged(SendChecks::PBC_TEST, Pbc::TEST_EBP.mask()),
        flagged(SendChecks::PBC_TEST, Pbc::TEST_BAD_ICRC.mask()),
        flagged(
            SendChecks::PBC_STATIC_RATE_CONTROL,
            Pbc::STATIC_RATE_CONTROL_COUNT.put(1),
        ),
    ]
}

/// Maps SC1 to VL1, and every other SC to VL0.
fn map_sc1(rig: &mut Rig) {
    rig.write(SendSc2Vlt(0), 1 << 8);
}

/// Returns what `SendEgressErrInfo` has, and clears it.
fn take_failed(rig: &mut Rig) -> SendChecks {
    let failed = rig.read(SendEgressErrInfo);
    rig.write(SendEgressErrInfo, failed);
    failed
}

#[test]
fn a_forged_packet_halts_its_send_context_and_breaks_no_rule() {
    let mut rig = Rig::with_processes().seeded();
    map_sc1(&mut rig);
    for (check, packet, pbc) in forgeries() {
        rig.send_user_with(&packet.bytes(), pbc);
        assert!(check.get(take_failed(&mut rig)), "{check:?}");
        assert_eq!(
            rig.read(SendCtxtErrStatus(USER)),
            SendCtxtErrStatus::DISALLOWED_PACKET.mask()
        );
        let credits = rig.word(USER_CREDIT_RETURN + USER * size_of::<CreditReturn>());
        assert!(CreditReturn::HALTED.get(CreditReturn::from_raw(credits)));
        rig.restart_user_send_context();
    }
    let stats = rig.stats();
    assert_eq!(stats.disallowed_packets, forgeries().len() as u64);
    assert_eq!((stats.packets_sent, stats.violations), (0, vec![]));

    // The LMC leaves the process a second LID.
    let mut good = Psm::eager(64);
    good.lrh.slid = Lid::from_9b(SLID + 1);
    assert!(rig.exchange(&good).is_some());
}

#[test]
fn each_check_works_alone_and_only_when_it_is_enabled() {
    let mut rig = Rig::with_processes();
    map_sc1(&mut rig);
    let good = (SendChecks::KDETH, Psm::eager(0), Pbc::ZERO);
    for (check, packet, pbc) in forgeries().into_iter().chain([good]) {
        let (on, alone) = (SendChecks::ENABLE.mask(), check.mask());
        for (enabled, failed) in [
            (on | alone, alone),
            (on, SendChecks::ZERO),
            (alone, SendChecks::ZERO),
        ] {
            rig.write(SendCtxtCheckEnable(USER), enabled);
            rig.send_user_with(&packet.bytes(), pbc);
            assert_eq!(take_failed(&mut rig), failed);
            rig.restart_user_send_context();
        }
    }
}

#[test]
fn an_sdma_engine_makes_the_same_checks_and_goes_on() {
    let mut rig = engine();
    rig.on_both(Rig::open_user_context);
    map_sc1(&mut rig);
    for (from, to) in [
        (
            SendCtxtCheckEnable(USER).untyped(),
            SendDmaCheckEnable(0).untyped(),
        ),
        (SendCtxtCheckVl(USER), SendDmaCheckVl(0)),
        (
            SendCtxtCheckJobKey(USER).untyped(),
            SendDmaCheckJobKey(0).untyped(),
        ),
        (
            SendCtxtCheckPartitionKey(USER).untyped(),
            SendDmaCheckPartitionKey(0).untyped(),
        ),
        (
            SendCtxtCheckSlid(USER).untyped(),
            SendDmaCheckSlid(0).untyped(),
        ),
        (
            SendCtxtCheckOpcode(USER).untyped(),
            SendDmaCheckOpcode(0).untyped(),
        ),
    ] {
        let value = rig.read(from);
        rig.write(to, value);
    }
    let mut count = 0;
    let mut send = |packet: &Psm, pbc| {
        let buffer = with_pbc(&packet.bytes(), pbc);
        poke(&mut rig, DATA, &buffer);
        submit(&mut rig, count, whole(buffer.len()), DescQw1::ZERO);
        rig.pass(1000);
        count += 1;
        take_failed(&mut rig)
    };
    for (check, packet, pbc) in forgeries() {
        assert!(check.get(send(&packet, pbc)), "{check:?}");
    }
    assert_eq!(send(&Psm::eager(MTU), Pbc::ZERO), SendChecks::ZERO);
    // A process's PBC that asks for no header CRC is not the driver's fault.
    assert_eq!(
        send(&Psm::eager(0), Pbc::INSERT_HCRC.put(IHCRC_NONE)),
        SendChecks::ZERO
    );
    let stats = rig.stats();
    assert_eq!((stats.packets_sent, stats.kdeth_sdma_packets), (2, 2));
    assert_eq!(stats.violations, []);
    assert_eq!(rig.at(1).user_received(0), Psm::eager(MTU).bytes());
}

/// hfi1 enables these for its own packets too.
#[test]
fn the_checks_of_slid_and_job_key_pass_a_directed_route_smp() {
    let mut rig = Rig::with_processes();
    rig.write(
        SendCtxtCheckEnable(USER),
        SendChecks::ENABLE.mask() | SendChecks::SLID.mask() | SendChecks::JOB_KEY.mask(),
    );
    for (slid, failed) in [
        (Lid::PERMISSIVE, SendChecks::ZERO),
        (Lid::new(1), SendChecks::SLID.mask()),
    ] {
        let mut smp = Psm::eager(0).to(Qpn::SMI);
        (smp.lrh.slid, smp.kdeth) = (slid, Kdeth::ZERO);
        rig.send_user_with(&smp.bytes(), Pbc::VL.put(Vl::VL15));
        assert_eq!(take_failed(&mut rig), failed);
    }
}

#[test]
fn a_write_of_part_of_a_word_halts_the_send_context() {
    let mut rig = Rig::with_processes();
    rig.with(|adapter| adapter.write_bar(PIO_BASE + USER * PIO_WINDOW, &[0; 4]));
    assert_eq!(
        rig.read(SendCtxtErrStatus(USER)),
        SendCtxtErrStatus::WRITE_CROSSES_BOUNDARY.mask()
    );
}
