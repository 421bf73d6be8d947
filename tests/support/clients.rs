//! Real clients, pointed at a server on loopback.

use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row};

use super::process::try_run;

/// Root's password on every test server.
pub const PASSWORD: &str = "test-root-secret";

/// Where to connect, and as whom.
#[derive(Clone, Debug)]
pub struct Login {
    pub port: u16,
    pub user: String,
    pub password: String,
}

impl Login {
    pub fn root(port: u16) -> Self {
        Self { port, user: "root".into(), password: PASSWORD.into() }
    }

    pub fn as_user(&self, user: &str, password: &str) -> Self {
        Self { port: self.port, user: user.into(), password: password.into() }
    }

    /// The Rust driver's options.
    pub fn options(&self) -> OptsBuilder {
        let options = OptsBuilder::new().ip_or_hostname(Some("127.0.0.1")).tcp_port(self.port);
        // A server that hangs then fails its test.
        let options = options.read_timeout(Some(std::time::Duration::from_secs(300)));
        options.user(Some(&self.user)).pass(Some(&self.password)).prefer_socket(false)
    }

    /// A connection of the Rust driver.
    #[track_caller]
    pub fn connect(&self) -> Conn {
        Conn::new(self.options()).unwrap()
    }

    /// A MariaDB or MySQL client program, such as `mariadb-dump`, with its login flags.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["--no-defaults", "--host=127.0.0.1", "--default-character-set=utf8mb4"]);
        // Recent MariaDB clients insist on TLS unless they are told not to.
        command.args(program.starts_with("mariadb").then_some("--skip-ssl"));
        command.arg(format!("--port={}", self.port)).arg(format!("--user={}", self.user));
        command.arg(format!("--password={}", self.password));
        command
    }

    /// Runs `statements` in the `mariadb` client. It gives tab-separated rows, or the error.
    pub fn try_sql(&self, statements: &str) -> Result<String, String> {
        try_run(self.client("mariadb").args(["--batch", "--skip-column-names", "-e", statements]))
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.try_sql(statements).unwrap_or_else(|error| panic!("{statements}\n{error}"))
    }

    /// sysbench on the database `sbtest`, with further arguments split at spaces.
    pub fn sysbench(&self, workload: &str, args: &str) -> Command {
        let mut command = Command::new("sysbench");
        command
            .args([workload, "--mysql-host=127.0.0.1"])
            .arg(format!("--mysql-port={}", self.port));
        command.arg(format!("--mysql-user={}", self.user));
        command.arg(format!("--mysql-password={}", self.password)).args(args.split_whitespace());
        command
    }
}

/// The rows of a text query, with tabs between the values and `NULL` for null.
#[track_caller]
pub fn rows(connection: &mut Conn, query: &str) -> Vec<String> {
    let text = |row: Row| {
        let values = row.unwrap().into_iter().map(mysql::from_value::<Option<String>>);
        values.map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("\t")
    };
    connection.query_map(query, text).unwrap_or_else(|error| panic!("{query}\n{error}"))
}
