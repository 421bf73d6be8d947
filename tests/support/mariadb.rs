//! A real MariaDB to compare with, on a temporary directory.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use mysql::Conn;
use tempfile::TempDir;

use super::clients::{Login, PASSWORD};
use super::process::{Background, free_port, run, wait_for};

/// A running MariaDB. It derefs to root's [`Login`].
pub struct MariaDb {
    pub process: Background,
    login: Login,
    _dir: TempDir,
}

impl MariaDb {
    pub fn start() -> Self {
        Self::with_flags(&["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2"])
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let in_dir =
            |flag: &str, name: &str| format!("--{flag}={}", dir.path().join(name).display());
        let user = format!("--user={}", run(Command::new("id").arg("-un")).trim());
        let common = ["--no-defaults", &user, &in_dir("datadir", "data"), &in_dir("tmpdir", "")];
        run(Command::new("mariadb-install-db").args(common).args(flags).arg("--skip-test-db"));
        let grant = format!(
            "GRANT ALL ON *.* TO root@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;"
        );
        fs::write(dir.path().join("init.sql"), grant).unwrap();

        let login = Login::root(free_port());
        let mut server = Command::new("mariadbd");
        server.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).args(common);
        // numapool's own zone, whatever the host's.
        server.env("TZ", "UTC");
        server.args([
            in_dir("socket", "socket"),
            in_dir("init-file", "init.sql"),
            format!("--port={}", login.port),
        ]);
        server.args([
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--skip-ssl",
            "--skip-log-bin",
        ]);
        let mut process = Background::start(server.arg("--performance-schema=OFF").args(flags));
        wait_for("MariaDB to start", || {
            assert!(!process.has_ended(), "MariaDB did not start");
            Conn::new(login.options()).ok()
        });
        Self { process, login, _dir: dir }
    }
}

impl Deref for MariaDb {
    type Target = Login;

    fn deref(&self) -> &Login {
        &self.login
    }
}
