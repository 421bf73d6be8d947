//! Runs programs, and waits for what they do.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tempfile::NamedTempFile;

/// Long enough for a loaded machine; only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `command` to its end. It gives standard output, or on failure all that was printed.
pub fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| missing(command, &error));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    match output.status.success() {
        true => Ok(stdout),
        false => Err(stdout + &String::from_utf8_lossy(&output.stderr)),
    }
}

/// Runs `command`, which must succeed, and gives its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    try_run(command).unwrap_or_else(|output| panic!("{command:?} failed:\n{output}"))
}

fn missing(command: &Command, error: &io::Error) -> ! {
    panic!("cannot run {:?} ({error}); the make targets install it", command.get_program())
}

/// Calls `check` until it gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A loopback port for a program that cannot pick its own, and that binds with `SO_REUSEADDR`.
pub fn free_port() -> u16 {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    // While it is bound, the kernel hands the port to no other test.
    std::mem::forget(socket);
    port
}

/// The status and the body of a GET from a loopback port.
pub fn http_get(port: u16, path: &str) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let response = io::read_to_string(stream)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head[9..12].parse().unwrap(), body.to_owned()))
}

/// A program that runs until this is dropped. A failing test shows what it printed.
pub struct Background {
    child: Child,
    output: NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let log = || File::options().append(true).open(&output).unwrap();
        let child = command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
        Self { child: child.unwrap_or_else(|error| missing(command, &error)), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The bytes of one of the kernel's figures for its memory, such as `VmRSS`.
    pub fn memory(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    /// Sends a signal, named as in `TERM`.
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]));
    }

    /// Changes a soft limit, given as a flag of `prlimit`, such as `--nofile=100:`.
    pub fn set_limit(&self, flag: &str) {
        run(Command::new("prlimit").args([&format!("--pid={}", self.pid()), flag]));
    }

    /// The process's open descriptors, and what each stands for.
    pub fn descriptors(&self) -> BTreeMap<usize, String> {
        let describe = |entry: fs::DirEntry| {
            let target = entry.path().read_link().ok()?.display().to_string();
            Some((entry.file_name().to_str()?.parse().ok()?, target))
        };
        fs::read_dir(format!("/proc/{}/fd", self.pid()))
            .unwrap()
            .flatten()
            .filter_map(describe)
            .collect()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("a program to end", || self.child.try_wait().unwrap())
    }

    /// Ends the program with SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("process {} printed:\n{}", self.pid(), self.output());
        }
    }
}
