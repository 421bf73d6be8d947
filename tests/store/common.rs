//! Small stores, tables and rows for the tests to start from.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use numapool::block_on;
use numapool::store::*;
use numapool::topology::{Plan, Topology, TopologyFile};
use tempfile::{TempDir, tempdir};

pub const INT: ColumnType = ColumnType::Int { bytes: 4, unsigned: false, boolean: false };

pub const BLOB: ColumnType = ColumnType::Text { max_bytes: u32::MAX, collation: Collation::Binary };

pub fn plan(nodes: usize) -> Plan {
    Plan::new(&Topology::synthetic(nodes, 1, 1), &TopologyFile::default()).unwrap()
}

pub fn open(directory: &Path) -> Result<Store, Error> {
    Store::open(directory, &plan(1), Options::default())
}

pub fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    // An open store removes a dropped table's file a moment after the commit.
    paths.filter_map(|path| Some((path.file_name()?.into(), fs::read(path).ok()?))).collect()
}

/// Taken from an open store that is at rest, a copy is what a crash would leave.
pub fn copy(directory: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    files(directory)
        .into_iter()
        .for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
    copy
}

pub fn varchar(len: u32) -> ColumnType {
    ColumnType::VarChar { len, collation: Collation::default() }
}

pub fn text(text: &str) -> Value<'_> {
    Value::Text(text.as_bytes())
}

pub fn index(columns: &[usize], unique: bool) -> IndexDef {
    IndexDef {
        name: String::new(),
        parts: columns.iter().copied().map(KeyPart::whole).collect(),
        unique,
    }
}

pub fn table_def(name: &str, columns: Vec<Column>, primary_key: &[usize]) -> TableDef {
    let primary_key = index(primary_key, true).parts;
    TableDef {
        database: "app".into(),
        name: name.into(),
        columns,
        primary_key,
        ..TableDef::default()
    }
}

/// `id INT AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL, c VARCHAR(200), KEY (k)`.
pub fn items(name: &str) -> TableDef {
    let id = Column { auto_increment: true, ..Column::new("id", INT) };
    let k = Column { nullable: false, ..Column::new("k", INT) };
    TableDef {
        indexes: vec![index(&[1], false)],
        ..table_def(name, vec![id, k, Column::new("c", varchar(200))], &[0])
    }
}

pub fn commit<T>(
    store: &Store,
    change: impl FnOnce(&mut Transaction) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut transaction = block_on(store.begin());
    let result = change(&mut transaction)?;
    block_on(transaction.commit()).map(|()| result)
}

pub fn create(store: &Store, def: TableDef) -> TableId {
    let created = commit(store, |transaction| {
        if transaction.snapshot().database("app").is_none() {
            transaction.create_database("app", Collation::default())?;
        }
        transaction.create_table(def, 1)
    });
    created.unwrap()
}

pub fn statement<T>(
    transaction: &mut Transaction,
    id: TableId,
    change: impl FnOnce(&mut TableWriter) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut writer = transaction.writer(id)?;
    let result = change(&mut writer)?;
    transaction.finish(writer).map(|()| result)
}

/// Commits one statement.
pub fn write<T>(
    store: &Store,
    id: TableId,
    change: impl FnOnce(&mut TableWriter) -> Result<T, Error>,
) -> Result<T, Error> {
    commit(store, |transaction| statement(transaction, id, change))
}

/// Adds rows of about 200 bytes to an `items` table.
pub fn fill(store: &Store, id: TableId, rows: i64) -> Result<(), Error> {
    let filler = "x".repeat(180);
    write(store, id, |writer| {
        (0..rows).try_for_each(|row| {
            writer.insert(&[Value::Null, Value::Int(row * 7919 % 100_003), text(&filler)]).map(drop)
        })
    })
}

/// Each row in primary-key order, as text.
pub fn dump(snapshot: &Snapshot, name: &str) -> Vec<String> {
    let table = snapshot.table("app", name).unwrap();
    let line = |row: Row<'_>| {
        (0..table.def().columns.len())
            .map(|column| row.get(column).to_string())
            .collect::<Vec<_>>()
            .join("|")
    };
    table.primary().rows(0..table.rows()).map(line).collect()
}

/// Changes the bytes of a file, or with `None` removes it.
pub fn spoil_file(path: &Path, spoil: Option<impl FnOnce(&mut Vec<u8>)>) {
    let mut bytes = fs::read(path).unwrap();
    match spoil.map(|spoil| spoil(&mut bytes)) {
        Some(()) => fs::write(path, bytes).unwrap(),
        None => fs::remove_file(path).unwrap(),
    }
}
