//! Isolation, the writer's lock, and the memory limit.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;

use numapool::store::*;

use crate::common::*;

fn store_with_items() -> (Store, TableId) {
    let store = Store::in_memory(&plan(1), Options::default());
    let id = create(&store, items("t"));
    (store, id)
}

#[test]
fn concurrent_increments_lose_no_update() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let id = create(&store, items("t"));
    write(&store, id, |writer| writer.insert(&[Value::Int(1), Value::Int(0), Value::Null]))
        .unwrap();
    let increment = |transaction: &mut Transaction| {
        let snapshot = transaction.read();
        let row = snapshot.table_by_id(id).unwrap().primary().rows(0..1).next().unwrap();
        let old = [row.get(0), row.get(1), Value::Null];
        statement(transaction, id, |writer| {
            writer.update(&old, &[old[0], Value::Double(old[1].to_f64() + 1.0), old[2]])
        })
    };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..25).for_each(|_| assert!(commit(&store, increment).unwrap())));
        }
    });
    drop(store);
    assert_eq!(dump(&open(directory.path()).unwrap().read(), "t"), ["1|200|NULL"]);
}

#[test]
fn readers_neither_wait_for_a_writer_nor_see_its_changes() {
    let (store, id) = store_with_items();
    let (pinned, mut transaction) = (store.pin(), block_on(store.begin()));
    statement(&mut transaction, id, |writer| {
        writer.insert(&[Value::Null, Value::Int(5), Value::Null])
    })
    .unwrap();
    assert_eq!(dump(transaction.snapshot(), "t"), ["1|5|NULL"]);
    assert!(dump(&store.read(), "t").is_empty());
    assert!(pin!(store.begin()).poll(&mut Context::from_waker(Waker::noop())).is_pending());

    block_on(transaction.commit()).unwrap();
    assert_eq!(dump(&store.read(), "t"), ["1|5|NULL"]);
    assert!(dump(&pinned.read().unwrap(), "t").is_empty());
    // The writer that gave up waiting has left the lock free.
    fill(&store, id, 1).unwrap();
}

#[test]
fn auto_increment_follows_the_greatest_id() {
    let (store, id) = store_with_items();
    let insert = |value, keep_zero| {
        write(&store, id, |writer| {
            writer.keep_zero(keep_zero);
            writer.insert(&[value, Value::Int(0), Value::Null])
        })
    };
    assert_eq!(insert(Value::Int(0), false), Ok(Some(1)));
    assert_eq!(insert(Value::Int(0), true), Ok(None));
    assert_eq!(insert(Value::Int(-7), false), Ok(None));
    assert_eq!(insert(text("40"), false), Ok(None));
    assert_eq!(insert(Value::Null, true), Ok(Some(41)));
    assert_eq!(
        insert(Value::Int(41), false).unwrap_err().to_string(),
        "Duplicate entry '41' for key 't.PRIMARY'"
    );
    assert_eq!(insert(Value::Int(i32::MAX.into()), false), Ok(None));
    assert_eq!(insert(Value::Null, false).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn rising_keys_are_refused_as_duplicates_wherever_they_start() {
    let (store, id) = store_with_items();
    let insert = |ids: &[i64]| {
        let row = |id| [Value::Int(id), Value::Int(0), Value::Null];
        write(&store, id, |writer| ids.iter().try_for_each(|&id| writer.insert(&row(id)).map(drop)))
    };
    insert(&[10, 20]).unwrap();
    for ids in [[11, 12, 13, 20], [21, 22, 23, 20], [21, 22, 23, 23], [21, 22, 5, 10]] {
        assert_eq!(insert(&ids).unwrap_err().kind(), ErrorKind::Duplicate, "{ids:?}");
    }
}

#[test]
fn the_memory_limit_fails_a_write_and_leaves_reads_and_deletes_working() {
    let (store, id) = store_with_items();
    fill(&store, id, 5000).unwrap();
    let used = store.memory_used();
    store.set_memory_limit(Some(used / 2));
    assert_eq!(fill(&store, id, 5000).unwrap_err().kind(), ErrorKind::OutOfMemory);
    let build =
        |transaction: &mut Transaction| transaction.create_index("app", "t", index(&[2], false));
    assert_eq!(commit(&store, build).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!((store.memory_used(), dump(&store.read(), "t").len()), (used, 5000));
    write(&store, id, |writer| (1..4900).try_for_each(|id| writer.delete(&[Value::Int(id); 3])))
        .unwrap();
    fill(&store, id, 100).unwrap();
}

#[test]
fn an_idle_snapshot_expires_only_when_its_memory_is_needed() {
    let (store, id) = store_with_items();
    fill(&store, id, 20_000).unwrap();
    let (pinned, used) = (store.pin(), store.memory_used());
    store.set_memory_limit(Some(used * 3 / 2));
    commit(&store, |transaction| transaction.drop_table("app", "t")).unwrap();
    let id = create(&store, items("t"));
    fill(&store, id, 100).unwrap();
    assert_eq!(dump(&pinned.read().unwrap(), "t").len(), 20_000);

    (0..8).for_each(|_| fill(&store, id, 2000).unwrap());
    assert_eq!(pinned.read().err().unwrap().kind(), ErrorKind::SnapshotExpired);
}

#[test]
fn a_thread_that_once_read_a_table_does_not_keep_it() {
    let (store, id) = store_with_items();
    fill(&store, id, 1000).unwrap();
    assert_eq!(store.read().table_by_id(id).unwrap().rows(), 1000);
    thread::scope(|scope| {
        _ = scope.spawn(|| commit(&store, |transaction| transaction.drop_database("app")).unwrap())
    });
    assert_eq!(store.memory_used(), 0);
}
