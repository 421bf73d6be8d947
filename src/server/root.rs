//! Root's password: given by the operator, or made at the first start and kept in an option file.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::accounts::{self, verifier};
use super::mysql::auth::Verifier;
use super::private_file;

const FILE_NAME: &str = "root.cnf";

/// Copies the users, and root's saved password, from one data directory to another.
pub fn copy_accounts(from: &Path, to: &Path) -> anyhow::Result<()> {
    for name in [accounts::FILE_NAME, FILE_NAME] {
        if let Some(text) = private_file::read(&from.join(name))? {
            private_file::write(to, name, &text)?;
        }
    }
    Ok(())
}

/// Where root's password comes from.
pub enum RootPassword {
    /// The operator gave this one.
    Given(String),
    /// The data directory's option file holds it.
    Saved,
}

impl RootPassword {
    /// The client option file that holds root's saved password.
    pub fn option_file(data_dir: &Path) -> PathBuf {
        data_dir.join(FILE_NAME)
    }

    /// The saved password, which is made now if there is none.
    pub fn saved(data_dir: &Path) -> anyhow::Result<String> {
        let path = Self::option_file(data_dir);
        if let Some(options) = private_file::read(&path)? {
            let password = options.lines().filter_map(|line| line.split_once('='));
            let password = password.rev().find(|(key, _)| key.trim() == "password");
            let password =
                password.map(|(_, value)| value.trim().trim_matches(['"', '\'']).to_owned());
            return password.filter(|password| !password.is_empty()).with_context(|| {
                format!("{} holds no password; delete it to have a new one made", path.display())
            });
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random).context("cannot make root's password")?;
        let password = hex::encode(random);
        let options = format!("[client]\nuser=root\npassword={password}\n");
        private_file::write(data_dir, FILE_NAME, &options)?;
        Ok(password)
    }

    pub(super) fn verifier(&self, data_dir: &Path) -> anyhow::Result<Verifier> {
        match self {
            Self::Given(password) => {
                verifier(password).context("cannot use NUMAPOOL_ROOT_PASSWORD")
            }
            Self::Saved => verifier(&Self::saved(data_dir)?),
        }
    }
}
