//! Finds a statement's plan in the worker's cache, or makes it.

use std::sync::Arc;

use super::state::Session;
use crate::sql::error::Result;
use crate::sql::offload;
use crate::sql::plan::bind::Scope;
use crate::sql::plan::cache;
use crate::sql::plan::query::Query;
use crate::sql::text::cursor::Cursor;
use crate::sql::text::parser::Extent;
use crate::sql::text::shape;
use crate::sql::values::Tag;
use crate::store::Snapshot;

/// Starts a cache key with all that a plan depends on beside its text and its parameters' types.
#[inline]
pub(super) fn start_key(key: &mut Vec<u8>, engine: u64, scope: &Scope, extent: Extent) {
    let Scope { database, dialect, collation } = scope;
    let database = database.as_deref().unwrap_or_default().as_bytes();
    let flags = [
        dialect.no_backslash_escapes,
        dialect.ansi_quotes,
        dialect.pipes_as_concat,
        dialect.latin1,
    ];
    key.clear();
    key.extend_from_slice(&engine.to_le_bytes());
    key.extend_from_slice(&flags.map(u8::from));
    key.extend_from_slice(&[extent as u8, *collation as u8, database.len() as u8]);
    key.extend_from_slice(database);
}

#[inline]
pub(super) fn cached(
    key: &[u8],
    snapshot: &Snapshot,
    compile: impl FnOnce() -> Result<Arc<Query>>,
) -> Result<Arc<Query>> {
    match cache::get(key) {
        Some(query) if query.schema_version == snapshot.schema_version() => Ok(query),
        _ => compile().inspect(|query| {
            if query.reusable {
                cache::insert(key, query);
            }
        }),
    }
}

impl Session {
    /// Many drivers prepare a statement anew for each execution, so these plans are cached too.
    pub(super) fn prepared_plan(
        &self,
        text: &[u8],
        scope: &Scope,
        signature: &[Tag],
        snapshot: &Snapshot,
    ) -> Result<Arc<Query>> {
        offload::spend_on_input(text.len())?;
        let mut key = Vec::with_capacity(text.len() + 128);
        start_key(&mut key, self.engine.id, scope, Extent::Statement);
        key.extend_from_slice(&signature.len().to_le_bytes());
        key.extend(signature.iter().flat_map(|&tag| shape::mark(tag)));
        key.extend_from_slice(text);
        cached(&key, snapshot, || {
            let cursor = Cursor::new(text, scope.dialect)?;
            self.compile(cursor, Extent::Statement, scope, signature, snapshot)
        })
    }
}
