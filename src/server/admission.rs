//! Decides who gets a connection when there are not enough for all.
//!
//! Nobody knows whose a connection is before its login ends, so the limit applies then. Logins
//! have a little room beyond it, and when that is full too, a new one displaces an unfinished one.
//! So clients that connect and stay silent cannot keep out one that logs in promptly.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use super::accounts::ROOT;
use crate::sql::is_fair_share;

/// Root may have this many connections whatever the others have: a console, and one to cancel its query.
const ROOT_CONNECTIONS: usize = 2;

/// How many connections beyond `limit` may be logging in.
pub(super) fn login_room(limit: usize) -> usize {
    (limit / 8).clamp(8, 512)
}

#[derive(Default)]
pub(super) struct Admission {
    places: HashMap<u32, Place>,
    /// The unfinished logins of each address, by order of arrival.
    logins: HashMap<IpAddr, BTreeMap<u64, u32>>,
    arrivals: u64,
    by_account: HashMap<String, usize>,
    logged_in: usize,
}

enum Place {
    LoggingIn { peer: IpAddr, arrival: u64 },
    LoggedIn { user: String },
}

impl Admission {
    /// Whether no account could log in, so that a new client may be refused at once.
    pub(super) fn is_closed(&self, limit: usize) -> bool {
        !self.has_room_for(ROOT, limit)
    }

    /// Adds a connection that is yet to log in. Returns the one to end for it, if there is no room.
    pub(super) fn arrive(&mut self, id: u32, peer: IpAddr, limit: usize) -> Option<u32> {
        let is_full = self.places.len() >= limit + login_room(limit);
        let evicted = is_full.then(|| self.login_to_evict()).flatten();
        if let Some(evicted) = evicted {
            self.leave(evicted);
        }
        self.arrivals += 1;
        self.places.insert(id, Place::LoggingIn { peer, arrival: self.arrivals });
        self.logins.entry(peer).or_default().insert(self.arrivals, id);
        evicted
    }

    /// Makes the connection one of `user`'s, if that account may have another. One that is
    /// refused is to be closed.
    pub(super) fn log_in(&mut self, id: u32, user: &str, limit: usize) -> bool {
        match self.places.get(&id) {
            Some(Place::LoggedIn { user: current }) if current == user => return true,
            Some(Place::LoggedIn { .. }) => self.leave(id),
            Some(Place::LoggingIn { .. }) => {}
            None => return false,
        }
        if !self.has_room_for(user, limit) {
            return false;
        }
        self.leave(id);
        self.places.insert(id, Place::LoggedIn { user: user.to_owned() });
        *self.by_account.entry(user.to_owned()).or_default() += 1;
        self.logged_in += 1;
        true
    }

    pub(super) fn leave(&mut self, id: u32) {
        match self.places.remove(&id) {
            Some(Place::LoggingIn { peer, arrival }) => {
                let logins = self.logins.entry(peer).or_default();
                logins.remove(&arrival);
                if logins.is_empty() {
                    self.logins.remove(&peer);
                }
            }
            Some(Place::LoggedIn { user }) => {
                self.by_account.entry(user).and_modify(|count| *count -= 1);
                self.logged_in -= 1;
            }
            None => {}
        }
    }

    fn has_room_for(&self, user: &str, limit: usize) -> bool {
        let own = self.by_account.get(user).copied().unwrap_or(0);
        if user == ROOT {
            own < ROOT_CONNECTIONS || self.logged_in < limit
        } else {
            is_fair_share(own + 1, self.logged_in + 1, limit)
        }
    }

    /// The oldest login of the address that has the most, so that one host displaces only its own.
    fn login_to_evict(&self) -> Option<u32> {
        let oldest = self.logins.values().filter_map(|logins| {
            let (&arrival, &id) = logins.first_key_value()?;
            Some((logins.len(), std::cmp::Reverse(arrival), id))
        });
        oldest.max().map(|(_, _, id)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_floods_displaces_only_its_own_logins() {
        let (patient, flood) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        let mut admission = Admission::default();
        admission.arrive(0, patient, 2);
        let evicted: Vec<_> = (1..100).filter_map(|id| admission.arrive(id, flood, 2)).collect();
        assert_eq!(evicted, (1..=90).collect::<Vec<_>>());
        assert!(!admission.log_in(90, "app", 2));
        assert!(admission.log_in(0, "app", 2));
    }

    #[test]
    fn a_change_of_user_needs_room_in_the_new_account() {
        let mut admission = Admission::default();
        let mut open = |id, user| {
            admission.arrive(id, [127, 0, 0, 1].into(), 1);
            admission.log_in(id, user, 1)
        };
        assert_eq!([open(1, "app"), open(2, "app"), open(3, ROOT)], [true, false, true]);
        assert!(admission.log_in(1, "app", 1));
        assert!(!admission.log_in(3, "app", 1));
        admission.leave(1);
        assert!(admission.log_in(2, "app", 1));
    }
}
