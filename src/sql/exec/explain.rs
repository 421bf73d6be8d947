//! `EXPLAIN`: the route that an execution would take.

use super::run::{Execution, Settings, table_of};
use crate::sql::error::Result;
use crate::sql::plan::query::Query;
use crate::store::Snapshot;

pub const COLUMNS: [&str; 6] = ["table", "type", "key", "rows", "starts", "Extra"];

impl Execution {
    /// A value for each of [`COLUMNS`].
    pub fn explain(
        &mut self,
        query: &Query,
        snapshot: &Snapshot,
        settings: Settings,
    ) -> Result<[Option<String>; 6]> {
        let Some(table) = table_of(query, snapshot) else {
            return Ok([
                None,
                None,
                None,
                None,
                Some("inline".into()),
                Some("No tables used".into()),
            ]);
        };
        self.bind(query, settings)?;
        self.choose_route(query, Some(table));
        let access = &query.accesses[self.route.access];
        let kind = match (&access.ranges[..], access.index) {
            _ if access.point => "const",
            _ if !access.merged.is_empty() => "index_merge",
            ([], 0) if !access.ordered => "ALL",
            ([], _) => "index",
            _ => "range",
        };
        let mut used: Vec<_> = access.merged.iter().map(|(index, _)| *index).collect();
        used.extend(used.is_empty().then_some(access.index));
        used.sort_unstable();
        used.dedup();
        let names: Vec<_> = used.into_iter().map(|index| table.indexes()[index].name()).collect();
        let notes = [
            (!self.route.filter.is_empty(), "Using where"),
            (access.covering && access.index > 0, "Using index"),
            (access.reverse, "Backward index scan"),
            (self.route.by_columns, "Using column kernels"),
            (self.gather.groups.len() > 0, "Counted from the index"),
            (
                query.grouping.as_ref().is_some_and(|grouping| !grouping.keys.is_empty()),
                "Using hash groups",
            ),
            (!self.route.streams && !query.order.is_empty(), "Using filesort"),
        ];
        let notes: Vec<&str> =
            notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect();
        self.release();
        Ok([
            Some(table.def().name.clone()),
            Some(kind.into()),
            (kind != "ALL").then(|| names.join(",")),
            Some(self.spans.rows.to_string()),
            Some(if self.needs_pool() { "pool" } else { "inline" }.into()),
            (!notes.is_empty()).then(|| notes.join("; ")),
        ])
    }
}
