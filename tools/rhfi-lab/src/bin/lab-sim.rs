// SPDX-License-Identifier: MIT

//! `scripts/lab sim`, from inside the sandbox. The sandbox ends every process when this one ends.

use anyhow::{ensure, Context, Result};
use clap::Parser;
use rhfi_lab::{exec::exit_status, fabric, finish, LAB_FAILED};
use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode},
};

/// Run a command beside an emulated fabric, with no guest
///
/// `ibsim-run TOOL` attaches a tool to the first node, or to the one that SIM_HOST names. No subnet
/// manager runs until you start one.
#[derive(Parser)]
#[command(name = "scripts/lab sim", bin_name = "scripts/lab sim")]
struct Options {
    /// An ibsim net file or ibnetdiscover dump
    #[arg(long, value_name = "FILE")]
    topology: PathBuf,
    /// Show the emulator's whole log on stderr
    #[arg(long, short)]
    verbose: bool,
    /// The program and its arguments [default: a shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn run(options: &Options) -> Result<u8> {
    let mut fabric = fabric::start(options.verbose, |command| {
        command
            .arg("--topology")
            .arg(&options.topology)
            .arg("--ibsim")
            .args(env::var_os("IBSIM_SOCKNAME"));
        // Ctrl-C in the shell is not meant for it.
        command.process_group(0);
    })?;
    let program = options.command.first().cloned().unwrap_or("bash".into());
    let status = Command::new(&program)
        .args(options.command.iter().skip(1))
        .status();
    ensure!(fabric.try_wait()?.is_none(), "the emulator has crashed");
    status
        .map(exit_status)
        .with_context(|| format!("cannot run {program:?}"))
}

fn main() -> ExitCode {
    finish("lab", LAB_FAILED, run(&Options::parse()))
}
