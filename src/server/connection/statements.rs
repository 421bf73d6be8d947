//! One connection's prepared statements.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cursor::Cursor;
use super::wire::too_large;
use crate::server::config::Limits;
use crate::server::mysql::Malformed;
use crate::server::mysql::capability::Capabilities;
use crate::server::mysql::columns::Encoded;
use crate::server::mysql::params::{Bindings, Param};
use crate::sql::{Holding, Params, Prepared, SqlError, WorkingMemory};

/// The most memory of one connection's plans.
const MAX_PLAN_BYTES: usize = 256 << 20;
/// About what a column's definition takes once it is encoded.
const ENCODED_COLUMN_BYTES: usize = 64;

pub(super) struct Statement {
    pub(super) prepared: Prepared,
    pub(super) encoded: [Encoded; 1],
    /// The result of its last execution, if that asked for a cursor and has not been read to its end.
    pub(super) cursor: Option<Box<Cursor>>,
    bindings: Bindings,
    /// Long data has no reply, so a fault in it is kept for the next execution.
    long_data_error: Option<SqlError>,
    /// About how many bytes it takes beside its plan.
    memory: usize,
}

#[derive(Default)]
pub(super) struct Statements {
    by_id: BTreeMap<u32, Box<Statement>>,
    /// Ids are not reused, so a stale one cannot run another statement.
    last_id: u32,
    text_bytes: usize,
    plan_bytes: usize,
    /// What the statements take beside their plans, which connections may share.
    prepared_bytes: usize,
    prepared_memory: Holding,
    long_data_bytes: usize,
    long_data_memory: Holding,
}

impl Statements {
    /// Keeps a new statement, and returns its id.
    pub(super) fn insert(
        &mut self,
        mut prepared: Prepared,
        limits: &Limits,
        budget: &Arc<WorkingMemory>,
    ) -> Result<u32, SqlError> {
        let refusal = |limit: String| {
            let message = format!("Can't prepare more than {limit} on one connection; close some");
            Err(SqlError::new(1461, "42000", message))
        };
        let text_bytes = self.text_bytes + prepared.text().len();
        let plan_bytes = self.plan_bytes + prepared.plan_memory();
        if prepared.param_count().max(prepared.columns().len()) > usize::from(u16::MAX) {
            let message = "Prepared statement contains more than 65535 placeholders or columns";
            return Err(SqlError::new(1390, "HY000", message));
        } else if self.by_id.len() >= limits.prepared_statements {
            return refusal(format!("{} statements", limits.prepared_statements));
        } else if text_bytes > limits.packet_size.0 as usize {
            return refusal(format!("{} bytes of statements", limits.packet_size.0));
        } else if plan_bytes > MAX_PLAN_BYTES {
            return refusal(format!("{MAX_PLAN_BYTES} bytes of plans"));
        }
        if plan_bytes > Holding::FREE {
            prepared.count_plan(budget)?;
        }
        let encoded_bytes = ENCODED_COLUMN_BYTES * prepared.columns().len();
        let memory = size_of::<Statement>() + prepared.memory() + encoded_bytes;
        self.prepared_memory.grow_to(self.prepared_bytes + memory, budget)?;
        let mut ids = (self.last_id.wrapping_add(1)..u32::MAX).chain(1..);
        self.last_id =
            ids.find(|id| *id != 0 && !self.by_id.contains_key(id)).expect("some id is free");
        (self.text_bytes, self.plan_bytes) = (text_bytes, plan_bytes);
        self.prepared_bytes += memory;
        let (encoded, cursor, bindings, long_data_error) = Default::default();
        let statement = Statement { prepared, encoded, cursor, bindings, long_data_error, memory };
        self.by_id.insert(self.last_id, Box::new(statement));
        Ok(self.last_id)
    }

    pub(super) fn get(&mut self, id: u32) -> Result<&mut Statement, SqlError> {
        self.by_id.get_mut(&id).map(Box::as_mut).ok_or_else(|| unknown(id))
    }

    /// Fills `params` from an execute packet's `body`, and returns the statement to run.
    #[inline]
    pub(super) fn bind(
        &mut self,
        id: u32,
        body: &[u8],
        agreed: Capabilities,
        params: &mut Params,
    ) -> Result<&mut Statement, SqlError> {
        let statement = self.by_id.get_mut(&id).ok_or_else(|| unknown(id))?;
        statement.cursor = None;
        let count = statement.prepared.param_count();
        let bound = statement.bindings.decode(body, count, agreed, |param| {
            match param {
                Param::Value(value) => params.push(value),
                Param::Binary(bytes) => params.push_binary(bytes),
                Param::Decimal(digits) => params.push_decimal_text(digits)?,
            }
            Ok(())
        });
        self.long_data_bytes -= statement.drop_long_data();
        statement.long_data_error.take().map_or(bound, Err)?;
        Ok(statement)
    }

    pub(super) fn append_long_data(
        &mut self,
        id: u32,
        index: usize,
        bytes: &[u8],
        limits: &Limits,
        budget: &Arc<WorkingMemory>,
    ) {
        let size = self.long_data_bytes + bytes.len();
        let Some(statement) = self.by_id.get_mut(&id) else { return };
        let limit = limits.packet_size.0 as usize;
        if index >= statement.prepared.param_count() {
            statement.long_data_error = Some(Malformed("long data names no parameter").into());
        } else if size > limit {
            statement.long_data_error = Some(too_large(limit));
        } else if let Err(error) = self.long_data_memory.grow_to(size, budget) {
            statement.long_data_error = Some(error);
        } else {
            self.long_data_bytes += bytes.len();
            statement.bindings.long_data.entry(index).or_default().extend_from_slice(bytes);
        }
    }

    pub(super) fn reset(&mut self, id: u32) -> Result<(), SqlError> {
        let statement = self.get(id)?;
        (statement.long_data_error, statement.cursor) = (None, None);
        let dropped = statement.drop_long_data();
        self.long_data_bytes -= dropped;
        Ok(())
    }

    pub(super) fn close(&mut self, id: u32) {
        if let Some(mut statement) = self.by_id.remove(&id) {
            self.long_data_bytes -= statement.drop_long_data();
            self.text_bytes -= statement.prepared.text().len();
            self.plan_bytes -= statement.prepared.plan_memory();
            self.prepared_bytes -= statement.memory;
            self.prepared_memory.shrink_to(self.prepared_bytes);
        }
    }

    /// Gives back what the last command freed. Long data so counts until its execution has ended.
    #[inline]
    pub(super) fn release_memory(&mut self) {
        self.long_data_memory.shrink_to(self.long_data_bytes);
    }

    pub(super) fn close_all(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }
}

impl Statement {
    /// Returns how many bytes there were.
    #[inline]
    fn drop_long_data(&mut self) -> usize {
        if self.bindings.long_data.is_empty() {
            return 0;
        }
        std::mem::take(&mut self.bindings.long_data).values().map(Vec::len).sum()
    }
}

#[cold]
fn unknown(id: u32) -> SqlError {
    SqlError::new(1243, "HY000", format!("Unknown prepared statement handler ({id})"))
}
