// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The buffers of expected receives.

use crate::rig::tid;
use proptest::prelude::*;
use rhfi_psm::{
    abi::TidInfo,
    tid::{buffer_len, entries, list_len, Tid, MAX_ENTRIES},
    Refusal,
};

#[test]
fn a_tid_names_an_entry_of_a_pair() {
    assert_eq!(Tid::new(6, 1).to_bytes(), tid(3, 1, 1).to_le_bytes());
    assert_eq!(
        Tid::new(2047, 512).to_bytes(),
        tid(1023, 2, 512).to_le_bytes()
    );
    for entry in 0..MAX_ENTRIES {
        let bytes = Tid::new(entry, 4).to_bytes();
        let listed = Tid::list(&bytes).map(|it| (it.entry(), it.size()));
        assert_eq!(Vec::from_iter(listed), [(Ok(entry), 16384)]);
    }
    for ctrl in [0, 3] {
        let word = Tid::from_raw(tid(3, ctrl, 1).into());
        assert_eq!(word.entry(), Err(Refusal::UnknownTid));
    }
}

#[test]
fn a_buffer_is_whole_pages_that_the_context_could_hold() {
    let len = |vaddr, length| {
        buffer_len(
            &TidInfo {
                vaddr,
                length,
                ..TidInfo::default()
            },
            8,
        )
    };
    assert_eq!(len(0x1000, 1), Ok(4096));
    assert_eq!(len(0x1000, 8 * 4096), Ok(8 * 4096));
    for (vaddr, length) in [
        (0x1000, 0),
        (0x1004, 4096),
        (0, 8 * 4096 + 1),
        (0, u32::MAX),
    ] {
        assert_eq!(len(vaddr, length), Err(Refusal::Buffer));
    }
    let list = |tidcnt| {
        list_len(
            &TidInfo {
                tidcnt,
                ..TidInfo::default()
            },
            8,
        )
    };
    assert_eq!((list(8), list(9)), (Ok(32), Err(Refusal::UnknownTid)));
}

#[test]
fn contiguous_pages_share_entries_of_up_to_2_mib() {
    let sizes = Vec::from_iter(entries((7..1038).chain([5, 4])).map(|run| run.len()));
    assert_eq!(sizes, [512, 512, 4, 2, 1, 1, 1]);
}

proptest! {
    #[test]
    fn each_page_is_in_one_entry_that_holds_nothing_else(
        runs in prop::collection::vec((prop_oneof![0..40usize, usize::MAX - 30..], 1..20usize), 0..8),
    ) {
        let pfns = runs.iter().flat_map(|&(first, len)| (0..len).map(move |at| first.wrapping_add(at)));
        let pfns = Vec::from_iter(pfns);
        let mut next = 0;
        for run in entries(pfns.iter().copied()) {
            prop_assert!(run.start == next && run.len().is_power_of_two());
            prop_assert!(pfns[run.clone()].windows(2).all(|it| it[0].checked_add(1) == Some(it[1])));
            next = run.end;
        }
        prop_assert_eq!(next, pfns.len());
    }
}
