// SPDX-License-Identifier: GPL-2.0

//! The link's credits: what this port offers, and how its lanes share those of the other end.

use crate::chip::Chip;
use kernel::{prelude::*, time::Delta};
use rhfi_chip::{
    txe::{credits_used, ctrl, global_credit, lane_credit, LINK_CREDITS},
    Reg,
};
use rhfi_mgmt::{Buffers, Capacity};
use rhfi_wire::Vl;

/// A credit stands for 64 bytes here, and credits come back one at a time. The peer may send eight
/// of the largest management packets before it must wait.
pub(crate) const CAPACITY: Capacity = Capacity {
    credits: LINK_CREDITS,
    vl15_credits: 8 * (2048 + 128) / 64,
    allocation_unit: 3,
    credit_unit: 0,
};

const RETURN_TIMEOUT: Delta = Delta::from_millis(250);

/// Writes the eight amounts in which credits can be returned: none, one, and six more that double.
pub(super) fn set_steps(chip: &Chip, table: fn(usize) -> Reg, credit_unit: u8) {
    let step = |doublings: u8| 1u16.wrapping_shl(credit_unit.saturating_add(doublings).into());
    let steps = [
        [0, 1, step(1), step(2)],
        [step(3), step(4), step(5), step(6)],
    ];
    for (index, steps) in steps.into_iter().enumerate() {
        chip.write(
            table(index),
            steps
                .into_iter()
                .rfold(0, |word, step| word << u16::BITS | u64::from(step)),
        );
    }
}

fn write(chip: &Chip, buffers: &Buffers) {
    chip.update(Reg::SendCmGlobalCredit, global_credit::SHARED, buffers.pool);
    for (vl, share) in Vl::ALL.into_iter().zip(buffers.lanes) {
        chip.write(
            Reg::SendCmCreditVl(vl.get().into()),
            lane_credit::DEDICATED.put(share.dedicated) | lane_credit::SHARED.put(share.shared),
        );
    }
}

/// Gives a new link its credits, each of which stands for the peer's `allocation_unit`.
pub(super) fn start(chip: &Chip, allocation_unit: u8, buffers: &Buffers) {
    chip.update(Reg::SendCtrl, ctrl::RESET_CREDITS, true);
    chip.write(
        Reg::SendCmGlobalCredit,
        global_credit::ALLOCATION_UNIT.put(allocation_unit)
            | global_credit::TOTAL.put(LINK_CREDITS),
    );
    write(chip, buffers);
}

/// Changes the shares of a running link. A lane's credits must be back before another gets them.
pub(super) fn change(chip: &Chip, old: &Buffers, new: &Buffers) -> Result {
    let meanwhile = old.during_change_to(new);
    let lanes = Vl::ALL
        .into_iter()
        .zip(old.lanes.iter().zip(meanwhile.lanes));
    let changing = lanes.fold(0, |mask, (vl, (old, now))| {
        mask | u16::from(*old != now) << vl.get()
    });

    write(chip, &meanwhile);
    let returned = chip.wait(
        "the link's credits",
        Reg::SendCmCreditUsedStatus,
        RETURN_TIMEOUT,
        |status| credits_used::LANES.get(status) & changing == 0,
    );
    write(chip, if returned.is_ok() { new } else { old });
    returned.map(drop)
}
