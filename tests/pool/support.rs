//! Pools, gates and probes for the tests.

use std::ops::Deref;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use numapool::{Builder, Handle, NodeId, Pool, Topology};
use parking_lot::{Mutex, MutexGuard};

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const FOREVER: Duration = Duration::from_secs(3600);
pub const NODE: NodeId = NodeId(0);

/// One test at a time has a pool, since many of them count what its threads do.
pub fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

pub struct TestPool {
    pool: Pool,
    _turn: MutexGuard<'static, ()>,
}

impl Deref for TestPool {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}

pub fn machine(nodes: usize, workers_each: usize) -> Builder {
    Pool::builder().topology(Topology::synthetic(nodes as _, workers_each as _, 1))
}

pub fn start(builder: Builder) -> TestPool {
    let _turn = turn();
    TestPool { pool: builder.build().unwrap(), _turn }
}

pub fn pool(workers: usize) -> TestPool {
    start(machine(1, workers))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(500));
    }
}

/// Awaits `future` from outside, and fails rather than hangs.
#[track_caller]
pub fn wait<F: Future<Output: Send + 'static> + Send + 'static>(future: F) -> F::Output {
    let (send, receive) = mpsc::channel();
    thread::spawn(move || send.send(numapool::block_on(future)));
    receive.recv_timeout(PATIENCE).expect("the future never finished")
}

pub fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {
        std::hint::spin_loop();
    }
}

/// Keeps workers blocked until it is dropped.
pub struct Blocked(
    #[expect(dead_code, reason = "dropping it is the signal")] Vec<mpsc::Sender<()>>,
);

pub fn block_workers(pool: &Handle, node: NodeId, count: usize) -> Blocked {
    let block_one = |_| {
        let ((release, released), (arrive, arrived)) = (mpsc::channel::<()>(), mpsc::channel());
        pool.task().strict(node).spawn_fn(move || (arrive.send(()), released.recv()));
        arrived.recv_timeout(PATIENCE).expect("no worker was free to block");
        release
    };
    Blocked((0..count).map(block_one).collect())
}

#[derive(Clone, Default)]
pub struct Count(Arc<AtomicUsize>);

/// Counts one when it is dropped.
pub struct CountsDrop(Count);

impl Count {
    pub fn bump(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn on_drop(&self) -> CountsDrop {
        CountsDrop(self.clone())
    }
}

impl Drop for CountsDrop {
    fn drop(&mut self) {
        self.0.bump();
    }
}

#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn raise(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }
}

/// Computes in steps of a few microseconds until `stop`, and offers to yield after each.
pub async fn scan(stop: Flag) {
    while !stop.is_raised() {
        spin(Duration::from_micros(3));
        numapool::yield_if_needed().await;
    }
}

pub fn has_no_tasks(pool: &Handle) -> bool {
    let stats = pool.stats();
    [stats.queued, stats.running, stats.suspended] == [[0; 3]; 3]
        && stats.nodes.iter().all(|node| node.admitted == [0; 3])
}
