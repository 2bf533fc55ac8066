// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The register map, and the settings that are computed for the chip.

use proptest::prelude::*;
use rhfi_chip::{
    decode, registers,
    rxe::{Moderation, RcvHdrCnt, RcvTidFlowTable},
    sdma::EngineMap,
    txe::{CreditReturn, ALL_BUT_DATA_VLS, PIO_BASE, SDMA_ENGINES},
    REG_SIZE,
};
use rhfi_wire::Vl;
use std::collections::BTreeSet;

#[test]
fn a_register_is_where_it_was_found() {
    for offset in (0..PIO_BASE).step_by(REG_SIZE) {
        assert!(decode(offset).is_none_or(|reg| reg.offset() == Some(offset)));
    }
    assert_eq!(decode(0x110_0130), Some(RcvHdrCnt(1).untyped()));
    assert_eq!(
        decode(0x110_0130).map(|reg| (reg.id(), reg.index())),
        Some((RcvHdrCnt::ID, 1))
    );
    assert_eq!(decode(0x110_0134), None);
    assert_eq!(RcvHdrCnt(160).offset(), None);
    assert_eq!(decode(0x130_1808), Some(RcvTidFlowTable(33)));
    assert_eq!(decode(0x130_1900), None);
}

#[test]
fn every_register_is_found_at_its_offset() {
    assert!(registers().any(|reg| reg == RcvHdrCnt(0).untyped()));
    for reg in registers() {
        assert_eq!(reg.offset().and_then(decode), Some(reg));
    }
}

proptest! {
    #[test]
    fn moderation_is_never_off_nor_stronger_than_asked(packets: u16, micros in 0..40u16) {
        let moderation = Moderation::new(packets, micros);
        prop_assert!((1..=packets.max(1)).contains(&moderation.packets.into()));
        prop_assert!((79..=(u64::from(micros) * 1000).max(79)).contains(&moderation.nanos()));
    }
}

#[test]
fn a_halted_send_context_is_closed_and_not_full() {
    let credits = CreditReturn::COUNTER.put(2040);
    assert_eq!(credits.blocks_in_use(2048 + 504), Some(512));
    assert_eq!(
        (credits | CreditReturn::HALTED.mask()).blocks_in_use(2048 + 504),
        None
    );
}

#[test]
fn the_vl_check_lets_only_data_vls_through() {
    assert_eq!(ALL_BUT_DATA_VLS, 0xff00);
}

#[test]
fn the_vls_in_use_divide_all_engines_evenly() {
    for mask in 0..=u8::MAX {
        let engines = |vl| BTreeSet::from_iter((0..100).map(|it| EngineMap(mask).engine(vl, it)));
        assert!(Vl::ALL
            .into_iter()
            .flat_map(engines)
            .all(|engine| engine < SDMA_ENGINES));
        let in_use = (0..Vl::DATA_VLS).filter(|vl| (mask >> vl) & 1 != 0);
        let shares = Vec::from_iter(in_use.map(|vl| engines(Vl::new(vl))));
        assert!(mask == 0 || shares.iter().flatten().copied().eq(0..SDMA_ENGINES));
        assert!(shares
            .iter()
            .all(|it| it.len() >= SDMA_ENGINES / shares.len()));
    }
}
