//! Sums the workers' counters into a snapshot.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::seat::{Phase, Seat};
use super::shared::{Domain, Shared};
use crate::counter::Counter;
use crate::pool::class::Priority;
use crate::pool::clock;
use crate::pool::node_box::NodeBox;
use crate::pool::stats::{Census, NodeStats, Refusals, Stats, TaskCounts, WorkerCounters};

fn censuses(domain: &Domain) -> impl Iterator<Item = &Census> {
    domain.seats().map(|seat| &seat.counters.census).chain([&domain.guests.census])
}

impl Shared {
    pub fn stats(&self) -> Stats {
        let by_node = self.domains.chunk_by(|a, b| a.key.node == b.key.node);
        let (blocking_threads, blocking_queued) = self.blocking.load();
        let mut stats = Stats {
            nodes: by_node.map(|domains| self.node_stats(domains)).collect(),
            queued: self.gauges(|census| &census.queued),
            suspended: self.gauges(|census| &census.suspended),
            blocking_threads: blocking_threads as u64,
            blocking_queued: blocking_queued as u64,
            ..Stats::default()
        };
        stats.queued[Priority::Normal as usize] =
            stats.sum(|node| node.queue_depth).saturating_sub(stats.queued.iter().sum());
        for seat in self.seats() {
            seat.counters.add_samples_to(&mut stats.samples);
            if seat.status.phase() == Phase::Busy {
                stats.running[usize::from(seat.status.priority.load(Relaxed))] += 1;
            }
        }
        stats
    }

    /// A task that moves during the count can leave a sum below zero for a moment.
    fn gauges(&self, pick: impl Fn(&Census) -> &[Counter; 3]) -> [u64; 3] {
        std::array::from_fn(|priority| {
            let parts = self.domains.iter().flat_map(|domain| censuses(domain));
            let sum =
                parts.fold(0i64, |sum, part| sum.wrapping_add(pick(part)[priority].get() as i64));
            sum.max(0) as u64
        })
    }

    fn node_stats(&self, domains: &[NodeBox<Domain>]) -> NodeStats {
        let id = domains[0].key.node;
        let seats = || domains.iter().flat_map(|domain| domain.seats());
        let staffed = || seats().filter(|seat| seat.status.phase() != Phase::Vacant);
        let over_domains =
            |figure: &dyn Fn(&Domain) -> u64| domains.iter().map(|d| figure(d)).sum();
        let over_seats = |figure: &dyn Fn(&Seat) -> u64| seats().map(figure).sum::<u64>();
        let count =
            |pick: &dyn Fn(&WorkerCounters) -> &Counter| over_seats(&|s| pick(&s.counters).get());
        let imports_from = |sources: &[NodeBox<Domain>]| -> u64 {
            over_seats(&|seat| sources.iter().map(|source| seat.imports[source.index].get()).sum())
        };
        let [completed, panicked, cancelled, expired] = std::array::from_fn(|ending| {
            over_domains(&|domain| censuses(domain).map(|census| census.ended[ending].get()).sum())
        });
        let others = self.domains.chunk_by(|a, b| a.key.node == b.key.node);
        let others = others.filter(|other| other[0].key.node != id);
        let unpinned_workers = over_domains(&|domain| domain.check_pins() as u64);
        let open_time = domains.iter().map(|domain| domain.pressure.open_time.get()).max();
        let seat_memory =
            domains.iter().flat_map(|domain| domain.seat_refs()).map(|seat| seat.node());
        NodeStats {
            id,
            workers: staffed().count() as u64,
            queue_depth: over_domains(&|domain| domain.depth() as u64),
            admitted: std::array::from_fn(|p| {
                over_domains(&|d| d.admitted[p].load(Relaxed) as u64)
            }),
            refusals: Refusals {
                queue_full: over_domains(&|domain| domain.incidents.queue_full.get()),
                wait_too_long: over_domains(&|domain| domain.incidents.wait_too_long.get()),
            },
            tasks: TaskCounts { completed, panicked, cancelled, expired },
            polls: count(&|counters| &counters.polls),
            busy: std::array::from_fn(|level| Duration::from_nanos(count(&|c| &c.busy[level]))),
            spinning: Duration::from_nanos(count(&|counters| &counters.spinning)),
            parked: Duration::from_nanos(over_seats(&|seat| {
                seat.counters.parked.get() + seat.status.unaccounted(Phase::Parked, clock::now())
            })),
            wakeups: count(&|counters| &counters.wakeups),
            local_steals: count(&|counters| &counters.local_steals) + imports_from(domains),
            remote_steals: others.map(|other| (other[0].key.node, imports_from(other))).collect(),
            imbalanced: Duration::from_nanos(open_time.unwrap_or(0)),
            stalls: over_domains(&|domain| domain.incidents.stalls.get()),
            lost_pins: over_domains(&|domain| domain.incidents.lost_pins.get()),
            unpinned_workers,
            sockets: staffed().map(|seat| seat.reactor.sockets() as u64).collect(),
            queue_memory: domains.iter().map(NodeBox::node).chain(seat_memory).collect(),
        }
    }
}
