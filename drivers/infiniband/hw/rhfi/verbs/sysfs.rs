// SPDX-License-Identifier: GPL-2.0

//! The device's and the port's files in sysfs, with the names and formats of hfi1's sysfs.c.

use super::device::IbDevice;
use crate::{hw::thermal, link::sc_to_vlt};
use core::fmt::Write;
use kernel::prelude::*;
use rdma::PortTable;
use rhfi_chip::{asic::AsicStsTherm, cce::CceRevision};
use rhfi_transport::OpaPortParams;
use rhfi_wire::{Sc, Vl};

/// What hfi1 shows for a board that has no description in an EFI variable.
const BOARD_ID: &str = "Cornelis Omni-Path Host Fabric Interface Adapter 100 Series";
/// The version of the register interface: hfi1's `HFI1_CHIP_VERS_MAJ` and `HFI1_CHIP_VERS_MIN`.
const CHIP_ABI: &str = "3.0";
/// The VLs that a VL's four bits can name.
const VL_CODES: u8 = 16;

type Show = fn(&IbDevice, &mut dyn Write) -> Result;
type Lookup = fn(&OpaPortParams, u8) -> Option<u64>;

/// Makes two lists in the same order: what ib_core is told of, and the functions behind that.
macro_rules! listed {
    ($keys:ident: $key_type:ty, $functions:ident: $type:ty; $($key:expr => $function:expr,)*) => {
        pub(super) const $keys: &[$key_type] = &[$($key),*];
        const $functions: &[$type] = &[$($function),*];
    };
}

listed! {
    DEVICE_ATTRS: &CStr, SHOWS: Show;
    c"board_id" => |_, out| Ok(writeln!(out, "{BOARD_ID}")?),
    c"boardversion" => boardversion,
    c"hw_rev" => hw_rev,
    c"nctxts" => |device, out| Ok(writeln!(out, "{}", device.path.stats.user_contexts.get())?),
    c"nfreectxts" => nfreectxts,
    c"serial" => serial,
    c"tempsense" => tempsense,
}

listed! {
    PORT_TABLES: PortTable, LOOKUPS: Lookup;
    PortTable { name: c"sl2sc", len: Sc::COUNT as u8 } => sl2sc,
    PortTable { name: c"sc2vl", len: Sc::COUNT as u8 } => sc2vl,
    PortTable { name: c"vl2mtu", len: VL_CODES } => vl2mtu,
}

pub(super) fn show_device_attr(device: &IbDevice, index: usize, out: &mut dyn Write) -> Result {
    SHOWS.get(index).ok_or(EINVAL)?(device, out)
}

pub(super) fn query_port_table(params: &OpaPortParams, table: usize, index: u8) -> Option<u64> {
    LOOKUPS.get(table)?(params, index)
}

fn boardversion(device: &IbDevice, out: &mut dyn Write) -> Result {
    let [major, minor, sw] = [CceRevision::MAJOR, CceRevision::MINOR, CceRevision::SW]
        .map(|field| field.get(device.chip.revision));
    Ok(writeln!(
        out,
        "ChipABI {CHIP_ABI}, ChipRev {major}.{minor}, SW Compat {sw}"
    )?)
}

fn hw_rev(device: &IbDevice, out: &mut dyn Write) -> Result {
    Ok(writeln!(
        out,
        "{:x}",
        CceRevision::MINOR.get(device.chip.revision)
    )?)
}

fn nfreectxts(device: &IbDevice, out: &mut dyn Write) -> Result {
    let stats = &device.path.stats;
    let free = stats
        .user_contexts
        .get()
        .saturating_sub(stats.open_contexts.get());
    Ok(writeln!(out, "{free}")?)
}

/// The serial number is bits 38:35 and 23:0 of the GUID: hfi1 `hfi1_init_dd`.
fn serial(device: &IbDevice, out: &mut dyn Write) -> Result {
    let guid = device.port.query(|port| port.node().guid.get());
    Ok(writeln!(
        out,
        "0x0{:x}{:06x}",
        guid >> 35 & 0xf,
        guid & 0xff_ffff
    )?)
}

/// The temperature and its low, high and critical limits, and then 1, 2 and 4 for each limit that
/// has been passed.
fn tempsense(device: &IbDevice, out: &mut dyn Write) -> Result {
    use AsicStsTherm as Therm;

    let status = thermal::status(&device.chip).ok_or(EIO)?;
    for field in [
        Therm::CURR_TEMP,
        Therm::LO_TEMP,
        Therm::HI_TEMP,
        Therm::CRIT_TEMP,
    ] {
        let quarters = field.get(status);
        write!(
            out,
            "{}.{:02} ",
            quarters / 4,
            (quarters % 4).wrapping_mul(25)
        )?;
    }
    let [low, high, critical] = [(Therm::LOW, 1), (Therm::HIGH, 2), (Therm::CRITICAL, 4)]
        .map(|(field, code)| if field.get(status) { code } else { 0 });
    Ok(writeln!(out, "{low} {high} {critical}")?)
}

fn sl2sc(params: &OpaPortParams, sl: u8) -> Option<u64> {
    let sc = params.channels.of_level.get(usize::from(sl))?;
    Some(sc.get().into())
}

fn sc2vl(params: &OpaPortParams, sc: u8) -> Option<u64> {
    Some(sc_to_vlt(params, Sc::new(sc)).into())
}

fn vl2mtu(params: &OpaPortParams, vl: u8) -> Option<u64> {
    Some(
        params
            .opa_vl_mtu(Vl::new(vl))
            .map_or(0, |mtu| mtu.bytes() as u64),
    )
}
