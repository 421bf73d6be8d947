//! `numapool check`: verifies a data directory, and salvages a damaged one.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;

use super::location::Location;
use crate::server::copy_accounts;
use crate::store::{self, Report, TableReport};

#[derive(clap::Args)]
#[command(after_help = "The directory is only read, and its server may be running. \
                        The exit status is 1 if data is lost, unless it has been salvaged.")]
pub(super) struct Args {
    #[command(flatten)]
    location: Location,
    /// Copy all that is sound to this new data directory
    #[arg(long, value_name = "NEW_DIR")]
    salvage: Option<PathBuf>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let dir = args.location.data_dir_to_copy()?;
    let Some(target) = &args.salvage else {
        let report = store::check(&dir)?;
        print(&report)?;
        ensure!(
            !report.has_loss(),
            "{} is damaged; restore a backup, or add --salvage NEW_DIR to keep what is sound",
            dir.display()
        );
        return Ok(());
    };
    // Damage to the accounts must not stand in the way of the tables.
    let accounts = || {
        if let Err(error) = copy_accounts(&dir, target) {
            eprintln!("The accounts were not all copied: {error:#}");
        }
        Ok(())
    };
    print(&store::salvage(&dir, target, &accounts)?)?;
    eprintln!("Salvaged into {}. Start a server on it with --data-dir.", target.display());
    Ok(())
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for TableReport { name, rows, damage, salvaged_as } in &report.tables {
        let name = name.escape_debug();
        let Some(damage) = damage else {
            writeln!(out, "ok       {name}: {rows} rows")?;
            continue;
        };
        writeln!(out, "DAMAGED  {name}: {damage}")?;
        write!(
            out,
            "         {rows} rows can be read; others are lost, and some may be out of date"
        )?;
        match salvaged_as {
            Some(new_name) => writeln!(out, ". They are now in {}", new_name.escape_debug())?,
            None => writeln!(out)?,
        }
    }
    for damage in &report.mended {
        writeln!(out, "mended   {damage}, and no loss of data was found")?;
    }
    if let Some(lost) = &report.lost_commits {
        writeln!(out, "DAMAGED  {lost}. The tables above are as they were before that")?;
    }
    Ok(())
}
