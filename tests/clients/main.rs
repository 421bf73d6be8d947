//! Real client programs and drivers against the server, with a real MariaDB to compare.

#[path = "../support/mod.rs"]
mod support;

mod drivers;
mod dumps;
mod full_disk;
mod protocol;

use std::fs::File;
use std::path::Path;

use support::{Login, run};

/// Pipes a file into the `mariadb` client.
fn pipe(login: &Login, database: Option<&str>, file: impl AsRef<Path>) {
    run(login.client("mariadb").args(database).stdin(File::open(file).unwrap()));
}

fn load_shop(login: &Login) {
    pipe(login, None, "tests/clients/shop.sql");
}
