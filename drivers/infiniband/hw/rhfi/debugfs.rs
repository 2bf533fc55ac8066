// SPDX-License-Identifier: GPL-2.0

//! The files in debugfs. Those that hfi1 has too are in its places and formats.

mod engines;
mod qp_stats;

use crate::{
    fault::{Direction, Faults},
    hw::{thermal, Chip},
    link::Port,
    qpn::QpIndex,
    rx::{CqProfile, Moderator, Rx},
    stats::{OpcodeStats, Stats},
    tx::{Tx, SDMA_ENGINES, SEND_CONTEXTS},
    user::UserContexts,
    verbs::DataPath,
};
use core::fmt::{self, Formatter};
use kernel::{
    device::{Bound, Device},
    prelude::*,
    str::{kstrtobool_bytes, parse_int::ParseInt, BStr, CString},
    sync::Arc,
};
use kernel_ext::debugfs::{FaultDir, File, Layout, Listing, Tree};
use rhfi_chip::{asic::AsicStsTherm, rxe::RcvHdrOvflCnt};

pub(crate) const ROOT: &CStr = c"hfi1";

/// The parts of a device that its files show and change.
pub(crate) struct Parts {
    pub(crate) chip: Arc<Chip>,
    pub(crate) port: Arc<Port<DataPath>>,
    pub(crate) stats: Arc<Stats>,
    pub(crate) faults: Arc<Faults>,
    pub(crate) path: Arc<DataPath>,
    pub(crate) tx: Arc<Tx>,
    pub(crate) rx: Arc<Rx>,
    pub(crate) moderator: Arc<Moderator>,
    pub(crate) users: Arc<UserContexts>,
}

const fn read_only(
    name: &'static CStr,
    show: fn(&Parts, &mut Formatter<'_>) -> fmt::Result,
) -> File<Parts> {
    File {
        name,
        show,
        store: None,
    }
}

static LISTINGS: [Listing<Parts>; 4] = [
    Listing {
        name: c"qp_stats",
        rows: |_| QpIndex::COUNT as usize,
        show: qp_stats::show,
    },
    Listing {
        name: c"sdes",
        rows: |_| SDMA_ENGINES,
        show: engines::sde,
    },
    Listing {
        name: c"pios",
        rows: |_| SEND_CONTEXTS,
        show: engines::pio,
    },
    Listing {
        name: c"rcds",
        rows: |parts| parts.rx.contexts().len(),
        show: engines::rcd,
    },
];

static FILES: [File<Parts>; 9] = [
    read_only(c"board", board),
    read_only(c"user_contexts", user_contexts),
    read_only(c"ctx_stats", engines::ctx_stats),
    read_only(c"opcode_stats", |parts, f| {
        opcode_stats(&parts.stats.rx_opcodes, f)
    }),
    read_only(c"tx_opcode_stats", |parts, f| {
        opcode_stats(&parts.stats.tx_opcodes, f)
    }),
    read_only(c"cq_moderation", cq_moderation),
    read_only(c"cq_profiles", cq_profiles),
    read_only(c"context_moderation", context_moderation),
    File {
        name: c"fixed_moderation",
        show: |parts, f| match parts.moderator.fixed() {
            Some(profile) => writeln!(f, "{} {}", profile.cq_count, profile.cq_period),
            None => writeln!(f, "off"),
        },
        store: Some(set_fixed_moderation),
    },
];

/// A file for a field of the fault settings, with the functions that show and parse it.
macro_rules! setting {
    ($name:literal, $($field:ident).+, $show:expr, $parse:expr) => {
        File {
            name: $name,
            show: |parts, f| writeln!(f, "{}", $show(parts.faults.settings().$($field).+)),
            store: Some(|parts, text| {
                $parse(text).map(|value| parts.faults.configure(|settings| settings.$($field).+ = value))
            }),
        }
    };
}

static FAULT_FILES: [File<Parts>; 8] = [
    read_only(c"fault_stats", fault_stats),
    setting!(c"enable", enabled, yes_or_no, parse_bool),
    setting!(c"suppress_err", suppress_errors, yes_or_no, parse_bool),
    setting!(c"opcode_mode", by_opcode, yes_or_no, parse_bool),
    setting!(c"skip_pkts", skip_packets, u64::from, parse_number),
    setting!(c"skip_usec", skip_micros, u64::from, parse_number),
    setting!(c"direction", directions, u8::from, parse_directions),
    File {
        name: c"opcodes",
        show: |parts, f| writeln!(f, "{}", parts.faults.settings().opcodes),
        store: Some(edit_opcodes),
    },
];

/// The files of the kernel's fault-injection framework, for a kernel that lacks it.
static POLICY_FILES: [File<Parts>; 8] = [
    setting!(c"probability", policy.probability, u64::from, parse_number),
    setting!(c"interval", policy.interval, u64::from, parse_number),
    setting!(c"times", policy.times, i32::from, parse_atomic),
    setting!(c"space", policy.space, i32::from, parse_atomic),
    setting!(c"task-filter", policy.task_filter, yes_or_no, parse_bool),
    setting!(c"verbose", policy.verbose, u64::from, parse_number),
    setting!(
        c"verbose_ratelimit_interval_ms",
        policy.verbose_ratelimit_interval_ms,
        u32::from,
        parse_number
    ),
    setting!(
        c"verbose_ratelimit_burst",
        policy.verbose_ratelimit_burst,
        u32::from,
        parse_number
    ),
];

/// Makes the directory of the IB device `name`, and a link to it that is named by its unit number,
/// which is what follows `prefix`.
pub(crate) fn create(
    device: &Device<Bound>,
    name: &CStr,
    prefix: &str,
    parts: Parts,
) -> Result<Tree<Parts>> {
    let unit = CString::try_from_fmt(fmt!("{}", name.to_str()?.trim_start_matches(prefix)))?;
    let layout = Layout {
        parent: ROOT,
        name,
        alias: &unit,
        files: &FILES,
        fault: Some(FaultDir {
            name: c"fault",
            attr: |parts| &parts.faults.attr,
            substitutes: &POLICY_FILES,
            files: &FAULT_FILES,
        }),
    };
    let parts = Arc::new(parts, GFP_KERNEL)?;
    Tree::with_listings::<crate::LocalModule>(device, &layout, &LISTINGS, parts)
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

/// Reads an `atomic_t`. Scripts also write -1 as `printf %#x -1` gives it, in 64 bits.
fn parse_atomic(text: &str) -> Result<i32> {
    parse_number(text).or_else(|_| Ok(i32::try_from(parse_number::<u64>(text)? as i64)?))
}

fn parse_directions(text: &str) -> Result<u8> {
    Some(parse_number(text)?)
        .filter(|&directions| directions <= Direction::BOTH)
        .ok_or(EINVAL)
}

fn edit_opcodes(parts: &Parts, list: &str) -> Result {
    let edited = parts.faults.configure(|settings| {
        settings
            .opcodes
            .edited(list)
            .map(|set| settings.opcodes = set)
    });
    edited.map_err(|error| {
        dev_notice!(
            parts.chip.device(),
            "fault/opcodes: {:?} is not an opcode from 0 to 255 or a range of them\n",
            error.0
        );
        EINVAL
    })
}

fn board(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    let chip = &parts.chip;
    writeln!(
        f,
        "hfi {} of a {:?} ASIC",
        u8::from(chip.is_hfi1),
        chip.variant
    )?;
    if let Some(status) = thermal::status(chip) {
        let degrees = |field: rhfi_chip::Field<u16, _>| field.get(status) / 4;
        let (now, critical) = (
            degrees(AsicStsTherm::CURR_TEMP),
            degrees(AsicStsTherm::CRIT_TEMP),
        );
        writeln!(f, "temperature {now} C, critical at {critical} C")?;
    }
    parts.port.query(|port| write!(f, "{}", port.media()))
}

fn opcode_stats(opcodes: &OpcodeStats, f: &mut Formatter<'_>) -> fmt::Result {
    for (opcode, row) in opcodes
        .rows()
        .enumerate()
        .filter(|(_, row)| row.packets.get() != 0)
    {
        writeln!(f, "{opcode:02x} {}/{}", row.packets.get(), row.bytes.get())?;
    }
    Ok(())
}

fn fault_stats(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    for (opcode, (rx, tx)) in parts
        .stats
        .rx_opcodes
        .rows()
        .zip(parts.stats.tx_opcodes.rows())
        .enumerate()
    {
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

fn cq_moderation(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "cq vector count usec changes")?;
    parts.moderator.try_for_each_cq(|entry| {
        let (cq, profile) = (&entry.cq, entry.profiles.current());
        writeln!(
            f,
            "{} {} {} {} {}",
            cq.cqn,
            cq.comp_vector,
            profile.cq_count,
            profile.cq_period,
            entry.profiles.changes()
        )
    })
}

fn cq_profiles(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "cq context profile completions events per_event msec")?;
    parts.moderator.try_for_each_cq(|entry| {
        let profile = entry.profiles.current();
        match entry.context {
            Some(context) => write!(f, "{} {context}", entry.cq.cqn)?,
            None => write!(f, "{} -", entry.cq.cqn)?,
        }
        writeln!(
            f,
            " {}/{} {} {}",
            profile.cq_count, profile.cq_period, *entry.cq.counts, entry.profiles
        )
    })
}

fn set_fixed_moderation(parts: &Parts, text: &str) -> Result {
    let fixed = match text.split_once(char::is_whitespace) {
        Some((count, period)) => Some(CqProfile {
            cq_count: parse_number(count)?,
            cq_period: parse_number(period.trim_start())?,
        }),
        None if text == "off" => None,
        None => return Err(EINVAL),
    };
    parts.moderator.set_fixed(fixed);
    Ok(())
}

fn context_moderation(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "context packets nsec")?;
    parts.rx.contexts().iter().try_for_each(|context| {
        let moderation = context.moderation();
        writeln!(
            f,
            "{} {} {}",
            context.number,
            moderation.packets,
            moderation.nanos()
        )
    })
}

fn user_contexts(parts: &Parts, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(
        f,
        "context send_context credits tids overflows uid job_key processes"
    )?;
    for (share, job) in parts.users.snapshot() {
        let overflows = parts.chip.read_counter(RcvHdrOvflCnt(share.rcv_context));
        write!(
            f,
            "{} {} {} {} {}",
            share.rcv_context,
            share.send_context,
            share.blocks.len(),
            share.expected.len(),
            overflows.unwrap_or(0)
        )?;
        match job {
            Some((owner, count)) => {
                writeln!(f, " {} {:#06x} {count}", owner.uid, owner.job_key().get())
            }
            None => writeln!(f, " - - 0"),
        }?;
    }
    Ok(())
}
