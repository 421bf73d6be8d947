//! How long rows can take at worst, judged by the lengths of their strings before they are read.
//!
//! [`Pace`](super::pace::Pace) goes by a table's average row, which says nothing of one huge value, or of
//! a `LIKE` that tries each place of its text.

use super::emit::Results;
use super::filter::Filter;
use crate::sql::error::Result;
use crate::sql::offload::{self, Cost, Heavy, LONG_INPUT, SLICE};
use crate::sql::plan::change::assigns_key;
use crate::sql::plan::expr::{Expr, Mode};
use crate::sql::plan::query::{Action, Assignment, Query, most_bytes};
use crate::sql::values::Values;
use crate::store::{self, Batch, Lane, Table, TableDef, Value};

/// The cost of one operator on short values.
const OPERATOR: Cost = 10.0;
/// The cost of a byte that is copied.
pub const COPY: Cost = 1.0;
/// The cost of a byte that is collated or converted.
pub const PASS: Cost = 16.0;
/// The cost of a byte of a pattern at one place of a text.
const MATCH: Cost = 4.0;

/// The cost of making and sending a row of a `SHOW`.
const LISTED_ROW: Cost = 2000.0;
/// A row that cannot cost more than this is not measured.
const FLAT_ROW: Cost = SLICE / 256.0;
/// With no more bytes of parameters than this, one row of a light plan is not weighed.
pub const SHORT_PARAMETERS: usize = 1024;

/// The cost of a byte of a plan, for each execution: its key ranges, its lists and its tests.
const PLAN: Cost = 4.0;
/// Up to this size, that is too little to count.
const SMALL_PLAN: usize = 64 << 10;

/// [`spend`](offload::spend)s on what an execution does before it reads any row.
#[inline]
pub fn spend_on_start(query: &Query, slots: &Values) -> Result<()> {
    if query.constants.exprs.is_empty() && query.memory <= SMALL_PLAN {
        return Ok(());
    }
    offload::spend(query.memory as Cost * PLAN)?;
    offload::spend(Weight::of(&query.constants.exprs, slots, COPY).cost(1, 0))
}

/// [`spend`](offload::spend)s on the assignments of `ON DUPLICATE KEY UPDATE` for so many `rows`, which
/// bring `row_bytes` each. Which rows they meet is not known yet, so those are taken to be as long as
/// the table allows.
pub fn spend_on_duplicates(
    assignments: &[Assignment],
    slots: &Values,
    table: &Table,
    rows: usize,
    row_bytes: usize,
) -> Result<()> {
    let (def, mut strings) = (table.def(), Vec::new());
    let mut tally = Tally::new(slots, Some((def, &mut strings)));
    tally.inserted = Length { copies: 0.0, bytes: row_bytes as f32 };
    tally.assign(assignments, PASS);
    // The old values of the targets are read, and all of a row that gets another key.
    let moves_row = assigns_key(def, assignments);
    for column in 0..def.columns.len() {
        if moves_row || assignments.iter().any(|assignment| assignment.column == column) {
            tally.add(&Expr::Column(column), 4.0 * COPY);
        }
    }
    let weight = tally.weight;
    let longest = strings.iter().map(|&column| most_bytes(&def.columns[column].ty)).max();
    let longest = longest.unwrap_or(0).min(table.bytes() as usize + LONG_INPUT);
    offload::spend(weight.cost(1, longest) * rows as Cost)
}

/// [`spend`](offload::spend)s on one `LIKE` outside a plan.
pub fn spend_on_match(text: &[u8], pattern: &[u8]) -> Result<()> {
    offload::spend(OPERATOR + MATCH * text.len() as Cost * pattern.len() as Cost)
}

/// [`spend`](offload::spend)s on the rows of a listing about `table` and its columns.
pub fn spend_on_describing(table: &Table) -> Result<()> {
    let bytes: usize = table.def().columns.iter().map(store::Column::memory).sum();
    offload::spend(LISTED_ROW + PASS * bytes as Cost)
}

/// [`spend`](offload::spend)s on so many short `rows` of a listing.
pub fn spend_on_listing(rows: usize) -> Result<()> {
    offload::spend(LISTED_ROW * rows as Cost)
}

/// The most bytes of a string: `bytes`, and `copies` of the row's longest string.
#[derive(Clone, Copy, Debug, Default)]
struct Length {
    copies: f32,
    bytes: f32,
}

impl Length {
    const COLUMN: Self = Self { copies: 1.0, bytes: 0.0 };

    fn of(value: Value<'_>) -> Self {
        Self { copies: 0.0, bytes: value.string_len() as f32 }
    }

    fn plus(self, other: Self) -> Self {
        Self { copies: self.copies + other.copies, bytes: self.bytes + other.bytes }
    }
}

/// The cost of a row, as a polynomial in the length of its longest string.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    fixed: Cost,
    linear: Cost,
    square: Cost,
}

impl Weight {
    /// The weight of evaluating `exprs`, and of doing `per_byte` with their values.
    pub fn of<'a>(
        exprs: impl IntoIterator<Item = &'a Expr>,
        slots: &Values,
        per_byte: Cost,
    ) -> Self {
        let mut tally = Tally::new(slots, None);
        tally.add_all(exprs, per_byte);
        tally.weight
    }

    /// The cost of `rows` rows that have at most `bytes` in any one column together.
    #[inline]
    pub fn cost(self, rows: usize, bytes: usize) -> Cost {
        let bytes = bytes as f32;
        self.fixed * rows as f32 + (self.linear + self.square * bytes) * bytes
    }
}

/// Adds up the weight of expressions.
struct Tally<'a> {
    weight: Weight,
    slots: &'a Values,
    /// How long a column can be. An assignment can make one longer than it was stored.
    column: Length,
    /// How long a value of the row being inserted is.
    inserted: Length,
    /// The table, and where to note the columns of strings that are read from it.
    strings: Option<(&'a TableDef, &'a mut Vec<usize>)>,
}

impl<'a> Tally<'a> {
    fn new(slots: &'a Values, strings: Option<(&'a TableDef, &'a mut Vec<usize>)>) -> Self {
        Self {
            weight: Weight::default(),
            slots,
            column: Length::COLUMN,
            inserted: Length::default(),
            strings,
        }
    }

    /// Counts `expr`, and `per_byte` for what is then done with its value.
    fn add(&mut self, expr: &Expr, per_byte: Cost) -> Length {
        self.weight.fixed += OPERATOR;
        let length = match expr {
            Expr::Column(column) => self.read(*column),
            Expr::Slot(_) | Expr::Literal(_) => {
                self.known(expr).map(Length::of).unwrap_or_default()
            }
            Expr::Cast(_, inner) => self.add(inner, PASS),
            Expr::Coalesce(parts) => self.add_all(parts, 0.0),
            Expr::Concat { parts, .. } => self.add_all(parts, 2.0 * COPY),
            Expr::Like(_, parts) => {
                let [text, pattern, _] = parts.each_ref().map(|part| self.add(part, PASS));
                if self.backtracks(&parts[1]) {
                    self.weight.fixed += MATCH * text.bytes * pattern.bytes;
                    self.weight.linear +=
                        MATCH * (text.copies * pattern.bytes + text.bytes * pattern.copies);
                    self.weight.square += MATCH * text.copies * pattern.copies;
                }
                Length::default()
            }
            // The items were sorted beforehand, and the operand meets only a few of them.
            Expr::In { operand, .. } => {
                self.add(operand, 4.0 * PASS);
                Length::default()
            }
            Expr::IsNull(inner) => {
                self.add(inner, 0.0);
                Length::default()
            }
            Expr::Compare(..) | Expr::Not(_) | Expr::And(_) | Expr::Or(_) => {
                self.add_all(expr.children(), PASS);
                Length::default()
            }
            _ => self.add_all(expr.children(), PASS),
        };
        self.weight.fixed += per_byte * length.bytes;
        self.weight.linear += per_byte * length.copies;
        length
    }

    fn add_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, per_byte: Cost) -> Length {
        exprs.into_iter().fold(Length::default(), |sum, expr| sum.plus(self.add(expr, per_byte)))
    }

    fn assign(&mut self, assignments: &[Assignment], per_byte: Cost) {
        for value in assignments.iter().filter_map(|assignment| assignment.value.as_ref()) {
            let (new, old) = (self.add(value, per_byte), self.column);
            self.column =
                Length { copies: new.copies.max(old.copies), bytes: new.bytes.max(old.bytes) };
        }
    }

    fn read(&mut self, column: usize) -> Length {
        if let Some((def, strings)) = &mut self.strings {
            // Past the table's own columns come its hidden key, and those of a row being inserted.
            match def.columns.get(column) {
                Some(stored) if stored.ty.collation().is_some() => strings.push(column),
                Some(_) => return Length::default(),
                None if column < def.width() => return Length::default(),
                None => return self.inserted,
            }
        }
        self.column
    }

    /// The value of a parameter or a literal.
    fn known<'e>(&'e self, expr: &'e Expr) -> Option<Value<'e>> {
        match expr {
            Expr::Slot(slot) if *slot < self.slots.len() => Some(self.slots.get(*slot)),
            Expr::Literal(value) => Some(value.as_value()),
            _ => None,
        }
    }

    /// Whether something may follow a `%` in `pattern`.
    fn backtracks(&self, pattern: &Expr) -> bool {
        match self.known(pattern).and_then(|pattern| pattern.bytes()) {
            Some([start @ .., _]) => start.contains(&b'%'),
            _ => true,
        }
    }
}

/// Weighs the rows of a table for one execution.
#[derive(Clone, Debug, Default)]
pub struct Scale {
    weight: Weight,
    /// The columns of strings that the execution reads.
    strings: Vec<usize>,
    /// The most that any row can cost, if its types keep that too low to be worth measuring.
    flat: Option<Cost>,
}

impl Scale {
    /// For rows that are only copied to a sink, which stops the scan when it is full.
    #[inline]
    pub fn make_weightless(&mut self) {
        self.strings.clear();
        (self.weight, self.flat) = (Weight::default(), Some(0.0));
    }

    /// Counts all that is done with a row as it is read, which leaves out what is done with groups.
    pub fn prepare(
        &mut self,
        query: &Query,
        filter: &Filter,
        def: &TableDef,
        slots: &Values,
        results: Results,
    ) {
        self.strings.clear();
        let mut tally = Tally::new(slots, Some((def, &mut self.strings)));
        tally.add_all(filter.row_tests(&query.filter), 0.0);
        if let Some(grouping) = &query.grouping {
            let arguments = grouping.aggregates.iter().flat_map(|aggregate| &aggregate.arguments);
            tally.add_all(grouping.keys.iter().chain(arguments).map(|(expr, _)| expr), PASS);
            for &column in &grouping.carried {
                tally.add(&Expr::Column(column), COPY);
            }
        } else {
            tally.add_all(&query.outputs, if results == Results::Utf8mb4 { COPY } else { PASS });
            let texts = query.order.iter().filter(|key| matches!(key.mode, Mode::Text(_)));
            tally.add_all(texts.map(|key| &query.outputs[key.output]), PASS);
        }
        if let Action::Update(assignments) = &query.action {
            tally.assign(assignments, PASS);
        }
        self.weight = tally.weight;
        self.strings.sort_unstable();
        self.strings.dedup();
        let longest = self.strings.iter().map(|&column| most_bytes(&def.columns[column].ty)).max();
        self.flat =
            Some(self.weight.cost(1, longest.unwrap_or(0))).filter(|&cost| cost <= FLAT_ROW);
    }

    #[inline(always)]
    pub fn row(&self, row: store::Row<'_>) -> Cost {
        self.flat.unwrap_or_else(|| self.measure(row))
    }

    fn measure(&self, row: store::Row<'_>) -> Cost {
        let length = |&column: &usize| row.get(column).string_len();
        self.weight.cost(1, self.strings.iter().map(length).max().unwrap_or(0))
    }

    #[inline(always)]
    pub fn batch(&self, batch: &Batch<'_>) -> Cost {
        if self.strings.is_empty() {
            return self.weight.fixed * batch.len() as Cost;
        }
        // The size of its leaf is at hand, and is mostly bound enough.
        let bound = self.weight.cost(batch.len(), batch.most_bytes());
        if bound <= SLICE / 64.0 { bound } else { self.measure_batch(batch) }
    }

    fn measure_batch(&self, batch: &Batch<'_>) -> Cost {
        let length = |&column: &usize| match batch.lane(column) {
            Lane::Bytes(strings) => strings.joined().len(),
            Lane::I32(_) | Lane::I64(_) => 0,
        };
        self.weight.cost(batch.len(), self.strings.iter().map(length).max().unwrap_or(0))
    }
}

/// What a scan may still do before it gives its worker a chance to yield.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    spent: Cost,
    /// Whether the scan is off the workers, and may take a row or a leaf of any cost.
    takes_heavy: bool,
    /// The cost of the row or leaf that had to be left for later.
    refused: Option<Cost>,
}

impl Effort {
    /// Whether the next row or leaf may be read now. Once one may not, no later one may.
    #[inline]
    pub fn admits(&mut self, cost: Cost) -> bool {
        let is_first = self.spent == 0.0;
        self.spent += cost;
        if self.spent > SLICE && !(is_first && self.takes_heavy) {
            self.refused.get_or_insert(cost);
        }
        self.refused.is_none()
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.refused.is_some()
    }

    /// Starts the next slice, off the workers if what was left for later needs that.
    pub async fn renew(&mut self, heavy: &Heavy) {
        let met_heavy = self.refused.is_some_and(|cost| cost > SLICE);
        if met_heavy {
            heavy.begin().await;
        }
        *self = Self { takes_heavy: self.takes_heavy || met_heavy, ..Self::default() };
    }
}
