//! Workloads for a pool that is idle, lightly loaded, or full of scans.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::common::{Table, median, quantile};
use crate::countdown::{tick, time};
use crate::cpu::cpu_time;
use crate::pace::paced;
use crate::peers::{Job, Numapool, Spawner, Tokio};
use crate::tasks::each;

/// The pause is long enough for every pool to go to sleep.
pub fn round_trip(pool: impl Spawner) -> f64 {
    let mut trips = Vec::new();
    paced(40, Duration::from_millis(3), || {
        let began = Instant::now();
        pool.call(async {});
        trips.push(each(began, 1));
    });
    median(trips)
}

/// The CPU of the whole process, less what the pacing alone takes.
pub fn trickle(pool: impl Spawner) -> f64 {
    const TASKS: u32 = 500;
    let cpu_of = |work: &dyn Fn()| {
        let before = cpu_time(std::process::id());
        work();
        (cpu_time(std::process::id()) - before).as_nanos() as f64 / f64::from(TASKS)
    };
    let interval = Duration::from_micros(100);
    cpu_of(&|| _ = time(TASKS as usize, || paced(TASKS, interval, || pool.spawn(async { tick() }))))
        - cpu_of(&|| paced(TASKS, interval, || ()))
}

/// All the pools that the benchmark has started are there, with nothing to do.
pub fn idle() {
    let switches = || {
        let threads =
            std::fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
        let read =
            |thread: &std::path::Path, file| std::fs::read_to_string(thread.join(file)).unwrap();
        let ours = threads.filter(|thread| read(thread, "comm").starts_with("np-"));
        let field = |line: String, index| {
            line.split_whitespace().nth(index).unwrap().parse::<u64>().unwrap()
        };
        ours.map(|thread| [0, 2].map(|index| field(read(&thread, "schedstat"), index)))
            .fold([0, 0], |sum, one| [sum[0] + one[0], sum[1] + one[1]])
    };
    thread::sleep(Duration::from_millis(100));
    let before = switches();
    thread::sleep(Duration::from_secs(3));
    let after = switches();
    println!(
        "\nIdle for 3 s, numapool ran for {} ns and woke {} times.",
        after[0] - before[0],
        after[1] - before[1]
    );
}

static DATA: LazyLock<Vec<u64>> = LazyLock::new(|| (0..1 << 15).collect());

/// How many values make about a microsecond of [`work`] on this machine.
static STEP: LazyLock<usize> = LazyLock::new(|| {
    let ns = median((0..200).map(|_| {
        let began = Instant::now();
        work(DATA.len());
        each(began, DATA.len())
    }));
    (1000.0 / ns) as usize
});

/// A filter and a sum, which keep the core full, so that nothing hides in their shadow.
#[inline(never)]
fn work(values: usize) {
    black_box(black_box(&DATA[..values]).iter().filter(|&&value| value & 3 != 0).sum::<u64>());
}

#[derive(Default)]
struct Scans {
    stop: AtomicBool,
    steps: [CachePadded<AtomicU64>; 16],
}

/// Gives the p50 and p99 of 2 µs tasks at 20,000/s, in µs, the scans' steps in each µs, and the
/// rate at which the tasks were really sent.
/// A scan awaits `pause` after every `slice` steps.
fn under_scans<F: Job>(pool: impl Spawner, slice: u64, pause: fn() -> F) -> [f64; 4] {
    const POINTS: u32 = 10_000;
    let (scans, step, (report, reports)) = (Arc::new(Scans::default()), *STEP, mpsc::channel());
    for (index, scans) in std::iter::repeat_n(scans.clone(), scans.steps.len()).enumerate() {
        pool.spawn(async move {
            while !scans.stop.load(Relaxed) {
                (0..slice).for_each(|_| work(step));
                scans.steps[index].store(scans.steps[index].load(Relaxed) + slice, Relaxed);
                pause().await;
            }
        });
    }
    thread::sleep(Duration::from_millis(200));
    let steps = || scans.steps.iter().map(|steps| steps.load(Relaxed)).sum::<u64>();
    let (began, before) = (Instant::now(), steps());
    paced(POINTS, Duration::from_micros(50), || {
        let (report, sent) = (report.clone(), Instant::now());
        pool.spawn(
            async move { (work(2 * step), report.send(sent.elapsed().as_secs_f64() * 1e6)) },
        );
    });
    let throughput = 1000.0 / each(began, (steps() - before) as usize);
    let rate = 1e9 / each(began, POINTS as usize);
    scans.stop.store(true, Relaxed);
    drop(report);
    let latencies: Vec<f64> = reports.iter().collect();
    [quantile(latencies.clone(), 0.5), quantile(latencies, 0.99), throughput, rate]
}

pub fn points_under_scans(ours: Numapool, tokio: Tokio) {
    let names = ["numapool", "tokio, 1 ms slices", "tokio, 50 us slices", "tokio, 5 us slices"];
    let round = |_| {
        let [slow, medium, fast] =
            [1000, 50, 5].map(|slice| under_scans(tokio, slice, tokio::task::yield_now));
        [under_scans(ours, 1, numapool::yield_if_needed), slow, medium, fast]
    };
    let rounds: Vec<_> = (0..7).map(round).collect();
    let figure =
        |pool: usize, figure: usize| median(rounds.iter().map(|round| round[pool][figure]));
    let heads = [
        "Points under scans",
        "p50 us",
        "p99 us",
        "p99 / numapool's",
        "numapool's share of its scan rate",
    ];
    println!("\nPoint tasks went out at {:.0} a second.", figure(0, 3));
    let mut table = Table::new("latency", &heads);
    for (pool, name) in names.into_iter().enumerate() {
        let figures = [figure(pool, 0), figure(pool, 1), figure(pool, 1) / figure(0, 1)]
            .map(|x| format!("{x:.1}"));
        table.row(
            &[
                &[name.into()],
                &figures[..],
                &[format!("{:.1}%", 100.0 * figure(0, 2) / figure(pool, 2))],
            ]
            .concat(),
        );
    }
}
