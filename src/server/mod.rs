//! The network server: its settings, accounts, connections and statistics.

mod accounts;
mod admission;
mod cgroup;
mod config;
mod connection;
mod control;
mod gauges;
mod listener;
pub mod mysql;
mod private_file;
mod process;
mod registry;
mod root;
mod service;
mod settings;
mod shared;
mod stats;
mod tls;
mod trim;

pub use accounts::{Access, UserFile};
pub use config::{Config, LogFormat, Overrides};
pub use process::memory_available;
pub use root::{RootPassword, copy_accounts};
pub use service::{Server, Startup};
