//! What is on disk after a stop or a crash.

use numapool::store::*;
use tempfile::tempdir;

use crate::common::*;
use crate::simulated::{Event, Machine};

#[test]
fn every_acknowledged_change_survives_a_crash() {
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let [kept, emptied, dropped] =
        ["first", "emptied", "dropped"].map(|name| create(&store, items(name)));
    [kept, emptied, dropped].into_iter().for_each(|id| fill(&store, id, 2000).unwrap());
    // The rename changes this one's definition too, and not the other's.
    let (parent_database, parent_table) = ("app".into(), "first".into());
    let key = ForeignKey { name: "f".into(), parent_database, parent_table, clause: String::new() };
    create(&store, TableDef { foreign_keys: vec![key], ..items("child") });
    fill(&store, create(&store, items("untouched")), 5).unwrap();
    let changes = |transaction: &mut Transaction| {
        statement(transaction, kept, |writer| writer.delete(&[Value::Int(2000); 3]))?;
        statement(transaction, dropped, |writer| writer.delete(&[Value::Int(1); 3]))?;
        transaction.drop_table("app", "dropped")?;
        transaction.truncate_table("app", "emptied")?;
        transaction.create_index("app", "first", index(&[2, 1], true))?;
        transaction.rename_table("app", "first", "app", "kept")
    };
    commit(&store, changes).unwrap();

    let crashed = copy(directory.path());
    let (before, after) = (store.read(), open(crashed.path()).unwrap().read());
    let describe = |table: &Table| {
        let lengths: Vec<_> = table.indexes().iter().map(Index::len).collect();
        (table.def().clone(), table.auto_increment(), lengths)
    };
    assert!(before.tables("app").map(describe).eq(after.tables("app").map(describe)));
    assert_eq!(dump(&before, "kept"), dump(&after, "kept"));
    assert_eq!(after.table("app", "kept").unwrap().auto_increment(), 2001);
}

#[test]
fn rewriting_rows_for_ever_does_not_grow_the_file_for_ever() {
    let machine = Machine::default();
    let store = machine.open().unwrap();
    let id = create(&store, items("t"));
    fill(&store, id, 10_000).unwrap();
    for round in 0..200 {
        let filler = format!("{round:0180}");
        let update = |writer: &mut TableWriter, id| {
            let row = [Value::Int(id), Value::Int(round), text(&filler)];
            writer.update(&row, &row).map(drop)
        };
        write(&store, id, |writer| (1..=1000).try_for_each(|id| update(writer, id * 7))).unwrap();
        // Some of these crashes fall in the middle of a rewrite.
        if round % 23 == 0 {
            let crashed = machine.restart(Event::PowerLoss, round as u64);
            assert!(dump(&crashed.open().unwrap().read(), "t") == dump(&store.read(), "t"));
        }
    }
    let size = machine.bytes();
    assert!(size < 12 << 20, "2 MB of rows and 38 MB of changes take {size} bytes");
}

/// Most commits go to the journal, and one with a large value to its table's file.
#[test]
fn small_commits_to_several_tables_survive_a_crash_after_each() {
    let (mut directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut store = open(directory.path()).unwrap();
    let columns = || vec![Column::new("id", INT), Column::new("body", BLOB)];
    let ids = ["a", "b"].map(|name| create(&store, table_def(name, columns(), &[0])));
    let both = |store: &Store| ["a", "b"].map(|name| dump(&store.read(), name));
    for round in 0..60 {
        let change = |transaction: &mut Transaction| {
            ids[random.usize(..2)..].iter().try_for_each(|&id| {
                let len = if round % 9 == 8 { 70_000 } else { random.usize(..3000) };
                let body = round.to_string() + &" ".repeat(len);
                let row = [Value::Int(random.i64(..).rem_euclid(5)), text(&body)];
                statement(transaction, id, |writer| {
                    writer.delete(&row)?;
                    (round % 4 > 0).then(|| writer.insert(&row)).transpose().map(drop)
                })
            })
        };
        commit(&store, change).unwrap();
        let crashed = copy(directory.path());
        let restarted = open(crashed.path()).unwrap();
        assert!(both(&restarted) == both(&store), "round {round}");
        if round % 7 == 0 {
            (store, directory) = (restarted, crashed);
        }
    }
}

#[test]
fn a_directory_serves_one_store_at_a_time() {
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let id = create(&store, items("t"));
    assert!(open(directory.path()).err().unwrap().to_string().contains("in use"));
    store.close();
    assert!(fill(&store, id, 1).unwrap_err().to_string().contains("closed"));
    assert!(dump(&open(directory.path()).unwrap().read(), "t").is_empty());
}

#[test]
fn metadata_is_committed_with_rows_or_alone() {
    let machine = Machine::default();
    let store = machine.open().unwrap();
    let id = create(&store, items("t"));
    let position = |store: &Store| store.read().metadata("position").map(<[u8]>::to_vec);
    let crash = || machine.restart(Event::PowerLoss, 1).open().unwrap();
    commit(&store, |transaction| transaction.set_metadata("position", b"1")).unwrap();
    assert_eq!(position(&crash()), Some(b"1".into()));

    let mut transaction = block_on(store.begin());
    transaction.set_metadata("position", b"2").unwrap();
    let savepoint = transaction.savepoint();
    transaction.set_metadata("position", b"3").unwrap();
    transaction.rollback_to(&savepoint);
    assert!(transaction.set_metadata("other", &[0; 64 << 10]).is_err());
    statement(&mut transaction, id, |writer| writer.insert(&[Value::Int(1); 3])).unwrap();
    assert_eq!(position(&store), Some(b"1".into()));
    block_on(transaction.commit()).unwrap();
    store.close();
    let restarted = crash();
    assert_eq!((position(&restarted), dump(&restarted.read(), "t").len()), (Some(b"2".into()), 1));
}

#[test]
fn a_write_stores_neither_the_values_that_it_leaves_alone_nor_other_tables() {
    let machine = Machine::default();
    let store = machine.open().unwrap();
    let columns = vec![Column::new("id", INT), Column::new("n", INT), Column::new("body", BLOB)];
    let (id, body) = (create(&store, table_def("t", columns, &[0])), "x".repeat(5 << 20));
    (0..300).for_each(|number| _ = create(&store, items(&format!("other{number}"))));
    write(&store, id, |writer| writer.insert(&[Value::Int(1), Value::Int(0), text(&body)]))
        .unwrap();
    drop(store);

    let store = machine.open().unwrap();
    let (_old_version, used, written) = (store.read(), store.memory_used(), machine.written());
    for n in 1..=10 {
        write(&store, id, |writer| writer.assign(|_| Value::Int(1), &[(1, Value::Int(n))]))
            .unwrap();
    }
    assert!(store.memory_used() - used < 8 << 10);
    assert!(machine.written() - written < 11 * 4096);
    let restarted = machine.restart(Event::PowerLoss, 1).open().unwrap();
    assert!(dump(&restarted.read(), "t") == [format!("1|10|{body}")]);
}
