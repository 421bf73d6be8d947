//! Which queue gets work from outside the pool.

/// One candidate's load.
#[derive(Clone, Copy)]
pub struct Room {
    pub workers: usize,
    pub idle: usize,
    pub queued: usize,
}

impl Room {
    fn has_space(self) -> bool {
        self.queued < self.idle
    }

    /// Tasks for each worker, running ones included, in thousandths.
    fn load(self) -> usize {
        (self.workers + self.queued).saturating_sub(self.idle) * 1000 / self.workers.max(1)
    }
}

/// The submitter's own while that has an idle worker to spare, or else the least loaded.
pub fn choose(
    own: Option<usize>,
    candidates: impl Iterator<Item = usize>,
    room: impl Fn(usize) -> Room,
) -> Option<usize> {
    own.filter(|&own| room(own).has_space())
        .or_else(|| candidates.min_by_key(|&other| (room(other).load(), Some(other) != own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(loads: [(usize, usize); 3]) -> Option<usize> {
        choose(Some(1), 0..3, |node| Room {
            workers: 4,
            idle: loads[node].0,
            queued: loads[node].1,
        })
    }

    #[test]
    fn work_stays_with_its_submitter_until_that_node_is_full() {
        assert_eq!(chosen([(4, 0), (1, 0), (4, 0)]), Some(1));
        assert_eq!(chosen([(1, 0), (1, 1), (3, 0)]), Some(2));
        assert_eq!(chosen([(0, 5), (0, 5), (0, 5)]), Some(1));
    }
}
