//! Damage is never silent, names its file and its table, and costs no other table.

use std::fs;

use numapool::store::*;
use tempfile::{TempDir, tempdir};

use crate::common::*;

const NAMES: [&str; 2] = ["a", "b"];

/// A directory with rows in both tables' files and in the journal: after a crash, and after a stop.
fn directories() -> ([TempDir; 2], [Vec<String>; 2]) {
    let directory = tempdir().unwrap();
    let store = open(directory.path()).unwrap();
    let ids = NAMES.map(|name| create(&store, items(name)));
    ids.iter().for_each(|&id| fill(&store, id, 2000).unwrap());
    for (id, body) in [(ids[1], "a middle row"), (ids[0], "an early row"), (ids[0], "the last row")]
    {
        write(&store, id, |writer| writer.insert(&[Value::Null, Value::Int(1), text(body)]))
            .unwrap();
    }
    let (crashed, rows) = (copy(directory.path()), NAMES.map(|name| dump(&store.read(), name)));
    drop(store);
    ([crashed, directory], rows)
}

fn flip(needle: &str) -> Option<impl FnOnce(&mut Vec<u8>)> {
    Some(move |bytes: &mut Vec<u8>| {
        let at = bytes.windows(needle.len()).position(|window| window == needle.as_bytes());
        bytes[at.unwrap()] ^= 1;
    })
}

/// The tables that are out of service. The others must have their `rows`.
fn damaged_tables(store: &Store, rows: &[Vec<String>; 2], file: &str) -> Vec<&'static str> {
    let (snapshot, mut damaged) = (store.read(), Vec::new());
    for (name, rows) in NAMES.into_iter().zip(rows) {
        let Err(error) = snapshot.table("app", name) else {
            assert!(dump(&snapshot, name) == *rows, "{name} is wrong after damage to {file}");
            continue;
        };
        let text = error.to_string();
        assert!(
            text.contains(&format!("'app.{name}' is damaged")) && text.contains(file),
            "{text}"
        );
        damaged.push(name);
    }
    assert_eq!(store.health().damaged_tables, damaged.len());
    damaged
}

#[test]
fn one_bad_bit_anywhere_costs_at_most_the_table_that_it_is_in() {
    let ((directories, rows), mut random) = (directories(), fastrand::Rng::with_seed(1));
    let mut losses = 0;
    for directory in &directories {
        for (name, bytes) in files(directory.path()) {
            let name = name.to_str().unwrap();
            // Most of the journal is padding, and most of a table's file is rows.
            let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
            let count = if name == "journal" { 150 } else { 12 };
            for round in 0..count * usize::from(name != "format") {
                let spoiled = copy(directory.path());
                let at = used
                    [random.usize(..used.len().min(if round % 4 == 0 { 60 } else { usize::MAX }))];
                let flip = |bytes: &mut Vec<u8>| bytes[at] ^= 1 << random.u8(..8);
                spoil_file(&spoiled.path().join(name), Some(flip));
                let store =
                    open(spoiled.path()).unwrap_or_else(|error| panic!("{name} at {at}: {error}"));
                let damaged = damaged_tables(&store, &rows, name);
                assert!(damaged.len() <= 1, "{name} at {at}");
                losses += damaged.len();
            }
        }
    }
    assert!(losses > 30, "{losses}");
}

#[test]
fn damage_to_the_last_commit_is_not_taken_for_a_torn_write() {
    let ([crashed, _], rows) = directories();
    spoil_file(&crashed.path().join("journal"), flip("the last row"));
    // The damage is still known when the journal has been used again.
    for _ in 0..2 {
        assert_eq!(damaged_tables(&open(crashed.path()).unwrap(), &rows, "journal"), ["a"]);
    }
}

#[test]
fn a_later_commit_shows_that_an_earlier_one_was_acknowledged() {
    let ([crashed, _], rows) = directories();
    fs::remove_file(crashed.path().join("acknowledged")).unwrap();
    spoil_file(&crashed.path().join("journal"), flip("a middle row"));
    assert_eq!(damaged_tables(&open(crashed.path()).unwrap(), &rows, "journal"), ["b"]);
}

type Spoil = fn(&mut Vec<u8>);
const RUINS: [Option<Spoil>; 4] = [
    None,
    Some(Vec::clear),
    Some(|bytes| bytes.truncate(bytes.len().min(20_000) / 2)),
    Some(|bytes| bytes.fill(0xA5)),
];

#[test]
fn a_ruined_file_costs_only_what_it_alone_held() {
    let (directories, rows) = directories();
    for (directory, has_crashed) in directories.iter().zip([true, false]) {
        for (name, ruin) in
            files(directory.path()).keys().flat_map(|name| RUINS.map(|ruin| (name, ruin)))
        {
            let (spoiled, name) = (copy(directory.path()), name.to_str().unwrap());
            spoil_file(&spoiled.path().join(name), ruin);
            let before = files(spoiled.path());
            match open(spoiled.path()) {
                Ok(store) => {
                    assert!(!(has_crashed && name == "journal"));
                    let expected = usize::from(name.ends_with(".rows"));
                    assert_eq!(damaged_tables(&store, &rows, name).len(), expected, "{name}");
                }
                Err(error) => {
                    assert!(has_crashed && name == "journal", "{error}");
                    assert!(error.to_string().contains("damaged: `journal`"), "{error}");
                    assert!(files(spoiled.path()) == before);
                }
            }
        }
    }
}

#[test]
fn a_damaged_table_can_be_dropped_or_emptied_and_nothing_else() {
    let ([_, stopped], rows) = directories();
    spoil_file(&stopped.path().join("table-0-0.rows"), flip("an early row"));
    let store = open(stopped.path()).unwrap();
    let id = store.read().listed_table("app", "a").unwrap().id();
    assert_eq!(fill(&store, id, 1).unwrap_err().kind(), ErrorKind::Damaged);
    let build =
        |transaction: &mut Transaction| transaction.create_index("app", "a", index(&[2], false));
    assert_eq!(commit(&store, build).unwrap_err().kind(), ErrorKind::Damaged);
    commit(&store, |transaction| transaction.truncate_table("app", "a")).unwrap();
    drop(store);
    let rows = [Vec::new(), rows[1].clone()];
    assert!(damaged_tables(&open(stopped.path()).unwrap(), &rows, "").is_empty());
}

#[test]
fn files_from_an_earlier_moment_lose_no_rows_unnoticed() {
    let ([_, directory], _) = directories();
    let earlier = copy(directory.path());
    let store = open(directory.path()).unwrap();
    fill(&store, store.read().table("app", "a").unwrap().id(), 1).unwrap();
    let rows = NAMES.map(|name| dump(&store.read(), name));
    drop(store);
    let mixed = |names: &[&str]| {
        let mixed = copy(directory.path());
        for name in names {
            fs::copy(earlier.path().join(name), mixed.path().join(name)).unwrap();
        }
        open(mixed.path())
    };
    assert!(damaged_tables(&mixed(&["catalog", "journal"]).unwrap(), &rows, "").is_empty());
    assert_eq!(
        damaged_tables(&mixed(&["table-0-0.rows"]).unwrap(), &rows, "table-0-0.rows"),
        ["a"]
    );
    let error = mixed(&["catalog", "catalog.copy"]).err().unwrap().to_string();
    assert!(error.contains("not from the same moment"), "{error}");
}

#[test]
fn a_newer_store_or_one_without_a_catalogue_is_refused_and_left_as_it_is() {
    let ([_, directory], _) = directories();
    let refusal = || {
        let before = files(directory.path());
        let error = open(directory.path()).err().unwrap().to_string();
        assert!(files(directory.path()) == before);
        error
    };
    fs::write(directory.path().join("format"), "4\n").unwrap();
    assert!(refusal().contains("has format 4"));
    for name in ["format", "catalog", "catalog.copy"] {
        fs::remove_file(directory.path().join(name)).unwrap();
    }
    assert!(refusal().contains("damaged: `catalog` is missing"));
}

#[test]
fn salvage_keeps_the_sound_tables_and_the_sound_rows_of_a_damaged_one() {
    let ([crashed, _], rows) = directories();
    assert!(!check(crashed.path()).unwrap().has_loss());
    spoil_file(
        &crashed.path().join("table-0-0.rows"),
        Some(|bytes: &mut Vec<u8>| bytes[100_000] ^= 1),
    );
    let (before, target) = (files(crashed.path()), tempdir().unwrap());
    let error = backup(crashed.path(), &target.path().join("backup"), &|| Ok(())).unwrap_err();
    assert!(error.to_string().contains("table 'app.a', `table-0-0.rows` fails"), "{error}");
    assert!(files(&target.path().join("backup")).is_empty());

    let report = salvage(crashed.path(), &target.path().join("new"), &|| Ok(())).unwrap();
    let [a, b] = &report.tables[..] else { panic!("{report:?}") };
    assert_eq!((a.salvaged_as.as_deref(), &b.damage, b.rows), (Some("app.a_partial"), &None, 2001));
    assert_eq!(check(crashed.path()).unwrap().tables[0].damage, a.damage);
    assert!(files(crashed.path()) == before);
    let snapshot = open(&target.path().join("new")).unwrap().read();
    assert!(snapshot.table("app", "a").is_err() && dump(&snapshot, "b") == rows[1]);
    let kept = dump(&snapshot, "a_partial");
    assert!((1900..2002).contains(&kept.len()) && kept.iter().all(|row| rows[0].contains(row)));
}

#[test]
fn salvage_after_the_loss_of_the_journal_says_that_commits_are_lost() {
    let ([crashed, _], rows) = directories();
    spoil_file(
        &crashed.path().join("journal"),
        Some(|bytes: &mut Vec<u8>| bytes[4 * 4096..][..4096].fill(0)),
    );
    let target = tempdir().unwrap();
    let report = salvage(crashed.path(), target.path(), &|| Ok(())).unwrap();
    assert!(report.lost_commits.unwrap().contains("commits 5 to 7"));
    assert!(dump(&open(target.path()).unwrap().read(), "a") == rows[0][..2000]);
}

#[test]
fn a_table_is_whole_again_once_its_file_is_put_back() {
    let ([crashed, _], rows) = directories();
    let (file, aside) = (crashed.path().join("table-0-0.rows"), crashed.path().join("aside"));
    fs::rename(&file, &aside).unwrap();
    for _ in 0..2 {
        assert_eq!(damaged_tables(&open(crashed.path()).unwrap(), &rows, "is missing"), ["a"]);
    }
    fs::rename(aside, file).unwrap();
    assert!(damaged_tables(&open(crashed.path()).unwrap(), &rows, "").is_empty());
}

#[test]
fn the_loss_of_the_note_of_acknowledged_commits_is_reported() {
    let ([crashed, _], _) = directories();
    fs::remove_file(crashed.path().join("acknowledged")).unwrap();
    assert_eq!(check(crashed.path()).unwrap().mended, ["`acknowledged` is missing"]);
}
