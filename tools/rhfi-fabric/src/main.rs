// SPDX-License-Identifier: MIT

//! The emulator as a program: it serves the model to QEMU and to `labctl`.

mod server;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use rhfi_chip::{firmware::Kind, Variant};
use rhfi_fabric::{clock::Scale, standin};
use std::{fs, num::NonZeroU32, path::PathBuf};
use tracing::level_filters::LevelFilter;

/// Emulates Omni-Path adapters and their cables for QEMU's vfio-user-pci device
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the fabric until it is killed
    ///
    /// Makes DIR/NAME.sock for each adapter and DIR/control.sock for labctl, then prints "ready".
    Serve {
        /// The directory for the sockets
        dir: PathBuf,
        /// NAME=discrete or NAME=integrated; each is cabled to the next, in pairs
        #[arg(long = "adapter", value_parser = adapter, default_values = ["hfi1_0=discrete", "hfi1_1=integrated"])]
        adapters: Vec<(String, Variant)>,
        /// How many times slower than the real chip's the clock runs
        #[arg(long, default_value_t = Scale::DEFAULT.0)]
        clock_scale: NonZeroU32,
        /// Record the cables' packets in this pcap file
        #[arg(long, value_name = "FILE")]
        capture: Option<PathBuf>,
        /// What to log on stderr: off, error, warn, info or debug
        #[arg(long, default_value_t = LevelFilter::INFO)]
        log: LevelFilter,
    },
    /// Write the stand-in firmware images that the emulated chip accepts
    Firmware {
        /// The directory to write them to
        dir: PathBuf,
    },
}

fn adapter(text: &str) -> Result<(String, Variant), &'static str> {
    let (name, variant) = match text.rsplit_once('=') {
        Some((name, "discrete")) => (name, Variant::Discrete),
        Some((name, "integrated")) => (name, Variant::Integrated),
        _ => return Err("expected NAME=discrete or NAME=integrated"),
    };
    if name.is_empty() || name.contains('/') {
        return Err("the name must be fit for a file");
    }
    Ok((name.to_owned(), variant))
}

fn main() -> Result<()> {
    match Cli::parse().command {
        Command::Serve {
            dir,
            adapters,
            clock_scale,
            capture,
            log,
        } => {
            let logger = tracing_subscriber::fmt().with_max_level(log).without_time();
            logger.with_writer(std::io::stderr).init();
            server::serve(&dir, adapters, Scale(clock_scale), capture.as_deref())
        }
        Command::Firmware { dir } => {
            fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
            for kind in Kind::ALL {
                let path = dir.join(kind.file_name().to_str()?);
                fs::write(&path, standin::image(kind))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Ok(())
        }
    }
}
