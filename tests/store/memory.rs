//! What scattered writes and churn may cost in memory.

use numapool::store::*;

use crate::common::*;
use crate::simulated::Machine;

const ROWS: i64 = 100_000;

/// A table of 22 MB, which takes `percent` of the limit.
fn store_filled_to(percent: u64) -> (Store, TableId, u64) {
    let store = Store::in_memory(&plan(1), Options::default());
    let id = create(&store, items("t"));
    fill(&store, id, ROWS).unwrap();
    let limit = store.memory_used() * 100 / percent;
    store.set_memory_limit(Some(limit));
    (store, id, limit)
}

fn remove(writer: &mut TableWriter, ids: impl Iterator<Item = i64>) -> Result<(), Error> {
    ids.into_iter().try_for_each(|id| writer.remove(|_| Value::Int(id)))
}

#[test]
fn a_full_store_deletes_scattered_rows_and_then_has_their_room() {
    for (step, statements) in [(50, 1), (2, 1), (50, 1000)] {
        let (store, id, limit) = store_filled_to(100);
        let doomed: Vec<_> = (1..=ROWS).step_by(step).collect();
        let mut transaction = block_on(store.begin());
        for part in doomed.chunks(doomed.len() / statements) {
            statement(&mut transaction, id, |writer| remove(writer, part.iter().copied())).unwrap();
        }
        assert!(store.memory_used() < limit + limit / 16, "{} of {limit}", store.memory_used());
        block_on(transaction.commit()).unwrap();
        fill(&store, id, 1).unwrap();
        assert!(store.memory_used() < limit - 180 * doomed.len() as u64);
        assert!(store.memory_mapped() < limit + (6 << 20));
        assert_eq!(dump(&store.read(), "t").len(), ROWS as usize - doomed.len() + 1);
    }
}

#[test]
fn a_scattered_update_needs_no_room_for_a_second_table() {
    let (store, id, _) = store_filled_to(70);
    let update =
        |writer: &mut TableWriter, id| writer.assign(|_| Value::Int(id), &[(2, text("new"))]);
    write(&store, id, |writer| {
        (1..=ROWS).step_by(50).try_for_each(|id| update(writer, id).map(drop))
    })
    .unwrap();
    let rows = dump(&store.read(), "t");
    assert!(rows.iter().enumerate().all(|(at, row)| row.ends_with("|new") == (at % 50 == 0)));
}

#[test]
fn churn_stays_within_the_limit_and_loses_little_of_it() {
    let (store, id, limit) = store_filled_to(90);
    for _ in 0..3 {
        let snapshot = store.read();
        let primary = snapshot.table_by_id(id).unwrap().primary();
        let ids: Vec<_> =
            primary.rows(0..primary.len()).map(|row| row.get(0).to_f64() as i64).collect();
        drop(snapshot);
        for part in ids.chunks(4000) {
            write(&store, id, |writer| {
                remove(writer, part.iter().copied().filter(|id| id % 8 > 0))
            })
            .unwrap();
        }
        while fill(&store, id, 1000).is_ok() {
            assert!(store.memory_mapped() <= limit + limit / 32 + (4 << 20));
        }
        assert!(store.memory_used() > limit - (2 << 20));
    }
}

#[test]
fn an_index_is_built_in_little_more_room_than_it_takes() {
    let (store, _, _) = store_filled_to(1);
    let (before, by_two) = (store.memory_used(), index(&[1, 0], true));
    commit(&store, |transaction| transaction.create_index("app", "t", by_two.clone())).unwrap();
    let size = store.memory_used() - before;
    store.set_memory_limit(Some(store.memory_used() + size + (2 << 20)));
    commit(&store, |transaction| transaction.create_index("app", "t", by_two)).unwrap();
    let snapshot = store.read();
    let [_, first, second, _] = snapshot.table("app", "t").unwrap().indexes() else { panic!() };
    let ids = |index: &Index| {
        index.rows(0..index.len()).map(|row| row.get(0).to_f64()).collect::<Vec<_>>()
    };
    assert!(ids(first) == ids(second));
}

#[test]
fn a_duplicate_is_found_across_the_runs_of_an_index_build() {
    let (store, id, _) = store_filled_to(70);
    write(&store, id, |writer| writer.insert(&[Value::Null, Value::Int(0), Value::Null])).unwrap();
    let build =
        |transaction: &mut Transaction| transaction.create_index("app", "t", index(&[1], true));
    assert_eq!(
        commit(&store, build).unwrap_err().to_string(),
        "Duplicate entry '0' for key 't.k_2'"
    );
}

fn blobs(columns: usize) -> TableDef {
    let blobs = (0..columns).map(|number| Column::new(format!("b{number}"), BLOB));
    table_def("t", [Column::new("id", INT)].into_iter().chain(blobs).collect(), &[0])
}

#[test]
fn values_of_any_size_leave_small_gaps() {
    for len in [70_000, 130_000, 300_000, 700_000, 1_100_000, 2_200_000] {
        let store = Store::in_memory(&plan(1), Options::default());
        let (id, body) = (create(&store, blobs(1)), vec![1; len]);
        for key in 0..40_000_000 / len as i64 {
            write(&store, id, |writer| writer.insert(&[Value::Int(key), Value::Bytes(&body)]))
                .unwrap();
        }
        assert!(store.memory_mapped() < 48_000_000, "{len}: {}", store.memory_mapped());
    }
}

#[test]
fn a_large_row_is_not_copied_to_another_key_without_room() {
    let store = Store::in_memory(&plan(1), Options::default());
    let (id, body) = (create(&store, blobs(1)), vec![1; 8 << 20]);
    write(&store, id, |writer| writer.insert(&[Value::Int(1), Value::Bytes(&body)])).unwrap();
    store.set_memory_limit(Some(store.memory_used() + (4 << 20)));
    let mut writer = block_on(store.begin()).writer(id).unwrap();
    let refused = writer.assign(|_| Value::Int(1), &[(0, Value::Int(2))]).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::OutOfMemory);
    assert!(writer.is_small(), "the row was copied first");
}

#[test]
fn definitions_count_against_the_limit_and_a_full_store_can_truncate() {
    let store = Store::in_memory(&plan(1), Options { memory_limit: Some(4 << 20), progress: None });
    create(&store, blobs(100));
    let add = |number| {
        let def = TableDef { name: format!("t{number}"), ..blobs(100) };
        commit(&store, |transaction| transaction.create_table(def, 1)).err()
    };
    assert_eq!((0..200).find_map(add).unwrap().kind(), ErrorKind::OutOfMemory);
    commit(&store, |transaction| transaction.truncate_table("app", "t")).unwrap();
}

#[test]
fn a_row_of_many_middling_values_is_not_stored_again_for_a_small_change() {
    let machine = Machine::default();
    let store = machine.open().unwrap();
    let id = create(&store, blobs(200));
    for (key, len) in [(1, 60_000), (2, 4000)] {
        let body = vec![1; len];
        let row: Vec<_> = [Value::Int(key)].into_iter().chain([Value::Bytes(&body); 200]).collect();
        write(&store, id, |writer| writer.insert(&row)).unwrap();
    }
    for round in 0..20 {
        write(&store, id, |writer| {
            writer.assign(|_| Value::Int(1), &[(1, Value::Bytes(&[round]))])
        })
        .unwrap();
    }
    let rows = dump(&store.read(), "t");
    drop(store);
    assert!(machine.names().contains(&"table-0-0.rows".to_owned()), "{:?}", machine.names());
    assert!(dump(&machine.open().unwrap().read(), "t") == rows);
}
