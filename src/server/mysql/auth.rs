//! The two password checks. In each, the client proves that it knows a hash of the password, and
//! the server keeps only a hash of that hash.

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The random challenge of one connection.
pub type Scramble = [u8; 20];

/// An authentication plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    /// `caching_sha2_password`, always by its fast path.
    CachingSha2,
    /// `mysql_native_password`.
    Native,
}

impl Plugin {
    pub(super) fn name(self) -> &'static [u8] {
        match self {
            Self::CachingSha2 => b"caching_sha2_password",
            Self::Native => b"mysql_native_password",
        }
    }

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        [Self::CachingSha2, Self::Native].into_iter().find(|plugin| plugin.name() == name)
    }
}

/// What checks a password under either plugin. The default accepts nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verifier {
    #[serde(with = "hex")]
    caching_sha2_password: [u8; 32],
    #[serde(with = "hex")]
    mysql_native_password: [u8; 20],
}

impl Verifier {
    /// The verifier of `password`.
    pub fn new(password: &[u8]) -> Self {
        Self {
            caching_sha2_password: Sha256::digest(Sha256::digest(password)).into(),
            mysql_native_password: Sha1::digest(Sha1::digest(password)).into(),
        }
    }

    /// Whether `proof` answers `scramble`. The time taken does not depend on the password.
    pub fn accepts(&self, plugin: Plugin, scramble: &Scramble, proof: &[u8]) -> bool {
        let (sha2, native) = (&self.caching_sha2_password, &self.mysql_native_password);
        match plugin {
            Plugin::CachingSha2 => unmasks::<Sha256>(proof, [sha2, scramble], sha2),
            Plugin::Native => unmasks::<Sha1>(proof, [scramble, native], native),
        }
    }
}

/// A proof is the password's hash, masked with the hash of `salt`.
fn unmasks<D: Digest>(proof: &[u8], salt: [&[u8]; 2], stored: &[u8]) -> bool {
    let mut hash = D::new().chain_update(salt[0]).chain_update(salt[1]).finalize();
    hash.iter_mut().zip(proof).for_each(|(mask, byte)| *mask ^= byte);
    proof.len() == stored.len() && D::digest(hash)[..].ct_eq(stored).into()
}
