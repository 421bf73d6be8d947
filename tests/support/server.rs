//! The real `numapool` binary, serving from a temporary directory.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use super::clients::{Login, PASSWORD};
use super::process::{Background, http_get, wait_for};

/// The binary, set to use `numapool.toml` and `data` in `dir`, and ports of the kernel's choice.
pub fn numapool(dir: &Path) -> Command {
    in_folder(Command::new(env!("CARGO_BIN_EXE_numapool")), dir)
}

fn in_folder(mut command: Command, dir: &Path) -> Command {
    command.current_dir(dir).env_remove("NOTIFY_SOCKET").envs([
        ("NUMAPOOL_CONFIG", "numapool.toml"),
        ("NUMAPOOL_DATA_DIR", "data"),
        ("NUMAPOOL_LISTEN", "127.0.0.1:0"),
        ("NUMAPOOL_METRICS_LISTEN", "127.0.0.1:0"),
        ("NUMAPOOL_ROOT_PASSWORD", PASSWORD),
    ]);
    command
}

/// A running server. It derefs to root's [`Login`].
pub struct Server {
    pub process: Background,
    pub metrics_port: u16,
    login: Login,
    pub dir: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    pub fn with_config(config: &str) -> Self {
        let dir = Self::folder(config);
        Self::launch(numapool(dir.path()).arg("serve"), dir)
    }

    /// Starts the server through `wrapper`, such as `["prlimit", "--nofile=100"]`.
    pub fn under(wrapper: &[&str], config: &str) -> Self {
        Self::under_in(wrapper, Self::folder(config))
    }

    /// The same in a folder that has a `numapool.toml`, and may have data.
    pub fn under_in(wrapper: &[&str], dir: TempDir) -> Self {
        let mut command = in_folder(Command::new(wrapper[0]), dir.path());
        Self::launch(
            command.args(&wrapper[1..]).args([env!("CARGO_BIN_EXE_numapool"), "serve"]),
            dir,
        )
    }

    /// A directory for a server, with `config` as its `numapool.toml`.
    pub fn folder(config: &str) -> TempDir {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("numapool.toml"), config).unwrap();
        dir
    }

    /// Runs a `serve` command and waits until it is ready.
    pub fn launch(command: &mut Command, dir: TempDir) -> Self {
        let (process, port, metrics_port) = spawn(command);
        Self { process, metrics_port, login: Login::root(port), dir }
    }

    /// Kills the server with SIGKILL, if it still runs, and starts it again on new ports.
    pub fn restart(&mut self) {
        self.process.kill();
        (self.process, self.login.port, self.metrics_port) =
            spawn(numapool(self.dir.path()).arg("serve"));
    }

    /// Sends SIGTERM and waits for the end.
    pub fn stop(&mut self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.wait()
    }

    /// Rewrites the config, sends SIGHUP, and gives what was logged up to the verdict.
    pub fn reload(&self, config: &str) -> String {
        fs::write(self.path("numapool.toml"), config).unwrap();
        let before = self.process.output().len();
        self.process.signal("HUP");
        wait_for("the reload", || {
            let log = self.process.output().split_off(before);
            (log.contains("reloaded") && log.ends_with('\n')).then_some(log)
        })
    }

    /// A file in the server's directory. Its data is under `data`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn metrics(&self) -> String {
        http_get(self.metrics_port, "/metrics").unwrap().1
    }

    /// The sum of the series of `name` that have all the `labels`, given as `kind="scan"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.metrics();
        let series = page.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|label| line.contains(label))
        });
        let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values
            .reduce(|a, b| a + b)
            .unwrap_or_else(|| panic!("no {name} with {labels:?} in\n{page}"))
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, value: f64) {
        wait_for(&format!("{name} to be {value}"), || {
            (self.metric(name, &[]) == value).then_some(())
        });
    }
}

impl Deref for Server {
    type Target = Login;

    fn deref(&self) -> &Login {
        &self.login
    }
}

/// Gives the SQL port and the metrics port, as the server prints them.
fn spawn(command: &mut Command) -> (Background, u16, u16) {
    let mut process = Background::start(command);
    let output = wait_for("the server to start", || {
        assert!(!process.has_ended(), "the server did not start");
        Some(process.output()).filter(|output| output.contains("/metrics\n"))
    });
    let port_after = |mark| {
        let rest = output.split_once(mark).unwrap().1;
        rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
    };
    (process, port_after(" --port="), port_after("http://127.0.0.1:"))
}
