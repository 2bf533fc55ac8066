// SPDX-License-Identifier: GPL-2.0

//! The files in debugfs. Those that the C driver has too are in its places and formats.

use crate::{counters::Opcodes, device::Hfi, driver::DEVICE_PREFIX, fault::Direction};
use core::fmt::{self, Formatter};
use kernel::{
    prelude::*,
    str::{kstrtobool_bytes, parse_int::ParseInt, BStr, CString},
    sync::Arc,
};
use kernel_ext::debugfs::{File, Tree};

pub(crate) const ROOT: &CStr = c"hfi1";

const fn read_only(
    name: &'static CStr,
    show: fn(&Hfi, &mut Formatter<'_>) -> fmt::Result,
) -> File<Hfi> {
    File {
        name,
        show,
        store: None,
    }
}

static FILES: [File<Hfi>; 5] = [
    read_only(c"opcode_stats", |hfi, f| opcode_stats(&hfi.received, f)),
    read_only(c"tx_opcode_stats", |hfi, f| opcode_stats(&hfi.sent, f)),
    read_only(c"cq_moderation", cq_moderation),
    read_only(c"context_moderation", context_moderation),
    File {
        name: c"fixed_moderation",
        show: |hfi, f| match hfi.moderator.fixed() {
            Some((count, micros)) => writeln!(f, "{count} {micros}"),
            None => writeln!(f, "off"),
        },
        store: Some(fix_moderation),
    },
];

/// A file for a field of the fault settings, with the functions that show and parse it.
macro_rules! setting {
    ($name:literal, $field:ident, $show:expr, $parse:expr) => {
        File {
            name: $name,
            show: |hfi, f| writeln!(f, "{}", $show(hfi.faults.settings().$field)),
            store: Some(|hfi, text| {
                $parse(text).map(|value| hfi.faults.configure(|settings| settings.$field = value))
            }),
        }
    };
}

static FAULT_FILES: [File<Hfi>; 8] = [
    read_only(c"fault_stats", fault_stats),
    setting!(c"enable", enabled, yes_or_no, parse_bool),
    setting!(c"suppress_err", suppress_errors, yes_or_no, parse_bool),
    setting!(c"opcode_mode", by_opcode, yes_or_no, parse_bool),
    setting!(c"skip_pkts", skip_packets, u64::from, parse_number),
    setting!(c"skip_usec", skip_micros, u64::from, parse_number),
    setting!(c"direction", directions, u8::from, parse_directions),
    File {
        name: c"opcodes",
        show: |hfi, f| writeln!(f, "{}", hfi.faults.settings().opcodes),
        store: Some(edit_opcodes),
    },
];

/// Makes the directory of the device `name`, and a link to it that is named by its number.
pub(crate) fn create(hfi: &Arc<Hfi>, name: &CStr) -> Result<Tree<Hfi>> {
    let number =
        CString::try_from_fmt(fmt!("{}", name.to_str()?.trim_start_matches(DEVICE_PREFIX)))?;
    let mut tree = Tree::new::<crate::LocalModule>(ROOT, name, &number, hfi.clone(), &FILES)?;
    tree.fault_dir(c"fault", |hfi| &hfi.faults.attr, &FAULT_FILES)?;
    Ok(tree)
}

fn yes_or_no(value: bool) -> char {
    if value {
        'Y'
    } else {
        'N'
    }
}

fn parse_bool(text: &str) -> Result<bool> {
    kstrtobool_bytes(text.as_bytes())
}

fn parse_number<T: ParseInt>(text: &str) -> Result<T> {
    T::from_str(BStr::from_bytes(text.as_bytes()))
}

fn parse_directions(text: &str) -> Result<u8> {
    Some(parse_number(text)?)
        .filter(|&directions| directions <= Direction::BOTH)
        .ok_or(EINVAL)
}

fn edit_opcodes(hfi: &Hfi, list: &str) -> Result {
    let edited = hfi.faults.configure(|settings| {
        settings
            .opcodes
            .edited(list)
            .map(|set| settings.opcodes = set)
    });
    edited.map_err(|error| {
        dev_notice!(
            hfi.chip.device(),
            "fault/opcodes: {:?} is not an opcode from 0 to 255 or a range of them\n",
            error.0
        );
        EINVAL
    })
}

fn opcode_stats(opcodes: &Opcodes, f: &mut Formatter<'_>) -> fmt::Result {
    for (opcode, row) in opcodes
        .rows()
        .enumerate()
        .filter(|(_, row)| row.packets.get() != 0)
    {
        writeln!(f, "{opcode:02x} {}/{}", row.packets.get(), row.bytes.get())?;
    }
    Ok(())
}

fn fault_stats(hfi: &Hfi, f: &mut Formatter<'_>) -> fmt::Result {
    for (opcode, (rx, tx)) in hfi.received.rows().zip(hfi.sent.rows()).enumerate() {
        let (rx_faults, tx_faults) = (rx.faults.get(), tx.faults.get());
        if rx_faults != 0 || tx_faults != 0 {
            let packets = rx.packets.get().wrapping_add(tx.packets.get());
            let bytes = rx.bytes.get().wrapping_add(tx.bytes.get());
            writeln!(
                f,
                "{opcode:02x} {packets}/{bytes} (faults rx:{rx_faults} faults: tx:{tx_faults})"
            )?;
        }
    }
    Ok(())
}

fn cq_moderation(hfi: &Hfi, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "cq vector count usec changes")?;
    hfi.moderator.try_for_each(|cq| {
        writeln!(
            f,
            "{} {} {} {} {}",
            cq.id.0, cq.vector, cq.count, cq.micros, cq.changes
        )
    })
}

fn fix_moderation(hfi: &Hfi, text: &str) -> Result {
    let fixed = match text.split_once(char::is_whitespace) {
        Some((count, micros)) => Some((parse_number(count)?, parse_number(micros.trim_start())?)),
        None if text == "off" => None,
        None => return Err(EINVAL),
    };
    hfi.moderator.fix(hfi, fixed);
    Ok(())
}

fn context_moderation(hfi: &Hfi, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "context packets nsec")?;
    hfi.receivers.iter().try_for_each(|receiver| {
        let moderation = receiver.moderation();
        writeln!(
            f,
            "{} {} {}",
            receiver.number,
            moderation.packets,
            moderation.nanos()
        )
    })
}
