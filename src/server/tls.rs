//! Loads the server's certificate, and decides whether clients must use it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_rustls::TlsAcceptor;
use futures_rustls::pki_types::pem::PemObject;
use futures_rustls::pki_types::{CertificateDer, PrivateKeyDer};
use futures_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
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
        let certified = certify(chain, secret, &provider).with_context(|| {
            format!("cannot use {} with {}", certificate.display(), key.display())
        })?;
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
        Ok(Self { acceptor: Some(Arc::new(server).into()), required })
    }
}

/// Pairs a chain with its key. The check that rustls makes refuses X.509 version 1, which OpenSSL
/// long made by default and clients accept, so this looks for the public key in the certificate.
fn certify(
    chain: Vec<CertificateDer<'static>>,
    secret: PrivateKeyDer<'static>,
    provider: &crypto::CryptoProvider,
) -> anyhow::Result<CertifiedKey> {
    let certified = CertifiedKey::new(chain, provider.key_provider.load_private_key(secret)?);
    let is_inside = |public: &[u8]| memchr::memmem::find(&certified.cert[0], public).is_some();
    if !certified.key.public_key().is_some_and(|public| is_inside(&public)) {
        bail!("the key is not the one of the first certificate; the server's own must come first");
    }
    Ok(certified)
}

/// The parser's own message is left out, since it can quote a line, and either file may hold the key.
fn read_pem<T>(path: &Path, what: &str, parse: fn(&[u8]) -> Option<T>) -> anyhow::Result<T> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {what} from {name}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(text.as_bytes()).with_context(|| format!("{name} does not hold {what}"))
}
