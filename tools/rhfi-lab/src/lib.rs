// SPDX-License-Identifier: MIT

//! The lab's plumbing, which is the same on the host and in the guests.
//!
//! The host and each guest have a directory of Unix sockets at the same path. A [`tunnel`] over
//! the guest's serial port makes each side's sockets appear on the other, so a client such as
//! `labctl` or `on` need not know where it runs.

pub mod exec;
pub mod fabric;
mod message;
pub mod sim;
pub mod tunnel;

use std::{path::PathBuf, process::ExitCode};

/// The directory of the sockets.
pub const RUN_DIR: &str = "/run/lab";

/// The name of the fabric's control socket.
pub const CONTROL: &str = "control";

/// The exit status for a failure of the lab itself, as `env` and `timeout` have it.
pub const LAB_FAILED: u8 = 125;

/// The path of the socket `name`.
pub fn socket(name: &str) -> PathBuf {
    PathBuf::from(format!("{RUN_DIR}/{name}.sock"))
}

/// The name of the socket that runs commands in guest `index`.
pub fn guest_name(index: usize) -> String {
    format!("guest-{index}")
}

/// The exit status of `program`. An error is printed, and gives the status `failure`.
pub fn finish(program: &str, failure: u8, result: anyhow::Result<u8>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("{program}: {error:#}");
        failure
    }))
}
