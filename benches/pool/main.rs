//! The pool beside tokio, async-executor and rayon: `make bench-pool`, or `ARGS=yield` for a part.
//!
//! All have the same allocator and number of workers. They take turns, one sample each, so that
//! whatever the machine does meanwhile falls on all alike.

#[path = "../common/mod.rs"]
mod common;
mod countdown;
#[path = "../common/cpu.rs"]
mod cpu;
#[path = "../common/distance.rs"]
mod distance;
mod latency;
mod pace;
mod peers;
mod services;
mod tasks;

use std::time::{Duration, Instant};

use common::{Table, is_chosen, median};
use numapool::topology::pin;
use peers::{Executor, Numapool, Rayon, Tokio};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The time given to each workload, and the least number of rounds.
const TIME: Duration = Duration::from_secs(4);
const ROUNDS: usize = 7;

/// Takes one sample, in nanoseconds for each operation. `None` if the peer cannot run the workload.
type Sampler<'a> = Option<&'a dyn Fn() -> f64>;

fn compare(table: &mut Table, workload: &str, samplers: [Sampler; 4]) {
    if !is_chosen(workload) {
        return;
    }
    let cpus = pin::mask_of(pin::current_tid()).unwrap();
    let is_far = || distance::is_far(&cpus);
    let (mut rounds, began) = (Vec::new(), Instant::now());
    for round in (0..).take_while(|&round| round < ROUNDS || began.elapsed() < TIME) {
        let (far, mut samples) = (is_far(), [f64::NAN; 4]);
        for peer in (0..4).map(|turn| (turn + round) % 4) {
            if let Some(sample) = samplers[peer] {
                // The last peer's workers stop spinning, and this one's caches are warm.
                std::thread::sleep(Duration::from_millis(3));
                sample();
                samples[peer] = sample();
            }
        }
        let mode = match (far, is_far()) {
            (false, false) => "near",
            (true, true) => "far",
            _ => "mixed",
        };
        rounds.push((mode, samples));
    }
    let of_mode =
        |mode| rounds.iter().filter(|round| round.0 == mode).map(|round| round.1).collect();
    let mut groups: Vec<(_, Vec<_>)> = ["near", "far"].map(|mode| (mode, of_mode(mode))).into();
    groups.retain(|(_, rounds)| rounds.len() >= ROUNDS);
    if groups.is_empty() {
        groups.push(("mixed", rounds.iter().map(|round| round.1).collect()));
    }
    for (mode, rounds) in groups {
        let medians: [f64; 4] =
            std::array::from_fn(|peer| median(rounds.iter().map(|round| round[peer])));
        let best_peer = medians[1..].iter().copied().fold(f64::NAN, f64::min);
        let times = medians.map(|ns| if ns.is_nan() { String::new() } else { format!("{ns:.1}") });
        let ratios = [medians[1], best_peer].map(|peer| format!("{:.1}", peer / medians[0]));
        table.row(
            &[&[workload.into(), mode.into(), rounds.len().to_string()], &times[..], &ratios]
                .concat(),
        );
    }
}

fn main() {
    let workers = std::thread::available_parallelism().unwrap().get();
    println!(
        "{workers} workers. Medians in ns for each operation; ratios above 1 favour numapool."
    );
    let ours = Numapool::start(workers);
    let (tokio, executor, rayon) =
        (Tokio::start(workers, None), Executor::start(workers), Rayon::start(workers));
    let heads = [
        "Workload",
        "CPUs",
        "Rounds",
        "numapool",
        "tokio",
        "async-executor",
        "rayon",
        "x tokio",
        "x best",
    ];
    let mut table = Table::new("pool", &heads);

    macro_rules! workload {
        ($name:literal, $run:path: $($peer:ident),*) => {{
            let mut samplers: [Sampler; 4] = [None; 4];
            let given: &[&dyn Fn() -> f64] = &[$(&|| $run($peer)),*];
            samplers.iter_mut().zip(given).for_each(|(place, &given)| *place = Some(given));
            compare(&mut table, $name, samplers);
        }};
    }
    workload!("spawn from outside", tasks::spawn_from_outside::<0>: ours, tokio, executor, rayon);
    workload!("spawn from a worker", tasks::spawn_from_worker: ours, tokio, executor, rayon);
    workload!("chained spawn", tasks::chain: ours, tokio, executor, rayon);
    workload!("ping-pong", tasks::ping_pong: ours, tokio, executor);
    workload!("yield", tasks::yields: ours, tokio, executor);
    workload!("1 KiB futures", tasks::spawn_from_outside::<1024>: ours, tokio, executor, rayon);
    workload!("16 KiB futures", tasks::spawn_from_outside::<16384>: ours, tokio, executor, rayon);
    workload!("join 10,000 handles", tasks::join_many: ours, tokio, executor);
    workload!("join one at a time", tasks::join_each: ours, tokio, executor);
    workload!("8 submitting threads", tasks::many_submitters: ours, tokio, executor, rayon);
    workload!("a million sleepers (CPU)", services::sleepers: ours, tokio);
    workload!("timeouts that do not fire", services::timeouts: ours, tokio);
    workload!("timers that fire (CPU)", services::timers: ours, tokio);
    workload!("TCP echo", services::echo: ours, tokio);
    workload!("round trip to an idle pool", latency::round_trip: ours, tokio, executor, rayon);
    workload!("task at 10,000/s (CPU)", latency::trickle: ours, tokio, executor, rayon);
    drop(table);

    if is_chosen("points under scans") {
        latency::points_under_scans(ours, Tokio::start(workers, Some(1)));
    }
    if is_chosen("idle") {
        latency::idle();
    }
}
