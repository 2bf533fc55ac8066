// SPDX-License-Identifier: MIT

//! Lets each tool write its own man page and shell completions, for packagers.

use clap::Command;
use clap_complete::Shell;
use std::{env, fs, io, path::Path, process};

fn write(mut command: Command, share: &Path) -> io::Result<()> {
    let name = command.get_name().to_owned();
    for (shell, dir, file) in [
        (Shell::Bash, "bash-completion/completions", name.clone()),
        (
            Shell::Fish,
            "fish/vendor_completions.d",
            format!("{name}.fish"),
        ),
        (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
    ] {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), &name, &mut text);
        fs::create_dir_all(share.join(dir))?;
        fs::write(share.join(dir).join(file), text)?;
    }
    command = command.disable_help_subcommand(true);
    fs::create_dir_all(share.join("man/man1"))?;
    clap_mangen::generate_to(command, share.join("man/man1"))
}

/// If the arguments are `--write-manuals DIR`, fills DIR as `/usr/share` is laid out, and exits.
pub fn offer(command: fn() -> Command) {
    if let [_, option, share] = &env::args_os().collect::<Vec<_>>()[..] {
        if option == "--write-manuals" {
            let result = write(command(), share.as_ref());
            process::exit(
                result
                    .inspect_err(|error| eprintln!("cannot write to {share:?}: {error}"))
                    .is_err()
                    .into(),
            );
        }
    }
}
