//! Binds the one table of a statement.

use std::sync::Arc;

use sqlparser::ast;

use super::bind::{Binder, idents};
use super::query::Source;
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::text::cursor::TableName;
use crate::sql::text::parser::check_alias;
use crate::sql::values::Values;
use crate::store::{Snapshot, TableDef};

impl Binder<'_> {
    pub(super) fn source(
        &mut self,
        from: &[ast::TableWithJoins],
        snapshot: &Snapshot,
    ) -> Result<Source> {
        let one_empty_row = Source::Rows { values: Values::default(), count: 1 };
        let relation = match from {
            [] => return Ok(one_empty_row),
            [ast::TableWithJoins { relation, joins }] if joins.is_empty() => relation,
            _ => return Err(SqlError::unsupported("joins")),
        };
        let ast::TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_directives,
            inheritance,
        } = relation
        else {
            return Err(SqlError::unsupported("derived tables"));
        };
        refuse(&[
            (args.is_some() || *with_ordinality, "table functions"),
            (!partitions.is_empty(), "PARTITION"),
            (
                !with_hints.is_empty()
                    || version.is_some()
                    || json_path.is_some()
                    || sample.is_some()
                    || inheritance.is_some(),
                "this form of table",
            ),
        ])?;
        let current = self.scope.database.as_deref();
        let name = match &idents(name)?[..] {
            [dual] if dual.quote_style.is_none() && dual.value.eq_ignore_ascii_case("DUAL") => {
                refuse(&[(!index_directives.is_empty(), "index hints on DUAL")])?;
                return Ok(one_empty_row);
            }
            [table] => TableName::new(None, table.value.clone(), current)?,
            [database, table] => {
                TableName::new(Some(database.value.clone()), table.value.clone(), current)?
            }
            _ => return Err(SqlError::unsupported("table names of more than two parts")),
        };
        self.table_alias = match alias {
            None => name.name.clone(),
            Some(ast::TableAlias { explicit: _, name, columns, at: None })
                if columns.is_empty() =>
            {
                check_alias(name)?
            }
            Some(_) => return Err(SqlError::unsupported("column names in a table alias")),
        };
        if name.is_catalog() {
            let def = self.environment.catalog(snapshot, &name.name)?;
            check_hints(index_directives, &def, &self.table_alias)?;
            (self.table, self.reusable) = (Some(Arc::new(def)), false);
            // Its rows are made once the filter is known.
            return Ok(Source::Rows { values: Values::default(), count: 0 });
        }
        let table = snapshot.table(&name.database, &name.name)?;
        check_hints(index_directives, table.def(), &self.table_alias)?;
        self.table = Some(table.def().clone());
        Ok(Source::Table { id: table.id(), def: table.def().clone() })
    }
}

/// Index hints are only checked: the planner counts rows, and a valid hint never changes a result.
fn check_hints(hints: &[ast::TableIndexDirective], def: &TableDef, alias: &str) -> Result<()> {
    use ast::TableIndexHintType::{Force, Use};
    let primary = (!def.primary_key.is_empty()).then_some("PRIMARY");
    let keys = def.indexes.iter().map(|index| index.name.as_str()).chain(primary);
    let keys: Vec<String> = keys.map(str::to_lowercase).collect();
    let (mut uses, mut forces) = (false, false);
    for hint in hints {
        let ast::TableIndexDirective::MySql(hint) = hint else {
            return Err(SqlError::unsupported("INDEXED BY and NOT INDEXED"));
        };
        uses |= hint.hint_type == Use;
        forces |= hint.hint_type == Force;
        refuse(&[(
            hint.index_names.is_empty() && hint.hint_type != Use,
            "an empty list of indexes",
        )])?;
        for name in &hint.index_names {
            // The start of a name will do, if only one index has it.
            let start = name.value.to_lowercase();
            if !keys.contains(&start)
                && keys.iter().filter(|key| key.starts_with(&start)).count() != 1
            {
                let message = format!("Key '{}' doesn't exist in table '{alias}'", name.value);
                return Err(SqlError::invalid(1176, message));
            }
        }
    }
    refuse(&[(uses && forces, "USE INDEX together with FORCE INDEX")])
}
