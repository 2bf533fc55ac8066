// SPDX-License-Identifier: MIT

//! The whole of `scripts/lab` as one command, for its man page and its completions.

use crate::options::Options;
use clap::{arg, Command, CommandFactory};
use rhfi_lab::sim;

pub(crate) fn command() -> Command {
    let kernel = || arg!(--kernel <KERNEL> "The kernel to build").value_parser(["fast", "debug"]);
    Command::new("rhfi-lab")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Run RDMA drivers and fabric tools on emulated hardware")
        .long_about(
            "Run RDMA drivers and fabric tools on emulated hardware. It first builds whatever is missing, \
             in $RHFI_CACHE or ~/.cache/rhfi. The current directory is shared at the same path.",
        )
        .subcommands([
            Command::new("demo").about("Show the main job"),
            Options::command(),
            sim::Options::command(),
            Command::new("shell").about("Run a command in the build root").arg(kernel()).arg(arg!([COMMAND]... "The program and its arguments").last(true)),
            Command::new("setup").about("Only build what is missing").arg(kernel()),
            Command::new("clean").about("Delete the cache"),
        ])
}
