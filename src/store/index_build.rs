//! Building a secondary index from a table's rows, in sorted runs of bounded size.

use super::error::Result;
use super::index::Index;
use super::interrupt::Interrupt;
use super::pending::{Entry, Pending};
use super::table::Table;

/// Builds the indexes that the definition has and the table lacks. `run_bytes` says how large the
/// next run may be. Each run is merged into the whole index, so fewer are faster.
pub(super) fn build_indexes(
    table: &mut Table,
    run_bytes: impl Fn() -> u64,
    interrupt: &Interrupt,
) -> Result<()> {
    while let Some(def) = table.def.indexes.get(table.indexes.len() - 1) {
        let (primary, memory) = (table.primary(), table.memory());
        let seed = table.id().0 as usize + table.indexes.len();
        let mut index = Index::new(def, Some(primary.parts()), primary.columns(), memory, seed);
        let (mut run, mut key, mut record) = (Pending::default(), Vec::new(), Vec::new());
        let mut limit = run_bytes();
        for batch in primary.batches(0..primary.len()) {
            for row in batch.rows() {
                key.clear();
                index.write_key(|column| row.cell(column), &mut key);
                index.write_record(|column| row.cell(column), &mut record);
                run.push(&key, Entry::Put(&record));
            }
            interrupt.check()?;
            if run.bytes() >= limit {
                merge(table, &mut run, &mut index, interrupt)?;
                limit = run_bytes();
            }
        }
        merge(table, &mut run, &mut index, interrupt)?;
        table.indexes.push(index);
    }
    table.place()
}

fn merge(table: &Table, run: &mut Pending, index: &mut Index, interrupt: &Interrupt) -> Result<()> {
    if index.is_unique()
        && let Some(record) = run.repeated(index)
    {
        let (cells, mut key) = (table.cells(record), Vec::new());
        table.primary().write_key(|column| cells[column], &mut key);
        let row = table.primary().get(&key).expect("the entry came from a row");
        return Err(table.duplicate(index, |column| row.cell(column)));
    }
    let run_bytes = run.bytes();
    run.apply(index, |_, added| {
        interrupt.check()?;
        // The index is all new, so no leaf of it is worth keeping with marks.
        table.memory().ensure_room(run_bytes + added as u64).map(|()| 0)
    })
}
