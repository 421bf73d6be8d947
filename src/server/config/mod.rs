//! The `[server]` sections of the config file, and the flags that override them.

mod limits;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use toml::Spanned;
use tracing::level_filters::LevelFilter;

pub(super) use self::limits::Limits;
use crate::topology::TopologyFile;
use crate::topology::source::{Source, Time};

/// Settings from flags and variables, which win over the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The data directory.
    pub data_dir: Option<PathBuf>,
    /// The SQL address.
    pub listen: Option<String>,
    /// The HTTP address.
    pub metrics_listen: Option<String>,
}

/// Everything that an operator has set, with defaults filled in.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where tables and accounts are kept.
    pub data_dir: PathBuf,
    /// Where SQL clients connect.
    pub listen: SocketAddr,
    /// Where metrics and health are served.
    pub metrics_listen: SocketAddr,
    /// The topology sections.
    pub topology: TopologyFile,
    /// The form of log lines.
    pub log_format: LogFormat,
    /// The least severe events that are logged.
    pub log_level: LevelFilter,
    pub(super) slow_query: Duration,
    pub(super) drain_notice: Duration,
    pub(super) drain_timeout: Duration,
    tls: Tls,
    pub(super) limits: Limits,
}

/// The form of log lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One JSON object to a line.
    Json,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tls {
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    required: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    server: ServerSection,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerSection {
    data_dir: Option<PathBuf>,
    listen: Option<Spanned<String>>,
    metrics_listen: Option<Spanned<String>>,
    topology_file: Option<Spanned<PathBuf>>,
    drain_notice: Option<Time>,
    drain_timeout: Option<Time>,
    log: Log,
    tls: Tls,
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Log {
    format: LogFormat,
    level: Level,
    slow_query: Option<Time>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Config {
    /// Reads the file at `path`, if there is one. Paths in it start from its own folder.
    pub fn load(path: Option<&Path>, overrides: &Overrides) -> anyhow::Result<Self> {
        let source = path.map(Source::read).transpose()?.unwrap_or_default();
        let File { server } = source.parse_toml()?;
        server.limits.check().map_err(|problem| source.error(problem))?;
        let resolve =
            |file: PathBuf| path.and_then(Path::parent).unwrap_or(Path::new("")).join(file);
        let address =
            |flag: &Option<String>, key: Option<Spanned<String>>, port| match (flag, key) {
                (Some(flag), _) => parse_address(flag),
                (None, Some(key)) => Ok(parse_address(key.get_ref())
                    .map_err(|error| source.error_at(key.span(), error))?),
                (None, None) => Ok((Ipv4Addr::LOCALHOST, port).into()),
            };
        let topology = match server.topology_file {
            Some(file) if source.parse_toml::<toml::Table>()?.len() > 1 => {
                let problem = "this file has topology sections too; move them to `topology_file`";
                return Err(source.error_at(file.span(), problem).into());
            }
            Some(file) => TopologyFile::load(resolve(file.into_inner()))?,
            None => TopologyFile::parse(source.clone())?,
        };
        let data_dir = overrides.data_dir.clone().or(server.data_dir.map(resolve));
        let Tls { certificate, key, required } = server.tls;
        let time =
            |set: Option<Time>, seconds| set.map_or(Duration::from_secs(seconds), |time| time.0);
        Ok(Self {
            data_dir: data_dir.unwrap_or_else(|| "numapool-data".into()),
            listen: address(&overrides.listen, server.listen, 3307)?,
            metrics_listen: address(&overrides.metrics_listen, server.metrics_listen, 9307)?,
            topology,
            log_format: server.log.format,
            log_level: match server.log.level {
                Level::Error => LevelFilter::ERROR,
                Level::Warn => LevelFilter::WARN,
                Level::Info => LevelFilter::INFO,
                Level::Debug => LevelFilter::DEBUG,
            },
            slow_query: time(server.log.slow_query, 1),
            drain_notice: time(server.drain_notice, 0),
            drain_timeout: time(server.drain_timeout, 30),
            tls: Tls { certificate: certificate.map(resolve), key: key.map(resolve), required },
            limits: server.limits,
        })
    }

    /// Whether clients can start TLS.
    pub fn offers_tls(&self) -> bool {
        self.tls.certificate.is_some()
    }

    pub(super) fn requires_tls(&self) -> bool {
        self.tls.required.unwrap_or(!self.listen.ip().to_canonical().is_loopback())
    }

    /// The paths of the certificate and of its key. It opens neither.
    ///
    /// # Errors
    /// Fails if only one is set, or if TLS is required and neither is.
    pub fn tls_files(&self) -> anyhow::Result<Option<(&Path, &Path)>> {
        match (&self.tls.certificate, &self.tls.key) {
            (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
            (None, None) if !self.requires_tls() => Ok(None),
            (None, None) => bail!(
                "serving SQL on {} requires TLS; set `certificate` and `key` under [server.tls] in \
                 the config file, or `required = false` there to allow plain text",
                self.listen
            ),
            _ => bail!("[server.tls] needs both `certificate` and `key`"),
        }
    }

    /// Puts back the settings of `running` that only a restart changes, and names those that differed.
    pub(super) fn keep_fixed_keys(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        let keys = [
            ("data_dir", keep(&mut self.data_dir, &running.data_dir)),
            ("listen", keep(&mut self.listen, &running.listen)),
            ("metrics_listen", keep(&mut self.metrics_listen, &running.metrics_listen)),
            ("log.format", keep(&mut self.log_format, &running.log_format)),
            ("log.level", keep(&mut self.log_level, &running.log_level)),
        ];
        keys.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
    }
}

/// A name with several addresses gives its IPv4 one, which every client tries.
fn parse_address(text: &str) -> anyhow::Result<SocketAddr> {
    let problem = || anyhow!("`{text}` is not an address; write HOST:PORT, such as 127.0.0.1:3307");
    let addresses = text.trim().to_socket_addrs().with_context(problem)?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(problem)
}
