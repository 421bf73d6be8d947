//! `numapool serve`: runs the server until a signal stops it.

mod banner;
mod demo;
mod log;
mod systemd;

use std::env::{self, VarError};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail};
use metrics::{describe_gauge, gauge};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::location::Location;
use super::reload::{self, Request};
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
    /// For the systemd unit: the socket to make for `numapool reload`
    #[arg(long, value_name = "PATH", hide = true)]
    reload_socket: Option<PathBuf>,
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
    let requests = off_reserved_cpus(&startup, || {
        args.reload_socket.as_deref().map(reload::listen).transpose()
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
    systemd::ready("");

    for signal in &mut signals {
        match signal {
            SIGHUP => {
                // Taken first: a later request may follow an edit that this reload does not see.
                let waiting: Vec<_> = requests.iter().flat_map(|queue| queue.try_iter()).collect();
                if reload(&mut server, args) {
                    waiting.into_iter().for_each(Request::confirm);
                }
            }
            SIGXFSZ => {}
            _ => break,
        }
    }
    exit_at_once.store(true, Ordering::SeqCst);
    endpoint.set_ready(false);
    systemd::stopping(server.drain_time());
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

/// Says whether the new settings are in force.
fn reload(server: &mut Server, args: &Args) -> bool {
    systemd::reloading();
    let reloaded = args.config().and_then(|config| server.reload(config));
    let applied = reloaded.is_ok();
    gauge!("numapool_config_reload_successful").set(u8::from(applied));
    let status = match reloaded {
        Ok(need_restart) => {
            let notes: Vec<_> = need_restart
                .iter()
                .map(|key| format!("the change to `{key}` needs a restart"))
                .collect();
            notes.iter().for_each(|note| tracing::warn!("{note}"));
            tracing::info!("reloaded");
            notes.join("; ")
        }
        Err(error) => {
            let refusal = format!("not reloaded, so the old settings stay: {error:#}");
            tracing::error!("{refusal}");
            refusal
        }
    };
    systemd::ready(&status);
    applied
}
