// SPDX-License-Identifier: GPL-2.0

//! What the host contributes to the training of a link.

use super::credits::{self, CAPACITY};
use crate::{chip::Chip, dc8051::Dc8051};
use kernel::{
    prelude::*,
    time::{delay::udelay, Delta},
};
use rhfi_chip::{
    dc::{
        access, device, fabric, link_mode, local_info, phy, remote_info, remote_link_mode, reset,
        tx_settings, Setting,
    },
    txe::credit_mode,
    Reg,
};
use rhfi_mgmt::{LinkPolicy, Neighbor};
use rhfi_wire::{mad::opa::crc, Guid, Speed, Width};

const ALL_LANES: u8 = 0b1111;
const NODE_TYPE_MASK: u8 = 0b11;
const NODE_TYPE_HFI: u8 = 0;

/// Values of [`Reg::LcbCfgCrcMode`].
const CRC_16_BITS: u64 = 0;
const CRC_14_BITS: u64 = 1;
const CRC_48_BITS: u64 = 2;

/// What has been agreed with the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Peer {
    pub(super) speed: Speed,
    pub(super) crc: u8,
    pub(super) allocation_unit: u8,
    pub(super) vl15_credits: u16,
}

/// Tells the 8051 what to offer to a peer.
pub(super) fn offer(chip: &Chip, dc8051: &mut Dc8051, policy: LinkPolicy) -> Result {
    dc8051.update(chip, Setting::TxSettings, |old| {
        tx_settings::SPEEDS.replace(tx_settings::LANES.replace(old, ALL_LANES), policy.speeds)
    })?;
    let buffer = fabric::ALLOCATION_UNIT.put(CAPACITY.allocation_unit)
        | fabric::Z.mask()
        | fabric::CREDIT_UNIT.put(CAPACITY.credit_unit)
        | fabric::VL15_CREDITS.put(CAPACITY.vl15_credits);
    let crcs = fabric::CRC_14_BITS.put(policy.crcs & crc::BITS_14 != 0)
        | fabric::CRC_48_BITS.put(policy.crcs & crc::BITS_48 != 0);
    for (setting, value) in [
        (Setting::LocalPhy, phy::CONTINUOUS_UPDATE.mask()),
        (Setting::LocalFabric, buffer | crcs),
        (Setting::LocalLinkMode, link_mode::WIDTHS.put(policy.widths)),
        (
            Setting::LocalDevice,
            device::ID.put(chip.variant.raw()) | device::REVISION.put(chip.revision),
        ),
    ] {
        dc8051.set(chip, setting, value)?;
    }
    credits::set_steps(chip, Reg::SendCmLocalAuTable, CAPACITY.credit_unit);
    chip.write(
        Reg::Dc8051CsrAccessSel,
        access::DCC.mask() | access::LCB.mask(),
    );
    Ok(())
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
    let (crc, mode) = if fabric::CRC_14_BITS.get(offered) && policy.crcs & crc::BITS_14 != 0 {
        (crc::BITS_14, CRC_14_BITS)
    } else if fabric::CRC_48_BITS.get(offered) && policy.crcs & crc::BITS_48 != 0 {
        (crc::BITS_48, CRC_48_BITS)
    } else {
        (crc::BITS_16, CRC_16_BITS)
    };
    chip.write(Reg::LcbCfgCrcMode, mode);
    // The two bits that the short CRC saves carry credits.
    chip.update(Reg::SendCmCtrl, credit_mode::SIDEBAND, mode == CRC_14_BITS);
    credits::set_steps(
        chip,
        Reg::SendCmRemoteAuTable,
        fabric::CREDIT_UNIT.get(offered),
    );
    chip.write(Reg::LcbCfgTxFifosReset, 0);
    chip.write(Reg::Dc8051CsrAccessSel, access::DCC.mask());

    Ok(Peer {
        speed: Speed::fastest(speeds & policy.speeds).ok_or(ENOTCONN)?,
        crc,
        // The chip cannot count in units of 8 bytes.
        allocation_unit: fabric::ALLOCATION_UNIT.get(offered).max(1),
        vl15_credits: fabric::VL15_CREDITS.get(offered),
    })
}

/// The other end of a link that has just come up.
pub(super) fn neighbor(chip: &Chip, dc8051: &mut Dc8051) -> Result<Neighbor> {
    let node_type = chip.checked_read(Reg::Dc8051RemoteNodeType)? as u8 & NODE_TYPE_MASK;
    Ok(Neighbor {
        guid: Guid::new(chip.read(Reg::Dc8051RemoteGuid)),
        port: chip.read(Reg::Dc8051RemotePortNo) as u8,
        node_type,
        unauthenticated: chip.read(Reg::Dc8051RemoteFmSecurity) & 1 != 0,
        allows_management: node_type == NODE_TYPE_HFI
            || remote_info::MANAGEMENT_ALLOWED.get(dc8051.get(chip, Setting::RemoteInfo)?),
        normal: false,
    })
}

/// The width that the link came up at.
pub(super) fn trained_width(chip: &Chip, dc8051: &mut Dc8051) -> Result<Width> {
    Width::from_raw(link_mode::TX_WIDTH.get(dc8051.get(chip, Setting::LocalLinkMode)?))
        .ok_or(ENOTCONN)
}

/// The lanes that send and that receive now, unless one of the directions has none.
pub(super) fn working_widths(chip: &Chip, dc8051: &mut Dc8051) -> Result<Option<(Width, Width)>> {
    let width = |lanes: u8| Width::from_raw((lanes & ALL_LANES).count_ones() as u8);
    let sending = tx_settings::LANES.get(dc8051.get(chip, Setting::TxSettings)?);
    let receiving = local_info::RX_LANES.get(dc8051.get(chip, Setting::LocalInfo)?);
    Ok(width(sending).zip(width(receiving)))
}
