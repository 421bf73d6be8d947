//! The short cuts that sorting, grouping and filtering take agree with each collation's full keys.

use numapool::store::Collation;

#[test]
fn ranks_identities_and_comparisons_agree_with_sort_keys() {
    let letters =
        ["a", "A", "b", " ", "\t", "\0", "~", "é", "e", "ß", "s", "я", "Я", "中", "😀", "\u{301}"];
    let mut random = fastrand::Rng::with_seed(1);
    for &collation in Collation::ALL {
        let letters: Vec<_> =
            letters.iter().filter(|letter| collation.holds(letter.as_bytes())).collect();
        let texts: Vec<Vec<u8>> = (0..200)
            .map(|_| {
                let mut text =
                    random.choice(["", "abcdef", "ABCDEFGH", "abcdefgh"]).unwrap().to_owned();
                text.extend(
                    (0..random.usize(..4)).map(|_| *letters[random.usize(..letters.len())]),
                );
                text.into_bytes()
            })
            .collect();
        let facts: Vec<_> = (texts.iter())
            .map(|text| {
                let (mut key, mut identity) = (Vec::new(), Vec::new());
                collation.sort_key(text, &mut key);
                collation.write_identity(text, &mut identity);
                (text, key, identity, collation.ranking()(text))
            })
            .collect();
        for (a, a_key, a_identity, a_rank) in &facts {
            for (b, b_key, b_identity, b_rank) in &facts {
                let (order, shared) = (a_key.cmp(b_key), Collation::shared_start(a, b));
                let is_right = collation.compare(a, b) == order
                    && collation.compare(&a[shared..], &b[shared..]) == order
                    && (a_identity == b_identity) == order.is_eq()
                    && (a_rank == b_rank || a_rank.cmp(b_rank) == order);
                assert!(is_right, "{collation:?}: {a:?} and {b:?}");
            }
        }
    }
}
