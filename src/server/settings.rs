//! What connections need from the config and the data directory. A reload replaces it whole.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;

use super::accounts::{Access, Account, ROOT, UserFile};
use super::admission;
use super::config::{Config, Limits};
use super::root::RootPassword;
use super::tls::TlsPolicy;

/// Descriptors kept from clients, for the store, the HTTP endpoint and reloads.
const SPARE_FILES: usize = 64;
const FILES_PER_WORKER: usize = 4;

pub(super) struct Settings {
    /// Greater in later settings of one process.
    pub(super) generation: u64,
    pub(super) limits: Limits,
    /// The configured limit, or less where there are too few file descriptors for it.
    pub(super) max_connections: usize,
    pub(super) slow_query: Duration,
    pub(super) tls: TlsPolicy,
    pub(super) accounts: BTreeMap<String, Account>,
}

impl Settings {
    pub(super) fn new(
        config: &Config,
        root: &RootPassword,
        workers: usize,
    ) -> anyhow::Result<Self> {
        let mut accounts = UserFile::load(&config.data_dir)?.0;
        let verifier = root.verifier(&config.data_dir)?;
        accounts.insert(ROOT.to_owned(), Account { access: Access::ReadWrite, verifier, since: 0 });

        let files =
            rlimit::increase_nofile_limit(u64::MAX).context("cannot read the file limit")?;
        let sockets = (files as usize).saturating_sub(SPARE_FILES + FILES_PER_WORKER * workers);
        let room = sockets.saturating_sub(admission::login_room(sockets)).max(1);
        let wanted = config.limits.connections();
        if room < wanted {
            tracing::warn!(
                "the open-file limit of {files} allows {room} connections, not {wanted}"
            );
        }
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            limits: config.limits.clone(),
            max_connections: wanted.min(room),
            slow_query: config.slow_query,
            tls: TlsPolicy::new(config)?,
            accounts,
        })
    }

    /// Tells the accounts that go on from `running` from those that only share a name with one.
    pub(super) fn succeed(&mut self, running: &Self) {
        for (name, account) in &mut self.accounts {
            let same = running.accounts.get(name).filter(|old| old.access == account.access);
            account.since = same.map_or(self.generation, |old| old.since);
        }
    }
}
