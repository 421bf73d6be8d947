//! The open connections: which node each lives on, and how to stop them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::admission::Admission;
use super::control::Control;
use super::stats::{self, Refusal};
use crate::topology::{NodeId, Plan};

#[derive(Default)]
pub(super) struct Registry {
    open: Mutex<Open>,
    emptied: Condvar,
}

#[derive(Default)]
struct Open {
    controls: HashMap<u32, Arc<Control>>,
    nodes: BTreeMap<NodeId, Residents>,
    admission: Admission,
}

/// One node's connections.
#[derive(Default)]
struct Residents {
    ids: BTreeSet<u32>,
    workers: usize,
}

impl Residents {
    /// Connections for each worker, were there `change` more.
    fn load(&self, change: f64) -> f64 {
        (self.ids.len() as f64 + change) / self.workers as f64
    }
}

impl Open {
    /// The node with the least load once it has taken one more connection, and that load.
    fn emptiest(&self) -> Option<(NodeId, f64)> {
        let loads = self.nodes.iter().map(|(node, residents)| (*node, residents.load(1.0)));
        loads.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Moves a connection, unless that would leave its old node with less load than its new one.
    /// The newest goes, so that those that last stay by their memory.
    fn move_one(&mut self) -> Option<()> {
        let (to, load) = self.emptiest()?;
        let from = self.nodes.values_mut().max_by(|a, b| a.load(-1.0).total_cmp(&b.load(-1.0)));
        let id = from.filter(|from| from.load(-1.0) >= load)?.ids.pop_last()?;
        self.nodes.get_mut(&to)?.ids.insert(id);
        self.controls[&id].ask_to_move();
        Some(())
    }

    fn even_out(&mut self) {
        while self.move_one().is_some() {}
    }
}

/// One connection's place in the registry, given up on drop.
pub(super) struct Ticket {
    registry: Arc<Registry>,
    pub(super) id: u32,
    pub(super) control: Arc<Control>,
}

impl Registry {
    /// Shares the connections out by the workers of `plan`, whose nodes must be those of the last.
    pub(super) fn follow(&self, plan: &Plan) {
        let mut open = self.open.lock();
        for node in &plan.nodes {
            open.nodes.entry(node.id).or_default().workers = node.workers.len();
        }
        open.even_out();
    }

    /// Gives connection `id` the node with the fewest connections for each worker, unless nobody
    /// could log in under `limit`. It may end an unfinished login to make room.
    pub(super) fn admit(
        self: &Arc<Self>,
        id: u32,
        peer: IpAddr,
        limit: usize,
    ) -> Option<(Ticket, NodeId)> {
        let mut open = self.open.lock();
        if open.admission.is_closed(limit) || open.controls.contains_key(&id) {
            return None;
        }
        let (node, _) = open.emptiest()?;
        open.nodes.get_mut(&node)?.ids.insert(id);
        if let Some(evicted) = open.admission.arrive(id, peer, limit) {
            open.controls[&evicted].kill();
            stats::count_refused(Refusal::Limit);
        }
        let control = Arc::<Control>::default();
        open.controls.insert(id, Arc::clone(&control));
        Some((Ticket { registry: Arc::clone(self), id, control }, node))
    }

    /// The node that connection `id` belongs on.
    pub(super) fn home_of(&self, id: u32) -> Option<NodeId> {
        let open = self.open.lock();
        open.nodes.iter().find(|(_, residents)| residents.ids.contains(&id)).map(|(node, _)| *node)
    }

    pub(super) fn count(&self) -> usize {
        self.open.lock().controls.len()
    }

    pub(super) fn count_on(&self, node: NodeId) -> usize {
        self.open.lock().nodes.get(&node).map_or(0, |residents| residents.ids.len())
    }

    /// Asks every connection to end after its statement, and blocks until all have or `limit`
    /// has passed. Returns how many are left.
    pub(super) fn drain(&self, limit: Duration) -> usize {
        let controls: Vec<_> = self.open.lock().controls.values().cloned().collect();
        controls.iter().for_each(|control| control.drain());
        let mut open = self.open.lock();
        self.emptied.wait_while_for(&mut open, |open| !open.controls.is_empty(), limit);
        open.controls.len()
    }
}

impl Ticket {
    /// Counts the connection as one of `user`'s, unless that account has its share of `limit`.
    pub(super) fn log_in(&self, user: &str, limit: usize) -> bool {
        self.registry.open.lock().admission.log_in(self.id, user, limit)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut open = self.registry.open.lock();
        open.controls.remove(&self.id);
        open.admission.leave(self.id);
        for residents in open.nodes.values_mut() {
            residents.ids.remove(&self.id);
        }
        open.even_out();
        if open.controls.is_empty() {
            self.registry.emptied.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Topology;

    #[test]
    fn connections_follow_the_workers_as_both_come_and_go() {
        let file = "[[node]]\nid = 1\nworkers = 4".parse().unwrap();
        let plan = Plan::new(&Topology::synthetic(2, 2, 1), &file).unwrap();
        let registry = Arc::<Registry>::default();
        registry.follow(&plan);
        let counts = || [0, 1].map(|node| registry.count_on(NodeId(node)));
        let admit = |ids: std::ops::Range<u32>| {
            let tickets = ids.filter_map(|id| registry.admit(id, [127, 0, 0, 1].into(), 30));
            tickets.filter(|(ticket, _)| ticket.log_in("root", 30))
        };

        let mut tickets: Vec<_> = admit(0..40).collect();
        assert_eq!(counts(), [10, 20]);
        tickets.truncate(15);
        assert_eq!(counts(), [5, 10]);
        tickets.extend(admit(40..60));
        assert_eq!(counts(), [10, 20]);
        registry.follow(&Plan::new(&Topology::synthetic(2, 2, 1), &Default::default()).unwrap());
        assert_eq!(counts(), [15, 15]);
        drop(tickets);
        assert_eq!(registry.drain(Duration::ZERO), 0);
    }
}
