//! Prints the commands that reach a server which has just started.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path;

use tracing::Level;

use super::demo;
use super::systemd::{self, Prioritized};
use crate::server::{Config, RootPassword};

pub(super) fn print(
    config: &Config,
    sql: SocketAddr,
    metrics: SocketAddr,
    saved_password: bool,
    demo: bool,
) {
    let (sql, metrics) = (reachable(sql), reachable(metrics));
    let (host, port) = (sql.ip(), sql.port());
    let (login, password) = if saved_password {
        let file = RootPassword::option_file(&config.data_dir);
        let file = path::absolute(&file).unwrap_or(file).to_string_lossy().into_owned();
        let file = shlex::try_quote(&file).expect("a path holds no zero byte");
        (format!("--defaults-file={file}"), format!("$(sed -n 's/^password=//p' {file})"))
    } else {
        ("--user=root --password".to_owned(), "$NUMAPOOL_ROOT_PASSWORD".to_owned())
    };
    // Recent clients insist on TLS unless they are told not to.
    let tls = if config.offers_tls() { "--ssl" } else { "--skip-ssl" };
    let client = format!("mariadb {login} --host={host} --port={port} {tls}");
    let mut text = format!("\nnumapool is ready. Connect:\n  {client}\n");
    if demo {
        let rows = demo::ROWS;
        text += &format!(
            "Query the demo table:\n  {client} -e 'SELECT id, k, pad FROM sbtest.sbtest1 WHERE id BETWEEN 1 AND 5'\n\
             Load it:\n  sysbench oltp_point_select --mysql-host={host} --mysql-port={port} --mysql-user=root \
             --mysql-password=\"{password}\" --table-size={rows} --threads=16 run\n"
        );
    }
    text += &format!("Metrics:\n  http://{metrics}/metrics\n\n");
    // The server runs on even if nobody reads its output.
    if systemd::is_journal(io::stdout()) {
        Prioritized(Level::INFO, io::stdout()).write_all(text.as_bytes()).ok();
    } else {
        io::stdout().write_all(text.as_bytes()).ok();
    }
}

fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}
