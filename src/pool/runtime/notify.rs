//! Who is woken when there is work, and who may take it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::shared::{Domain, Shared};
use crate::pool::class::Mobility;
use crate::pool::policy::imbalance::Reach;

impl Domain {
    /// The `SeqCst` pairs with a sleeper's fence, as a push to the node's queue does.
    pub fn set_offer(&self, seat: usize, offering: bool) {
        let (word, bit) = (&self.offers[seat / 64], 1 << (seat % 64));
        if offering {
            word.fetch_or(bit, SeqCst)
        } else {
            word.fetch_and(!bit, Relaxed)
        };
    }

    /// The seats that have asked to be stolen from.
    pub fn offering(&self) -> impl Iterator<Item = usize> + Clone {
        let words = self.offers[..self.seats_made.load(Relaxed).div_ceil(64)].iter().enumerate();
        words.flat_map(|(index, word)| {
            let nonzero = |bits: u64| (bits != 0).then_some(bits);
            std::iter::successors(nonzero(word.load(Relaxed)), move |bits| {
                nonzero(bits & (bits - 1))
            })
            .map(move |bits| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// Whether an idle worker of this domain would find a task in it.
    pub fn has_work(&self) -> bool {
        let has_tasks =
            |seat: usize| self.seats[seat].get().is_some_and(|s| s.queue.stealable() > 0);
        self.queue.has_any(Mobility::Strict) || self.offering().any(has_tasks)
    }

    /// Whether a worker of another domain would find a task that it may take.
    pub fn has_work_to_lend(&self, reach: Mobility) -> bool {
        self.queue.has_any(reach) || self.seats().any(|seat| seat.queue.stealable() > 0)
    }

    fn is_idle(&self) -> bool {
        self.idle.counts().total() > 0
    }
}

impl Shared {
    /// Sees to it that some worker comes for the work just queued in `domain`, if one may.
    #[inline]
    pub fn notify(&self, domain: &Domain) {
        if !self.notify_within(domain) && domain.reach() != Reach::CLOSED {
            self.call_for_help(domain);
        }
    }

    #[inline]
    fn notify_within(&self, domain: &Domain) -> bool {
        domain.idle.notify(|seat| {
            domain.seat(seat).unpark();
            // The worker would have to do this before it could start on its task.
            self.alarm.rouse();
        })
    }

    /// Wakes a worker of the nearest domain that has one to spare.
    #[cold]
    fn call_for_help(&self, victim: &Domain) {
        let helpers = victim.neighbours.iter().map(|neighbour| &*self.domains[neighbour.index]);
        if let Some(helper) = helpers.into_iter().find(|helper| helper.is_idle())
            && self.lendable(victim, helper).is_some_and(|reach| victim.has_work_to_lend(reach))
        {
            self.notify_within(helper);
        }
    }

    /// The tasks that a worker of `thief`, with nothing to run, may take from `victim` just now.
    #[inline]
    pub fn lendable(&self, victim: &Domain, thief: &Domain) -> Option<Mobility> {
        let reach = Some(victim.reach()).filter(|&reach| reach != Reach::CLOSED)?;
        let tier = victim.neighbours.iter().find(|neighbour| neighbour.index == thief.index)?.tier;
        let class = reach.allows(tier)?;
        let mut nearer = victim.neighbours.iter().take_while(|neighbour| neighbour.tier < tier);
        let others_go_first = reach != Reach::EVERYONE
            && (victim.is_idle()
                || nearer.any(|neighbour| self.domains[neighbour.index].is_idle()));
        let same_node = victim.key.node == thief.key.node;
        (!others_go_first).then_some(if same_node { Mobility::Strict } else { class })
    }

    /// The domains that `thief` may take from, nearest first.
    pub fn victims_of<'a>(
        &'a self,
        thief: &'a Domain,
    ) -> impl Iterator<Item = (&'a Domain, Mobility)> {
        let others = thief.neighbours.iter().map(|neighbour| &*self.domains[neighbour.index]);
        others.filter_map(move |victim| Some((victim, self.lendable(victim, thief)?)))
    }
}
