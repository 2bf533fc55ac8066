// SPDX-License-Identifier: GPL-2.0

//! The chip's copy of what managers have set: the address, the lanes and their turns, and the LED.

use crate::chip::Chip;
use rhfi_chip::{
    dc::{led, port_config, port_lid},
    txe::{arbitration, ctrl, NO_LANE},
    Reg,
};
use rhfi_mgmt::Config;
use rhfi_transport::Endpoint;
use rhfi_wire::{Sc, Vl};

/// Gives the chip the settings that it acts on.
pub(crate) fn program(chip: &Chip, config: &Config, endpoint: &Endpoint) {
    chip.write(
        Reg::DccCfgPortConfig1,
        port_lid::LID.put(endpoint.lid) | port_lid::MASK.put(!endpoint.path_mask() as u16),
    );
    chip.update(
        Reg::DccCfgPortConfig,
        port_config::MTU,
        Config::MAX_MTU.raw(),
    );
    chip.write(
        Reg::DccCfgLedCntrl,
        if config.led {
            led::MANUAL.mask() | led::BRIGHTNESS.mask()
        } else {
            0
        },
    );

    let unsupported = u8::MAX.checked_shl(endpoint.operational_vls.into());
    chip.update(
        Reg::SendCtrl,
        ctrl::UNSUPPORTED_VLS,
        unsupported.unwrap_or(0),
    );

    let sending: [u8; Sc::COUNT] = core::array::from_fn(|sc| {
        let sc = Sc::new(sc as u8);
        match endpoint.channels.lane(sc) {
            Vl::MANAGEMENT if sc != Sc::MANAGEMENT => NO_LANE,
            vl => vl.get(),
        }
    });
    chip.write_bytes(Reg::SendSc2Vlt, &sending);
    for (index, lanes) in config.neighbor_lanes.chunks(Sc::COUNT / 2).enumerate() {
        chip.write(
            Reg::DccCfgScVlTable(index),
            lanes
                .iter()
                .rfold(0, |table, vl| table << 4 | u64::from(vl.get())),
        );
    }

    let tables = &config.arbitration;
    chip.write(Reg::SendHighPriorityLimit, tables.high_limit.into());
    for (list, entries) in [
        (Reg::SendLowPriorityList as fn(_) -> _, &tables.low),
        (Reg::SendHighPriorityList, &tables.high),
    ] {
        for (index, entry) in entries.iter().enumerate() {
            chip.write(
                list(index),
                arbitration::VL.put(entry.vl) | arbitration::WEIGHT.put(entry.weight),
            );
        }
    }
}
