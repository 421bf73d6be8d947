//! Brings a pool's workers and settings in line with a plan, at the start and while it runs.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use crossbeam_utils::CachePadded;

use super::context::enter;
use super::seat::Seat;
use super::shared::{Domain, DomainKey, MAX_SEATS, Shared, Stage};
use super::worker::Worker;
use crate::pool::clock::nanos;
use crate::pool::node_box::NodeBox;
use crate::topology::{NodeId, Plan, TopologyError};

/// Why a pool could not be built or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The machine could not be read, or the topology file does not fit it.
    #[error(transparent)]
    Topology(#[from] TopologyError),
    /// The system refused a thread or memory.
    #[error("cannot start the pool's workers: {0}")]
    Resources(#[from] io::Error),
    /// The plan is strict, and a worker could not be pinned.
    #[error(
        "cannot pin a worker of node {0}: {1}; widen the process's cpuset, or turn `strict` off"
    )]
    Pin(NodeId, io::Error),
    /// The plan is strict, and memory could not be bound.
    #[error("the kernel refused to bind memory for node {0}; allow `mbind`, or turn `strict` off")]
    Bind(NodeId),
    /// The pool has no workers on this node.
    #[error("the pool has no workers on node {0}")]
    NoSuchNode(NodeId),
    /// The number of workers is out of range.
    #[error("node {0} cannot have {1} workers; each of its queues needs from 1 to {MAX_SEATS}")]
    WorkerCount(NodeId, usize),
    /// The change is not one that a running pool can make.
    #[error("a change to which nodes or L3 caches have workers needs a restart")]
    NeedsRestart,
    /// The pool is shutting down.
    #[error("the pool has shut down")]
    ShutDown,
}

/// The numbers, within their node, of the workers that a plan gives to a domain.
fn members(plan: &Plan, key: DomainKey) -> Vec<usize> {
    let node = key.node_in(plan);
    (0..node.workers.len()).filter(|&worker| DomainKey::of(plan, node, worker) == key).collect()
}

impl Shared {
    pub fn resize(self: &Arc<Self>, node: NodeId, workers: usize) -> Result<(), BuildError> {
        self.apply(|mut plan| {
            let resized = plan.nodes.iter_mut().find(|planned| planned.id == node);
            let resized = resized.ok_or(BuildError::NoSuchNode(node))?;
            let queues = self.domains.iter().filter(|domain| domain.key.node == node).count();
            if !(queues..=queues * MAX_SEATS).contains(&workers) {
                return Err(BuildError::WorkerCount(node, workers));
            }
            resized.workers = (0..workers).map(|worker| resized.worker(worker)).collect();
            Ok(plan)
        })
    }

    /// Adopts the plan that `change` makes of the present one. On failure the present one stays.
    pub fn apply(
        self: &Arc<Self>,
        change: impl FnOnce(Plan) -> Result<Plan, BuildError>,
    ) -> Result<(), BuildError> {
        let mut threads = self.threads.lock();
        if self.has_reached(Stage::Draining) {
            return Err(BuildError::ShutDown);
        }
        let before = self.plan();
        let plan = Arc::new(change(Plan::clone(&before))?);
        if !DomainKey::all(&plan).into_iter().eq(self.domains.iter().map(|domain| domain.key)) {
            return Err(BuildError::NeedsRestart);
        }
        threads.retain(|thread| !thread.is_finished());
        let is_first = self.seats().next().is_none();
        self.staff(&plan, &mut threads).inspect_err(|_| {
            if !is_first && let Err(error) = self.staff(&before, &mut threads) {
                tracing::error!(%error, "cannot return to the earlier plan");
            }
        })
    }

    fn staff(
        self: &Arc<Self>,
        plan: &Arc<Plan>,
        threads: &mut Vec<JoinHandle<()>>,
    ) -> Result<(), BuildError> {
        *self.plan.lock() = plan.clone();
        let tuning = &plan.tuning;
        for domain in &self.domains {
            let (node, members) = (domain.key.node_in(plan), members(plan, domain.key));
            if members.len() > MAX_SEATS {
                return Err(BuildError::WorkerCount(node.id, node.workers.len()));
            }
            if plan.strict && node.memory.is_some() && !domain.is_bound() {
                return Err(BuildError::Bind(node.id));
            }
            domain
                .max_queued_per_worker
                .store(tuning.admission.max_queued_per_worker as usize, Relaxed);
            let shares = domain.shares.iter().zip(tuning.levels.shares.map(u64::from));
            let sink_after = domain.sink_after.iter().zip(tuning.levels.sink_after.map(nanos));
            shares.chain(sink_after).for_each(|(copy, value)| copy.store(value, Relaxed));
            domain.reset_pressure(&tuning.steal);

            domain.target.store(members.len(), Relaxed);
            for (index, worker) in members.into_iter().enumerate() {
                let pinned = self.fill_seat(domain, index, worker, plan, threads)?;
                match pinned {
                    Err(error) if plan.strict => return Err(BuildError::Pin(node.id, error)),
                    Err(error) => note_failed_pin(domain, &error),
                    Ok(()) => {}
                }
            }
            domain.seats().for_each(Seat::summon);
        }
        Ok(())
    }

    /// Gives a seat its CPUs, and a thread if it has none. The inner result is that of pinning.
    fn fill_seat(
        self: &Arc<Self>,
        domain: &Domain,
        index: usize,
        worker: usize,
        plan: &Plan,
        threads: &mut Vec<JoinHandle<()>>,
    ) -> io::Result<io::Result<()>> {
        let node = domain.key.node_in(plan);
        if domain.seats[index].get().is_none() {
            let seat = NodeBox::new(Seat::new(self.domains.len()), node.memory)?;
            domain.seats[index].get_or_init(|| Arc::new(CachePadded::new(seat)));
            domain.seats_made.store(index + 1, Release);
        }
        let (seat, place) = (domain.seat(index), &node.workers[worker]);
        seat.l3.store(place.l3, Relaxed);
        let mut pin = seat.pin.lock();
        let repinned = pin.change(plan.pinned.then(|| place.cpus.clone()));
        if pin.thread.is_some() {
            return Ok(repinned);
        }
        drop(pin);

        let (pool, domain_index, (report, started)) = (self.clone(), domain.index, mpsc::channel());
        let body = move || pool.occupy(&pool.domains[domain_index], index, report);
        threads.push(self.options.spawn(format!("np-{}-{worker}", node.id), body)?);
        started.recv().map_err(io::Error::other)
    }

    fn occupy(
        self: &Arc<Self>,
        domain: &Domain,
        index: usize,
        report: mpsc::Sender<io::Result<()>>,
    ) {
        let seat = domain.seat(index);
        let pinned = seat.pin.lock().adopt_current_thread();
        enter(self, || self.options.started());
        let worker = Worker::new(self, domain, index);
        worker.take_seat();
        let _ = report.send(pinned);
        loop {
            worker.serve();
            // Under this lock, `fill_seat` and `broadcast` find a thread that will stay or none.
            let mut pin = seat.pin.lock();
            if !worker.is_wanted() && !seat.has_errands() {
                drop(worker);
                pin.thread = None;
                break;
            }
            drop(pin);
            worker.take_seat();
        }
        enter(self, || self.options.stopping());
    }
}

fn note_failed_pin(domain: &Domain, error: &io::Error) {
    if domain.incidents.lost_pins.get() == 0 {
        tracing::warn!(node = %domain.key.node, %error, "cannot pin a worker; running on without");
    }
    domain.incidents.lost_pins.add_shared(1);
}
