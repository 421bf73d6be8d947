//! The difference between two versions of a tree. What they share is skipped without being read,
//! so the cost follows the leaves that were written.

use std::cmp::Ordering;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use super::batch::Row;
use super::build::trim_zeros;
use super::leaf::Leaf;
use super::node::{Branch, Node, Tree};
use super::page::{Field, Layout, Page};
use crate::store::model::{Cell, Width};

/// What has happened to one entry.
pub enum Difference<'a, 'c> {
    Removed(Row<'a>),
    Added(Row<'a>),
    /// The entry as it is now, and the columns in which it differs.
    Changed(Row<'a>, &'c [usize]),
}

impl Tree {
    /// Calls `each`, in key order, with what leads to this tree from an `old` version, or from nothing.
    pub fn diff<'a, E>(
        &'a self,
        old: Option<&'a Self>,
        mut each: impl FnMut(Difference<'a, '_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let roots = [old.and_then(|old| old.root.as_deref()), self.root.as_deref()];
        let [mut old, mut new] = roots.map(|root| Walk::new(root, &self.layout));
        let (mut keys, mut fields, mut columns) = (Keys::default(), Vec::new(), Vec::new());
        loop {
            skip_shared(&mut old, &mut new);
            match (old.run(), new.run()) {
                (None, None) => return Ok(()),
                (Some((page, run)), None) => {
                    old.pass(run.len());
                    run.into_iter()
                        .try_for_each(|at| each(Difference::Removed(Row { page, at })))?;
                }
                (None, Some((page, run))) => {
                    new.pass(run.len());
                    run.into_iter().try_for_each(|at| each(Difference::Added(Row { page, at })))?;
                }
                (Some((old_page, old_run)), Some((page, run))) => {
                    let was = |row: usize| Row { page: old_page, at: old_run.start + row };
                    let is = |row: usize| Row { page, at: run.start + row };
                    match keys.compare(was(0), is(0)) {
                        Ordering::Less => {
                            old.pass(1);
                            each(Difference::Removed(was(0)))?;
                            continue;
                        }
                        Ordering::Greater => {
                            new.pass(1);
                            each(Difference::Added(is(0)))?;
                            continue;
                        }
                        Ordering::Equal => {}
                    }
                    let most = old_run.len().min(run.len());
                    let same_page = std::ptr::eq(old_page.bytes, page.bytes);
                    let other_key = |&row: &usize| keys.compare(was(row), is(row)).is_ne();
                    let count = (1..most).filter(|_| !same_page).find(other_key).unwrap_or(most);
                    old.pass(count);
                    new.pass(count);
                    fields.clear();
                    let differs = |field: &&Field| !same_cells(field, was(0), is(0), count);
                    fields.extend(self.layout.fields().filter(differs));
                    for row in (0..count).take_while(|_| !fields.is_empty()) {
                        let differs = |field: &&&Field| !same_cell(field, was(row), is(row));
                        columns.clear();
                        columns.extend(fields.iter().filter(differs).map(|field| field.column));
                        if !columns.is_empty() {
                            each(Difference::Changed(is(row), &columns))?;
                        }
                    }
                }
            }
        }
    }
}

/// Passes the nodes that both walks come to next, until either has reached a leaf of its own.
fn skip_shared(old: &mut Walk<'_>, new: &mut Walk<'_>) {
    while old.leaf.is_none() && new.leaf.is_none() {
        let (Some((was, old_height)), Some((is, height))) = (old.peek(), new.peek()) else {
            return;
        };
        let is_shared = match (was, is) {
            (Node::Leaf(was), Node::Leaf(is)) => was.is_same(is),
            (Node::Branch(was), Node::Branch(is)) => Arc::ptr_eq(was, is),
            _ => false,
        };
        if is_shared {
            old.next_node();
            new.next_node();
            continue;
        }
        if old_height >= height {
            old.descend();
        }
        if height >= old_height {
            new.descend();
        }
    }
}

/// A walk through one tree in key order.
struct Walk<'a> {
    layout: &'a Layout,
    /// The nodes that are still to come on each level, from the root down.
    levels: Vec<slice::Iter<'a, Node>>,
    /// The number of levels under the root.
    height: usize,
    /// The leaf being read, and its next run of live entries.
    leaf: Option<(Page<'a>, Range<usize>)>,
}

impl<'a> Walk<'a> {
    fn new(root: Option<&'a Branch>, layout: &'a Layout) -> Self {
        let first_child = |node: &&'a Node| match node {
            Node::Branch(branch) => branch.children.first(),
            Node::Leaf(_) => None,
        };
        let children = root.map_or(&[][..], |root| &root.children);
        let height = std::iter::successors(children.first(), first_child).count();
        Self { layout, levels: vec![children.iter()], height, leaf: None }
    }

    /// The next node, and how far above the leaves it is.
    fn peek(&mut self) -> Option<(&'a Node, usize)> {
        loop {
            match self.levels.last()?.as_slice().first() {
                Some(node) => return Some((node, self.height - self.levels.len())),
                None => self.levels.pop(),
            };
        }
    }

    fn next_node(&mut self) -> Option<&'a Node> {
        self.peek()?;
        self.levels.last_mut()?.next()
    }

    /// Goes into the next node.
    fn descend(&mut self) {
        match self.next_node() {
            Some(Node::Branch(branch)) => self.levels.push(branch.children.iter()),
            Some(Node::Leaf(leaf)) => self.open(leaf),
            None => {}
        }
    }

    fn open(&mut self, leaf: &'a Leaf) {
        self.leaf = Some((leaf.page(self.layout), 0..0));
        self.pass(0);
    }

    /// The next live entries that lie together.
    fn run(&mut self) -> Option<(Page<'a>, Range<usize>)> {
        while self.leaf.is_none() && self.peek().is_some() {
            self.descend();
        }
        self.leaf.clone()
    }

    /// Moves past `count` entries of the run.
    fn pass(&mut self, count: usize) {
        let Some((page, run)) = &mut self.leaf else { return };
        run.start += count;
        if run.start == run.end {
            self.leaf = page.live_runs(run.end..page.len).next().map(|run| (*page, run));
        }
    }
}

/// Buffers for the keys of pages that have different prefixes.
#[derive(Default)]
struct Keys([Vec<u8>; 2]);

impl Keys {
    fn compare(&mut self, a: Row<'_>, b: Row<'_>) -> Ordering {
        let by_head = || a.page.heads()[a.at].cmp(&b.page.heads()[b.at]);
        let Some(tails) = a.page.layout.tails else { return by_head() };
        if a.page.prefix() == b.page.prefix() {
            let by_tail = || a.page.string(tails, a.at).cmp(b.page.string(tails, b.at));
            return by_head().then_with(by_tail);
        }
        for (key, row) in self.0.iter_mut().zip([a, b]) {
            key.clear();
            row.page.write_key(row.at, key);
        }
        trim_zeros(&self.0[0]).cmp(trim_zeros(&self.0[1]))
    }
}

/// A large value that both share is not read.
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    std::ptr::eq(a, b) || a == b
}

fn same_cell(field: &Field, a: Row<'_>, b: Row<'_>) -> bool {
    match (a.page.cell(field, a.at), b.page.cell(field, b.at)) {
        (Cell::Bytes(a), Cell::Bytes(b)) => same_bytes(a, b),
        (a, b) => a == b,
    }
}

/// Whether `count` entries from `a` and from `b` have the same cells in a column.
fn same_cells(field: &Field, a: Row<'_>, b: Row<'_>, count: usize) -> bool {
    fn same_items<T: bytemuck::Pod + Eq>(before: usize, rows: [Row<'_>; 2], count: usize) -> bool {
        let [a, b] = rows.map(|row| row.page.array::<T>(before, row.at..row.at + count));
        a.iter().zip(b).fold(true, |same, (a, b)| same & (a == b))
    }
    let same_values = match field.width {
        Width::Four => same_items::<i32>(field.values, [a, b], count),
        Width::Eight => same_items::<i64>(field.values, [a, b], count),
        Width::Varying => {
            let [a, b] = [a, b].map(|row| row.page.column_strings(field, row.at..row.at + count));
            let mut ends = a.offsets.iter().zip(b.offsets);
            ends.all(|(end, other)| end - a.offsets[0] == other - b.offsets[0])
                && same_bytes(a.joined(), b.joined())
        }
    };
    same_values && field.nulls.is_none_or(|nulls| same_items::<u8>(nulls, [a, b], count))
}
