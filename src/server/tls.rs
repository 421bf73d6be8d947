//! Loads the server's certificate, and decides whether clients must use it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures_rustls::TlsAcceptor;
use futures_rustls::pki_types::pem::PemObject;
use futures_rustls::pki_types::{CertificateDer, PrivateKeyDer};
use futures_rustls::rustls::{ServerConfig, crypto};

use super::config::Config;

pub(super) struct TlsPolicy {
    pub(super) acceptor: Option<TlsAcceptor>,
    pub(super) required: bool,
}

impl TlsPolicy {
    pub(super) fn new(config: &Config) -> anyhow::Result<Self> {
        let required = config.requires_tls();
        let Some((certificate, key)) = config.tls_files()? else {
            return Ok(Self { acceptor: None, required });
        };
        let chain = read_pem(certificate, "a PEM certificate", |pem| {
            let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
            chain.ok().filter(|chain| !chain.is_empty())
        })?;
        let secret =
            read_pem(key, "an unencrypted PEM key", |pem| PrivateKeyDer::from_pem_slice(pem).ok())?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with cc alone"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, secret)
            .with_context(|| {
                format!("cannot use {} with {}", certificate.display(), key.display())
            })?;
        Ok(Self { acceptor: Some(Arc::new(server).into()), required })
    }
}

/// The parser's own message is left out, since it can quote a line, and either file may hold the key.
fn read_pem<T>(path: &Path, what: &str, parse: fn(&[u8]) -> Option<T>) -> anyhow::Result<T> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {what} from {name}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(text.as_bytes()).with_context(|| format!("{name} does not hold {what}"))
}
