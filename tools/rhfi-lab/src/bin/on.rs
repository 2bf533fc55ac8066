// SPDX-License-Identifier: MIT

//! Runs a command in another guest.

use anyhow::{ensure, Result};
use clap::Parser;
use rhfi_lab::{exec, finish, guest_name, socket, LAB_FAILED};
use std::{ffi::OsString, io, process::ExitCode};

/// Run a command in a guest of the lab, with this one's input, output and directory
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The guest, counted from 0
    guest: usize,
    /// The program and its arguments; no shell reads them
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

fn run(Cli { guest, command }: Cli) -> Result<u8> {
    let path = |index| socket(&guest_name(index));
    let guests = (0..).take_while(|&index| path(index).exists()).count();
    ensure!(
        guest < guests,
        "there is no guest {guest}; the lab has {guests}, counted from 0"
    );
    exec::run(
        &path(guest),
        &exec::Job::new(command)?,
        io::stdin(),
        io::stdout(),
        io::stderr(),
    )
}

fn main() -> ExitCode {
    finish("on", LAB_FAILED, run(Cli::parse()))
}
