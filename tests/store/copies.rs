//! Backups of a store that is being written to.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use numapool::store::*;
use tempfile::tempdir;

use crate::common::*;

#[test]
fn a_backup_under_writes_is_one_commit_and_has_all_that_was_acknowledged() {
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let columns = || vec![Column::new("id", INT), Column::new("n", INT), Column::new("body", BLOB)];
    let ids = ["a", "b"].map(|name| create(&store, table_def(name, columns(), &[0])));
    // These sizes bring on checkpoints and rewrites every few commits.
    let body = |step: i64| vec![step as u8; [10, 60_000, 60_000, 500_000][step as usize % 4]];
    let (acknowledged, is_done) = (AtomicI64::new(0), AtomicBool::new(false));
    let write_both = |step: i64| {
        let body = body(step);
        let row = [Value::Int(1), Value::Int(step), Value::Bytes(&body)];
        let replace = |writer: &mut TableWriter| writer.delete(&row).and(writer.insert(&row));
        commit(&store, |transaction| {
            ids.iter().try_for_each(|&id| statement(transaction, id, replace).map(drop))
        })
        .unwrap();
        acknowledged.store(step, SeqCst);
    };
    write_both(0);
    let take_backups = || {
        let mut backups = 0;
        while backups < 20 || acknowledged.load(SeqCst) < 200 {
            let (target, least) = (tempdir().unwrap(), acknowledged.load(SeqCst));
            backup(directory.path(), target.path(), &|| Ok(())).unwrap();
            let snapshot = open(target.path()).unwrap().read();
            let [a, b] = ids
                .map(|id| snapshot.table_by_id(id).unwrap().primary().rows(0..1).next().unwrap());
            let Value::Int(step) = a.get(1) else { panic!() };
            assert!(step >= least && b.get(1) == a.get(1));
            assert!([a, b].iter().all(|row| row.get(2).bytes() == Some(&body(step))));
            backups += 1;
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| (1..).take_while(|_| !is_done.load(SeqCst)).for_each(write_both));
        let taken = scope.spawn(take_backups).join();
        is_done.store(true, SeqCst);
        taken.unwrap();
    });
}

#[test]
fn a_backup_never_writes_over_anything() {
    let [directory, other] = [(); 2].map(|()| tempdir().unwrap());
    let refusal = |from: &tempfile::TempDir, to: &tempfile::TempDir| {
        backup(from.path(), to.path(), &|| Ok(())).unwrap_err().to_string()
    };
    assert!(refusal(&directory, &other).contains("not a data directory"));
    let store = open(directory.path()).unwrap();
    assert!(refusal(&directory, &directory).contains("in use"));
    drop((store, open(other.path())));
    let before = files(other.path());
    assert!(refusal(&directory, &other).contains("not empty"));
    assert!(files(other.path()) == before);
}
