// SPDX-License-Identifier: MIT

//! Controls the emulated fabric.

use anyhow::{anyhow, Context, Result};
use clap::{CommandFactory, Parser};
use rhfi_fabric::control::{Answer, Reply, Request};
use rhfi_lab::{finish, socket, CONTROL};
use std::{
    fs,
    io::{self, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::ExitCode,
};

/// Control the emulated fabric
#[derive(Parser)]
#[command(name = "labctl", version)]
struct Cli {
    /// The control socket of rhfi-fabric
    #[arg(long, default_value_os_t = socket(CONTROL))]
    socket: PathBuf,
    #[command(subcommand)]
    request: Request,
}

fn run(
    Cli {
        socket,
        mut request,
    }: Cli,
) -> Result<u8> {
    // Every guest counts its devices from zero, so a device's name means the one in this guest.
    if let Some(port) = request.target_mut() {
        let device = port.strip_suffix(":1").unwrap_or(port);
        if let Ok(guid) = fs::read_to_string(format!("/sys/class/infiniband/{device}/node_guid")) {
            guid.trim().clone_into(port);
        }
    }

    let mut stream = UnixStream::connect(&socket)
        .with_context(|| format!("no fabric answers at {}", socket.display()))?;
    stream.write_all((serde_json::to_string(&request)? + "\n").as_bytes())?;
    let reply: Reply =
        serde_json::from_reader(io::BufReader::new(stream)).context("the fabric did not answer")?;
    let text = match reply.map_err(|error| anyhow!(error))? {
        Answer::Done => return Ok(0),
        Answer::Adapter(stats) => serde_json::to_string_pretty(&stats)?,
        Answer::Port(stats) => serde_json::to_string_pretty(&stats)?,
        Answer::Picture(svg) => svg,
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(0)
}

fn main() -> ExitCode {
    rhfi_manuals::offer(Cli::command);
    finish("labctl", 1, run(Cli::parse()))
}
