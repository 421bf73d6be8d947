//! A compiled `SELECT`, `UPDATE` or `DELETE`. It is immutable, so executions share it.

use std::sync::Arc;

use super::expr::{Constants, Expr, Mode};
use super::parameters::Place;
use crate::sql::error::Result;
use crate::sql::memory::{Claim, JointShare, WorkingMemory};
use crate::sql::sink::ResultColumn;
use crate::sql::values::{Form, Tag, Values};
use crate::store::{ColumnType, TableDef, TableId};

/// About what the short lists of any plan take, with their spare room.
const SMALL_LISTS_BYTES: usize = 512;
/// A row of up to this size is quickly sent, in any character set.
const LIGHT_ROW_BYTES: usize = 256 << 10;
const LIGHT_OPERATORS: usize = 32;

/// The most bytes of a string of this type, or 0 for a type whose values are all short.
pub fn most_bytes(ty: &ColumnType) -> usize {
    match *ty {
        ColumnType::Char { len, .. } | ColumnType::VarChar { len, .. } => 4 * len as usize,
        ColumnType::Text { max_bytes, .. } => max_bytes as usize,
        ColumnType::Json => u32::MAX as usize,
        _ => 0,
    }
}

#[derive(Debug)]
pub struct Query {
    /// The schema that the plan was made for.
    pub schema_version: u64,
    /// The types of the parameters that it was made for.
    pub signature: Vec<Tag>,
    /// The type that the statement expects of each.
    pub places: Vec<Place>,
    /// False when it holds a value that changes, such as a variable.
    pub reusable: bool,
    pub action: Action,
    pub source: Source,
    pub constants: Constants,
    /// The terms of `WHERE`.
    pub filter: Vec<Expr>,
    /// The ways to reach the rows of a table, the most promising first.
    pub accesses: Vec<Access>,
    pub grouping: Option<Grouping>,
    /// The terms of `HAVING`.
    pub having: Vec<Expr>,
    /// One expression for each of `columns`, then any that are only sorted by.
    pub outputs: Vec<Expr>,
    pub columns: Arc<[ResultColumn]>,
    /// `ORDER BY`, and under `DISTINCT` the other columns after it.
    pub order: Vec<SortKey>,
    pub distinct: bool,
    /// The slots of `OFFSET` and `LIMIT`.
    pub offset: Option<usize>,
    pub limit: Option<usize>,
    /// About how many bytes the plan takes.
    pub memory: usize,
    /// Whether a row is quickly tested and sent, if the parameters are short: the plan has few
    /// operators, and its columns' types allow no huge value.
    pub is_light: bool,
    pub(super) share: JointShare,
}

impl Query {
    /// Fills in `memory` and `is_light`.
    pub(super) fn measured(self) -> Self {
        // Lists have room to spare, and an item of `IN` has its slot in two more.
        let node = |expr: &Expr| 2 * size_of::<Expr>() + expr.string_bytes();
        let exprs = self.computed().chain(&self.filter).chain(&self.constants.exprs);
        let ranges = self.accesses.iter().flat_map(|access| {
            access.ranges.iter().chain(access.merged.iter().map(|(_, range)| range))
        });
        let range = |range: &KeyRange| {
            size_of::<KeyRange>()
                + range.equal.iter().map(|slots| size_of_val(&slots[..])).sum::<usize>()
        };
        let memory = size_of::<Self>()
            + SMALL_LISTS_BYTES
            + self.accesses.capacity() * size_of::<Access>()
            + exprs.map(|expr| expr.sum(&node)).sum::<usize>()
            + ranges.map(range).sum::<usize>()
            + self.columns.iter().map(ResultColumn::memory).sum::<usize>()
            + if let Source::Rows { values, .. } = &self.source { values.memory() } else { 0 };
        Self { memory, is_light: self.has_light_rows(), ..self }
    }

    fn has_light_rows(&self) -> bool {
        let (Source::Table { def, .. }, Action::Read | Action::Lock) = (&self.source, &self.action)
        else {
            return false;
        };
        let exprs = || self.computed().chain(&self.filter);
        let sum = |measure: &dyn Fn(&Expr) -> usize| {
            exprs().map(|expr| expr.sum(&measure)).sum::<usize>()
        };
        let bytes = sum(&|expr| match expr {
            Expr::Column(column) => def.columns.get(*column).map_or(0, |own| most_bytes(&own.ty)),
            _ => expr.string_bytes(),
        });
        let operators = sum(&|expr| match expr {
            Expr::Column(_) => 0,
            Expr::Like(..) => LIGHT_OPERATORS + 1,
            _ => 1,
        });
        operators <= LIGHT_OPERATORS && bytes * (1 + operators / 2) <= LIGHT_ROW_BYTES
    }

    /// Counts the plan against `budget`, once for all the statements that share it.
    pub fn claim(&self, budget: &Arc<WorkingMemory>) -> Result<Claim> {
        self.share.claim(self.memory, budget)
    }

    /// The expressions that are evaluated for rows that have passed the filter, or for their groups.
    pub fn computed(&self) -> impl Iterator<Item = &Expr> {
        let grouped = self.grouping.iter().flat_map(|Grouping { keys, aggregates, .. }| {
            keys.iter().chain(aggregates.iter().flat_map(|aggregate| &aggregate.arguments))
        });
        let assignments = if let Action::Update(list) = &self.action { &list[..] } else { &[] };
        (self.outputs.iter().chain(&self.having))
            .chain(grouped.map(|(expr, _)| expr))
            .chain(assignments.iter().filter_map(|assignment| assignment.value.as_ref()))
    }

    /// Whether this plan is right for `parameters` under the schema `version`.
    #[inline]
    pub fn fits(&self, version: u64, parameters: &Values) -> bool {
        let fits = |(index, &planned): (usize, &Tag)| match parameters.tag(index) {
            Tag::String(Form::Text) if self.places[index].reads_spelling() => {
                planned == parameters.spelled_tag(index)
            }
            Tag::String(Form::Text) => matches!(planned, Tag::String(Form::Text) | Tag::Spelled(_)),
            sent => sent == planned || sent == Tag::Null,
        };
        self.reusable
            && self.schema_version == version
            && self.signature.iter().enumerate().all(fits)
    }

    /// Whether rows reached by `access` go straight to the client.
    #[inline]
    pub fn streams(&self, access: &Access) -> bool {
        self.grouping.is_none() && !self.distinct && (self.order.is_empty() || access.ordered)
    }

    /// How many matching rows end a read by `access`, when the result's first `wanted` rows are needed.
    #[inline]
    pub fn rows_to_stop(&self, access: &Access, wanted: u64) -> u64 {
        match &self.grouping {
            Some(grouping) if grouping.first_row_decides && access.ordered => 1,
            _ if self.streams(access) => wanted,
            _ => u64::MAX,
        }
    }
}

#[derive(Debug)]
pub enum Action {
    Read,
    /// A read that takes the writer's lock: `FOR UPDATE` or `FOR SHARE`.
    Lock,
    Update(Vec<Assignment>),
    Delete,
}

#[derive(Debug)]
pub struct Assignment {
    pub column: usize,
    /// `None` for `DEFAULT`.
    pub value: Option<Expr>,
}

#[derive(Debug)]
pub enum Source {
    Table {
        id: TableId,
        def: Arc<TableDef>,
    },
    /// Rows made while planning: a catalogue table, or the one empty row of a `SELECT` without `FROM`.
    Rows {
        values: Values,
        count: usize,
    },
}

/// One way to reach rows: ranges of one index.
#[derive(Debug)]
pub struct Access {
    pub index: usize,
    /// Their union holds every matching row. Empty for the whole index, and with `merged`.
    pub ranges: Vec<KeyRange>,
    /// For each side of an `OR`, an index and its range. Their rows are read in the primary index.
    pub merged: Vec<(usize, KeyRange)>,
    /// For each term of the filter, whether the ranges already apply it.
    pub applied: Vec<bool>,
    /// Whether the ranges are one whole key of a unique index.
    pub point: bool,
    /// Whether the index holds every column that the query needs.
    pub covering: bool,
    /// Whether the index, read backwards if `reverse`, is in the order that the query wants.
    pub ordered: bool,
    pub reverse: bool,
}

impl Access {
    /// Whether it reads all of its index.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.ranges.is_empty() && self.merged.is_empty()
    }
}

/// Keys whose first parts each equal one of some values, and whose next part lies between bounds.
#[derive(Debug, Default, PartialEq)]
pub struct KeyRange {
    /// For each leading part, the slots that it may equal. No slots means `IS NULL`.
    pub equal: Vec<Vec<usize>>,
    pub low: Option<KeyBound>,
    pub high: Option<KeyBound>,
    /// The slots of a `LIKE` pattern and its escape character.
    pub like: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyBound {
    pub slot: usize,
    pub inclusive: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    pub output: usize,
    pub mode: Mode,
    pub descending: bool,
}

/// A group's row is its keys, then `carried`, then its aggregates.
#[derive(Debug)]
pub struct Grouping {
    pub keys: Vec<(Expr, Mode)>,
    /// Columns that the keys determine, taken from the first row of the group.
    pub carried: Vec<usize>,
    pub aggregates: Vec<Aggregate>,
    /// Whether the only aggregate is a `MIN` or `MAX` that the first row of an ordered access settles.
    pub first_row_decides: bool,
}

impl Grouping {
    /// Whether the result depends on the order of the rows, as a floating-point sum does.
    pub fn is_order_sensitive(&self) -> bool {
        self.aggregates.iter().any(|aggregate| {
            aggregate.floating && matches!(aggregate.function, Function::Sum | Function::Average)
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub function: Function,
    /// None for `COUNT(*)`; more than one only for `COUNT(DISTINCT a, b)`.
    pub arguments: Vec<(Expr, Mode)>,
    pub distinct: bool,
    pub floating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    Sum,
    Average,
    Min,
    Max,
}
