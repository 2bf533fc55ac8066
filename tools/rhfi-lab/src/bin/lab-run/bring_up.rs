// SPDX-License-Identifier: MIT

//! Takes guests from their boot to working ports.

use crate::{
    gdb,
    guest::Guest,
    options::{word, Driver, Options, Sm},
    plan::{self, GuestPlan, Plan},
    qemu::SCRIPTS,
};
use anyhow::Result;
use rhfi_fabric::control::{Plug, Request};
use rhfi_lab::{fabric, run_file, socket, CONTROL};
use std::{fs, sync::mpsc, thread};

const NO_ARGS: [&str; 0] = [];

/// Says what the lab is doing, for `scripts/lab start` and `list`.
fn publish_state(state: &str) -> Result<()> {
    Ok(fs::write(run_file("state"), format!("{state}\n"))?)
}

/// Runs `work` for all guests at once.
fn for_each(
    guests: &[Guest],
    plan: &Plan,
    work: impl Fn(&Guest, &GuestPlan) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = (guests.iter().zip(&plan.guests))
            .map(|(guest, planned)| scope.spawn(|| work(guest, planned)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("set-up does not panic"))
    })
}

/// Pulls or plugs the cables of the adapters that the C driver has.
///
/// That driver starts its link before it registers with ib_core, and oopses if the link comes up in
/// between. So its cables are out while it loads.
fn plug_c_driver(plan: &Plan, state: Plug) -> Result<()> {
    for (guest, device) in plan.subnets.iter().flatten() {
        if plan.guests[*guest].driver == Driver::C {
            let port = plan::adapter_name(plan.guests.len(), *guest, device);
            fabric::ask(&socket(CONTROL), &Request::Link { port, state })?;
        }
    }
    Ok(())
}

fn load_drivers(options: &Options, guests: &[Guest], plan: &Plan) -> Result<()> {
    let (attached, debuggers) = mpsc::channel();
    if options.gdb {
        (guests.iter()).try_for_each(|guest| gdb::listen(guest.index, attached.clone()))?;
    }
    for_each(guests, plan, |guest, planned| {
        guest.connect()?;
        if guests.len() > 1 {
            guest.set_up("ethernet", [guests.len().to_string()])?;
        }
        if options.psm {
            guest.set_up("psm", NO_ARGS)?;
        }
        if options.gdb {
            guest.set_up("hold", NO_ARGS)?;
        }
        let args = [word(planned.driver), word(options.dimlib)];
        let params = options.params.split_whitespace();
        guest.set_up("driver", args.iter().map(String::as_str).chain(params))?;
        if options.gdb {
            gdb::write_script(guest)?;
        }
        Ok(())
    })?;
    if options.gdb {
        publish_state("waiting for gdb")?;
        debuggers.recv()?;
    }
    for_each(guests, plan, |guest, planned| {
        if options.gdb {
            guest.set_up("probe", [word(planned.driver)])?;
        }
        if !planned.descriptions.is_empty() && planned.driver != Driver::None {
            guest.set_up("describe", &planned.descriptions)?;
        }
        Ok(())
    })
}

/// Boots the guests, loads their drivers and brings the ports up.
pub(crate) fn run(options: &Options, guests: &[Guest], plan: &Plan) -> Result<()> {
    plug_c_driver(plan, Plug::Down)?;
    load_drivers(options, guests, plan)?;
    plug_c_driver(plan, Plug::Up)?;

    let wait = |state: &str| {
        let mut ports = plan.subnets.iter().flatten();
        ports.try_for_each(|(guest, device)| guests[*guest].set_up("wait", [device, state]))
    };
    wait("INIT")?;
    if plan.sm != Sm::None {
        let partitions = options.psm.then(|| format!("{SCRIPTS}/partitions.conf"));
        for (guest, device) in plan.subnets.iter().filter_map(|ports| ports.first()) {
            let args = [word(plan.sm), device.clone()];
            guests[*guest].set_up("sm", args.iter().chain(&partitions))?;
        }
        wait("ACTIVE")?;
    }
    if options.ipoib {
        for_each(guests, plan, |guest, _| {
            guest.set_up("ipoib", [guests.len().to_string()])
        })?;
    }
    publish_state("running")
}
