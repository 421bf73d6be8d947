//! `numapool reload`: the unit's `ExecReload`. Unlike a signal, it waits for the server's verdict.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use signal_hook::consts::SIGHUP;

const APPLIED: &str = "applied";
/// Keeps a lack of descriptors from spinning the thread.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server's --reload-socket
    socket: PathBuf,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let verdict = UnixStream::connect(&args.socket)
        .and_then(io::read_to_string)
        .with_context(|| format!("no server answers at {}", args.socket.display()))?;
    ensure!(verdict == APPLIED, "the server has not reloaded; its log says why");
    Ok(())
}

/// One run of the command, as the server sees it. Dropping it is a refusal.
pub(super) struct Request(UnixStream);

impl Request {
    pub(super) fn confirm(mut self) {
        // The caller may have given up.
        self.0.write_all(APPLIED.as_bytes()).ok();
    }
}

/// Starts a thread that queues each request at `socket`, and then raises SIGHUP.
pub(super) fn listen(socket: &Path) -> anyhow::Result<Receiver<Request>> {
    let listener = UnixListener::bind(socket)
        .with_context(|| format!("cannot listen at {}", socket.display()))?;
    let (queue, requests) = mpsc::channel();
    thread::Builder::new().name("reload".into()).spawn(move || {
        for caller in listener.incoming() {
            let Ok(caller) = caller else {
                thread::sleep(ACCEPT_PAUSE);
                continue;
            };
            if queue.send(Request(caller)).is_ok() {
                signal_hook::low_level::raise(SIGHUP).ok();
            }
        }
    })?;
    Ok(requests)
}
