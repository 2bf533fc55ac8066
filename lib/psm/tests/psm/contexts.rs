// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Who gets a context, what it has of the chip, and how a process is told.

use proptest::prelude::*;
use rhfi_psm::{
    abi::{BaseInfo, Command, Completion, CompletionState, CtxtInfo, UserInfo, VERSION},
    Job, Owner, Refusal, Region, Resources, Share, Shares,
};
use rhfi_wire::Layout;
use std::ops::Range;

#[test]
fn ioctls_have_the_numbers_of_the_kernels_header() {
    for (raw, command) in [
        (0xc01c_1be1, Command::AssignCtxt),
        (0x4028_1be2, Command::CtxtInfo),
        (0x4078_1be3, Command::UserInfo),
        (0xc018_1be4, Command::TidUpdate),
        (0x0000_1bec, Command::CtxtReset),
        (0x4002_1beb, Command::SetPkey),
        (0x8004_1bee, Command::GetVers),
    ] {
        assert_eq!(Command::from_raw(raw), Some(command));
        assert_eq!(Command::from_raw(raw + 0x1_0000), None);
    }
}

#[test]
fn structures_have_the_layout_of_the_kernels_header() {
    let bytes: [u8; BaseInfo::LEN] = std::array::from_fn(|at| at as u8);
    let user = UserInfo::parse(&bytes).unwrap();
    assert_eq!((user.subctxt_cnt, user.uuid as u8), (0x0908, 12));
    assert_eq!(CtxtInfo::parse(&bytes).unwrap().sdma_ring_size, 0x2524);
    let base = BaseInfo::parse(&bytes).unwrap();
    assert_eq!(
        (base.bthqp, base.subctxt_rcvhdrbuf as u8),
        (0x0f0e_0d0c, 112)
    );

    let mut out = [0; BaseInfo::LEN];
    assert_eq!(base.emit(&mut out).map(|rest| rest.len()), Some(0));
    assert_eq!(out, bytes);
    assert_eq!(Completion::of(CompletionState::Complete).raw(), 2);
    assert_eq!(
        Completion::of(CompletionState::Error).raw(),
        0xffff_fffe_0000_0003
    );
}

#[test]
fn job_keys_are_those_of_hfi1() {
    let key = |uid, admin| Owner { uid, admin }.job_key().get();
    assert_eq!((key(0, true), key(1000, true)), (0, 8));
    assert_eq!(
        (key(0, false), key(63, false), key(64, false)),
        (0x8000, 0x803f, 64)
    );
    assert_eq!((key(1000, false), key(0x1_0020, false)), (1000, 0x8020));
}

#[test]
fn only_one_users_job_shares_a_context() {
    let owner = Owner {
        uid: 1000,
        admin: false,
    };
    let info = UserInfo {
        userversion: VERSION,
        pad: 0,
        subctxt_cnt: 2,
        subctxt_id: 1,
        uuid: 7,
    };
    let job = Job::new(owner, info).unwrap();
    let admits = |owner, info| Job::new(owner, info).and_then(|other| job.admits(&other));
    assert_eq!(admits(owner, UserInfo { pad: 1, ..info }), Ok(true));
    assert_eq!(
        admits(
            Owner {
                uid: 1000 + 0x1_0000,
                ..owner
            },
            info
        ),
        Ok(false)
    );
    assert_eq!(
        admits(
            Owner {
                admin: true,
                ..owner
            },
            info
        ),
        Ok(false)
    );
    for (info, result) in [
        (UserInfo { uuid: 8, ..info }, Ok(false)),
        (
            UserInfo {
                subctxt_id: 2,
                ..info
            },
            Ok(false),
        ),
        (
            UserInfo {
                subctxt_cnt: 8,
                ..info
            },
            Ok(false),
        ),
        (
            UserInfo {
                subctxt_cnt: 9,
                ..info
            },
            Err(Refusal::Subcontexts),
        ),
        (
            UserInfo {
                userversion: VERSION - 1,
                ..info
            },
            Err(Refusal::VersionsDiffer),
        ),
        (
            UserInfo {
                userversion: 5 << 16,
                ..info
            },
            Err(Refusal::Version),
        ),
    ] {
        assert_eq!(admits(owner, info), result, "{info:?}");
    }

    let alone = Job::new(
        owner,
        UserInfo {
            subctxt_cnt: 0,
            ..info
        },
    )
    .unwrap();
    assert_eq!((alone.admits(&alone), alone.subcontexts()), (Ok(false), 1));
}

#[test]
fn a_region_is_found_only_at_its_start_and_by_its_owner() {
    for region in (0..=u8::MAX).filter_map(Region::from_raw) {
        let offset = region.offset((159, 7), 0);
        assert_eq!(Region::at(offset, (159, 7)), Some(region));
        for (offset, own) in [
            (offset + 4096, (159, 7)),
            (offset, (158, 7)),
            (offset, (159, 6)),
        ] {
            assert_eq!(Region::at(offset, own), None);
        }
        assert_eq!(region.offset((159, 7), 56), offset + 56);
    }
    assert_eq!(Region::at(0, (0, 0)), None);
}

#[test]
fn a_chip_has_room_for_over_a_hundred_contexts() {
    let free = Resources {
        rcv_contexts: 49..160,
        send_contexts: 17..160,
        blocks: 8705..16384,
        array: 784..8192,
    };
    let first = |wanted| {
        let shares = Shares::new(free.clone(), wanted);
        let share = shares.iter().next();
        (
            shares.count(),
            share.map(|it| (it.blocks.len(), it.expected.len())),
        )
    };
    assert_eq!(first(0), (0, None));
    assert_eq!(first(3), (3, Some((1024, 2048))));
    assert_eq!(first(32), (32, Some((192, 192))));
    assert_eq!(first(usize::MAX), (111, Some((64, 32))));
}

proptest! {
    #[test]
    fn shares_stay_apart_and_within_what_is_free(
        ends in (0..160usize, 0..160usize, 0..17000usize, 0..70000usize),
        wanted in 0..200usize,
    ) {
        let free = Resources {
            rcv_contexts: 9..ends.0,
            send_contexts: 17..ends.1,
            blocks: 8705..ends.2,
            array: 144..ends.3,
        };
        let mut left = free.clone();
        let take = |left: &mut Range<usize>, part: Range<usize>, group: usize| {
            let fits = left.start == part.start && part.end <= left.end;
            left.start = part.end;
            fits && !part.is_empty() && part.len() % group == 0
        };
        let shares = Shares::new(free, wanted);
        prop_assert!(shares.count() <= wanted && shares.iter().count() == shares.count());
        for Share { rcv_context, send_context, blocks, eager, expected } in shares.iter() {
            prop_assert!(take(&mut left.rcv_contexts, rcv_context..rcv_context + 1, 1));
            prop_assert!(take(&mut left.send_contexts, send_context..send_context + 1, 1));
            prop_assert!(take(&mut left.blocks, blocks, 64));
            prop_assert!(take(&mut left.array, eager, 8) && take(&mut left.array, expected, 8));
        }
    }
}
