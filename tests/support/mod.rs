//! What the integration tests share: real servers on loopback, and real clients to talk to them.
//!
//! A test binary takes it with `#[path = "../support/mod.rs"] mod support;`.
#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod clients;
mod mariadb;
mod process;
mod server;

pub use clients::{Login, PASSWORD, rows};
pub use mariadb::MariaDb;
pub use process::{Background, free_port, http_get, run, try_run, wait_for};
pub use server::{Server, numapool};
