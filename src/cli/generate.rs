//! `numapool generate`: writes the manual pages and the shell completions.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::Context;
use clap_complete::Shell;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to write them to
    dir: PathBuf,
}

pub(super) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    let mut write = || {
        fs::create_dir_all(&args.dir)?;
        // First, since the completions add a `help` subcommand, which would get pages too.
        clap_mangen::generate_to(command.clone(), &args.dir)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "numapool", &args.dir)?;
        }
        io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write to {}", args.dir.display()))
}
