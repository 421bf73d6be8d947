//! Reads the definition in a `CREATE TABLE`. An option that is not understood is refused by name.

use super::clauses::{CollationClauses, IndexSpec};
use super::column_spec::ColumnSpec;
use crate::sql::error::{Result, SqlError};
use crate::sql::text::cursor::{Cursor, TableName};
use crate::sql::text::literal::quote_name;
use crate::store::{Collation, ForeignKey, TableDef};

/// Table options that only concern how InnoDB stores rows.
#[rustfmt::skip]
const STORAGE_OPTIONS: &[&str] = &[
    "ENGINE", "ROW_FORMAT", "KEY_BLOCK_SIZE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "PACK_KEYS",
    "CHECKSUM", "DELAY_KEY_WRITE", "AVG_ROW_LENGTH", "MAX_ROWS", "MIN_ROWS", "PAGE_CHECKSUM", "TRANSACTIONAL", "COMPRESSION",
];

#[derive(Default)]
struct Definition {
    def: TableDef,
    columns: Vec<ColumnSpec>,
    primary_keys: Vec<IndexSpec>,
    indexes: Vec<IndexSpec>,
}

/// Reads from the opening parenthesis on. Returns the table and its first `AUTO_INCREMENT` value.
pub fn parse(
    cursor: &mut Cursor<'_>,
    name: TableName,
    database_collation: Collation,
) -> Result<(TableDef, u64)> {
    let mut this = Definition {
        def: TableDef { database: name.database, name: name.name, ..TableDef::default() },
        ..Definition::default()
    };
    if !cursor.token.is("(") {
        return Err(cursor.unexpected("CREATE TABLE ..."));
    }
    cursor.parenthesized(|cursor| this.element(cursor))?;
    let (mut clauses, mut auto_increment) = (CollationClauses::default(), 1);
    while !cursor.at_end() {
        if cursor.eat_any(&["DEFAULT", ","])? || clauses.eat(cursor)? {
            continue;
        } else if !cursor.token.is_any(STORAGE_OPTIONS)
            && !cursor.token.is_any(&["AUTO_INCREMENT", "COMMENT"])
        {
            return Err(cursor.unexpected("CREATE TABLE ..."));
        }
        let option = cursor.take()?;
        cursor.eat("=")?;
        if option.is("AUTO_INCREMENT") {
            auto_increment = cursor.integer::<u64>()?.max(1);
        } else if option.is("COMMENT") {
            this.def.comment = cursor.text()?;
        } else if option.is("ENGINE")
            && !["INNODB", "MYISAM", "ARIA", "MEMORY"]
                .contains(&cursor.token.upper().trim_matches(['\'', '`']))
        {
            return Err(SqlError::unsupported(format_args!("ENGINE = {}", cursor.token.upper())));
        } else {
            cursor.take()?;
        }
    }
    this.def.collation = clauses.collation()?.unwrap_or(database_collation);
    Ok((this.finish()?, auto_increment))
}

impl Definition {
    fn finish(mut self) -> Result<TableDef> {
        let columns = self.columns.into_iter().map(|spec| spec.resolve(self.def.collation));
        self.def.columns = columns.collect();
        if self.primary_keys.len() > 1 {
            return Err(SqlError::invalid(1068, "Multiple primary key defined"));
        } else if let Some(key) = self.primary_keys.pop() {
            self.def.primary_key = key.resolve(&self.def)?.parts;
        }
        for part in &self.def.primary_key {
            self.def.columns[part.column].nullable = false;
        }
        self.def.indexes = self
            .indexes
            .into_iter()
            .map(|index| index.resolve(&self.def))
            .collect::<Result<_>>()?;
        Ok(self.def)
    }

    fn element(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        fn optional_name(cursor: &mut Cursor<'_>) -> Result<Option<String>> {
            let is_absent =
                cursor.token.is_any(&["(", "USING", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK"]);
            (!is_absent).then(|| cursor.name()).transpose()
        }
        let constraint = if cursor.eat("CONSTRAINT")? { optional_name(cursor)? } else { None };
        if cursor.eat_all(&["PRIMARY", "KEY"])? {
            optional_name(cursor)?;
            self.primary_keys.push(IndexSpec::parse(cursor, String::new(), true)?);
        } else if cursor.token.is_any(&["UNIQUE", "KEY", "INDEX"]) {
            let unique = cursor.eat("UNIQUE")?;
            cursor.eat_any(&["KEY", "INDEX"])?;
            let name = optional_name(cursor)?.or(constraint).unwrap_or_default();
            self.indexes.push(IndexSpec::parse(cursor, name, unique)?);
        } else if cursor.eat_all(&["FOREIGN", "KEY"])? {
            optional_name(cursor)?;
            let name = constraint.unwrap_or_else(|| {
                format!("{}_ibfk_{}", self.def.name, self.def.foreign_keys.len() + 1)
            });
            self.def.foreign_keys.push(foreign_key(cursor, name, &self.def.database)?);
        } else if cursor.token.is_any(&["CHECK", "FULLTEXT", "SPATIAL"]) {
            return Err(cursor.unexpected("CREATE TABLE with"));
        } else {
            self.column(cursor)?;
        }
        Ok(())
    }

    fn column(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let spec = ColumnSpec::parse(cursor)?;
        let key = || IndexSpec::on(&spec.column.name);
        self.primary_keys.extend(spec.primary.then(key));
        self.indexes.extend(spec.unique.then(key));
        self.columns.push(spec);
        Ok(())
    }
}

/// Reads `(columns) REFERENCES table (columns) [ON ...]`.
fn foreign_key(cursor: &mut Cursor<'_>, name: String, database: &str) -> Result<ForeignKey> {
    let columns = |cursor: &mut Cursor<'_>| {
        cursor.parenthesized(|cursor| Ok(quote_name(&cursor.name()?))).map(|names| names.join(", "))
    };
    let own = columns(cursor)?;
    cursor.expect("REFERENCES")?;
    let parent = cursor.table_name(Some(database))?;
    let qualifier = if parent.database == database {
        String::new()
    } else {
        quote_name(&parent.database) + "."
    };
    let mut clause = format!(
        "FOREIGN KEY ({own}) REFERENCES {qualifier}{} ({})",
        quote_name(&parent.name),
        columns(cursor)?
    );
    while cursor.token.is_any(&[
        "ON", "DELETE", "UPDATE", "RESTRICT", "CASCADE", "SET", "NULL", "NO", "ACTION", "DEFAULT",
    ]) {
        clause = clause + " " + &cursor.take()?.upper();
    }
    Ok(ForeignKey { name, parent_database: parent.database, parent_table: parent.name, clause })
}
