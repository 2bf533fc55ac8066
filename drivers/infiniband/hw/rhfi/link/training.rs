// SPDX-License-Identifier: GPL-2.0

//! What the host contributes to the training of a link.

use crate::{chip::Chip, dc8051::Dc8051};
use kernel::{
    prelude::*,
    time::{delay::udelay, Delta},
};
use rhfi_chip::{
    dc::{
        access, device, fabric, link_mode, local_info, phy, remote_link_mode, reset, tx_settings,
        Setting,
    },
    txe::{credit_mode, ctrl, global_credit, lane_credit, LINK_CREDITS},
    Reg,
};
use rhfi_mgmt::LinkPolicy;
use rhfi_wire::{Speed, Vl, Width};

/// A credit stands for 64 bytes here, and credits come back one at a time.
const ALLOCATION_UNIT: u8 = 3;
const CREDIT_UNIT: u8 = 0;

/// The peer may send eight of the largest management packets before it must wait.
const VL15_CREDITS: u16 = 8 * (2048 + 128) / 64;

const ALL_LANES: u8 = 0b1111;

/// Values of [`Reg::LcbCfgCrcMode`].
const CRC_16_BITS: u64 = 0;
const CRC_14_BITS: u64 = 1;
const CRC_48_BITS: u64 = 2;

/// What has been agreed with the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer {
    pub(super) speed: Speed,
    allocation_unit: u8,
    vl15_credits: u16,
}

/// Tells the 8051 what to offer to a peer.
pub(super) fn offer(chip: &Chip, dc8051: &mut Dc8051, policy: LinkPolicy) -> Result {
    dc8051.update(chip, Setting::TxSettings, |old| {
        tx_settings::SPEEDS.replace(tx_settings::LANES.replace(old, ALL_LANES), policy.speeds)
    })?;
    let credits = fabric::ALLOCATION_UNIT.put(ALLOCATION_UNIT)
        | fabric::Z.mask()
        | fabric::CREDIT_UNIT.put(CREDIT_UNIT)
        | fabric::VL15_CREDITS.put(VL15_CREDITS);
    for (setting, value) in [
        (Setting::LocalPhy, phy::CONTINUOUS_UPDATE.mask()),
        (
            Setting::LocalFabric,
            credits | fabric::CRC_14_BITS.mask() | fabric::CRC_48_BITS.mask(),
        ),
        (Setting::LocalLinkMode, link_mode::WIDTHS.put(policy.widths)),
        (
            Setting::LocalDevice,
            device::ID.put(chip.variant.raw()) | device::REVISION.put(chip.revision),
        ),
    ] {
        dc8051.set(chip, setting, value)?;
    }
    set_credit_steps(chip, Reg::SendCmLocalAuTable, CREDIT_UNIT);
    chip.write(
        Reg::Dc8051CsrAccessSel,
        access::DCC.mask() | access::LCB.mask(),
    );
    Ok(())
}

/// Writes the eight amounts in which credits can be returned: none, one, and six more that double.
fn set_credit_steps(chip: &Chip, table: fn(usize) -> Reg, credit_unit: u8) {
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

/// Reads what the peer offers, and sets the link layer up to match.
pub(super) fn agree(chip: &Chip, dc8051: &mut Dc8051, policy: LinkPolicy) -> Result<Peer> {
    chip.write(Reg::LcbCfgRun, 0);
    chip.write(Reg::LcbCfgTxFifosReset, 1);
    let resets = chip.checked_read(Reg::DccCfgReset)?;
    chip.write_flushed(
        Reg::DccCfgReset,
        resets | reset::LCB.mask() | reset::RX_PIPELINE.mask(),
    );
    udelay(Delta::from_micros(1));
    chip.write(Reg::DccCfgReset, resets);

    let offered = dc8051.get(chip, Setting::RemoteFabric)?;
    let speeds = remote_link_mode::SPEEDS.get(dc8051.get(chip, Setting::RemoteLinkMode)?);
    let crc = match (
        fabric::CRC_14_BITS.get(offered),
        fabric::CRC_48_BITS.get(offered),
    ) {
        (true, _) => CRC_14_BITS,
        (false, true) => CRC_48_BITS,
        (false, false) => CRC_16_BITS,
    };
    chip.write(Reg::LcbCfgCrcMode, crc);
    // The two bits that the short CRC saves carry credits.
    chip.update(Reg::SendCmCtrl, credit_mode::SIDEBAND, crc == CRC_14_BITS);
    set_credit_steps(
        chip,
        Reg::SendCmRemoteAuTable,
        fabric::CREDIT_UNIT.get(offered),
    );
    chip.write(Reg::LcbCfgTxFifosReset, 0);
    chip.write(Reg::Dc8051CsrAccessSel, access::DCC.mask());

    Ok(Peer {
        speed: Speed::fastest(speeds & policy.speeds).ok_or(ENOTCONN)?,
        // The chip cannot count in units of 8 bytes.
        allocation_unit: fabric::ALLOCATION_UNIT.get(offered).max(1),
        vl15_credits: fabric::VL15_CREDITS.get(offered),
    })
}

/// Shares the peer's buffer among the lanes, as an InfiniBand subnet manager does not: half of
/// what management leaves is theirs alone, and the other half is for whichever needs it.
pub(super) fn share_credits(chip: &Chip, peer: &Peer) {
    let shared = LINK_CREDITS.saturating_sub(peer.vl15_credits) / 2;
    let dedicated = shared / Vl::DATA_LANES as u16;
    chip.update(Reg::SendCtrl, ctrl::RESET_CREDITS, true);
    chip.write(
        Reg::SendCmGlobalCredit,
        global_credit::ALLOCATION_UNIT.put(peer.allocation_unit)
            | global_credit::TOTAL.put(LINK_CREDITS)
            | global_credit::SHARED.put(shared),
    );
    for vl in Vl::ALL {
        let limits = match vl {
            Vl::MANAGEMENT => lane_credit::DEDICATED.put(peer.vl15_credits),
            _ => lane_credit::DEDICATED.put(dedicated) | lane_credit::SHARED.put(shared),
        };
        chip.write(Reg::SendCmCreditVl(vl.get().into()), limits);
    }
}

/// The width that the link came up at.
pub(super) fn trained_width(chip: &Chip, dc8051: &mut Dc8051) -> Result<Width> {
    Width::from_raw(link_mode::TX_WIDTH.get(dc8051.get(chip, Setting::LocalLinkMode)?))
        .ok_or(ENOTCONN)
}

/// The lanes that send now, unless one of the directions has none.
pub(super) fn working_width(chip: &Chip, dc8051: &mut Dc8051) -> Result<Option<Width>> {
    let width = |lanes: u8| Width::from_raw((lanes & ALL_LANES).count_ones() as u8);
    let sending = tx_settings::LANES.get(dc8051.get(chip, Setting::TxSettings)?);
    let receiving = local_info::RX_LANES.get(dc8051.get(chip, Setting::LocalInfo)?);
    Ok(width(receiving).and(width(sending)))
}
