//! What the server tells systemd and its journal. Elsewhere, none of it has any effect.

use std::env;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use sd_notify::NotifyState;
use tracing::Level;

/// Time to close the store after the drain.
const CLOSING: Duration = Duration::from_secs(60);

/// `status` is the line that `systemctl status` shows.
pub(super) fn ready(status: &str) {
    // Each line of a notification is a command.
    notify(&[NotifyState::Ready, NotifyState::Status(&status.replace(char::is_control, " "))]);
}

pub(super) fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
}

/// Asks for the whole `drain`, which may be longer than the unit's stop timeout.
pub(super) fn stopping(drain: Duration) {
    // `ExtendTimeoutUsec` ends at 71 minutes.
    let extend = format!("EXTEND_TIMEOUT_USEC={}", drain.saturating_add(CLOSING).as_micros());
    notify(&[NotifyState::Stopping, NotifyState::Custom(&extend), NotifyState::Status("")]);
}

fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = send(state) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// `sd_notify` takes every address for a path, but one that starts with `@` is an abstract socket,
/// as some container managers give.
fn send(state: &[NotifyState<'_>]) -> io::Result<()> {
    let address = env::var_os("NOTIFY_SOCKET").unwrap_or_default();
    let Some(name) = address.as_bytes().strip_prefix(b"@") else { return sd_notify::notify(state) };
    let message: String = state.iter().map(|line| format!("{line}\n")).collect();
    let address = SocketAddr::from_abstract_name(name)?;
    UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address).map(drop)
}

/// The variable alone does not tell, since a child whose output is redirected inherits it.
pub(super) fn is_journal(stream: impl AsFd) -> bool {
    let identity = rustix::fs::fstat(stream).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    identity.is_ok_and(|identity| env::var("JOURNAL_STREAM") == Ok(identity))
}

/// Starts each line with the mark from which the journal takes its priority. Each write is one or
/// more whole lines.
pub(super) struct Prioritized<W>(pub(super) Level, pub(super) W);

impl<W: Write> Write for Prioritized<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let mark = match self.0 {
            Level::ERROR => b"<3>",
            Level::WARN => b"<4>",
            Level::INFO => b"<6>",
            _ => b"<7>",
        };
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let marked: Vec<&[u8]> = lines.flat_map(|line| [mark, line]).collect();
        self.1.write_all(&marked.concat()).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
