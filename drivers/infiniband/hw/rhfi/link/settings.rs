// SPDX-License-Identifier: GPL-2.0

//! The chip's copy of what the SM has set: the LID, the MTUs, the SC-to-VL and VL arbitration
//! tables, and the LED.

use super::freeze::Engines;
use rhfi_chip::{
    dc::{DccCfgLedCntrl, DccCfgPortConfig, DccCfgPortConfig1, DccCfgScVlTable, SC_VL_ENTRY_BITS},
    txe::{
        max_dwords, SendCtrl, SendHighPriorityLimit, SendHighPriorityList, SendLowPriorityList,
        SendSc2Vlt, VlArbEntry, NO_VL,
    },
};
use rhfi_mgmt::Config;
use rhfi_transport::{OpaPortParams, PortParams};
use rhfi_wire::{packet::Headers, Lid, Sc, Vl, DWORD};

/// The entry of `SendSc2Vlt` for `sc`. In the SM's table, VL15 for any SC but SC15 means that the SC
/// has no VL.
pub(crate) fn sc_to_vlt(params: &PortParams, sc: Sc) -> u8 {
    match params.channels.sc_to_vl(sc) {
        Vl::VL15 if sc != Sc::SC15 => NO_VL,
        vl => vl.get(),
    }
}

/// Gives the chip the settings that it acts on.
pub(super) fn program(engines: &Engines, config: &Config, params: &OpaPortParams) {
    let chip = &engines.chip;
    // No 9B packet is for a port whose LID does not fit in one.
    let lid = params.lid.to_9b().map_or(Lid::default(), |_| params.lid);
    chip.write(
        DccCfgPortConfig1,
        DccCfgPortConfig1::TARGET_DLID.put(lid)
            | DccCfgPortConfig1::DLID_MASK.put(!params.path_mask() as u16),
    );
    let mut mtu_cap = 0;
    for vl in Vl::ALL {
        let mtu = params.payload_limit(vl);
        mtu_cap = mtu_cap.max(mtu.raw());
        if let Some((csr, field)) = max_dwords(vl) {
            chip.update(csr, field, Headers::max_packet_len(mtu) / DWORD);
        }
    }
    chip.update(DccCfgPortConfig, DccCfgPortConfig::MTU_CAP, mtu_cap);
    let lit = DccCfgLedCntrl::LED_CNTRL.mask() | DccCfgLedCntrl::SW_BLINK_RATE.mask();
    chip.write(
        DccCfgLedCntrl,
        if config.led {
            lit
        } else {
            DccCfgLedCntrl::ZERO
        },
    );

    // An Omni-Path FM leaves a VL unused by giving it no MTU.
    let in_use = (0..params.operational_vls).filter(|&vl| params.vl_mtu(Vl::new(vl)).is_some());
    let in_use = in_use.fold(0u8, |mask, vl| mask | 1u8.wrapping_shl(vl.into()));
    chip.update(SendCtrl, SendCtrl::UNSUPPORTED_VL, !in_use);
    engines.tx.map_engines(in_use);

    let table: [u8; Sc::COUNT] = core::array::from_fn(|sc| sc_to_vlt(params, Sc::new(sc as u8)));
    chip.write_bytes(SendSc2Vlt, &table);
    for (index, vls) in config.neighbor_lanes.chunks(Sc::COUNT / 2).enumerate() {
        chip.write(
            DccCfgScVlTable(index),
            vls.iter().rfold(0, |table, vl| {
                table << SC_VL_ENTRY_BITS | u64::from(vl.get())
            }),
        );
    }

    let vl_arb = &config.arbitration;
    chip.write(SendHighPriorityLimit, vl_arb.high_limit.into());
    for (list, entries) in [
        (SendLowPriorityList as fn(_) -> _, &vl_arb.low),
        (SendHighPriorityList, &vl_arb.high),
    ] {
        for (index, entry) in entries.iter().enumerate() {
            chip.write(
                list(index),
                VlArbEntry::VL.put(entry.vl) | VlArbEntry::WEIGHT.put(entry.weight),
            );
        }
    }
}
