// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The register map, and the settings that are computed for the chip.

use proptest::prelude::*;
use rhfi_chip::{rxe::Moderation, txe::PIO_BASE, Reg, REG_SIZE};

#[test]
fn a_register_is_where_it_was_found() {
    for offset in (0..PIO_BASE).step_by(REG_SIZE) {
        assert!(Reg::decode(offset).is_none_or(|reg| reg.offset() == Some(offset)));
    }
    assert_eq!(Reg::decode(0x110_0130), Some(Reg::RcvHdrCnt(1)));
    assert_eq!(Reg::RcvHdrCnt(160).offset(), None);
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
    use rhfi_chip::txe::{blocks_in_use, credit_return};
    let credits = credit_return::COUNTER.put(2040);
    assert_eq!(blocks_in_use(credits, 2048 + 504), Some(512));
    assert_eq!(
        blocks_in_use(credits | credit_return::HALTED.mask(), 2048 + 504),
        None
    );
}
