//! `numapool serve`: runs the server until a signal stops it.

mod banner;
mod demo;
mod log;

use std::env::{self, VarError};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail};
use metrics::{describe_gauge, gauge};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::location::Location;
use crate::server::{Config, Overrides, RootPassword, Server, Startup};
use crate::telemetry::http::Endpoint;

#[derive(clap::Args)]
#[command(after_help = "NUMAPOOL_ROOT_PASSWORD sets root's password. Without it, the first start \
                        makes one and saves it in root.cnf in the data directory.")]
pub(super) struct Args {
    #[command(flatten)]
    location: Location,
    /// Where SQL clients connect [default: 127.0.0.1:3307]
    #[arg(long, value_name = "ADDR", env = "NUMAPOOL_LISTEN")]
    listen: Option<String>,
    /// Where /metrics, /healthz and /readyz are served [default: 127.0.0.1:9307]
    #[arg(long, value_name = "ADDR", env = "NUMAPOOL_METRICS_LISTEN")]
    metrics_listen: Option<String>,
    /// Fill sbtest.sbtest1 with 100,000 rows once, and print commands to try
    #[arg(long)]
    demo: bool,
}

impl Args {
    fn config(&self) -> anyhow::Result<Config> {
        let (listen, metrics_listen) = (self.listen.clone(), self.metrics_listen.clone());
        self.location.load(Overrides { listen, metrics_listen, data_dir: None })
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let config = args.config()?;
    let root = match env::var("NUMAPOOL_ROOT_PASSWORD") {
        Ok(password) => RootPassword::Given(password),
        Err(VarError::NotPresent) => RootPassword::Saved,
        Err(VarError::NotUnicode(_)) => bail!("NUMAPOOL_ROOT_PASSWORD is not UTF-8"),
    };

    // While loading, and on a second signal, there is nothing to wait for: commits are durable.
    let exit_at_once = Arc::new(AtomicBool::new(true));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::clone(&exit_at_once))?;
    }
    // With SIGXFSZ caught, a file size limit fails the write as a full disk does.
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM, SIGXFSZ])?;

    let startup = Startup::new(config.clone())?;
    let _log = off_reserved_cpus(&startup, || log::start(&config));
    let endpoint = off_reserved_cpus(&startup, || Endpoint::start(config.metrics_listen))
        .with_context(|| {
            format!(
                "cannot listen on {}; choose another address with --metrics-listen",
                config.metrics_listen
            )
        })?;
    tracing::info!(metrics = %endpoint.address(), data_dir = %config.data_dir.display(), "loading");
    let saved_password = matches!(root, RootPassword::Saved);
    let mut server = startup.serve(root, log::load_progress(), |engine, pool| {
        if args.demo { demo::fill(engine, pool) } else { Ok(()) }
    })?;
    describe_gauge!("numapool_config_reload_successful", "0 if the last reload was refused.");
    gauge!("numapool_config_reload_successful").set(1);
    endpoint.set_source(server.metrics_source());
    exit_at_once.store(false, Ordering::SeqCst);
    endpoint.set_ready(true);
    tracing::info!(sql = %server.address(), metrics = %endpoint.address(), "ready");
    banner::print(&config, server.address(), endpoint.address(), saved_password, args.demo);
    notify(&[NotifyState::Ready]);

    for signal in &mut signals {
        match signal {
            SIGHUP => reload(&mut server, args),
            SIGXFSZ => {}
            _ => break,
        }
    }
    exit_at_once.store(true, Ordering::SeqCst);
    endpoint.set_ready(false);
    notify(&[NotifyState::Stopping]);
    tracing::info!("draining");
    server.drain();
    tracing::info!("stopped");
    Ok(())
}

/// Runs `start` so that the threads it starts keep to the plan's CPUs. The main thread keeps its
/// own mask, since a reload reads the allowed CPUs from it.
fn off_reserved_cpus<T: Send>(startup: &Startup, start: impl FnOnce() -> T + Send) -> T {
    let confined = || {
        startup.plan().release_thread();
        start()
    };
    std::thread::scope(|scope| scope.spawn(confined).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn reload(server: &mut Server, args: &Args) {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
    let reloaded = args.config().and_then(|config| server.reload(config));
    gauge!("numapool_config_reload_successful").set(u8::from(reloaded.is_ok()));
    match reloaded {
        Ok(need_restart) => {
            need_restart
                .iter()
                .for_each(|key| tracing::warn!("the change to `{key}` needs a restart"));
            tracing::info!("reloaded");
        }
        Err(error) => tracing::error!("not reloaded, so the old settings stay: {error:#}"),
    }
    notify(&[NotifyState::Ready]);
}

/// Does nothing unless systemd started the process.
fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(state) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
