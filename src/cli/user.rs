//! `numapool user`: manages the accounts of a data directory.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, ensure};

use super::location::Location;
use crate::server::{Access, UserFile};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    location: Location,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a user; the password is asked for, or read from standard input
    Add {
        /// The name to log in with
        name: String,
        /// Let the user read only; this is the default
        #[arg(long, conflicts_with = "read_write")]
        read_only: bool,
        /// Let the user change tables too
        #[arg(long)]
        read_write: bool,
    },
    /// Change a user's password
    Password {
        /// The user
        name: String,
    },
    /// Remove a user
    Remove {
        /// The user
        name: String,
    },
    /// List the users
    List,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let dir = args.location.data_dir()?;
    // Users may be added before the first start.
    ensure!(
        dir.is_dir() || matches!(args.action, Action::Add { .. }),
        "there is no data directory {}; name it with --data-dir",
        dir.display()
    );
    match &args.action {
        Action::Add { name, read_write, .. } => {
            let access = if *read_write { Access::ReadWrite } else { Access::ReadOnly };
            let password = ask_password()?;
            UserFile::edit(&dir, |users| users.add(name, access, &password))?;
        }
        Action::Password { name } => {
            let password = ask_password()?;
            UserFile::edit(&dir, |users| users.set_password(name, &password))?;
        }
        Action::Remove { name } => UserFile::edit(&dir, |users| users.remove(name))?,
        Action::List => {
            for (name, access) in UserFile::load(&dir)?.iter() {
                let access = if access == Access::ReadOnly { "read-only" } else { "read-write" };
                writeln!(io::stdout(), "{name}\t{access}")?;
            }
            return Ok(());
        }
    }
    eprintln!("Saved in {}. A running server takes it up on a reload (SIGHUP).", dir.display());
    Ok(())
}

fn ask_password() -> anyhow::Result<String> {
    if !io::stdin().is_terminal() {
        let line = io::stdin().lines().next().transpose().context("cannot read the password")?;
        return Ok(line.unwrap_or_default().trim_start_matches('\u{feff}').to_owned());
    }
    let password = rpassword::prompt_password("Password: ")?;
    ensure!(password == rpassword::prompt_password("Again: ")?, "the passwords differ");
    Ok(password)
}
