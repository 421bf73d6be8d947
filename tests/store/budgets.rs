//! What reads and writes may cost, in allocations and bytes.

use std::hint::black_box;
use std::ops::Bound;

use numapool::store::*;

use crate::allocations;
use crate::common::*;

fn large_table() -> (Store, TableId) {
    let store = Store::in_memory(&plan(1), Options::default());
    let id = create(&store, items("t"));
    (0..20).for_each(|_| fill(&store, id, 2500).unwrap());
    (store, id)
}

#[test]
fn reads_allocate_nothing() {
    let ((store, id), mut key) = (large_table(), Vec::with_capacity(256));
    let mut read = || {
        let snapshot = store.pin().read().and(Ok(store.read())).unwrap();
        let (table, mut rows) = (snapshot.table_by_id(id).unwrap(), 0);
        key.clear();
        table.primary().push_key(0, Value::Int(30_000), &mut key);
        black_box(table.primary().get(&key).unwrap().get(2));
        let index = &table.indexes()[1];
        let span = index.span(Bound::Included(&key), Bound::Unbounded);
        table.fetch_many(index.rows(span).rev(), &mut key, |_| rows += 1);
        assert!(rows > 1000 && index.segments(0..index.len()).count() > 1);
    };
    read();
    let before = allocations::on_this_thread();
    read();
    assert_eq!(allocations::on_this_thread(), before);
}

#[test]
fn rows_take_little_more_than_their_bytes_and_a_write_copies_only_its_path() {
    let (store, id) = large_table();
    let used = store.memory_used();
    assert!(used < 50_000 * 188 * 5 / 4, "{used}");
    let _old_version = store.read();
    let row = [Value::Int(25_000), Value::Int(-1), text("changed")];
    assert!(write(&store, id, |writer| writer.update(&row, &row)).unwrap());
    assert!(store.memory_used() - used < 48 << 10);
}
