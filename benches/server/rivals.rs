//! The two servers, and how one is measured against the other.

use std::process::Command;
use std::time::{Duration, Instant};

use numapool::topology::{CpuSet, pin};

use crate::common::{Table, median};
use crate::cpu::cpu_time;
use crate::distance::is_far;
use crate::support::{Login, MariaDb, Server, run};

const ROUNDS: usize = 7;
pub const SAMPLE_TIME: Duration = Duration::from_secs(1);

pub struct Rivals {
    pub ours: Server,
    pub mariadb: MariaDb,
    pub all_cpus: CpuSet,
    /// The number of sysbench's tables that both hold, and the rows in each.
    pub loaded: (u32, u32),
}

/// What a client saw in one sample.
pub struct Served {
    pub queries: f64,
    pub p95_ms: f64,
}

#[derive(Clone, Copy)]
pub enum Cpus {
    First,
    FirstTwo,
    Last,
}

/// What this thread starts from now on inherits the pin.
fn run_on(all: &CpuSet, cpus: Cpus) {
    let (skip, take) = match cpus {
        Cpus::First => (0, 1),
        Cpus::FirstTwo => (0, 2),
        Cpus::Last => (all.len() - 1, 1),
    };
    pin::pin_current(&all.iter().skip(skip).take(take).collect()).unwrap();
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
}

impl Rivals {
    pub fn start(all_cpus: CpuSet) -> Self {
        assert!(all_cpus.len() > 1, "the benchmark needs two CPUs");
        run_on(&all_cpus, Cpus::First);
        let mariadb = MariaDb::with_flags(&[
            "--innodb-buffer-pool-size=4G",
            "--innodb-log-file-size=1G",
            "--max-connections=300",
            "--max-allowed-packet=256M",
            // numapool has no setting that is less durable. Reads do not notice.
            "--innodb-flush-log-at-trx-commit=1",
        ]);
        let ours = Server::start();
        run_on(&all_cpus, Cpus::Last);
        Self { ours, mariadb, all_cpus, loaded: (0, 0) }
    }

    pub fn logins(&self) -> [&Login; 2] {
        [&self.ours, &self.mariadb]
    }

    pub fn pids(&self) -> [u32; 2] {
        [self.ours.process.pid(), self.mariadb.process.pid()]
    }

    /// Waits a while for both servers to rest. They share a CPU, and MariaDB works on after writes.
    pub fn settle(&self) {
        const LOOK: Duration = Duration::from_millis(50);
        let used = || self.pids().map(cpu_time).into_iter().sum::<Duration>();
        for _ in 0..60 {
            let before = used();
            std::thread::sleep(LOOK);
            if used() - before < LOOK / 50 {
                return;
            }
        }
    }

    /// Gives the seconds that `work` takes once both servers rest.
    pub fn time(&self, work: &mut Command) -> f64 {
        self.settle();
        seconds(|| drop(run(work)))
    }

    /// Gives the seconds until numapool is ready again.
    pub fn restart_ours(&mut self, cpus: Cpus) -> f64 {
        self.ours.stop();
        run_on(&self.all_cpus, cpus);
        let time = seconds(|| self.ours.restart());
        run_on(&self.all_cpus, Cpus::Last);
        time
    }

    /// Gives both servers sysbench's tables, and gives the seconds that each took.
    pub fn load(&mut self, tables: u32, rows: u32) -> [f64; 2] {
        self.loaded = (tables, rows);
        self.logins().map(|login| {
            login.sql("DROP DATABASE IF EXISTS sbtest; CREATE DATABASE sbtest");
            let args = format!("--tables={tables} --table-size={rows} --rand-type=uniform prepare");
            self.time(&mut login.sysbench("oltp_common", &args))
        })
    }

    pub fn ensure_loaded(&mut self, tables: u32, rows: u32) {
        if self.loaded != (tables, rows) {
            self.load(tables, rows);
        }
    }

    /// Gives each server a sample in each round.
    pub fn measure(&self, clients: impl Fn(&Login) -> Served) -> Vec<Round> {
        let sample = |server: usize| {
            self.settle();
            let (began, before) = (Instant::now(), cpu_time(self.pids()[server]));
            let Served { queries, p95_ms } = clients(self.logins()[server]);
            let cpu = cpu_time(self.pids()[server]) - before;
            [queries / began.elapsed().as_secs_f64(), p95_ms, cpu.as_secs_f64() * 1e6 / queries]
        };
        (0..ROUNDS)
            .map(|_| Round { far: is_far(&self.all_cpus), servers: [0, 1].map(sample) })
            .collect()
    }

    pub fn compare(&self, table: &mut Table, workload: &str, clients: impl Fn(&Login) -> Served) {
        let rounds = self.measure(clients);
        let far = format!("{} of {ROUNDS}", rounds.iter().filter(|round| round.far).count());
        let ratio =
            median(rounds.iter().map(|Round { servers: [ours, theirs], .. }| theirs[2] / ours[2]));
        let figures = (0..3).flat_map(|index| medians(&rounds, index)).chain([ratio]).map(figure);
        table.row(&[workload.to_owned(), far].into_iter().chain(figures).collect::<Vec<_>>());
    }
}

pub struct Round {
    far: bool,
    /// Queries each second, p95, and CPU for each query: numapool's, then MariaDB's.
    servers: [[f64; 3]; 2],
}

/// Each server's median of one of a round's figures.
pub fn medians(rounds: &[Round], figure: usize) -> [f64; 2] {
    [0, 1].map(|server| median(rounds.iter().map(|round| round.servers[server][figure])))
}

/// The table that [`Rivals::compare`] fills.
pub fn comparison(name: &'static str, title: &str) -> Table {
    Table::new(
        name,
        &[
            title,
            "Far rounds",
            "Queries/s",
            "MariaDB's",
            "p95 ms",
            "MariaDB's",
            "CPU us",
            "MariaDB's",
            "CPU ratio",
        ],
    )
}
