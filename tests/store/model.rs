//! Random writes to a table, checked against a sorted map, across splits, snapshots and restarts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use fastrand::Rng;
use numapool::store::*;

use crate::common::*;

/// `name` is the primary key or a plain column, `code` is unique, and `group` has a plain index.
#[derive(Clone, Debug, PartialEq)]
struct Item {
    id: i64,
    name: String,
    code: Option<i64>,
    group: Option<i64>,
    filler: usize,
}

/// The primary key: the id alone, or the lower-cased name and the id.
type Key = (String, i64);

#[derive(Clone, Default)]
struct Model {
    by_name: bool,
    items: BTreeMap<Key, Item>,
    codes: BTreeMap<i64, Key>,
}

/// Large enough for a block of its own in memory, and for a frame of its own on disk.
static FILLER: [u8; 70_000] = [7; 70_000];

impl Item {
    fn random(rng: &mut Rng, id: i64) -> Self {
        let stem =
            ["", "a", "A\0", "shared-prefix-of-many-bytes/", "Shared-prefix-of-many-bytes/x"]
                [rng.usize(..5)];
        Self {
            id,
            name: format!("{stem}{}", &"0123456789"[rng.usize(..10)..][..rng.usize(..2)]),
            code: rng.bool().then(|| rng.i64(-50_000..50_000)),
            group: (rng.u8(..10) > 0).then(|| rng.i64(-20..20)),
            filler: if rng.u16(..500) == 0 { FILLER.len() } else { rng.usize(..600) },
        }
    }

    fn values(&self) -> [Value<'_>; 5] {
        let [code, group] =
            [self.code, self.group].map(|number| number.map_or(Value::Null, Value::Int));
        [Value::Int(self.id), text(&self.name), code, group, Value::Bytes(&FILLER[..self.filler])]
    }
}

impl Model {
    fn def(&self) -> TableDef {
        let blob = ColumnType::Text { max_bytes: 0xFF_FFFF, collation: Collation::Binary };
        let big = ColumnType::Int { bytes: 8, unsigned: false, boolean: false };
        let columns =
            [("id", INT), ("name", varchar(40)), ("code", big), ("group", INT), ("filler", blob)];
        let columns = columns.map(|(name, ty)| Column::new(name, ty)).into();
        let def = table_def("t", columns, if self.by_name { &[1, 0] } else { &[0] });
        TableDef { indexes: vec![index(&[2], true), index(&[3], false)], ..def }
    }

    /// The collation ignores case and NUL, and orders the rest of these names as their bytes.
    fn key(&self, item: &Item) -> Key {
        (
            if self.by_name { item.name.to_lowercase().replace('\0', "") } else { String::new() },
            item.id,
        )
    }

    fn remove(&mut self, item: &Item) {
        self.items.remove(&self.key(item));
        item.code.map(|code| self.codes.remove(&code));
    }

    /// Adds an item, or gives the one in its way.
    fn add(&mut self, item: &Item) -> Option<Item> {
        let key = self.key(item);
        let other =
            self.items.get(&key).or_else(|| self.items.get(self.codes.get(&item.code?)?)).cloned();
        if other.is_none() {
            item.code.map(|code| self.codes.insert(code, key.clone()));
            self.items.insert(key, item.clone());
        }
        other
    }

    /// One statement's worth of changes of one kind, made to both.
    fn change(&mut self, rng: &mut Rng, writer: &mut TableWriter) {
        let (kind, count, start) =
            (rng.u8(..7), [1, 30, 3000][rng.usize(..3)], rng.i64(-10_000..10_000));
        let from = self.key(&Item::random(rng, start));
        let stride = [1, 1, 7, 50][rng.usize(..4)];
        let victims: Vec<Item> = self
            .items
            .range(from..)
            .map(|(_, item)| item.clone())
            .step_by(stride)
            .take(count)
            .collect();
        let last = self.items.keys().map(|key| key.1).max().unwrap_or(0);
        for step in 0..count {
            let id = if kind == 0 { last + 1 + step as i64 } else { rng.i64(-10_000..10_000) };
            let mut new = Item::random(rng, id);
            let old = victims.get(step).filter(|_| kind > 2);
            old.inspect(|old| self.remove(old));
            let outcome = match (kind, old) {
                (..=2, _) => writer.insert(&new.values()).map(drop),
                (_, None) => break,
                (3, Some(old)) => {
                    writer.delete(&old.values()).unwrap();
                    continue;
                }
                (_, Some(old)) => {
                    if kind == 4 {
                        (new.id, new.name) = (old.id, old.name.to_uppercase());
                    } else if kind == 6 {
                        new = Item { code: new.code, group: new.group, ..old.clone() };
                    }
                    writer.update(&old.values(), &new.values()).map(drop)
                }
            };
            let Some(other) = self.add(&new) else {
                outcome.unwrap();
                continue;
            };
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Duplicate);
            assert_eq!(writer.conflict(|_| true).unwrap(), other.values().map(OwnedValue::from));
            old.inspect(|old| _ = self.add(old));
        }
    }

    fn check(&self, rng: &mut Rng, snapshot: &Snapshot) {
        let table = snapshot.table("app", "t").unwrap();
        let same = |row: Row<'_>, item: &Item| {
            assert!((0..5).map(|column| row.get(column)).eq(item.values()), "{item:?}")
        };
        let items: Vec<&Item> = self.items.values().collect();
        assert!(table.indexes().iter().all(|index| index.len() == items.len() as u64));
        table.primary().rows(0..table.rows()).zip(&items).for_each(|(row, item)| same(row, item));

        let (a, b) = (rng.usize(..=items.len()), rng.usize(..=items.len()));
        let (span, part) = (a.min(b) as u64..a.max(b) as u64, &items[a.min(b)..a.max(b)]);
        let ids =
            table.primary().batches(span.clone()).rev().flat_map(|batch| match batch.lane(0) {
                Lane::I32(ids) => ids.iter().rev().map(|&id| i64::from(id)),
                _ => panic!("an INT is 32 bits"),
            });
        assert!(ids.eq(part.iter().rev().map(|item| item.id)));
        assert!(table.primary().segments(span.clone()).flat_map(|segment| segment.span).eq(span));

        for _ in 0..50 {
            let id = rng.i64(-10_000..10_000);
            let (probe, mut key) = (Item::random(rng, id), Vec::new());
            for (number, part) in table.primary().parts().iter().enumerate() {
                assert_eq!(
                    table.primary().push_key(number, probe.values()[part.column], &mut key),
                    Fit::Exact
                );
            }
            let expected = self.items.get(&self.key(&probe));
            assert_eq!(
                table.primary().get(&key).inspect(|&row| same(row, expected.unwrap())).is_some(),
                expected.is_some()
            );
            let below = items.partition_point(|item| self.key(item) < self.key(&probe));
            assert_eq!(
                table.primary().span(Bound::Included(&key), Bound::Unbounded).start,
                below as u64
            );
        }
        if self.by_name {
            let mut key = Vec::new();
            assert!(table.primary().push_like_prefix(
                0,
                b"SHARED-prefix-of-many-bytes/X",
                &mut key
            ));
            let expected =
                self.items.keys().filter(|key| key.0.contains('x') && key.0.contains("/x")).count();
            assert_eq!(
                table.primary().span(Bound::Included(&key), Bound::Included(&key)).count(),
                expected
            );
        }

        for (index, column) in
            table.indexes()[1..].iter().zip([|item: &Item| item.code, |item: &Item| item.group])
        {
            let mut sorted = items.clone();
            sorted.sort_by_key(|item| column(item));
            let mut expected = sorted.iter();
            table.fetch_many(index.rows(0..index.len()), &mut Vec::new(), |row| {
                same(row, expected.next().unwrap())
            });
            assert!(expected.next().is_none());

            let (low, high) = (rng.i64(-25..25), rng.i64(-25..25) * 1000_i64.pow(rng.u32(..2)));
            let [low_key, high_key] = [low, high].map(|bound| {
                let mut key = Vec::new();
                index.push_key(0, Value::Int(bound), &mut key);
                key
            });
            let found = index.span(Bound::Excluded(&low_key), Bound::Included(&high_key));
            let within = sorted
                .iter()
                .filter(|item| column(item).is_some_and(|value| low < value && value <= high));
            assert!(
                index
                    .rows(found)
                    .map(|entry| entry.get(0))
                    .eq(within.map(|item| Value::Int(item.id)))
            );
        }
    }
}

/// Has the transaction use over a quarter of the room under a limit, so that its writers mark the
/// rows of old leaves and do not copy them. That lasts for as long as the result is kept.
fn use_up_allowance(store: &Store, transaction: &mut Transaction) -> Arc<Snapshot> {
    store.set_memory_limit(Some(store.memory_used() + (40 << 20)));
    let (before, table) = (transaction.savepoint(), transaction.snapshot().table("app", "ballast"));
    let id = table.unwrap().id();
    let filler = vec![0; 6 << 20];
    for key in [1, 2] {
        let row = [Value::Int(key), text(""), Value::Null, Value::Null, Value::Bytes(&filler)];
        statement(transaction, id, |writer| writer.insert(&row)).unwrap();
    }
    let ballast = transaction.snapshot().clone();
    transaction.rollback_to(&before);
    ballast
}

#[test]
fn tables_match_a_sorted_map() {
    let mut most_segments = 0;
    for seed in 0..4 {
        let (rng, directory) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let open = || {
            Store::open(directory.path(), &plan(1 + seed as usize / 2 * 2), Options::default())
                .unwrap()
        };
        let (mut store, mut model) = (open(), Model { by_name: seed % 2 == 1, ..Model::default() });
        let id = create(&store, model.def());
        create(&store, TableDef { name: "ballast".into(), ..model.def() });
        let mut kept: Vec<(Model, Arc<Snapshot>)> = Vec::new();
        for round in 1..=45 {
            let (mut transaction, before) = (block_on(store.begin()), model.clone());
            let (is_short_of_memory, mut ballast) = (rng.bool(), Vec::new());
            for _ in 0..rng.u8(1..4) {
                let undo = (rng.u8(..8) == 0).then(|| (transaction.savepoint(), model.clone()));
                let mut writer = transaction.writer(id).unwrap();
                if is_short_of_memory {
                    ballast.push(use_up_allowance(&store, &mut transaction));
                }
                (0..rng.u8(1..3)).for_each(|_| model.change(rng, &mut writer));
                transaction.finish(writer).unwrap();
                if let Some((savepoint, earlier)) = undo {
                    transaction.rollback_to(&savepoint);
                    model = earlier;
                }
            }
            model.check(rng, transaction.snapshot());
            if rng.u8(..8) == 0 {
                drop(transaction);
                model = before;
            } else {
                block_on(transaction.commit()).unwrap();
            }
            drop(ballast);
            store.set_memory_limit(None);
            if round % 15 == 0 {
                kept.push((model.clone(), store.read().share()));
                drop(store);
                store = open();
                model.check(rng, &store.read());
            }
            let snapshot = store.read();
            most_segments = most_segments
                .max(snapshot.table_by_id(id).unwrap().primary().segments(0..u64::MAX).count());
        }
        kept.iter().for_each(|(model, snapshot)| model.check(rng, snapshot));
    }
    assert!(most_segments > 8, "the tables stayed too small to split: {most_segments}");
}

/// Rows of one leaf each make three levels of branches from few rows.
#[test]
fn a_deep_tree_shrinks_back_to_nothing() {
    let (rng, store) = (&mut Rng::with_seed(1), Store::in_memory(&plan(1), Options::default()));
    let mut model = Model::default();
    let id = create(&store, model.def());
    let empty = store.memory_used();
    let mut items: Vec<Item> =
        (0..5000).map(|id| Item { code: None, filler: 9000, ..Item::random(rng, id) }).collect();
    for adding in [true, false] {
        rng.shuffle(&mut items);
        for batch in items.chunks(500) {
            let change = |writer: &mut TableWriter, item: &Item| match adding {
                true => writer.insert(&item.values()).map(|_| _ = model.add(item)),
                false => writer.delete(&item.values()).map(|()| model.remove(item)),
            };
            let mut change = change;
            write(&store, id, |writer| batch.iter().try_for_each(|item| change(writer, item)))
                .unwrap();
            model.check(rng, &store.read());
        }
    }
    assert_eq!(store.memory_used(), empty);
}
