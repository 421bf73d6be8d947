//! The `[server]` sections of the config file, and the flags that override them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::Deserialize;
use toml::Spanned;
use tracing::level_filters::LevelFilter;

use crate::sql;
use crate::topology::TopologyFile;
use crate::topology::source::{Size, Source, Time};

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
    pub(super) tls: Tls,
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
pub(super) struct Tls {
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
    pub(super) required: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Limits {
    pub(super) connections: NonZeroUsize,
    pub(super) prepared_statements: usize,
    pub(super) packet_size: Size,
    pub(super) sql_nesting: NonZeroUsize,
    pub(super) query_memory: Size,
    pub(super) working_memory: Option<Size>,
    pub(super) total_memory: Option<Size>,
    pub(super) handshake_time: Time,
    pub(super) execution_time: Time,
    pub(super) lock_wait: Time,
    pub(super) queue_wait: Time,
    pub(super) idle_transaction: Time,
    pub(super) write_wait: Time,
}

impl Default for Limits {
    fn default() -> Self {
        let sql = sql::Limits::default();
        Self {
            connections: NonZeroUsize::new(20_000).expect("not zero"),
            prepared_statements: 16_382,
            packet_size: Size(sql.max_sql_bytes as u64),
            sql_nesting: NonZeroUsize::new(sql.max_nesting).expect("not zero"),
            query_memory: Size(sql.max_query_memory as u64),
            working_memory: None,
            total_memory: None,
            handshake_time: Time(Duration::from_secs(10)),
            execution_time: Time(sql.max_execution_time.unwrap_or_default()),
            lock_wait: Time(sql.lock_wait_timeout),
            queue_wait: Time(sql.max_queue_wait),
            idle_transaction: Time(Duration::from_secs(30)),
            write_wait: Time(Duration::from_secs(60)),
        }
    }
}

impl Limits {
    pub(super) fn for_sql(&self) -> sql::Limits {
        // Half of the quarter that tables leave, since a buffer is copied as it grows.
        let working_memory = self
            .working_memory
            .map_or_else(|| super::process::memory_available() / 8, |size| size.0);
        sql::Limits {
            max_sql_bytes: self.packet_size.0 as usize,
            max_nesting: self.sql_nesting.get(),
            max_query_memory: self.query_memory.0 as usize,
            max_working_memory: working_memory as usize,
            max_execution_time: Some(self.execution_time.0).filter(|time| !time.is_zero()),
            lock_wait_timeout: self.lock_wait.0,
            max_queue_wait: self.queue_wait.0,
        }
    }

    /// Refuses the values that would lock every client out or overflow a worker's stack.
    fn check(&self) -> Result<(), String> {
        let deepest = sql::Limits::default().max_nesting;
        let waits = [
            ("handshake_time", self.handshake_time),
            ("idle_transaction", self.idle_transaction),
            ("write_wait", self.write_wait),
        ];
        if let Some((key, _)) = waits.iter().find(|(_, time)| time.0.is_zero()) {
            Err(format!("`{key}` must be above zero, such as \"30s\""))
        } else if !(1 << 10..=1 << 30).contains(&self.packet_size.0) {
            Err("`packet_size` must be from \"1KiB\" to \"1GiB\"".to_owned())
        } else if self.sql_nesting.get() > deepest {
            Err(format!("`sql_nesting` must be at most {deepest}, which fits a worker's stack"))
        } else {
            Ok(())
        }
    }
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
