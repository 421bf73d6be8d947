//! Reading formats 1 and 2, to migrate them.
//!
//! They are two redb files. `tables.redb` has the definitions, and for each table a log of pieces.
//! `recent.redb` may have one later piece for each table. A piece is the table's number of rows and
//! its AUTO_INCREMENT value, as two little-endian `u64`, and then operations: a byte, 0 to delete
//! or 1 to put, and a whole record.

mod overlay;

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use overlay::{Overlay, ReadFailure};
use redb::{
    Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError,
};
use serde::Deserialize;

use super::catalog::{Catalog, StoredTable};
use super::entry::Counts;
use super::fault::{Fault, Result};
use super::operation::{Encoded, Kind, RowFormat};
use super::table_file::TableFile;
use super::volume::{Access, Volume};
use crate::store::model::{Collation, TableDef, read_record};
use crate::store::table::TableId;

const TABLES_FILE: &str = "tables.redb";
const RECENT_FILE: &str = "recent.redb";
/// What `tables.redb` is called until a first start is complete.
const UNFINISHED_FILE: &str = "tables.redb.new";

/// The generation of `tables.redb`, and the one that `recent.redb` named when that began.
const GENERATIONS: TableDefinition<(), [u64; 2]> = TableDefinition::new("generations");
const CATALOG: TableDefinition<(), &[u8]> = TableDefinition::new("catalog");
/// Format 2 has each table's definition here.
const DEFINITIONS: TableDefinition<u64, &[u8]> = TableDefinition::new("definitions");
/// A generation of `tables.redb`, and the pieces that follow it, by table.
type Recent<'a> = (u64, Vec<(u64, &'a [u8])>);
const RECENT: TableDefinition<(), Recent<'static>> = TableDefinition::new("recent");

const CACHE_BYTES: usize = 1 << 20;
/// The old log is in no order, so it is sorted in runs of this size.
const RUN_BYTES: usize = 2 << 20;

type Reading<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

#[derive(Default, Deserialize)]
struct OldCatalog {
    next_table_id: u64,
    databases: Vec<(String, Collation)>,
    /// Format 1 has the definitions here.
    #[serde(default)]
    tables: Vec<OldTable>,
}

#[derive(Deserialize)]
struct OldTable {
    id: TableId,
    auto_increment: u64,
    def: TableDef,
}

pub fn is_own_file(name: &str) -> bool {
    [TABLES_FILE, RECENT_FILE, UNFINISHED_FILE].contains(&name)
}

pub fn is_unfinished(names: &[String]) -> bool {
    names.iter().any(|name| name == UNFINISHED_FILE)
}

pub fn has_data(names: &[String]) -> bool {
    names.iter().any(|name| name == TABLES_FILE || name == RECENT_FILE && !is_unfinished(names))
}

/// One of redb's tables, which exists only once something was written to it.
fn existing<T>(opened: std::result::Result<T, TableError>) -> Reading<Option<T>> {
    match opened {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// The old files, with every checksum verified.
pub struct Files {
    tables: Database,
    /// The pieces that `tables.redb` lacks.
    recent: BTreeMap<u64, Vec<u8>>,
    failure: ReadFailure,
}

/// Runs `read`, and tells its failures apart. redb can panic on a damaged file.
fn reading<T>(name: &str, failure: &ReadFailure, read: impl FnOnce() -> Reading<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read));
    if let Some(cause) = failure.lock().take() {
        return Err(cause.into());
    }
    match result.unwrap_or_else(|_| Err("its pages are inconsistent".into())) {
        Ok(found) => Ok(found),
        Err(cause) => match cause.downcast::<WriteFailure>() {
            Ok(write) => Err(write.0.into()),
            Err(cause) => Err(Fault::damage(name, format_args!("cannot be read: {cause}"))),
        },
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct WriteFailure(io::Error);

impl Files {
    pub fn open(volume: &dyn Volume) -> Result<Self> {
        let failure = ReadFailure::default();
        let open = |name| {
            let file = volume.open_existing(name, Access::Read)?;
            let file = file.ok_or_else(|| Fault::damage(name, "is missing"))?;
            // redb would take an empty file for a new store.
            if file.size()? == 0 {
                return Err(Fault::damage(name, "is empty"));
            }
            let (overlay, mut builder) =
                (Overlay::new(file, failure.clone())?, redb::Builder::new());
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
            reading(name, &failure, || Ok(builder.create_with_backend(overlay)?))
        };
        let (tables, recent) = (open(TABLES_FILE)?, open(RECENT_FILE)?);
        let recent = reading(RECENT_FILE, &failure, || {
            recent_pieces(&tables.begin_read()?, &recent.begin_read()?)
        })?;
        Ok(Self { tables, recent, failure })
    }

    /// Writes a file for each table in `target`, and gives the catalogue that goes with them.
    pub fn convert(self, target: &dyn Volume) -> Result<Catalog> {
        reading(TABLES_FILE, &self.failure, || {
            let stored = self.tables.begin_read()?;
            let OldCatalog { next_table_id, databases, tables } = read_catalog(&stored)?;
            let mut catalog = Catalog { next_table_id, databases, ..Catalog::default() };
            for OldTable { id, auto_increment, def } in tables {
                let table = StoredTable::new(def.into(), 1, Counts { rows: 0, auto_increment });
                let mut converter = Converter::new(target, id, table).map_err(WriteFailure)?;
                let name = format!("log-{}", id.0);
                let log = existing(stored.open_table(TableDefinition::<u64, &[u8]>::new(&name)))?;
                for piece in
                    log.iter().map(ReadableTable::iter).next().transpose()?.into_iter().flatten()
                {
                    converter.add(piece?.1.value())?;
                }
                self.recent.get(&id.0).map_or(Ok(()), |piece| converter.add(piece))?;
                catalog.tables.insert(id, converter.finish().map_err(WriteFailure)?);
            }
            Ok(catalog)
        })
    }
}

fn recent_pieces(
    tables: &ReadTransaction,
    recent: &ReadTransaction,
) -> Reading<BTreeMap<u64, Vec<u8>>> {
    let [latest, named] = match existing(tables.open_table(GENERATIONS))? {
        Some(table) => table.get(())?.ok_or("the generations are missing")?.value(),
        None => [0, 0],
    };
    let table = existing(recent.open_table(RECENT))?;
    let value = table.as_ref().map(|table| table.get(())).transpose()?.flatten();
    let (generation, pieces) = value.as_ref().map(|value| value.value()).unwrap_or_default();
    if generation == latest {
        Ok(pieces.into_iter().map(|(id, piece)| (id, piece.into())).collect())
    } else if generation == named {
        Ok(BTreeMap::new())
    } else {
        Err("the two data files are from different moments or different servers".into())
    }
}

fn read_catalog(stored: &ReadTransaction) -> Reading<OldCatalog> {
    let Some(table) = existing(stored.open_table(CATALOG))? else {
        return Ok(OldCatalog::default());
    };
    let record = table.get(())?.ok_or("the catalogue is missing")?;
    let mut catalog: OldCatalog = serde_json::from_slice(record.value())?;
    if let Some(definitions) = existing(stored.open_table(DEFINITIONS))? {
        for record in definitions.iter()? {
            catalog.tables.push(serde_json::from_slice(record?.1.value())?);
        }
    }
    Ok(catalog)
}

/// Turns one table's pieces into sorted runs.
struct Converter {
    table: StoredTable,
    format: RowFormat,
    file: TableFile,
}

impl Converter {
    fn new(target: &dyn Volume, id: TableId, table: StoredTable) -> io::Result<Self> {
        let (format, file) =
            (RowFormat::of(&table.def), TableFile::open(target, id, table.extent)?);
        Ok(Self { table, format, file })
    }

    fn add(&mut self, piece: &[u8]) -> Reading<()> {
        let name = self.table.name();
        let malformed = || format!("the rows of '{name}' are malformed");
        let (counts, mut rest) = piece.split_first_chunk::<16>().ok_or_else(malformed)?;
        let [rows, auto_increment] =
            bytemuck::cast::<_, [[u8; 8]; 2]>(*counts).map(u64::from_le_bytes);
        let auto_increment = auto_increment.max(self.table.counts.auto_increment);
        self.table.counts = Counts { rows, auto_increment };
        let (mut cells, mut encoded) = (Vec::new(), Encoded::default());
        while let Some((&operation, record)) = rest.split_first() {
            let kind =
                *[Kind::Delete, Kind::Put].get(usize::from(operation)).ok_or_else(malformed)?;
            cells.clear();
            rest = read_record(record, self.format.width(), &mut cells).ok_or_else(malformed)?;
            self.format.encode(kind, |column| cells[column], &[], &mut encoded);
            self.push(&encoded).map_err(WriteFailure)?;
        }
        Ok(())
    }

    /// An operation with large values cannot wait to be sorted, so it is a run by itself.
    fn push(&mut self, operation: &Encoded<'_>) -> io::Result<()> {
        if !operation.large.is_empty() || self.table.recent.len() >= RUN_BYTES {
            self.table.write_recent(&mut self.file)?;
            self.table.recent.clear();
        }
        if operation.large.is_empty() {
            self.table.recent.extend_from_slice(&operation.bytes);
            return Ok(());
        }
        self.file.push(&operation.bytes, &operation.large, self.table.definition_version)?;
        self.file.end_run()
    }

    fn finish(mut self) -> io::Result<StoredTable> {
        self.table.write_recent(&mut self.file)?;
        Ok(StoredTable { extent: self.file.sync()?, recent: Vec::new(), ..self.table })
    }
}
