//! Everything at once, from a seed: spawn, wake, abort, panic, resize and shutdown.

use std::future::poll_fn;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use numapool::{Group, Handle, JoinHandle, NodeId, Priority};

use crate::support::*;
use crate::tasks::quiet_panic;

/// Small enough to run under valgrind.
const ROUNDS: u64 = if cfg!(numapool_no_recycling) { 6 } else { 40 };
const STEPS: usize = 1500;

#[derive(Default)]
struct World {
    /// How often each future and each output has been dropped.
    drops: Mutex<Vec<Arc<AtomicU8>>>,
    wakers: Mutex<Vec<Waker>>,
    handles: Mutex<Vec<JoinHandle<Tracked>>>,
    group: Group,
}

struct Tracked(Arc<AtomicU8>);

impl Drop for Tracked {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn take_one<T>(items: &Mutex<Vec<T>>, random: &mut Rng) -> Option<T> {
    let mut items = items.lock().unwrap();
    let index = random.choice(0..items.len())?;
    Some(items.swap_remove(index))
}

impl World {
    fn track(&self) -> Tracked {
        let drops = Arc::new(AtomicU8::new(0));
        self.drops.lock().unwrap().push(drops.clone());
        Tracked(drops)
    }

    fn spawn(self: &Arc<Self>, pool: &Handle, random: &mut Rng, depth: u32) {
        let mut task = pool.task().priority(Priority::ALL[random.usize(..3)]);
        task = match random.u8(..8) {
            0 => task.strict(NodeId(random.u32(..2))),
            1 => task.prefer(NodeId(random.u32(..2))).memory_bound(),
            2 => task.group(&self.group),
            3 => task.deadline(Instant::now() + Duration::from_micros(random.u64(..200))),
            _ => task,
        };
        let future = self.clone().live(self.track(), pool.clone(), random.fork(), depth);
        let handle = match random.u8(..6) {
            0 => task.try_spawn(future).ok(),
            1 => Some(task.spawn_inline_first(future)),
            _ => Some(task.spawn(future)),
        };
        let kept = handle.filter(|_| random.bool());
        self.handles.lock().unwrap().extend(kept);
    }

    /// Boxed, because it spawns its own kind.
    fn live(
        self: Arc<Self>,
        tracked: Tracked,
        pool: Handle,
        mut random: Rng,
        depth: u32,
    ) -> std::pin::Pin<Box<dyn Future<Output = Tracked> + Send>> {
        Box::pin(async move {
            let _tracked = tracked;
            for _ in 0..random.u8(..6) {
                match random.u8(..40) {
                    0 => quiet_panic(),
                    1 => {
                        self.suspend(|waker| {
                            thread::scope(|s| drop(s.spawn(|| waker.wake_by_ref())))
                        })
                        .await
                    }
                    2 => drop(pool.spawn_blocking({
                        let tracked = self.track();
                        move || tracked
                    })),
                    3..8 => numapool::time::sleep(Duration::from_micros(random.u64(..300))).await,
                    8..14 => numapool::yield_now().await,
                    14..17 => numapool::yield_if_needed().await,
                    17..26 => {
                        self.suspend(|waker| self.wakers.lock().unwrap().push(waker.clone())).await
                    }
                    26..29 => {
                        if let Some(other) = take_one(&self.handles, &mut random) {
                            drop(other.await);
                        }
                    }
                    29..34 if depth < 3 => self.spawn(&pool, &mut random, depth + 1),
                    _ => self.disturb(&mut random),
                }
            }
            self.track()
        })
    }

    /// Returns `Pending` once, after `arrange` has seen the waker.
    async fn suspend(&self, arrange: impl FnOnce(&Waker)) {
        let mut arrange = Some(arrange);
        poll_fn(|context| {
            arrange
                .take()
                .map_or(Poll::Ready(()), |arrange| (arrange(context.waker()), Poll::Pending).1)
        })
        .await;
    }

    /// Wakes, aborts or lets go of some other task.
    fn disturb(&self, random: &mut Rng) {
        match random.u8(..6) {
            0 => take_one(&self.handles, random).iter().for_each(JoinHandle::abort),
            1 => drop(take_one(&self.handles, random)),
            2 => {
                let kept = take_one(&self.wakers, random).inspect(Waker::wake_by_ref);
                self.wakers.lock().unwrap().extend(kept);
            }
            _ => take_one(&self.wakers, random).into_iter().for_each(Waker::wake),
        }
    }
}

fn round(seed: u64) {
    let (world, mut random) = (Arc::new(World::default()), Rng::with_seed(seed));
    let mode = ["imbalance", "always"][random.usize(..2)];
    let file = format!("[steal]\nmode = '{mode}'").parse().unwrap();
    let pool = machine(2, 2)
        .file(file)
        .tune(|tuning| tuning.admission.max_queued_per_worker = 4)
        .build()
        .unwrap();
    let (handle, steps) = (pool.handle().clone(), Count::default());
    thread::scope(|scope| {
        for mut random in [random.fork(), random.fork(), random.fork()] {
            let (world, handle, steps) = (&world, &handle, &steps);
            scope.spawn(move || {
                for _ in 0..STEPS {
                    steps.bump();
                    match random.u16(..300) {
                        0 => drop(handle.resize(NodeId(random.u32(..2)), random.usize(1..5))),
                        1..10 => thread::sleep(Duration::from_micros(50)),
                        10..150 => world.spawn(handle, &mut random, 0),
                        _ => world.disturb(&mut random),
                    }
                }
            });
        }
        // The threads carry on while the pool shuts down, and after it has.
        let shut_down_at = random.usize(STEPS..3 * STEPS);
        eventually("it is time to shut down", || steps.get() >= shut_down_at);
        pool.shutdown(Duration::from_micros(random.u64(..2000)));
    });
    assert!(has_no_tasks(&handle), "seed {seed}: {:?}", handle.stats());
    assert!(handle.stats().sum(|node| node.tasks.completed) > 0);
    drop(handle);

    let (handles, wakers) =
        (world.handles.lock().unwrap().split_off(0), world.wakers.lock().unwrap().split_off(0));
    assert!(handles.iter().all(JoinHandle::is_finished), "seed {seed}");
    handles.iter().for_each(JoinHandle::abort);
    wakers.into_iter().for_each(Waker::wake);
    drop(handles);
    assert!(world.drops.lock().unwrap().iter().all(|drops| drops.load(SeqCst) == 1), "seed {seed}");
}

#[test]
fn every_future_and_output_is_dropped_exactly_once() {
    let _turn = turn();
    (0..ROUNDS).for_each(round);
}
