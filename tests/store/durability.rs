//! What is on disk: restarts, crashes, damage, cleaning, and the format of earlier versions.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use numapool::store::*;
use tempfile::{TempDir, tempdir};

use crate::common::*;

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap())).collect()
}

/// Taken from an open store, a copy is what a crash would leave.
fn copy(directory: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    files(directory)
        .into_iter()
        .for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
    copy
}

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
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let id = create(&store, items("t"));
    fill(&store, id, 10_000).unwrap();
    for round in 0..200 {
        let filler = format!("{round:0180}");
        let update = |writer: &mut TableWriter, id| {
            let row = [Value::Int(id), Value::Int(round), text(&filler)];
            writer.update(&row, &row).map(drop)
        };
        write(&store, id, |writer| (1..=1000).try_for_each(|id| update(writer, id * 7))).unwrap();
        // Some of these crashes fall in the middle of a cleaning pass.
        if round % 23 == 0 {
            let crashed = copy(directory.path());
            assert!(dump(&open(crashed.path()).unwrap().read(), "t") == dump(&store.read(), "t"));
        }
    }
    let size = files(directory.path()).values().map(Vec::len).sum::<usize>();
    assert!(size < 20 << 20, "2 MB of rows and 38 MB of changes take {size} bytes");
}

/// Rows of up to 3 KB, and a few of over 8, make commits go to either data file in turn.
#[test]
fn small_commits_to_several_tables_survive_a_crash_after_each() {
    let (mut directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut store = open(directory.path()).unwrap();
    let columns = || vec![Column::new("id", INT), Column::new("body", varchar(10_000))];
    let ids = ["a", "b"].map(|name| create(&store, table_def(name, columns(), &[0])));
    let both = |store: &Store| ["a", "b"].map(|name| dump(&store.read(), name));
    for round in 0..60 {
        let change = |transaction: &mut Transaction| {
            ids[random.usize(..2)..].iter().try_for_each(|&id| {
                let len = if round % 9 == 8 { 9000 } else { random.usize(..3000) };
                let body = format!("{round:len$}");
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
fn a_damaged_or_newer_store_is_refused_and_left_as_it_is() {
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let id = create(&store, items("t"));
    write(&store, id, |writer| writer.insert(&[Value::Null, Value::Int(1), text("a needle")]))
        .unwrap();
    (0..3).for_each(|_| fill(&store, id, 1000).unwrap());
    for body in ["a needle", "a later row"] {
        write(&store, id, |writer| writer.insert(&[Value::Null, Value::Int(1), text(body)]))
            .unwrap();
    }
    let crashed = copy(directory.path());
    drop(store);

    type Spoil = fn(&mut Vec<u8>);
    let flip_a_bit: Spoil = |bytes| {
        while let Some(at) = bytes.windows(8).position(|window| window == b"a needle") {
            bytes[at] ^= 1;
        }
    };
    let cases: [(&str, Option<Spoil>, &str); 16] = [
        ("format", Some(|bytes| *bytes = b"3\n".into()), "has format 3"),
        ("format", Some(Vec::clear), "damaged"),
        ("format", None, "damaged"),
        ("tables.redb", None, "damaged"),
        ("tables.redb", Some(Vec::clear), "damaged"),
        ("tables.redb", Some(|bytes| bytes.truncate(200_000)), "damaged"),
        ("tables.redb", Some(|bytes| bytes[..512].fill(0)), "damaged"),
        ("tables.redb", Some(|bytes| bytes[4096..].fill(0xA5)), "damaged"),
        ("tables.redb", Some(flip_a_bit), "damaged"),
        ("recent.redb", None, "damaged"),
        ("recent.redb", Some(Vec::clear), "damaged"),
        ("recent.redb", Some(|bytes| bytes.truncate(5000)), "damaged"),
        ("recent.redb", Some(|bytes| bytes.resize(2 << 20, 0)), "damaged"),
        ("recent.redb", Some(|bytes| bytes[..512].fill(0)), "damaged"),
        ("recent.redb", Some(|bytes| bytes[4096..].fill(0xA5)), "damaged"),
        ("recent.redb", Some(flip_a_bit), "damaged"),
    ];
    // The last case is for a crash alone: a stop leaves no rows in that file.
    for (source, cases) in [(directory.path(), &cases[..15]), (crashed.path(), &cases[..])] {
        for (number, &(name, spoil, expected)) in cases.iter().enumerate() {
            let spoiled = copy(source);
            let (path, mut bytes) =
                (spoiled.path().join(name), fs::read(source.join(name)).unwrap());
            match spoil.map(|spoil| spoil(&mut bytes)) {
                Some(()) => fs::write(path, bytes).unwrap(),
                None => fs::remove_file(path).unwrap(),
            }
            let before = files(spoiled.path());
            let error =
                open(spoiled.path()).err().unwrap_or_else(|| panic!("case {number} opened"));
            assert!(error.to_string().contains(expected), "case {number}: {error}");
            assert!(files(spoiled.path()) == before, "case {number} changed the files");
        }
    }
}

/// The rows in a directory that has one data file from each of two, or `None` if it is refused.
fn rows_of_mixed(tables: &TempDir, recent: &TempDir) -> Option<usize> {
    let mixed = copy(tables.path());
    fs::copy(recent.path().join("recent.redb"), mixed.path().join("recent.redb")).unwrap();
    let opened = open(mixed.path())
        .inspect_err(|error| assert!(error.to_string().contains("different moments"), "{error}"));
    opened.ok().map(|store| dump(&store.read(), "t").len())
}

#[test]
fn a_file_from_an_earlier_stop_loses_no_rows_unnoticed() {
    let directory = tempdir().unwrap();
    let id = create(&open(directory.path()).unwrap(), items("t"));
    let (mut backups, mut rows) = (Vec::new(), 0);
    for more in [1, 1, 100, 100, 1] {
        backups.push(copy(directory.path()));
        fill(&open(directory.path()).unwrap(), id, more).unwrap();
        rows += more as usize;
        for old in &backups {
            assert_eq!(rows_of_mixed(&directory, old).unwrap_or(rows), rows);
            assert_eq!(rows_of_mixed(old, &directory), None, "{rows} rows");
        }
    }
}

#[test]
fn the_files_of_running_stores_do_not_mix() {
    let [ours, theirs] = [(); 2].map(|()| tempdir().unwrap());
    let [store, other] = [&ours, &theirs].map(|directory| open(directory.path()).unwrap());
    let [id, _] = [&store, &other].map(|store| create(store, items("t")));
    [&store, &other].into_iter().for_each(|store| fill(store, id, 1).unwrap());
    assert_eq!(rows_of_mixed(&ours, &theirs), None);

    let old = copy(ours.path());
    [100, 1, 100, 1].into_iter().for_each(|rows| fill(&store, id, rows).unwrap());
    assert_eq!([rows_of_mixed(&old, &ours), rows_of_mixed(&ours, &old)], [None; 2]);
}

#[test]
fn recent_commits_alone_are_not_taken_for_a_new_directory() {
    let directory = tempdir().unwrap();
    create(&open(directory.path()).unwrap(), items("t"));
    for name in ["format", "tables.redb"] {
        fs::remove_file(directory.path().join(name)).unwrap();
    }
    let before = files(directory.path());
    assert!(open(directory.path()).err().unwrap().to_string().contains("damaged"));
    assert!(files(directory.path()) == before);
}

#[test]
fn a_first_start_that_was_cut_short_is_finished() {
    for missing in [&["format", "recent.redb"][..], &["format"], &[]] {
        let directory = tempdir().unwrap();
        let path = |name| directory.path().join(name);
        drop(open(directory.path()).unwrap());
        fs::rename(path("tables.redb"), path("tables.redb.new")).unwrap();
        missing.iter().for_each(|name| fs::remove_file(path(name)).unwrap());
        create(&open(directory.path()).unwrap(), items("t"));
    }
}

/// A power cut may leave any of a write's sectors as they were.
#[test]
fn a_torn_small_commit_is_there_whole_or_not_at_all() {
    let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let store = open(directory.path()).unwrap();
    let id = create(&store, items("t"));
    let mut lost = 0;
    for rows in (0..30).step_by(2) {
        let crashed = copy(directory.path());
        fill(&store, id, 2).unwrap();
        let [mut torn, new] =
            [&crashed, &directory].map(|from| fs::read(from.path().join("recent.redb")).unwrap());
        torn.resize(torn.len().max(new.len()), 0);
        for (old, new) in torn.chunks_mut(512).zip(new.chunks(512)) {
            if random.u8(..4) > 0 {
                old.copy_from_slice(new);
            }
        }
        fs::write(crashed.path().join("recent.redb"), torn).unwrap();
        let kept = dump(&open(crashed.path()).unwrap().read(), "t");
        assert!([rows, rows + 2].contains(&kept.len()));
        assert_eq!(kept, dump(&store.read(), "t")[..kept.len()]);
        lost += usize::from(kept.len() == rows);
    }
    assert!(lost > 0);
}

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
    // Enough for a numbered piece. The later commit stays among the recent ones.
    fill(&store, id, 50).unwrap();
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

        // A change of a definition brings the directory to the latest format, with nothing lost.
        let contents = |snapshot: &Snapshot| {
            ["all_types", "items"].map(|name| {
                let table = snapshot.table("app", name).unwrap();
                (table.def().clone(), table.auto_increment(), dump(snapshot, name))
            })
        };
        let before = contents(&store.read());
        create(&store, items("later"));
        store.close();
        assert_eq!(fs::read(directory.path().join("format")).unwrap(), b"2\n");
        let snapshot = open(directory.path()).unwrap().read();
        assert_eq!(contents(&snapshot), before);
        assert!(snapshot.table("app", "later").is_ok());
    }
}
