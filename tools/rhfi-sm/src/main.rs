// SPDX-License-Identifier: MIT

//! `rhfi-sm`.

mod offline;
mod options;

use anyhow::{bail, Result};
use clap::{CommandFactory, Parser};
use options::{Command, Options};
use rhfi_sm::{Event, Manager, Signals};
use rhfi_umad::{Agents, Device, LocalPort};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};
use std::{
    process::ExitCode,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};
use tracing::{error, info, Level};

/// With `--once`: the sweeps that may be incomplete, and how long a link is waited for.
const ATTEMPTS: u32 = 4;
const LINK_PATIENCE: Duration = Duration::from_secs(15);

/// The errors in a row after which the device is taken to have gone.
const MAX_ERRORS: u32 = 10;

fn manage(options: &Options) -> Result<()> {
    let level = if options.verbose {
        Level::DEBUG
    } else {
        Level::INFO
    };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_max_level(level)
        .init();
    let signals = Signals::default();
    for (signal, flag) in [
        (SIGINT, &signals.stop),
        (SIGTERM, &signals.stop),
        (SIGHUP, &signals.sweep),
    ] {
        flag::register(signal, flag.clone())?;
    }
    let port = match options.guid {
        Some(guid) => LocalPort::with_guid(guid)?,
        None => LocalPort::find(options.device.as_deref(), options.port)?,
    };
    let mut manager = Manager::new(
        Device::open(&port, Agents::Manager)?,
        options.config(),
        signals.clone(),
    )?;
    info!(
        "managing from {} port {}, GUID {:#018x}",
        port.device,
        port.number,
        port.gid.guid.get()
    );

    let (start, mut attempts, mut errors) = (Instant::now(), 0, 0);
    loop {
        let event = match manager.step() {
            Ok(event) => event,
            Err(_) if signals.stop.load(Ordering::Relaxed) && !options.once => return Ok(()),
            Err(error) if options.once || errors == MAX_ERRORS => return Err(error),
            Err(error) => {
                error!("{error:#}");
                errors += 1;
                thread::sleep(Duration::from_millis(100) * errors);
                continue;
            }
        };
        errors = 0;
        attempts += u32::from(options.once && matches!(event, Event::Partial | Event::Failed));
        match event {
            _ if !options.once => {}
            Event::Up => return Ok(()),
            Event::Partial if attempts >= ATTEMPTS => return Ok(()),
            Event::Failed if attempts >= ATTEMPTS => {
                bail!("the subnet is not up after {attempts} sweeps")
            }
            Event::NoLink if start.elapsed() > LINK_PATIENCE => {
                bail!("{} port {} has no link", port.device, port.number)
            }
            Event::Outranked(master) => bail!("{master} has the subnet"),
            _ => {}
        }
    }
}

fn main() -> ExitCode {
    rhfi_manuals::offer(Options::command);
    let options = Options::parse();
    let result = match &options.command {
        Some(Command::Route(offline)) => offline::route(offline, &options.routing),
        None => manage(&options).map(|()| true),
    };
    match result.inspect_err(|error| eprintln!("rhfi-sm: {error:#}")) {
        Ok(true) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
