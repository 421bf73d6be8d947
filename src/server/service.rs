//! A running server: how it starts, reloads, reports and stops.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwap;

use super::config::Config;
use super::gauges::Gauges;
use super::listener;
use super::root::RootPassword;
use super::settings::Settings;
use super::shared::Shared;
use super::stats::Stats;
use super::tls::TlsPolicy;
use super::trim::{self, Trimmer};
use crate::net::TcpListener;
use crate::sql::Engine;
use crate::store::{self, Store};
use crate::topology::{Plan, Topology};
use crate::{JoinHandle, Pool};

/// How long tasks get to end once their connections are gone.
const POOL_GRACE: Duration = Duration::from_secs(1);

/// A server whose config is checked and whose port is bound, with no data touched yet.
pub struct Startup {
    config: Config,
    plan: Plan,
    listener: TcpListener,
}

/// A server with its data loaded.
pub struct Server {
    config: Config,
    root: RootPassword,
    address: SocketAddr,
    pool: Pool,
    shared: Arc<Shared>,
    gauges: Arc<Gauges>,
    accepting: JoinHandle<()>,
}

impl Startup {
    /// Checks `config` against this machine, and binds the SQL port.
    pub fn new(config: Config) -> anyhow::Result<Self> {
        let plan = Plan::new(&Topology::discover()?, &config.topology)?;
        TlsPolicy::new(&config)?;
        let listener = TcpListener::bind(config.listen).with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", config.listen)
        })?;
        Ok(Self { config, plan, listener })
    }

    /// The plan that the server will run.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Loads the data, lets `prepare` use it, and starts to accept clients.
    pub fn serve(
        self,
        root: RootPassword,
        progress: impl Fn(u64, u64) + Send + Sync + 'static,
        prepare: impl FnOnce(&Arc<Engine>, &Pool) -> anyhow::Result<()>,
    ) -> anyhow::Result<Server> {
        let Self { config, plan, listener } = self;
        if plan.nodes_hidden {
            tracing::warn!(
                "the kernel shows no NUMA nodes; running as one node, without placement"
            );
        }
        trim::keep_heap_returnable();
        let (trimmer, trim_requests) = Trimmer::new();
        let pool = Pool::builder().plan(plan.clone()).on_thread_stop(trimmer.hook()).build()?;
        let memory_limit = config.limits.table_memory();
        let options =
            store::Options { memory_limit: Some(memory_limit), progress: Some(Box::new(progress)) };
        let store = Store::open(&config.data_dir, &plan, options)?;
        let shared = Arc::new(Shared {
            settings: ArcSwap::from_pointee(Settings::new(&config, &root, plan.workers())?),
            engine: Engine::new(store, pool.handle().clone(), config.limits.for_sql()),
            registry: Arc::default(),
            stats: Stats::new(),
            trimmer,
            started: Instant::now(),
        });
        shared.registry.follow(&plan);
        prepare(&shared.engine, &pool)?;
        trim::trim_own_pages();
        trim_requests.serve(pool.handle().clone())?;
        shared.trimmer.request();
        let gauges = Arc::new(Gauges::new(Arc::clone(&shared), pool.handle().clone()));
        gauges.set_memory_limit(memory_limit);
        let address = listener.local_addr()?;
        let accepting =
            pool.spawn(listener::accept_all(listener, Arc::clone(&shared), pool.handle().clone()));
        Ok(Server { config, root, address, pool, shared, gauges, accepting })
    }
}

impl Server {
    /// The address that clients connect to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A function that copies the current statistics into the installed `metrics` recorder.
    pub fn metrics_source(&self) -> impl Fn() + Send + Sync + use<> {
        let gauges = Arc::clone(&self.gauges);
        move || gauges.publish()
    }

    /// Applies `config` and reads the users and the certificate again. On an error nothing has
    /// changed. Returns the changed keys that only a restart applies.
    pub fn reload(&mut self, mut config: Config) -> anyhow::Result<Vec<&'static str>> {
        let mut need_restart = config.keep_fixed_keys(&self.config);
        let (mut plan, running) =
            (Plan::new(&Topology::discover()?, &config.topology)?, self.pool.plan());
        if std::mem::replace(&mut plan.tables, running.tables.clone()) != running.tables {
            need_restart.push("tables");
        }
        let mut settings = Settings::new(&config, &self.root, plan.workers())?;
        settings.succeed(&self.shared.settings.load());
        self.pool.reconfigure(plan)?;
        self.shared.registry.follow(&self.pool.plan());
        self.shared.settings.store(Arc::new(settings));
        self.shared.engine.set_limits(config.limits.for_sql());
        let memory_limit = config.limits.table_memory();
        self.shared.engine.store().set_memory_limit(Some(memory_limit));
        self.gauges.set_memory_limit(memory_limit);
        self.config = config;
        Ok(need_restart)
    }

    /// How long [`Self::drain`] may wait for clients.
    pub fn drain_time(&self) -> Duration {
        self.config.drain_notice.saturating_add(self.config.drain_timeout)
    }

    /// Stops accepting, lets running statements and writing transactions end, and closes the store.
    pub fn drain(self) {
        std::thread::sleep(self.config.drain_notice);
        self.accepting.abort();
        crate::block_on(self.accepting).ok();
        let left = self.shared.registry.drain(self.config.drain_timeout);
        if left > 0 {
            tracing::warn!(connections = left, "`drain_timeout` has passed; closing the rest");
        }
        self.pool.shutdown(if left > 0 { Duration::ZERO } else { POOL_GRACE });
        self.shared.engine.store().close();
    }
}

#[cfg(test)]
mod tests {
    use mysql::prelude::Queryable;

    use super::*;
    use crate::server::Overrides;

    #[test]
    fn open_connections_move_with_their_sessions_when_a_node_loses_its_own() {
        let dir = tempfile::tempdir().unwrap();
        let overrides = Overrides { data_dir: Some(dir.path().into()), ..Overrides::default() };
        let config = Config::load(None, &overrides).unwrap();
        let plan = Plan::new(&Topology::synthetic(2, 1, 1), &config.topology).unwrap();
        let startup = Startup { config, plan, listener: TcpListener::bind("127.0.0.1:0").unwrap() };
        let root = RootPassword::Given("password".into());
        let server = startup.serve(root, |_, _| (), |_, _| Ok(())).unwrap();
        let url = format!("mysql://root:password@{}?prefer_socket=false", server.address());
        let connect = |_| {
            let mut client = mysql::Conn::new(url.as_str()).unwrap();
            let statement = client.prep("SELECT 7").unwrap();
            (client, statement)
        };
        let mut clients: Vec<_> = (0..20).map(connect).collect();
        let registry = &server.shared.registry;
        let home = |client: &mysql::Conn| registry.home_of(client.connection_id());
        let emptied = home(&clients[0].0);
        drop(clients.extract_if(.., |(client, _)| home(client) == emptied).collect::<Vec<_>>());
        assert_eq!(clients.len(), 10);

        let end = Instant::now() + Duration::from_secs(60);
        loop {
            for (client, statement) in &mut clients {
                assert_eq!(client.exec_first(&*statement, ()).unwrap(), Some(7));
            }
            let nodes = server.pool.stats().nodes;
            let mut sockets: Vec<u64> =
                nodes.iter().map(|node| node.sockets.iter().sum()).collect();
            sockets.sort_unstable();
            // One is the listener.
            if sockets == [5, 6] {
                break;
            }
            assert!(Instant::now() < end, "{sockets:?}");
        }
        server.drain();
        assert!(clients.iter_mut().all(|(client, _)| client.ping().is_err()));
    }
}
