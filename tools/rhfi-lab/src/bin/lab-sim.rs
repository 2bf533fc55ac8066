// SPDX-License-Identifier: MIT

//! `scripts/lab sim`, from inside the sandbox. The sandbox ends every process when this one ends.

use anyhow::{ensure, Context, Result};
use clap::Parser;
use rhfi_lab::{exec::exit_status, fabric, finish, sim::Options, LAB_FAILED};
use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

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
