//! Takes tasks from the node's queue, from peers, and from other nodes.

use super::seat::Seat;
use super::shared::Domain;
use super::worker::Worker;
use crate::pool::class::{Level, LevelSet, Mobility};
use crate::pool::clock::{MICROSECOND, Nanos};
use crate::pool::queue::MAX_BATCH;
use crate::pool::task::Task;

/// Each look at a queue costs its producer a cache miss. So after a small batch a worker waits
/// this long, and a stream of tiny tasks comes over in large ones.
pub const GATHER: Nanos = 2 * MICROSECOND;

impl Worker<'_> {
    /// The levels at which tasks wait here or in the node's queue.
    pub fn waiting(&self) -> LevelSet {
        LevelSet::of(|level| self.has_waiting(level))
    }

    #[inline]
    pub fn has_waiting(&self, level: Level) -> bool {
        self.local.has(level) || self.domain.queue.has_ready(level, Mobility::Strict)
    }

    /// Moves a batch at `level` into this worker's queue, its first task to run next.
    fn adopt(
        &self,
        level: Level,
        source: impl FnOnce(usize, &mut dyn FnMut(Task)) -> usize,
    ) -> usize {
        let (mut first, mut overflow) = (None, Vec::new());
        // This may run under a queue's lock, and must not wait for the tasks' cache lines.
        let count = source(self.batch_limit(level), &mut |task| {
            task.prefetch();
            if first.is_none() {
                first = Some(task);
            } else if let Err(task) = self.local.push(task, level) {
                overflow.push(task);
            }
        });
        let Some(first) = first else { return 0 };
        self.adopted[level as usize].set(true);
        let displaced = self.local.take_next();
        let rest = self.local.put_next(first).err().into_iter().chain(displaced).chain(overflow);
        rest.for_each(|task| self.push_back(task));
        if count > 1 {
            self.offer();
        }
        count
    }

    /// The pace tells of the level that ran last, and of no other.
    fn batch_limit(&self, level: Level) -> usize {
        if level == self.level.get() { self.pace.get().stride as usize } else { 1 }
    }

    /// Notes a take of `count` tasks, and says whether there were any.
    fn took(&self, count: usize, now: Nanos) -> bool {
        if count > 0 && count < self.pace.get().stride as usize {
            self.next_take.set(now + GATHER);
        }
        count > 0
    }

    pub fn pull(&self, level: Level, now: Nanos) -> bool {
        let queue = &self.domain.queue;
        let take = |limit, receive: &mut dyn FnMut(Task)| {
            queue.take(level, Mobility::Strict, limit, receive)
        };
        queue.has_ready(level, Mobility::Strict) && self.took(self.adopt(level, take), now)
    }

    /// Peers that have asked to be stolen from: first those that share this worker's L3 cache.
    fn offering_peers(&self) -> impl Iterator<Item = &Seat> {
        let start = self.rotation.replace(self.rotation.get() + 1) % self.domain.workers().max(1);
        let peers = self.domain.offering().filter(|&peer| peer != self.index);
        let from_start = peers.clone().filter(move |&peer| peer >= start);
        let in_turn = from_start.chain(peers.filter(move |&peer| peer < start));
        let seats = in_turn.filter_map(|peer| Some(&****self.domain.seats[peer].get()?));
        let is_near = |peer: &&Seat| peer.l3() == self.seat.l3();
        seats.clone().filter(is_near).chain(seats.filter(move |peer| !is_near(peer)))
    }

    fn steal_from(&self, peer: &Seat, level: Level, now: Nanos) -> bool {
        let steal = |_, receive: &mut dyn FnMut(Task)| peer.queue.steal(level, MAX_BATCH, receive);
        let count = if peer.queue.stealable_at(level) > 0 { self.adopt(level, steal) } else { 0 };
        self.seat.counters.local_steals.add(count as u64);
        self.took(count, now)
    }

    pub fn steal_nearby(&self, now: Nanos) -> bool {
        let mut peers = self.offering_peers();
        peers.any(|peer| Level::ALL.into_iter().any(|level| self.steal_from(peer, level, now)))
    }

    /// Looks at one peer for shorter work than this worker has, so that shares hold node-wide.
    pub fn steal_shorter_than(&self, level: Level, now: Nanos) -> bool {
        let mut shorter =
            Level::ALL.into_iter().filter(|&other| other < level && !self.local.has(other));
        let peer = self.offering_peers().next();
        peer.is_some_and(|peer| shorter.any(|level| self.steal_from(peer, level, now)))
    }

    pub fn steal_remotely(&self) -> bool {
        let mut victims = self.shared.victims_of(self.domain);
        victims.any(|(victim, reach)| {
            Level::ALL.into_iter().any(|level| self.import(victim, reach, level))
        })
    }

    fn import(&self, victim: &Domain, reach: Mobility, level: Level) -> bool {
        let count = self.adopt(level, |limit, receive| {
            let from_node = victim.queue.take(level, reach, limit, &mut *receive);
            let mut from_workers =
                victim.seats().map(|seat| seat.queue.steal(level, limit, &mut *receive));
            if from_node > 0 {
                from_node
            } else {
                from_workers.find(|&count| count > 0).unwrap_or(0)
            }
        });
        if count > 0 {
            self.seat.imports[victim.index].add(count as u64);
            victim.pressure.exported.add_shared(count as u64);
        }
        count > 0
    }
}
