//! The thread that sees to what a stuck worker cannot: its queue, its sockets and its timers.
//!
//! It also counts stalls, checks pins, and reviews the load of nodes whose workers are all in long
//! polls. It ticks only while the pool has work.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::seat::{Phase, Seat};
use super::shared::{Domain, Shared, Stage};
use crate::pool::class::Level;
use crate::pool::clock::{self, MILLISECOND, Nanos, nanos};
use crate::pool::driver::Eviction;
use crate::pool::policy::pace::WINDOW;
use crate::topology::Tuning;

/// Each tick takes a CPU from some worker for a moment, so they are as rare as rescue allows.
const TICK: Nanos = 2 * MILLISECOND;
/// A busy worker that has not looked up for this long is taken to be stuck.
const RESCUE_AFTER: Nanos = 5 * WINDOW;
/// Sockets leave a worker that has been stuck for this long. Until then the watchdog serves them.
const EVICT_AFTER: Nanos = 10 * MILLISECOND;
const CHECK_PINS_EVERY: Nanos = 1000 * MILLISECOND;
/// The mean length of a poll is taken over about this much of each worker's time.
const MEAN_OVER: Nanos = 20 * MILLISECOND;

/// What the watchdog saw of a worker last.
#[derive(Clone, Copy, Default)]
struct Sighting {
    /// Its poll count, and when it last read the clock.
    progress: (u64, Nanos),
    unchanged_since: Nanos,
    stall_reported: bool,
}

/// The time and the polls of one level: in all, and lately.
#[derive(Clone, Copy, Default)]
struct PollRate {
    total: (Nanos, u64),
    recent: (f64, f64),
}

#[derive(Default)]
struct Notes {
    sightings: Vec<Sighting>,
    rates: [PollRate; 3],
}

pub fn start(shared: &Arc<Shared>) -> io::Result<JoinHandle<()>> {
    let shared = shared.clone();
    Builder::new().name("np-watchdog".into()).spawn(move || watch(&shared))
}

fn watch(shared: &Shared) {
    shared.plan().release_thread();
    shared.alarm.attach();
    let mut notes: Vec<Notes> = shared.domains.iter().map(|_| Notes::default()).collect();
    let mut next_pin_check = clock::now() + CHECK_PINS_EVERY;
    let mut roused = false;
    while !shared.has_reached(Stage::Stopped) {
        let (now, plan) = (clock::now(), shared.plan());
        // The worker for which it was roused may not have started yet.
        let mut active = std::mem::take(&mut roused);
        for (domain, notes) in shared.domains.iter().zip(&mut notes) {
            active |= inspect(shared, domain, notes, &plan.tuning, now);
        }
        if now >= next_pin_check {
            next_pin_check = now + CHECK_PINS_EVERY;
            shared.domains.iter().for_each(|domain| _ = domain.check_pins());
        }
        if active {
            shared.alarm.doze(Duration::from_nanos(TICK));
        } else {
            shared.domains.iter().for_each(|domain| domain.reset_pressure(&plan.tuning.steal));
            shared
                .alarm
                .lie_dormant(|| shared.seats().any(|seat| seat.status.phase() == Phase::Busy));
            roused = true;
        }
    }
}

/// Says whether any worker of the domain has been busy since the last tick.
fn inspect(
    shared: &Shared,
    domain: &Domain,
    notes: &mut Notes,
    tuning: &Tuning,
    now: Nanos,
) -> bool {
    notes.sightings.resize(domain.seats().count(), Sighting::default());
    let (mut active, mut least_stuck) = (false, Nanos::MAX);
    for (seat, sighting) in domain.seats().zip(&mut notes.sightings) {
        let (status, phase) = (&seat.status, seat.status.phase());
        let progress = (seat.counters.polls.get(), status.since());
        active |= phase == Phase::Busy || progress != sighting.progress;
        if phase != Phase::Busy || progress != sighting.progress {
            *sighting = Sighting { progress, unchanged_since: now, stall_reported: false };
        }
        if phase == Phase::Vacant {
            continue;
        }
        let stuck_for = now - sighting.unchanged_since;
        least_stuck = least_stuck.min(stuck_for);
        if seat.shunned.load(Relaxed) != (stuck_for >= EVICT_AFTER) {
            seat.shunned.store(stuck_for >= EVICT_AFTER, Relaxed);
        }
        if phase == Phase::Busy && now.saturating_sub(status.since()) > RESCUE_AFTER {
            // It may only be that its polls have turned long, and its window with them.
            status.attention.store(true, Relaxed);
            rescue(shared, domain, seat, now);
        }
        if stuck_for >= nanos(tuning.stall_after)
            && !std::mem::replace(&mut sighting.stall_reported, true)
        {
            domain.incidents.stalls.add_shared(1);
            let (node, thread) = (domain.key.node, seat.pin.lock().thread);
            let held_for = Duration::from_nanos(stuck_for);
            tracing::warn!(%node, thread, ?held_for, "a task is holding its worker without yielding");
        }
    }
    summarise(domain, &mut notes.rates, if least_stuck == Nanos::MAX { 0 } else { least_stuck });
    if !domain.neighbours.is_empty() {
        shared.review(domain, now, &tuning.steal);
    }
    active
}

/// Moves all that waits for a stuck worker to the queues that its peers serve.
fn rescue(shared: &Shared, domain: &Domain, seat: &Seat, now: Nanos) {
    seat.queue.drain(|task| shared.enqueue(shared.home_of(&task), task, domain.guest_tally()));
    seat.timers.fire(now);
    seat.reactor.drive(if seat.shunned.load(Relaxed) { Eviction::Move } else { Eviction::Stay });
}

fn summarise(domain: &Domain, rates: &mut [PollRate; 3], stuck_for: Nanos) {
    domain.outlook.stuck_for.store(stuck_for, Relaxed);
    for (level, rate) in Level::ALL.into_iter().zip(rates) {
        let (index, seats) = (level as usize, domain.seats());
        let queued = seats.clone().map(|seat| seat.queue.stealable_at(level)).sum();
        domain.outlook.queued[index].store(queued, Relaxed);

        let time: Nanos = seats.clone().map(|seat| seat.counters.busy[index].get()).sum();
        let polls: u64 = seats.map(|seat| seat.counters.polls_at[index].get()).sum();
        let (more_time, more_polls) = ((time - rate.total.0) as f64, (polls - rate.total.1) as f64);
        let kept = (-more_time / (MEAN_OVER as f64 * domain.workers().max(1) as f64)).exp();
        rate.total = (time, polls);
        rate.recent = (rate.recent.0 * kept + more_time, rate.recent.1 * kept + more_polls);
        domain.outlook.mean_poll[index]
            .store((rate.recent.0 / rate.recent.1.max(1.0)) as Nanos, Relaxed);
    }
}
