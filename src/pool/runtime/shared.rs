//! The state that a pool's threads share, and how it is laid out from a plan.

use std::collections::BTreeSet;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;

use crossbeam_utils::CachePadded;

use super::blocking::Blocking;
use super::seat::{Seat, SeatRef};
use super::threads::ThreadOptions;
use crate::counter::Counter;
use crate::pool::clock::Nanos;
use crate::pool::node_box::NodeBox;
use crate::pool::policy::imbalance::{Reach, Tracker};
use crate::pool::queue::{NodeQueue, Registry, Visitors};
use crate::pool::sleep::{Alarm, Idle};
use crate::pool::stats::Census;
use crate::pool::sync::Mutex;
use crate::topology::{NodeId, NodePlan, Plan};

/// The most workers in one domain.
pub const MAX_SEATS: usize = 4096;

/// The whole pool. A task's path only reads it. The alignment keeps it off the count of its `Arc`.
#[repr(align(128))]
pub struct Shared {
    pub domains: Box<[NodeBox<Domain>]>,
    /// The domain of each CPU, by kernel id.
    pub domain_of_cpu: Box<[Option<u16>]>,
    stage: AtomicU8,
    pub alarm: CachePadded<Alarm>,
    pub plan: CachePadded<Mutex<Arc<Plan>>>,
    pub options: ThreadOptions,
    pub blocking: CachePadded<Blocking>,
    /// Workers and the watchdog. Whoever holds the lock may start threads and change targets.
    pub threads: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Running,
    /// In the grace period.
    Draining,
    /// Workers are to leave.
    Stopping,
    /// They have left, and the watchdog is to follow.
    Stopped,
}

/// Workers that share a queue: those of a node, or of one L3 cache if nodes are split.
pub struct Domain {
    pub pool: Weak<Shared>,
    pub index: usize,
    pub key: DomainKey,
    /// The other domains, nearest first.
    pub neighbours: Box<[Neighbour]>,
    pub seats: Box<[OnceLock<SeatRef>]>,
    /// How many seats have ever been filled.
    pub seats_made: AtomicUsize,
    /// How many are to have a worker.
    pub target: AtomicUsize,
    /// The settings that guests need, copied here so that they take no lock.
    pub max_queued_per_worker: AtomicUsize,
    pub shares: [AtomicU64; 3],
    pub sink_after: [AtomicU64; 2],

    pub queue: NodeQueue,
    pub idle: CachePadded<Idle>,
    /// One bit for each worker that has asked its peers to steal from it.
    pub offers: CachePadded<[AtomicU64; MAX_SEATS / 64]>,
    /// The one word that other nodes read when the load is even. It is then never written.
    reach: CachePadded<AtomicU16>,
    pub pressure: CachePadded<Pressure>,
    pub admitted: [CachePadded<AtomicUsize>; 3],
    pub outlook: CachePadded<Outlook>,
    pub sockets: CachePadded<AtomicUsize>,
    pub guests: CachePadded<Guests>,
    pub incidents: CachePadded<Incidents>,
}

/// Which workers of a plan make up a domain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DomainKey {
    pub node: NodeId,
    l3: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Neighbour {
    pub index: usize,
    /// 1 for the nearest, 2 for the next distance, and so on.
    pub tier: u8,
}

/// What the imbalance rule keeps between reviews.
#[derive(Default)]
pub struct Pressure {
    pub next_review: AtomicU64,
    /// Whether a worker has run out of work since the last review.
    pub relieved: AtomicBool,
    pub exported: Counter,
    pub open_time: Counter,
    /// With the time of the last review.
    pub tracker: Mutex<(Tracker, Nanos)>,
}

/// The watchdog's summary of the workers, so that admission need not read each of them.
#[derive(Default)]
pub struct Outlook {
    pub queued: [AtomicUsize; 3],
    pub mean_poll: [AtomicU64; 3],
    pub stuck_for: AtomicU64,
}

/// What a worker has in its seat, for all the threads that are not workers.
#[derive(Default)]
pub struct Guests {
    pub visitors: Visitors,
    /// Tasks that are running inline. They are in no queue and no registry.
    pub inline: AtomicUsize,
    pub census: Census,
    pub registry: Registry,
}

#[derive(Default)]
pub struct Incidents {
    pub queue_full: Counter,
    pub wait_too_long: Counter,
    pub stalls: Counter,
    pub lost_pins: Counter,
}

impl DomainKey {
    /// The domain of a node's worker number `worker`.
    pub fn of(plan: &Plan, node: &NodePlan, worker: usize) -> Self {
        Self { node: node.id, l3: plan.split_l3.then(|| node.worker(worker).l3) }
    }

    /// The domains of a plan, in order.
    pub fn all(plan: &Plan) -> Vec<Self> {
        let nodes = plan.nodes.iter();
        let workers = nodes.flat_map(|node| (0..node.workers.len()).map(move |n| (node, n)));
        let keys: BTreeSet<_> = workers.map(|(node, n)| Self::of(plan, node, n)).collect();
        keys.into_iter().collect()
    }

    fn position_in(self, plan: &Plan) -> usize {
        plan.nodes.iter().position(|node| node.id == self.node).expect("keys come from the plan")
    }

    pub fn node_in(self, plan: &Plan) -> &NodePlan {
        &plan.nodes[self.position_in(plan)]
    }
}

impl Shared {
    /// A pool with no threads yet.
    pub fn new(plan: Plan, options: ThreadOptions, max_blocking: usize) -> io::Result<Arc<Self>> {
        let keys = DomainKey::all(&plan);
        let mut failure = None;
        let shared = Arc::new_cyclic(|pool| {
            let place = |index: usize| {
                let domain = Domain::new(pool.clone(), index, &keys, &plan);
                NodeBox::new(domain, keys[index].node_in(&plan).memory)
            };
            let domains = (0..keys.len()).map(place).collect::<io::Result<_>>();
            Self {
                domains: domains.map_err(|error| failure = Some(error)).unwrap_or_default(),
                domain_of_cpu: domain_of_cpu(&keys, &plan),
                stage: AtomicU8::new(Stage::Running as u8),
                alarm: CachePadded::default(),
                plan: CachePadded::new(Mutex::new(Arc::new(plan))),
                options,
                blocking: CachePadded::new(Blocking::new(max_blocking)),
                threads: Mutex::default(),
            }
        });
        failure.map_or(Ok(shared), Err)
    }

    pub fn plan(&self) -> Arc<Plan> {
        self.plan.lock().clone()
    }

    #[inline]
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) >= stage as u8
    }

    /// Whether the seat at `index` in `domain` is to have a worker.
    pub fn wants(&self, domain: &Domain, index: usize) -> bool {
        index < domain.workers() && !self.has_reached(Stage::Stopping)
    }

    pub fn advance_to(&self, stage: Stage) {
        self.stage.fetch_max(stage as u8, SeqCst);
    }

    /// The domain at `address`, which is a task's home, if that task is this pool's.
    pub fn domain_at(&self, address: NonNull<()>) -> Option<&Domain> {
        self.domains.iter().map(|domain| &**domain).find(|domain| domain.is_at(address))
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.domains.iter().flat_map(|domain| domain.seats())
    }
}

fn domain_of_cpu(keys: &[DomainKey], plan: &Plan) -> Box<[Option<u16>]> {
    let mut table = Vec::new();
    for node in &plan.nodes {
        for worker in 0..node.cpus.len() {
            let key = DomainKey::of(plan, node, worker);
            let Ok(domain) = keys.binary_search(&key) else { continue };
            for cpu in node.worker(worker).cpus.iter().filter(|&cpu| node.cpus.contains(cpu)) {
                table.resize(table.len().max(cpu.0 as usize + 1), None);
                table[cpu.0 as usize] = Some(domain as u16);
            }
        }
    }
    table.into()
}

fn neighbours(own: usize, keys: &[DomainKey], plan: &Plan) -> Box<[Neighbour]> {
    let distance = |other: usize| keys[own].node_in(plan).distances[keys[other].position_in(plan)];
    // Counting on from `own` keeps equally distant domains from all picking the same helper.
    let mut others: Vec<usize> = (1..keys.len()).map(|step| (own + step) % keys.len()).collect();
    others.sort_by_key(|&other| distance(other));
    let tiers = others.chunk_by(|&a, &b| distance(a) == distance(b)).zip(1..=u8::MAX);
    tiers
        .flat_map(|(alike, tier)| alike.iter().map(move |&index| Neighbour { index, tier }))
        .collect()
}

impl Domain {
    fn new(pool: Weak<Shared>, index: usize, keys: &[DomainKey], plan: &Plan) -> Self {
        Self {
            pool,
            index,
            key: keys[index],
            neighbours: neighbours(index, keys, plan),
            seats: (0..MAX_SEATS).map(|_| OnceLock::new()).collect(),
            seats_made: AtomicUsize::new(0),
            target: AtomicUsize::new(0),
            max_queued_per_worker: AtomicUsize::new(0),
            shares: Default::default(),
            sink_after: Default::default(),
            queue: NodeQueue::new(),
            idle: CachePadded::default(),
            offers: CachePadded::new(std::array::from_fn(|_| AtomicU64::new(0))),
            reach: CachePadded::default(),
            pressure: CachePadded::default(),
            admitted: Default::default(),
            outlook: CachePadded::default(),
            sockets: CachePadded::default(),
            guests: CachePadded::default(),
            incidents: CachePadded::default(),
        }
    }

    #[inline]
    pub fn is_at(&self, address: NonNull<()>) -> bool {
        NonNull::from(self).cast() == address
    }

    pub fn workers(&self) -> usize {
        self.target.load(Relaxed)
    }

    pub fn seat(&self, index: usize) -> &SeatRef {
        self.seats[index].get().expect("a seat is made before its number is used")
    }

    /// Every seat that has been made, with the vacant ones.
    pub fn seat_refs(&self) -> impl Iterator<Item = &SeatRef> + Clone {
        self.seats[..self.seats_made.load(Acquire)].iter().filter_map(OnceLock::get)
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> + Clone {
        self.seat_refs().map(|seat| &****seat)
    }

    pub fn depth(&self) -> usize {
        self.queue.len() + self.seats().map(|seat| seat.queue.len()).sum::<usize>()
    }

    #[inline]
    pub fn reach(&self) -> Reach {
        let [movable, memory_bound] = self.reach.load(Relaxed).to_le_bytes();
        Reach { movable, memory_bound }
    }

    pub fn set_reach(&self, reach: Reach) {
        if reach != self.reach() {
            self.reach.store(u16::from_le_bytes([reach.movable, reach.memory_bound]), Relaxed);
        }
    }
}
