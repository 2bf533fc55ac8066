// SPDX-License-Identifier: MIT

//! A shell in a guest, on the user's terminal.

use anyhow::Result;
use rhfi_lab::exec::{self, Job};
use rustix::termios::{tcgetattr, tcgetwinsize, tcsetattr, OptionalActions};
use std::{env, io, path::Path};

/// Runs a shell behind `socket`. Without a terminal it reads its commands from standard input.
pub(crate) fn run(socket: &Path) -> Result<u8> {
    let run = |job| exec::run(socket, &job, io::stdin(), io::stdout(), io::stderr());
    let (Ok(cooked), Ok(size)) = (tcgetattr(io::stdin()), tcgetwinsize(io::stdin())) else {
        return run(Job::new(["bash"])?);
    };

    let term = format!("TERM={}", env::var("TERM").unwrap_or_default());
    let shell = format!("stty rows {} cols {}; exec bash", size.ws_row, size.ws_col);
    let job = Job::new([
        "env",
        &term,
        "script",
        "--quiet",
        "--return",
        "--command",
        &shell,
        "/dev/null",
    ])?;
    let mut raw = cooked.clone();
    raw.make_raw();
    tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
    let status = run(job);
    tcsetattr(io::stdin(), OptionalActions::Now, &cooked)?;
    status
}
