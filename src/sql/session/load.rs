//! `LOAD DATA LOCAL INFILE`. The file always comes from the client.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;

use super::delimited::Format;
use super::insert::column_named;
use super::inserter::{Counts, Inserter, OnDuplicate};
use super::review::Review;
use super::state::Session;
use super::write::{ROWS_PER_SLICE, Write};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::plan::bind::Scope;
use crate::sql::process::Watch;
use crate::sql::sink::{Outcome, RowSink};
use crate::sql::text::cursor::Cursor;
use crate::sql::text::latin1;
use crate::sql::text::lexer::Kind;
use crate::sql::values::Values;
use crate::store::{Collation, TableDef, TableWriter};
use crate::time::sleep;
use crate::yield_if_needed;

const UTF8_MARK: &[u8] = "\u{FEFF}".as_bytes();
/// How often a load that waits for its client looks for `KILL QUERY`.
const KILL_POLL: Duration = Duration::from_millis(500);

struct Load {
    format: Format,
    skipped_lines: u64,
    /// The column of each field of a record.
    targets: Vec<Option<usize>>,
    replace: bool,
    writer: TableWriter,
}

/// A file on its way from the client.
struct Upload<'a, S> {
    sink: &'a mut S,
    watch: &'a Watch,
    /// Whether the client has more of it to send.
    is_open: bool,
}

impl<S: RowSink> Upload<'_, S> {
    /// Appends the next piece. A `KILL QUERY` during the wait leaves the stream in the middle of a
    /// packet, and so ends the connection.
    async fn read(&mut self, into: &mut Vec<u8>, wasted: Duration) -> Result<()> {
        self.watch.check()?;
        let killed = async {
            loop {
                sleep(KILL_POLL).await;
                self.watch.check().or(Err(SqlError::client_gone()))?;
            }
        };
        let read = future::or(self.sink.read_file(into, wasted), killed).await;
        self.is_open = read.as_ref().is_ok_and(|&has_more| has_more);
        read.map(drop)
    }
}

impl Session {
    pub(super) async fn load(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
        sink: &mut impl RowSink,
    ) -> Result<Outcome> {
        cursor.take()?;
        if !cursor.eat("DATA")? {
            return Err(cursor.unexpected("LOAD"));
        }
        cursor.eat_any(&["LOW_PRIORITY", "CONCURRENT"])?;
        refuse(&[(!cursor.eat("LOCAL")?, "reading a file of the server; use LOAD DATA LOCAL")])?;
        cursor.expect("INFILE")?;
        let file = cursor.raw_bytes()?;
        let mut write = self.begin_write(watch).await?;
        let mut upload = Upload { sink, watch, is_open: false };
        let result = self.load_file(&file, cursor, scope, &mut write, &mut upload).await;
        let result = self.end_write(write, result).await;
        // The client sends its whole file before it reads an answer.
        while upload.is_open {
            let wasted =
                if self.holds_writer() { self.time_wasted_for_writers() } else { Duration::ZERO };
            upload.is_open = upload.sink.read_file(&mut Vec::new(), wasted).await?;
        }
        let (outcome, generated) = result?;
        self.last_insert_id = generated.unwrap_or(self.last_insert_id);
        Ok(outcome)
    }

    async fn load_file(
        &mut self,
        file: &[u8],
        cursor: Cursor<'_>,
        scope: &Scope,
        write: &mut Write,
        upload: &mut Upload<'_, impl RowSink>,
    ) -> Result<(Outcome, Option<u64>)> {
        let (mut load, def) = self.parse_load(cursor, scope, write)?;
        upload.sink.request_file(file).await?;
        upload.is_open = true;
        let counts = self.load_records(&mut load, &def, upload).await?;
        write.transaction.finish(load.writer)?;
        let outcome = Outcome {
            affected_rows: counts.inserted + counts.deleted,
            last_insert_id: 0,
            info: format!(
                "Records: {}  Deleted: {}  Skipped: {}  Warnings: {}",
                counts.records,
                counts.deleted,
                counts.skipped,
                self.warnings.count()
            ),
        };
        Ok((outcome, counts.first_generated_id))
    }

    async fn load_records(
        &mut self,
        load: &mut Load,
        def: &Arc<TableDef>,
        upload: &mut Upload<'_, impl RowSink>,
    ) -> Result<Counts> {
        // As in MySQL, LOCAL implies IGNORE.
        let (review, now) = (Review::new(self, true), self.execution.params.now());
        let width = load.targets.len();
        let mut inserter =
            Inserter::new(def.clone(), &mut load.writer, &load.targets, review, now)?;
        inserter.on_duplicate = if load.replace { OnDuplicate::Replace } else { OnDuplicate::Fail };
        let (mut text, mut field, mut fields) = (Vec::new(), Vec::new(), Values::default());
        let mut line = 0;
        while upload.is_open {
            // Waiting for twice the text keeps the cost of rereading a long record linear.
            let wanted = 2 * text.len() + UTF8_MARK.len();
            while upload.is_open && text.len() < wanted {
                upload.read(&mut text, self.time_wasted_for_writers()).await?;
            }
            let records = inserter.counts.records;
            refuse(&[(
                line == 0 && (text.starts_with(b"\xFF\xFE") || text.starts_with(b"\xFE\xFF")),
                "UTF-16 files; save the file as UTF-8",
            )])?;
            let mut at = if line == 0 && text.starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 };
            while at < text.len()
                && let Some(length) =
                    load.format.record(&text[at..], !upload.is_open, &mut field, &mut fields)?
            {
                let is_blank = width > 1 && text[at..at + length] == load.format.line_end;
                (at, line) = (at + length, line + 1);
                if line % ROWS_PER_SLICE as u64 == 0 {
                    yield_if_needed().await;
                    upload.watch.check()?;
                }
                if line <= load.skipped_lines || is_blank {
                    continue;
                } else if fields.len() != width {
                    let code = if fields.len() < width { 1261 } else { 1262 };
                    let message = format!(
                        "Line {line} has {} field(s) for {} column(s); check FIELDS TERMINATED BY",
                        fields.len(),
                        width
                    );
                    return Err(SqlError::new(code, "01000", message));
                } else if load.format.latin1 {
                    latin1::check(def, &fields)?;
                }
                inserter.insert(&fields, 0, &mut self.warnings)?;
            }
            if inserter.counts.records > records {
                self.engine.locks().tenure.note_change();
            }
            text.drain(..at);
            self.check_length(&text)?;
        }
        if line == 1 && load.skipped_lines > 0 && fields.len() > width {
            return Err(SqlError::general(
                1083,
                "The whole file was read as one ignored line; check LINES TERMINATED BY",
            ));
        }
        Ok(inserter.counts)
    }

    /// Reads what follows the file's name.
    fn parse_load(
        &self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        write: &Write,
    ) -> Result<(Load, Arc<TableDef>)> {
        let replace = cursor.eat("REPLACE")?;
        cursor.eat("IGNORE")?;
        cursor.expect("INTO")?;
        cursor.expect("TABLE")?;
        let name = cursor.table_name(scope.database.as_deref())?;
        let snapshot = write.transaction.snapshot().clone();
        let table = snapshot.table(&name.database, &name.name)?;
        let def = table.def();
        let collation = match cursor.eat_all(&["CHARACTER", "SET"])? || cursor.eat("CHARSET")? {
            true => Collation::of_charset(&cursor.name_or_text()?)?,
            false => snapshot
                .database(scope.database.as_ref().unwrap_or(&name.database))
                .map_or(def.collation, |database| database.collation),
        };
        let format = Format::parse(&mut cursor, collation.charset() == "latin1")?;
        let mut skipped_lines = 0;
        if cursor.eat("IGNORE")? {
            skipped_lines = cursor.integer()?;
            cursor.eat_any(&["LINES", "ROWS"])?;
        }
        let targets = match !cursor.eat_all(&["(", ")"])? && cursor.token.is("(") {
            true => cursor.parenthesized(|cursor| match cursor.token.kind {
                Kind::Variable => cursor.take().map(|_| None),
                _ => column_named(def, cursor).map(Some),
            })?,
            false => (0..def.columns.len()).map(Some).collect(),
        };
        cursor.finish("LOAD DATA ...")?;
        let mut writer = self.table_writer(write, table)?;
        writer.expect_rows(1);
        Ok((Load { format, skipped_lines, targets, replace, writer }, def.clone()))
    }
}
