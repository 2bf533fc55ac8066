// SPDX-License-Identifier: MIT

//! Starts the emulator.

use crate::RUN_DIR;
use anyhow::{ensure, Context, Result};
use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

/// Starts `rhfi-fabric serve` with the options that `configure` adds, and waits until it is ready.
pub fn start(verbose: bool, configure: impl FnOnce(&mut Command)) -> Result<Child> {
    fs::create_dir_all(RUN_DIR)?;
    let mut command = Command::new("rhfi-fabric");
    command.args([
        "serve",
        RUN_DIR,
        "--log",
        if verbose { "debug" } else { "warn" },
    ]);
    configure(&mut command);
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
