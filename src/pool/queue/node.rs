//! The queue that a node's workers share.
//!
//! Ordinary submissions go through a ring. The rest wait in locked lanes, one for each level and
//! mobility: what the rings have no room for, long work, and tasks that are tied to the node.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::ring::{MAX_BATCH, Ring};
use crate::pool::class::{Level, Mobility};
use crate::pool::sync::{AtomicU32, AtomicUsize, Mutex, fence, thread};
use crate::pool::task::Task;

const SLOTS: usize = if cfg!(numapool_loom) { 2 } else { 8192 };
/// An emptied lane that has grown past this gives its memory back.
const LANE_CAPACITY: usize = 1 << 16;

pub struct NodeQueue {
    ring: Ring<SLOTS>,
    /// One bit for each lane that holds a task. It changes seldom, so scans may read it often.
    occupied: CachePadded<AtomicU32>,
    /// The tasks in the lanes of each level.
    lengths: [AtomicUsize; 3],
    lanes: Mutex<Lanes>,
}

#[derive(Default)]
struct Lanes {
    tasks: [[VecDeque<Task>; 3]; 3],
    /// Rotates through a level's lanes and the ring, so that none starves.
    turn: usize,
    closed: bool,
}

/// The bits of a level's lanes, up to the mobility `reach`.
fn lane_bits(level: Level, reach: Mobility) -> u32 {
    ((2 << reach as u32) - 1) << (3 * level as u32)
}

impl NodeQueue {
    pub fn new() -> Self {
        Self {
            ring: Ring::new(),
            occupied: CachePadded::default(),
            lengths: Default::default(),
            lanes: Mutex::default(),
        }
    }

    /// Gives the task back if the queue is closed.
    ///
    /// A worker that goes to sleep either sees the task or is seen by a later `SeqCst` load.
    #[inline]
    pub fn push(&self, task: Task) -> Result<(), Task> {
        let ticket = &task.ticket;
        // Nothing new overtakes what has overflowed.
        let by_ring = (ticket.level.get(), ticket.mobility) == (Level::Top, Mobility::Movable)
            && self.occupied.load(Relaxed) & lane_bits(Level::Top, Mobility::Movable) == 0;
        if by_ring { self.ring.push(task) } else { Err(task) }
            .or_else(|task| self.push_to_lane(task))
    }

    fn push_to_lane(&self, task: Task) -> Result<(), Task> {
        let mut lanes = self.lanes.lock();
        if lanes.closed {
            return Err(task);
        }
        let level = task.ticket.level.get();
        lanes.tasks[level as usize][task.ticket.mobility as usize].push_back(task);
        self.publish(&lanes, level);
        drop(lanes);
        fence(SeqCst);
        Ok(())
    }

    /// Takes over tasks from a worker's ring at `level`. No worker outlives an open queue.
    pub fn spill(&self, level: Level, source: impl FnOnce(&mut VecDeque<Task>)) {
        let mut lanes = self.lanes.lock();
        source(&mut lanes.tasks[level as usize][Mobility::Movable as usize]);
        self.publish(&lanes, level);
    }

    fn publish(&self, lanes: &Lanes, level: Level) {
        let row = &lanes.tasks[level as usize];
        self.lengths[level as usize].store(row.iter().map(VecDeque::len).sum(), Relaxed);
        let held = row.iter().rev().fold(0, |bits, lane| bits << 1 | u32::from(!lane.is_empty()));
        let before = self.occupied.load(Relaxed);
        let after = before & !lane_bits(level, Mobility::Strict) | held << (3 * level as u32);
        if after != before {
            self.occupied.store(after, Relaxed);
        }
    }

    /// Hands over up to `limit` movable tasks, or else one of a mobility up to `reach`, and says
    /// how many. `receive` may be called under the queue's lock.
    #[inline]
    pub fn take(
        &self,
        level: Level,
        reach: Mobility,
        limit: usize,
        receive: impl FnMut(Task),
    ) -> usize {
        if self.occupied.load(Relaxed) & lane_bits(level, reach) != 0 {
            self.take_in_turn(level, reach, limit, receive)
        } else if level == Level::Top && self.ring.has_ready() {
            self.ring.take(limit, receive)
        } else {
            0
        }
    }

    fn take_in_turn(
        &self,
        level: Level,
        reach: Mobility,
        limit: usize,
        mut receive: impl FnMut(Task),
    ) -> usize {
        let mut lanes = self.lanes.lock();
        for _ in Mobility::ALL {
            lanes.turn = (lanes.turn + 1) % Mobility::ALL.len();
            let mobility = Mobility::ALL[lanes.turn];
            let movable = mobility == Mobility::Movable;
            // The ring is older than what has overflowed.
            if movable && level == Level::Top && self.ring.has_ready() {
                drop(lanes);
                return self.ring.take(limit, receive);
            }
            let lane = &mut lanes.tasks[level as usize][mobility as usize];
            if mobility <= reach && !lane.is_empty() {
                let count = if movable { limit.min(MAX_BATCH).min(lane.len()) } else { 1 };
                lane.drain(..count).for_each(&mut receive);
                if lane.is_empty() {
                    lane.shrink_to(LANE_CAPACITY);
                }
                self.publish(&lanes, level);
                return count;
            }
        }
        0
    }

    /// Whether [`Self::take`] would find something. It reads nothing that every push writes.
    #[inline]
    pub fn has_ready(&self, level: Level, reach: Mobility) -> bool {
        self.occupied.load(Relaxed) & lane_bits(level, reach) != 0
            || level == Level::Top && self.ring.has_ready()
    }

    /// Whether any task up to `reach` is queued, or on its way in.
    pub fn has_any(&self, reach: Mobility) -> bool {
        let lanes = Level::ALL.iter().fold(0, |bits, &level| bits | lane_bits(level, reach));
        self.occupied.load(Relaxed) & lanes != 0 || self.ring.len() > 0
    }

    pub fn len_at(&self, level: Level) -> usize {
        let in_ring = if level == Level::Top { self.ring.len() } else { 0 };
        in_ring + self.lengths[level as usize].load(Relaxed)
    }

    pub fn len(&self) -> usize {
        Level::ALL.into_iter().map(|level| self.len_at(level)).sum()
    }

    /// Takes every task, with those whose push has begun.
    pub fn drain(&self) -> Vec<Task> {
        let mut tasks = Vec::new();
        let mut lanes = self.lanes.lock();
        for level in Level::ALL {
            tasks.extend(lanes.tasks[level as usize].iter_mut().flat_map(std::mem::take));
            self.publish(&lanes, level);
        }
        drop(lanes);
        let expected = tasks.len() + self.ring.len();
        while tasks.len() < expected && self.ring.len() > 0 {
            if self.ring.take(MAX_BATCH, |task| tasks.push(task)) == 0 {
                thread::yield_now();
            }
        }
        tasks
    }

    pub fn close(&self) {
        self.ring.close();
        self.lanes.lock().closed = true;
    }
}
