//! Loads for the imbalance rule, shared by the tests and the benchmark.
//!
//! Every task names its node, so placement at submission cannot stand in for stealing. Tasks sleep
//! for their service time, so that a small machine can play a large one.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{net, thread};

use futures_lite::{AsyncReadExt, AsyncWriteExt};
use numapool::{Handle, NodeId, TaskBuilder, Topology, current_node};

/// One task, as it started.
#[derive(Clone, Copy)]
pub struct Run {
    pub home: NodeId,
    pub node: NodeId,
    pub at: Instant,
}

/// The share of `runs` that ran on their own node.
pub fn local_share(runs: &[Run]) -> f64 {
    runs.iter().filter(|run| run.home == run.node).count() as f64 / runs.len() as f64
}

/// Two sockets, each split into `nodes / 2` nodes, with 72 CPUs in all.
pub fn split_sockets(nodes: u32) -> Topology {
    let distance = move |a: NodeId, b: NodeId| match (a == b, a.0 * 2 / nodes == b.0 * 2 / nodes) {
        (true, _) => 10,
        (_, true) => 12,
        _ => 21,
    };
    let (cores, threads) = if nodes == 8 { (9, 1) } else { (36 / nodes, 2) };
    Topology::synthetic(nodes as _, cores as _, threads).with_distances(distance)
}

/// Submits tasks that sleep, and collects where they ran.
pub struct Driver<'a> {
    pool: &'a Handle,
    service: Duration,
    random: fastrand::Rng,
    in_flight: usize,
    report: mpsc::Sender<Run>,
    finished: mpsc::Receiver<Run>,
    runs: Vec<Run>,
}

impl<'a> Driver<'a> {
    pub fn new(pool: &'a Handle, service: Duration) -> Self {
        let ((report, finished), random) = (mpsc::channel(), fastrand::Rng::with_seed(7));
        Self { pool, service, random, in_flight: 0, report, finished, runs: Vec::new() }
    }

    /// `task` must name `home`.
    pub fn submit_as(&mut self, task: TaskBuilder<'_>, home: NodeId) {
        let (report, service) = (self.report.clone(), self.service);
        self.in_flight += 1;
        task.spawn_fn(move || {
            let run = Run { home, node: current_node().unwrap(), at: Instant::now() };
            thread::sleep(service);
            report.send(run)
        });
    }

    pub fn submit(&mut self, home: NodeId) {
        self.submit_as(self.pool.task().prefer(home), home);
    }

    fn collect_down_to(&mut self, in_flight: usize) {
        while self.in_flight > in_flight {
            self.runs.push(self.finished.recv_timeout(Duration::from_secs(60)).unwrap());
            self.in_flight -= 1;
        }
    }

    /// Waits for every task, and gives those since the last call.
    pub fn finish(&mut self) -> Vec<Run> {
        self.collect_down_to(0);
        std::mem::take(&mut self.runs)
    }

    /// Poisson arrivals that would keep each node's workers `busy` for that share of the time.
    pub fn arrivals(&mut self, busy: &[f64], length: Duration) {
        let plan = self.pool.plan();
        let workers = plan.nodes.iter().map(|node| node.workers.len() as f64);
        let rates: Vec<f64> =
            workers.zip(busy).map(|(n, busy)| n * busy / self.service.as_secs_f64()).collect();
        let (total, began) = (rates.iter().sum::<f64>(), Instant::now());
        let mut next = began;
        while next < began + length {
            thread::sleep(next.saturating_duration_since(Instant::now()));
            let mut pick = self.random.f64() * total;
            let node = rates.iter().position(|rate| (pick -= rate, pick < 0.0).1).unwrap_or(0);
            self.submit(plan.nodes[node].id);
            // Arrivals missed while this thread had no CPU would come as a burst that the load lacks.
            next = next.max(Instant::now() - self.service / 10);
            next += Duration::from_secs_f64(-(1.0 - self.random.f64()).ln() / total);
        }
    }

    /// Keeps `in_flight` tasks going until `tasks` have been sent, to each of `homes` in turn.
    pub fn saturate(&mut self, homes: &[NodeId], in_flight: usize, tasks: usize) {
        for &home in homes.iter().cycle().take(tasks) {
            self.collect_down_to(in_flight - 1);
            self.submit(home);
        }
    }
}

/// A blocking client of [`serve_connections`].
pub struct Client(net::TcpStream);

impl Client {
    pub fn send(&mut self) {
        self.0.write_all(&[0]).unwrap();
    }

    /// The node that answered.
    pub fn receive(&mut self) -> NodeId {
        let mut node = [0];
        self.0.read_exact(&mut node).unwrap();
        NodeId(node[0].into())
    }

    pub fn ask(&mut self) -> NodeId {
        self.send();
        self.receive()
    }
}

/// Opens connections that are at home on `node`, and take `service` to answer a query.
pub fn serve_connections(
    pool: &Handle,
    node: NodeId,
    count: usize,
    service: Duration,
) -> Vec<Client> {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = |_| {
        let mut client = Client(net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        client.0.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut stream = numapool::net::TcpStream::from_std(listener.accept().unwrap().0).unwrap();
        pool.spawn_on(node, async move {
            while stream.read_exact(&mut [0; 1]).await.is_ok() {
                numapool::reset_run_time();
                thread::sleep(service);
                let _ = stream.write_all(&[current_node().unwrap().0 as u8]).await;
            }
        });
        client.ask();
        client
    };
    (0..count).map(connect).collect()
}

/// Has every client ask `rounds` times, each as soon as it has its answer. Gives who answered.
pub fn query_all(clients: &mut [Client], rounds: usize) -> Vec<NodeId> {
    clients.iter_mut().for_each(Client::send);
    let mut answers = Vec::new();
    for round in 1..=rounds {
        for client in &mut *clients {
            answers.push(client.receive());
            if round < rounds {
                client.send();
            }
        }
    }
    answers
}
