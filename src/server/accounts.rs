//! The users who may log in, and the file that holds their password verifiers.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::mysql::auth::Verifier;
use super::private_file;

pub(super) const FILE_NAME: &str = "users.toml";
/// The administrator, whose password is kept apart from the file.
pub(super) const ROOT: &str = "root";
const BUILT_IN: &str = "root is built in; NUMAPOOL_ROOT_PASSWORD sets its password";

/// What a user may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Read every table.
    #[default]
    ReadOnly,
    /// Read and change every table.
    ReadWrite,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    pub(super) access: Access,
    pub(super) verifier: Verifier,
    /// The generation of the settings since which it has existed with this access.
    #[serde(skip)]
    pub(super) since: u64,
}

/// The users of one data directory, root aside.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UserFile(pub(super) BTreeMap<String, Account>);

impl UserFile {
    /// Reads the users of the data directory `dir`.
    pub fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join(FILE_NAME);
        let text = private_file::read(&path)?.unwrap_or_default();
        // The parser's own message would quote the line, and with it a verifier.
        toml::from_str(&text).map_err(|_: toml::de::Error| {
            anyhow!(
                "{} is damaged; restore it, or delete it and add the users again",
                path.display()
            )
        })
    }

    /// Applies `change` to the users of `dir` and saves them. Concurrent edits take turns.
    pub fn edit<T>(
        dir: &Path,
        change: impl FnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let _turn = private_file::lock(dir, FILE_NAME)?;
        let mut users = Self::load(dir)?;
        let result = change(&mut users)?;
        private_file::write(dir, FILE_NAME, &toml::to_string(&users)?)?;
        Ok(result)
    }

    /// Each user's name and access.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Access)> {
        self.0.iter().map(|(name, account)| (name.as_str(), account.access))
    }

    /// Adds a user.
    pub fn add(&mut self, name: &str, access: Access, password: &str) -> anyhow::Result<()> {
        ensure!(name != ROOT, BUILT_IN);
        ensure!(
            (1..=32).contains(&name.chars().count())
                && name.trim() == name
                && !name.contains(char::is_control),
            "a user name has 1 to 32 printable characters, and no space at either end"
        );
        ensure!(
            !self.0.contains_key(name),
            "`{name}` exists; `numapool user password` changes its password"
        );
        self.0.insert(name.to_owned(), Account { access, verifier: verifier(password)?, since: 0 });
        Ok(())
    }

    /// Changes a user's password.
    pub fn set_password(&mut self, name: &str, password: &str) -> anyhow::Result<()> {
        self.0.get_mut(name).ok_or_else(|| unknown(name))?.verifier = verifier(password)?;
        Ok(())
    }

    /// Removes a user.
    pub fn remove(&mut self, name: &str) -> anyhow::Result<()> {
        self.0.remove(name).map(drop).ok_or_else(|| unknown(name))
    }
}

pub(super) fn verifier(password: &str) -> anyhow::Result<Verifier> {
    ensure!(!password.is_empty(), "the password is empty, and every account needs one");
    Ok(Verifier::new(password.as_bytes()))
}

fn unknown(name: &str) -> anyhow::Error {
    match name {
        ROOT => anyhow!(BUILT_IN),
        _ => anyhow!("there is no user `{name}`; `numapool user list` shows them"),
    }
}
