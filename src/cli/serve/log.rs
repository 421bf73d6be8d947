//! Sends log events to standard error.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use tracing::{Level, Metadata};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;

use super::systemd::{self, Prioritized};
use crate::server::{Config, LogFormat};

/// Lines that may wait for a slow reader. Past that they are dropped, so that no worker blocks.
const BACKLOG: usize = 8192;

/// Starts the thread that writes the log. Dropping the guard writes what is left.
pub(super) fn start(config: &Config) -> WorkerGuard {
    let writer = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).thread_name("log");
    let (writer, guard) = writer.finish(io::stderr());
    let journal = systemd::is_journal(io::stderr());
    let writer =
        if journal { BoxMakeWriter::new(Journal(writer)) } else { BoxMakeWriter::new(writer) };
    let log = tracing_subscriber::fmt().with_writer(writer).with_max_level(config.log_level);
    match config.log_format {
        // The journal adds the time.
        LogFormat::Text if journal => log.with_ansi(false).with_target(false).without_time().init(),
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    guard
}

struct Journal(NonBlocking);

impl MakeWriter<'_> for Journal {
    type Writer = Prioritized<NonBlocking>;

    fn make_writer(&self) -> Self::Writer {
        Prioritized(Level::INFO, self.0.clone())
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self::Writer {
        Prioritized(*event.level(), self.0.clone())
    }
}

/// Logs how far the load of the data directory has come, once a second.
pub(super) fn load_progress() -> impl Fn(u64, u64) + Send + Sync {
    let (started, last_logged) = (Instant::now(), AtomicU64::new(0));
    move |done, total| {
        let second = started.elapsed().as_secs();
        if last_logged.fetch_max(second, Ordering::Relaxed) < second {
            tracing::info!("loaded {}% of the tables", done * 100 / total.max(1));
        }
    }
}
