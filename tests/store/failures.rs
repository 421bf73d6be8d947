//! Power cuts, kills and failing calls, at every point of a seeded workload.
//!
//! After each, the store must start, and hold every commit that was acknowledged, none that was
//! reported as failed, and either all or nothing of one that was reported as unknown.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use numapool::store::*;

use crate::common::*;
use crate::simulated::{Event, Machine};

const COMMITS: u64 = 14;

/// A digest of all that is in a store.
fn contents(snapshot: &Snapshot) -> u64 {
    let mut hasher = DefaultHasher::new();
    snapshot.metadata("step").hash(&mut hasher);
    snapshot.databases().for_each(|database| database.name.hash(&mut hasher));
    for table in snapshot.all_tables() {
        assert_eq!(table.damage(), None);
        (&table.def().name, table.indexes().len()).hash(&mut hasher);
        for row in table.primary().rows(0..table.rows()) {
            [0, 1].map(|column| row.get(column).to_string()).hash(&mut hasher);
            row.get(2).bytes().hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn table(transaction: &mut Transaction, name: &str) -> Result<TableId, Error> {
    if transaction.snapshot().database("app").is_none() {
        transaction.create_database("app", Collation::default())?;
    }
    let columns = vec![Column::new("id", INT), Column::new("n", INT), Column::new("body", BLOB)];
    let found = transaction.snapshot().table("app", name).map(Table::id);
    found.or_else(|_| transaction.create_table(table_def(name, columns, &[0]), 1))
}

/// Changes one or two tables. Most changes go to the journal, and some are large enough for their
/// table's file, a checkpoint or a rewrite.
fn change(transaction: &mut Transaction, step: u64, random: &mut Rng) -> Result<(), Error> {
    transaction.set_metadata("step", &step.to_le_bytes())?;
    for name in &["a", "b"][..random.usize(1..=2)] {
        let id = table(transaction, name)?;
        let kind = random.u8(..12);
        let (rows, len) = [(1, 400_000), (4, 60_000), (1, 400_000)]
            .get(usize::from(kind))
            .copied()
            .unwrap_or((3, 500));
        let body = vec![random.u8(..); len];
        statement(transaction, id, |writer| {
            for _ in 0..rows {
                let key = Value::Int(random.i64(0..3));
                if kind > 8 && writer.assign(|_| key, &[(1, Value::Int(step as i64))])? {
                    continue;
                }
                writer.remove(|_| key)?;
                if kind != 3 {
                    writer.insert(&[key, Value::Int(0), Value::Bytes(&body)])?;
                }
            }
            Ok(())
        })?;
    }
    let has_b = transaction.snapshot().table("app", "b").is_ok();
    match random.u8(..10) {
        0 if has_b => transaction.drop_table("app", "b"),
        1 if has_b => transaction.create_index("app", "b", index(&[1], false)),
        _ => Ok(()),
    }
}

/// Runs the workload with a stop and a start in it. Gives the states that the disk may now hold.
fn run(machine: &Machine, seed: u64, mut allowed: Vec<u64>) -> Vec<u64> {
    let mut random = Rng::with_seed(seed);
    for steps in [0..COMMITS - 4, COMMITS - 4..COMMITS] {
        let store = match machine.open() {
            Ok(store) => store,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Storage, "a failed call is no damage: {error}");
                continue;
            }
        };
        let mut visible = contents(&store.read());
        assert!(allowed.contains(&visible), "the start shows a state that was never committed");
        for step in steps {
            let mut transaction = block_on(store.begin());
            change(&mut transaction, step, &mut random.fork()).unwrap();
            let proposed = contents(transaction.snapshot());
            match block_on(transaction.commit()).map_err(|error| error.kind()) {
                Ok(()) => (visible, allowed) = (proposed, vec![proposed]),
                Err(ErrorKind::CommitUnknown) => allowed.push(proposed),
                Err(ErrorKind::Storage | ErrorKind::DiskFull) => {}
                Err(other) => panic!("{other:?}"),
            }
            assert_eq!(contents(&store.read()), visible);
        }
    }
    allowed
}

/// Has `event` come at each call in turn, and checks what a start finds after a kill or a power cut.
fn at_every_call(seed: u64, event: Event, count: u64) {
    let (machine, empty) = (Machine::default(), vec![contents(&Snapshot::default())]);
    run(&machine, seed, empty.clone());
    for call in 0..machine.calls() {
        println!("seed {seed}: {event:?} at call {call}");
        let machine = Machine::default();
        machine.schedule(call, count, event);
        let allowed = run(&machine, seed, empty.clone());
        let stop = if event == Event::Kill { event } else { Event::PowerLoss };
        let machine = machine.restart(stop, call);
        let store = machine.open().unwrap();
        let found = contents(&store.read());
        assert!(allowed.contains(&found));
        // What a start has shown stays, and the store works.
        assert_eq!(
            contents(&machine.restart(Event::PowerLoss, call).open().unwrap().read()),
            found
        );
        commit(&store, |transaction| table(transaction, "later")).unwrap();
    }
}

/// `FAILURE_SEEDS` asks for more than one.
fn seeds() -> impl Iterator<Item = u64> {
    (SEED..).take(std::env::var("FAILURE_SEEDS").map_or(1, |count| count.parse().unwrap()))
}

const SEED: u64 = 4;

#[test]
fn the_workload_reaches_every_kind_of_file() {
    let machine = Machine::default();
    run(&machine, SEED, vec![contents(&Snapshot::default())]);
    let is_rewritten = |name: &String| name.ends_with(".rows") && !name.ends_with("-0.rows");
    assert!(machine.names().iter().any(is_rewritten), "{:?}", machine.names());
}

#[test]
fn power_loss_at_every_call() {
    seeds().for_each(|seed| at_every_call(seed, Event::PowerLoss, 1));
}

#[test]
fn a_kill_at_every_call() {
    seeds().for_each(|seed| at_every_call(seed, Event::Kill, 1));
}

#[test]
fn eio_at_every_call() {
    seeds().for_each(|seed| at_every_call(seed, Event::Error(libc::EIO), 1));
}

#[test]
fn lasting_enospc_from_every_call() {
    seeds().for_each(|seed| at_every_call(seed, Event::Error(libc::ENOSPC), 5));
}

#[test]
fn a_failed_sync_is_a_failure_only_once_that_is_certain() {
    for (failing_calls, kind) in [(1, ErrorKind::Storage), (u64::MAX, ErrorKind::CommitUnknown)] {
        let machine = Machine::default();
        let store = machine.open().unwrap();
        let id = create(&store, items("t"));
        // A small commit is a write and then a sync. This waits for any chore that was due before it.
        let failure = loop {
            machine.schedule(1, failing_calls, Event::Error(libc::EIO));
            if let Err(error) = fill(&store, id, 1) {
                break error;
            }
        };
        assert_eq!(failure.kind(), kind);
        let rows = dump(&store.read(), "t").len();
        let kept = dump(&machine.restart(Event::Kill, 0).open().unwrap().read(), "t").len();
        assert_eq!(kept - rows, usize::from(kind == ErrorKind::CommitUnknown));
        assert_eq!(store.health().failed_commits, 1);
        if kind == ErrorKind::CommitUnknown {
            assert_eq!(fill(&store, id, 1).unwrap_err().kind(), ErrorKind::Storage);
            assert!(store.health().disk_has_failed);
        }

        machine.schedule(0, 0, Event::Error(0));
        fill(&store, id, 1).unwrap();
        assert!(!store.health().disk_has_failed);
        let restarted = machine.restart(Event::PowerLoss, 0).open().unwrap();
        assert_eq!(dump(&restarted.read(), "t").len(), rows + 1);
    }
}
