//! Searches among keys of the bytes that a tree pads with, behind prefixes of every awkward length.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included};

use fastrand::Rng;
use numapool::store::*;

use crate::common::*;

fn awkward_name(rng: &mut Rng) -> Vec<u8> {
    let byte = |rng: &mut Rng| [0, 0, 1, 0xFE, 0xFF, 0xFF][rng.usize(..6)];
    let mut name = vec![byte(rng); [0, 3, 7, 8, 16, 700][rng.usize(..6)]];
    name.extend((0..rng.usize(..6)).map(|_| byte(rng)));
    name
}

fn check(rng: &mut Rng, index: &Index, names: &BTreeSet<Vec<u8>>) {
    let sorted: Vec<_> = names.iter().collect();
    let absent: Vec<_> = (0..200).map(|_| awkward_name(rng)).collect();
    for name in names.iter().chain(&absent) {
        let mut key = Vec::new();
        assert_eq!(index.push_key(0, Value::Bytes(name), &mut key), Fit::Exact);
        let found = index.get(&key).map(|row| row.get(0));
        assert_eq!(found, names.get(name).map(|name| Value::Bytes(name)));
        let below = sorted.partition_point(|&other| other < name) as u64;
        let through = below + u64::from(found.is_some());
        assert_eq!(index.span(Included(&key), Included(&key)), below..through);
        assert_eq!(index.span(Excluded(&key), Included(&[])), through..index.len());
        assert_eq!(index.span(Included(&[]), Excluded(&key)), 0..below);

        key.clear();
        assert!(index.push_like_prefix(0, name, &mut key));
        let longer = sorted[below as usize..].partition_point(|other| other.starts_with(name));
        assert_eq!(index.span(Included(&key), Included(&key)), below..below + longer as u64);
    }
}

#[test]
fn keys_of_zeros_and_ones_are_found_in_leaves_of_any_size() {
    let (store, mut rng) = (Store::in_memory(&plan(2), Options::default()), Rng::with_seed(1));
    let collation = Collation::Binary;
    let columns = vec![
        Column::new("name", ColumnType::VarChar { len: 710, collation }),
        Column::new("body", ColumnType::Text { max_bytes: 0xFF_FFFF, collation }),
    ];
    let id = create(&store, table_def("t", columns, &[0]));
    let (mut names, body) = (BTreeSet::new(), vec![7; 100_000]);
    for round in 0..8 {
        let change = |writer: &mut TableWriter| {
            for _ in 0..if round < 2 { 1 } else { 1000 } {
                let name = awkward_name(&mut rng);
                let len = [0, 300, body.len()][rng.usize(..41) / 20];
                let row = [Value::Bytes(&name), Value::Bytes(&body[..len])];
                if names.remove(&name) {
                    writer.delete(&row)?;
                } else {
                    writer.insert(&row)?;
                    names.insert(name);
                }
            }
            Ok(())
        };
        write(&store, id, change).unwrap();
        check(&mut rng, store.read().table("app", "t").unwrap().primary(), &names);
    }
}
