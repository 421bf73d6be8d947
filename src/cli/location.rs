//! The flags that say where a server's config and data are.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::server::{Config, Overrides};

const PACKAGE_CONFIG: &str = "/etc/numapool/numapool.toml";

#[derive(clap::Args)]
pub(super) struct Location {
    /// The config file; a topology file by itself is one too
    #[arg(long, value_name = "FILE", env = "NUMAPOOL_CONFIG", global = true)]
    config: Option<PathBuf>,
    /// Where tables and accounts are kept [default: numapool-data]
    #[arg(long, value_name = "DIR", env = "NUMAPOOL_DATA_DIR", global = true)]
    data_dir: Option<PathBuf>,
}

impl Location {
    /// The data directory, for a command other than `serve`.
    pub(super) fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let dir = self.load(Overrides::default())?.data_dir;
        let is_named = self.config.is_some() || self.data_dir.is_some();
        // sudo drops NUMAPOOL_CONFIG, and the command would work where no server looks.
        ensure!(
            is_named || dir.is_dir() || !Path::new(PACKAGE_CONFIG).exists(),
            "name the server: --config {PACKAGE_CONFIG} for this host's service, or --data-dir for another"
        );
        Ok(dir)
    }

    /// The same, for a command that holds the files of all its tables open at once.
    pub(super) fn data_dir_to_copy(&self) -> anyhow::Result<PathBuf> {
        rlimit::increase_nofile_limit(u64::MAX).context("cannot read the file limit")?;
        self.data_dir()
    }

    pub(super) fn load(&self, flags: Overrides) -> anyhow::Result<Config> {
        Config::load(
            self.config.as_deref(),
            &Overrides { data_dir: self.data_dir.clone(), ..flags },
        )
    }
}
