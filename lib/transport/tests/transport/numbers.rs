// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The choice of queue pair numbers.

use proptest::prelude::*;
use rhfi_transport::qpn::Allocator;
use std::collections::BTreeSet;

proptest! {
    #[test]
    fn numbers_wrap_past_those_in_use(frees in prop::collection::vec(prop::option::of(0..16u32), 200)) {
        let (mut allocator, mut live) = (Allocator::new(16), BTreeSet::new());
        for free in frees {
            match allocator.next(|qpn| !live.contains(&qpn.get())) {
                Some(qpn) => prop_assert!((2..16).contains(&qpn.get()) && live.insert(qpn.get())),
                None => prop_assert_eq!(live.len(), 14),
            }
            free.map(|number| live.remove(&number));
        }
    }
}
