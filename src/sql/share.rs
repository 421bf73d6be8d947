//! How much of something that all accounts share, such as memory or connections, one of them may take.

/// An account leaves one part free for every this many that it holds.
const HELD_PER_FREE: usize = 8;

/// Whether an account may hold `own` out of `limit`, when all accounts together then hold `total`.
///
/// An account that is alone gets eight ninths, the next gets eight ninths of the rest, and so on.
/// So no share lies idle for an account that does not want it, and none can shut the others out.
pub fn is_fair_share(own: usize, total: usize, limit: usize) -> bool {
    total.saturating_add(own / HELD_PER_FREE) <= limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_account_gets_most_of_what_the_others_have_left() {
        let mut total = 0;
        let mut take_all = || {
            let own = (1..).take_while(|&own| is_fair_share(own, total + own, 900)).count();
            total += own;
            own
        };
        assert_eq!([take_all(), take_all(), take_all()], [800, 89, 10]);
    }
}
