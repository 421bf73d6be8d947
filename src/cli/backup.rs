//! `numapool backup`: copies a data directory, whether or not its server is running.

use std::io;
use std::path::PathBuf;

use super::location::Location;
use crate::server::copy_accounts;
use crate::store;

#[derive(clap::Args)]
#[command(after_help = "The copy has the accounts and every commit that was acknowledged before \
                        the backup began. `numapool serve --data-dir NEW_DIR` starts on it.")]
pub(super) struct Args {
    #[command(flatten)]
    location: Location,
    /// The directory to make; it must be new or empty
    #[arg(value_name = "NEW_DIR")]
    target: PathBuf,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (dir, target) = (args.location.data_dir_to_copy()?, &args.target);
    let accounts =
        || copy_accounts(&dir, target).map_err(|error| io::Error::other(format!("{error:#}")));
    let report = store::backup(&dir, target, &accounts)?;
    for damage in &report.mended {
        eprintln!("warning: in {}, {damage}; the copy is whole", dir.display());
    }
    let rows: u64 = report.tables.iter().map(|table| table.rows).sum();
    eprintln!("Copied {} tables with {rows} rows to {}.", report.tables.len(), target.display());
    Ok(())
}
