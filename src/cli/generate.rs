//! `numapool generate`: writes the manual pages and the shell completions.

use std::path::PathBuf;

use anyhow::Context;
use clap_complete::Shell;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to write them to
    dir: PathBuf,
}

pub(super) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    let write = || {
        std::fs::create_dir_all(&args.dir)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut command, "numapool", &args.dir)?;
        }
        clap_mangen::generate_to(command, &args.dir)
    };
    write().with_context(|| format!("cannot write to {}", args.dir.display()))
}
