//! The flags that say where a server's config and data are.

use std::path::PathBuf;

use crate::server::{Config, Overrides};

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
    pub(super) fn is_named(&self) -> bool {
        self.config.is_some() || self.data_dir.is_some()
    }

    pub(super) fn load(&self, flags: Overrides) -> anyhow::Result<Config> {
        Config::load(
            self.config.as_deref(),
            &Overrides { data_dir: self.data_dir.clone(), ..flags },
        )
    }
}
