// SPDX-License-Identifier: MIT

//! `scripts/lab run`, from inside the sandbox. The sandbox ends every process when this one ends.

mod console;
mod guest;
mod options;
mod shell;

use anyhow::{ensure, Context, Result};
use clap::Parser;
use guest::Guest;
use options::{word, Driver, Manager, Options};
use rhfi_lab::{exec, finish, LAB_FAILED, RUN_DIR};
use std::{
    fs,
    io::{self, BufRead, BufReader},
    process::{Child, Command, ExitCode, Stdio},
    thread,
};

/// The names of each guest's adapters in the fabric.
fn adapters(guests: usize) -> Vec<Vec<String>> {
    match guests {
        1 => vec![vec!["hfi1_0".into(), "hfi1_1".into()]],
        _ => (0..guests)
            .map(|index| vec![format!("guest{index}")])
            .collect(),
    }
}

fn start_fabric(options: &Options, adapters: &[Vec<String>]) -> Result<Child> {
    fs::create_dir_all(RUN_DIR)?;
    let mut command = Command::new("rhfi-fabric");
    command.args([
        "serve",
        RUN_DIR,
        "--clock-scale",
        &options.clock_scale.to_string(),
    ]);
    command.args(["--log", if options.verbose { "debug" } else { "warn" }]);
    if let Some(file) = &options.capture {
        command.arg("--capture").arg(file);
    }
    for (name, variant) in adapters
        .iter()
        .flatten()
        .zip(["discrete", "integrated"].iter().cycle())
    {
        command.arg(format!("--adapter={name}={variant}"));
    }
    let mut fabric = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start rhfi-fabric")?;
    let ready = fabric
        .stdout
        .take()
        .and_then(|output| BufReader::new(output).lines().next());
    ensure!(matches!(ready, Some(Ok(_))), "rhfi-fabric did not start");
    Ok(fabric)
}

/// Boots the guests, loads their drivers and brings the ports up.
fn prepare(
    options: &Options,
    guests: &[Guest],
    drivers: &[Driver],
    manager: Manager,
) -> Result<()> {
    thread::scope(|scope| {
        let load = |(guest, &driver): (&Guest, &Driver)| {
            guest.connect()?;
            let args = [word(driver), word(options.dimlib)];
            guest.set_up(
                "driver",
                args.iter()
                    .map(String::as_str)
                    .chain(options.params.split_whitespace()),
            )?;
            match guests.len() {
                1 => Ok(()),
                count => guest.set_up("ethernet", [count.to_string()]),
            }
        };
        let threads: Vec<_> = guests
            .iter()
            .zip(drivers)
            .map(|it| scope.spawn(move || load(it)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().expect("set-up does not panic"))
    })?;

    // Each cable is a subnet of its own, and has a link only with a driver at both ends.
    let cables = guests.chunks(2).zip(drivers.chunks(2));
    let cabled = |ends: &[Guest]| ends.len() == 2 || guests.len() == 1;
    let links: Vec<_> = cables
        .filter(|(ends, drivers)| cabled(ends) && !drivers.contains(&Driver::None))
        .collect();
    let mut ends = links.iter().flat_map(|(ends, _)| *ends);
    ends.clone()
        .try_for_each(|guest| guest.set_up("wait", ["INIT"]))?;
    if manager != Manager::None {
        links
            .iter()
            .try_for_each(|(ends, _)| ends[0].set_up("manager", [word(manager)]))?;
        ends.try_for_each(|guest| guest.set_up("wait", ["ACTIVE"]))?;
    }
    Ok(())
}

fn run(options: &Options) -> Result<u8> {
    let (drivers, manager) = (options.drivers()?, options.manager()?);
    let adapters = adapters(drivers.len());
    let mut fabric = start_fabric(options, &adapters)?;
    let start = |(index, adapters): (usize, &Vec<String>)| Guest::start(options, index, adapters);
    let guests = adapters
        .iter()
        .enumerate()
        .map(start)
        .collect::<Result<Vec<_>>>()?;

    let status =
        prepare(options, &guests, &drivers, manager).and_then(|()| match &options.command[..] {
            [] => shell::run(&guests[0].socket()),
            command => {
                let job = exec::Job::new(command)?;
                exec::run(
                    &guests[0].socket(),
                    &job,
                    io::stdin(),
                    io::stdout(),
                    io::stderr(),
                )
            }
        });

    let reports: Vec<_> = guests.into_iter().map(Guest::stop).collect();
    ensure!(fabric.try_wait()?.is_none(), "the emulator has crashed");
    ensure!(
        !reports.iter().any(|report| report.sick),
        "a guest's kernel reported a fault"
    );
    if status.is_err() {
        reports
            .iter()
            .flat_map(|report| &report.tail)
            .for_each(|line| eprintln!("{line}"));
    }
    status
}

fn main() -> ExitCode {
    finish("lab", LAB_FAILED, run(&Options::parse()))
}
