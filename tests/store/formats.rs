//! The directories of every released format open whole.

use std::fs;
use std::path::Path;

use numapool::store::*;

use crate::common::*;
use crate::simulated::{Event, Machine};

/// Every type, with the text of a value that it holds.
fn fixture_columns() -> Vec<(ColumnType, &'static str)> {
    let (unsigned, collation) = (false, Collation::Latin1SwedishCi);
    vec![
        (INT, "-7"),
        (ColumnType::Int { bytes: 8, unsigned: true, boolean: false }, "18446744073709551615"),
        (ColumnType::Decimal { precision: 9, scale: 2, unsigned }, "-12.50"),
        (
            ColumnType::Decimal { precision: 40, scale: 1, unsigned },
            "123456789012345678901234567890.5",
        ),
        (ColumnType::Float { unsigned }, "-1.5"),
        (ColumnType::Double { unsigned }, "1e300"),
        (ColumnType::Char { len: 5, collation }, "Åsa"),
        (varchar(9), "naïve 😀"),
        (ColumnType::Text { max_bytes: 255, collation: Collation::Binary }, "\0bytes"),
        (ColumnType::Enum { labels: vec!["no".into(), "yes".into()], collation }, "yes"),
        (ColumnType::Date, "2024-02-29"),
        (ColumnType::Time { fsp: 1 }, "-100:00:00.5"),
        (ColumnType::Year, "1999"),
        (ColumnType::DateTime { fsp: 6 }, "9999-12-31 23:59:59.999999"),
        (ColumnType::Timestamp { fsp: 0 }, "2001-02-03 04:05:06"),
        (ColumnType::Json, r#"{"a": [1, null]}"#),
    ]
}

fn fixture_def() -> TableDef {
    let column = |(number, (ty, text)): (usize, (_, &str))| Column {
        default: ColumnDefault::Literal(text.into()),
        ..Column::new(format!("c{number}"), ty)
    };
    let def = table_def(
        "all_types",
        fixture_columns().into_iter().enumerate().map(column).collect(),
        &[],
    );
    TableDef { indexes: vec![IndexDef { name: "i".into(), ..index(&[7, 0], true) }], ..def }
}

/// Run this once for each new format, and keep the directories of the old ones.
#[test]
#[ignore = "writes a fixture into the source tree"]
fn write_the_fixture() {
    let store = open(Path::new("tests/store/fixtures/new")).unwrap();
    let row: Vec<_> = fixture_columns().iter().map(|(_, value)| text(value)).collect();
    let id = create(&store, fixture_def());
    write(&store, id, |writer| writer.insert(&row).and(writer.insert(&[Value::Null; 16]))).unwrap();
    let id = create(&store, items("items"));
    fill(&store, id, 50).unwrap();
    // The stop moves those rows to their tables' files. The later commit stays in the journal.
    drop(store);
    let store = open(Path::new("tests/store/fixtures/new")).unwrap();
    let row = [Value::Int(1), Value::Int(10), text("updated")];
    write(&store, id, |writer| {
        writer
            .update(&row, &row)
            .and((2..=50).try_for_each(|id| writer.delete(&[Value::Int(id); 3])))
    })
    .unwrap();
    // A stop would move it.
    std::mem::forget(store);
}

#[test]
fn the_directories_of_all_formats_open() {
    let fixtures: Vec<_> = fs::read_dir("tests/store/fixtures").unwrap().collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let directory = copy(&fixture.unwrap().path());
        let store = open(directory.path()).unwrap();
        let (snapshot, values) =
            (store.read(), fixture_columns().into_iter().map(|(_, value)| value));
        assert_eq!(**snapshot.table("app", "all_types").unwrap().def(), fixture_def());
        assert_eq!(
            dump(&snapshot, "all_types"),
            [values.collect::<Vec<_>>().join("|"), ["NULL"; 16].join("|")]
        );
        let id = snapshot.table("app", "items").unwrap().id();
        write(&store, id, |writer| writer.insert(&[Value::Null, Value::Int(0), Value::Null]))
            .unwrap();
        assert_eq!(dump(&store.read(), "items"), ["1|10|updated", "51|0|NULL"]);

        let contents = |snapshot: &Snapshot| {
            ["all_types", "items"].map(|name| {
                let table = snapshot.table("app", name).unwrap();
                (table.def().clone(), table.auto_increment(), dump(snapshot, name))
            })
        };
        let before = contents(&store.read());
        create(&store, items("later"));
        store.close();
        assert_eq!(fs::read(directory.path().join("format")).unwrap(), b"3\n");
        let snapshot = open(directory.path()).unwrap().read();
        assert_eq!(contents(&snapshot), before);
        assert!(snapshot.table("app", "later").is_ok());
    }
}

/// The rows of a fixture's tables.
fn fixture_rows(store: &Store) -> [Vec<String>; 2] {
    ["all_types", "items"].map(|name| dump(&store.read(), name))
}

#[test]
fn a_migration_can_be_stopped_or_fail_at_any_call() {
    for fixture in ["format-1", "format-2"] {
        let old = files(&Path::new("tests/store/fixtures").join(fixture));
        let machine = Machine::with_files(&old);
        let (expected, calls) = (fixture_rows(&machine.open().unwrap()), machine.calls());
        assert_eq!(expected[1], ["1|10|updated"]);
        assert!(machine.names().iter().all(|name| !name.contains("redb")));
        for call in 0..calls {
            for event in
                [Event::PowerLoss, Event::Kill, Event::Error(libc::EIO), Event::Error(libc::ENOSPC)]
            {
                let machine = Machine::with_files(&old);
                machine.schedule(call, 1, event);
                if let Err(error) = machine.open() {
                    assert_eq!(error.kind(), ErrorKind::Storage, "{event:?} at {call}: {error}");
                }
                let store = machine.restart(event, call).open();
                assert_eq!(fixture_rows(&store.unwrap()), expected, "{event:?} at {call}");
            }
        }
    }
}

#[test]
fn a_damaged_old_directory_is_refused_and_left_as_it_is() {
    type Spoil = fn(&mut Vec<u8>);
    let spoils: [Option<Spoil>; 5] = [
        None,
        Some(Vec::clear),
        Some(|bytes| bytes.truncate(5000)),
        Some(|bytes| bytes[..512].fill(0)),
        Some(|bytes| bytes[4096..].fill(0xA5)),
    ];
    for name in ["tables.redb", "recent.redb"] {
        for spoil in spoils {
            let directory = copy(Path::new("tests/store/fixtures/format-2"));
            spoil_file(&directory.path().join(name), spoil);
            let before = files(directory.path());
            let error = open(directory.path()).err().unwrap().to_string();
            assert!(error.contains("damaged") && error.contains(name), "{error}");
            assert!(files(directory.path()) == before);
        }
    }
}
