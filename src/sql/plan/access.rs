//! Turns the terms of a filter into key ranges, for each index that could serve a query.

use std::cmp::Reverse;

use super::expr::{Comparison, Expr, Mode};
use super::query::{Access, KeyBound, KeyRange};
use super::types::Class;
use crate::store::{ColumnType, Index, KeyPart, Table, TableDef};

/// The most keys that lists on several key parts may multiply out to.
const MAX_KEYS: usize = 100_000;
/// The most accesses that are weighed against each other at each execution.
const MAX_CANDIDATES: usize = 4;
/// An `OR` is tried together with the terms beside it only while that stays cheap.
const MAX_SHARED_TERMS: usize = 32;
/// The most sides of an `OR` that may each use another index.
const MAX_MERGED: usize = 64;

/// What a query asks of an index.
pub struct Needs<'a> {
    pub filter: &'a [Expr],
    pub columns: &'a [usize],
    /// The columns of the wanted order, each with whether it descends. `None` if no index can give it.
    pub order: Option<&'a [(usize, bool)]>,
}

/// The accesses worth weighing, the most promising first. One of them reads no row twice over.
pub fn candidates(table: &Table, needs: &Needs<'_>) -> Vec<Access> {
    let mut ranked: Vec<(usize, Access)> = table
        .indexes()
        .iter()
        .enumerate()
        .map(|(number, index)| access(table.def(), number, index, needs))
        .collect();
    ranked.extend(merge(table, needs));
    ranked.retain(|(rank, access)| *rank > 0 || access.ordered || access.index == 0);
    ranked.sort_by_key(|(rank, access)| {
        Reverse((access.point, *rank, access.ordered, access.covering))
    });
    let mut kept: Vec<Access> = Vec::new();
    for (_, access) in ranked {
        // A merge does not count, since an execution may find it too large.
        let has_covering = kept.iter().any(|kept| kept.covering && kept.merged.is_empty());
        let is_plain_scan = access.is_whole() && !access.ordered;
        let is_wanted = if is_plain_scan {
            !has_covering
        } else {
            kept.len() < MAX_CANDIDATES || (access.index == 0 && !has_covering)
        };
        if is_wanted {
            kept.push(access);
        }
    }
    kept
}

fn access(def: &TableDef, number: usize, index: &Index, needs: &Needs<'_>) -> (usize, Access) {
    let searchable = searchable(index);
    let (ranges, applied) = best_ranges(def, searchable, needs.filter);
    let is_whole_key = |range: &KeyRange| {
        range.equal.len() == searchable.len() && range.equal.iter().all(|slots| slots.len() == 1)
    };
    let point = index.is_unique() && matches!(&ranges[..], [range] if is_whole_key(range));
    let direction = needs.order.and_then(|order| direction(def, index, order, needs.filter));
    let access = Access {
        index: number,
        applied,
        point,
        covering: number == 0 || needs.columns.iter().all(|&column| index.covers(column)),
        ordered: point || direction.is_some(),
        reverse: direction.unwrap_or(false),
        ranges,
        merged: Vec::new(),
    };
    (rank(&access.ranges), access)
}

fn searchable(index: &Index) -> &[KeyPart] {
    if index.is_unique() { &index.parts()[..index.declared_parts()] } else { index.parts() }
}

/// An access for the narrowest `OR` whose sides each have an index, but not all the same one.
fn merge(table: &Table, needs: &Needs<'_>) -> Option<(usize, Access)> {
    let (def, shared) = (table.def(), shared_terms(needs.filter));
    let narrowest = |side: &Expr| {
        let terms: Vec<_> = side.terms().iter().chain(shared).collect();
        let ranges = table.indexes().iter().enumerate().filter_map(|(number, index)| {
            let range_of = |terms| key_range(def, searchable(index), terms).0;
            let range = range_of(&terms);
            (range != range_of(&terms[side.terms().len()..])).then_some((number, range))
        });
        ranges.min_by_key(|(_, range)| Reverse(rank([range])))
    };
    let merges = needs.filter.iter().filter_map(|term| match term {
        Expr::Or(sides) if sides.len() <= MAX_MERGED => sides.iter().map(narrowest).collect(),
        _ => None,
    });
    let (rank, merged) = merges
        .filter(|sides: &Vec<_>| sides.iter().any(|(index, _)| *index != sides[0].0))
        .filter(|sides| key_count(sides.iter().map(|(_, range)| range)) <= MAX_KEYS)
        .map(|sides| (rank(sides.iter().map(|(_, range)| range)), sides))
        .max_by_key(|(rank, _)| *rank)?;
    let direction =
        needs.order.and_then(|order| direction(def, table.primary(), order, needs.filter));
    let access = Access {
        index: 0,
        ranges: Vec::new(),
        merged,
        applied: Vec::new(),
        point: false,
        covering: true,
        ordered: direction.is_some(),
        reverse: direction.unwrap_or(false),
    };
    Some((rank, access))
}

/// The terms that each side of an `OR` among them is tried with.
fn shared_terms(filter: &[Expr]) -> &[Expr] {
    if filter.len() <= MAX_SHARED_TERMS { filter } else { &[] }
}

/// How many keys `ranges` multiply out to.
fn key_count<'a>(ranges: impl IntoIterator<Item = &'a KeyRange>) -> usize {
    let keys = |range: &KeyRange| -> usize {
        range.equal.iter().map(|slots| slots.len().max(1)).product()
    };
    ranges.into_iter().map(keys).sum()
}

/// How narrow the widest of `ranges` looks.
fn rank<'a>(ranges: impl IntoIterator<Item = &'a KeyRange>) -> usize {
    let rank = |range: &KeyRange| {
        3 * range.equal.len()
            + usize::from(range.low.is_some())
            + usize::from(range.high.is_some())
            + usize::from(range.like.is_some())
    };
    ranges.into_iter().map(rank).min().unwrap_or(0)
}

/// The better of one range from all terms, and a range for each side of one `OR` among them.
fn best_ranges(def: &TableDef, parts: &[KeyPart], filter: &[Expr]) -> (Vec<KeyRange>, Vec<bool>) {
    let (range, applied) = key_range(def, parts, &filter.iter().collect::<Vec<_>>());
    let mut best = (vec![range], applied);
    let shared = shared_terms(filter);
    'terms: for (position, term) in filter.iter().enumerate() {
        let Expr::Or(sides) = term else { continue };
        let (mut ranges, mut applied, mut whole) = (Vec::new(), vec![true; shared.len()], true);
        let mut keys = 0;
        for side in sides {
            let (range, used) =
                key_range(def, parts, &side.terms().iter().chain(shared).collect::<Vec<_>>());
            keys += key_count([&range]);
            if keys > MAX_KEYS {
                continue 'terms;
            }
            let (own, others) = used.split_at(side.terms().len());
            whole &= own.iter().all(|&used| used);
            applied.iter_mut().zip(others).for_each(|(applied, used)| *applied &= used);
            ranges.push(range);
        }
        if rank(&ranges) > rank(&best.0) {
            applied.resize(filter.len(), false);
            applied[position] = whole;
            best = (ranges, applied);
        }
    }
    if rank(&best.0) == 0 {
        best.0.clear();
    }
    best
}

/// The range that `terms` allow, and which of them it applies in full.
fn key_range(def: &TableDef, parts: &[KeyPart], terms: &[&Expr]) -> (KeyRange, Vec<bool>) {
    let mut range = KeyRange::default();
    let mut applied = vec![false; terms.len()];
    let mut keys = 1;
    for part in parts.iter().take_while(|part| part.column < def.columns.len()) {
        let is_whole = part.prefix.is_none();
        let equalities = terms
            .iter()
            .enumerate()
            .filter_map(|(at, term)| Some((at, equal_slots(def, part.column, term)?)));
        if let Some((at, slots)) = equalities.min_by_key(|(_, slots)| slots.len())
            && (keys == 1 || keys * slots.len() <= MAX_KEYS)
        {
            keys *= slots.len().max(1);
            applied[at] = is_whole;
            range.equal.push(slots);
            if is_whole {
                continue;
            }
        } else if !matches!(def.columns[part.column].ty, ColumnType::Enum { .. }) {
            for (term, applied) in terms.iter().zip(&mut applied) {
                *applied |= bound(def, part.column, term, &mut range) && is_whole;
            }
        }
        break;
    }
    (range, applied)
}

/// Whether comparing in `mode` agrees with the order of the column's keys.
fn is_key_mode(def: &TableDef, column: usize, mode: Mode) -> bool {
    Class::of(&def.columns[column].ty).mode().is_ok_and(|own| own == mode)
}

/// The slots of which `term` says that `column` equals one; none for `IS NULL`.
fn equal_slots(def: &TableDef, column: usize, term: &Expr) -> Option<Vec<usize>> {
    match term {
        Expr::IsNull(operand)
            if **operand == Expr::Column(column) && def.columns[column].nullable =>
        {
            Some(Vec::new())
        }
        Expr::In { operand, mode, items, .. }
            if **operand == Expr::Column(column) && is_key_mode(def, column, *mode) =>
        {
            items
                .iter()
                .map(|item| if let Expr::Slot(slot) = item { Some(*slot) } else { None })
                .collect()
        }
        _ => match term.as_column_test()? {
            (tested, Comparison::Equal, mode, slot)
                if tested == column && is_key_mode(def, column, mode) =>
            {
                Some(vec![slot])
            }
            _ => None,
        },
    }
}

/// Narrows `range` by `term`, and says whether that applies the term in full.
fn bound(def: &TableDef, column: usize, term: &Expr, range: &mut KeyRange) -> bool {
    if let Expr::Like(collation, parts) = term
        && let [Expr::Column(tested), Expr::Slot(pattern), Expr::Slot(escape)] = **parts
        && tested == column
        && is_key_mode(def, column, Mode::Text(*collation))
        && range.low.is_none()
        && range.high.is_none()
    {
        range.like = Some((pattern, escape));
    }
    let Some((tested, comparison, mode, slot)) = term.as_column_test() else { return false };
    let (side, inclusive) = match comparison {
        _ if tested != column || range.like.is_some() || !is_key_mode(def, column, mode) => {
            return false;
        }
        Comparison::Greater | Comparison::GreaterOrEqual => {
            (&mut range.low, comparison == Comparison::GreaterOrEqual)
        }
        Comparison::Less | Comparison::LessOrEqual => {
            (&mut range.high, comparison == Comparison::LessOrEqual)
        }
        _ => return false,
    };
    let is_free = side.is_none();
    side.get_or_insert(KeyBound { slot, inclusive });
    is_free
}

/// Whether `index` must be read backwards to give `order`, if it can give it at all.
fn direction(
    def: &TableDef,
    index: &Index,
    order: &[(usize, bool)],
    filter: &[Expr],
) -> Option<bool> {
    let is_fixed = |column: usize| {
        column < def.columns.len()
            && filter
                .iter()
                .any(|term| equal_slots(def, column, term).is_some_and(|slots| slots.len() <= 1))
    };
    let mut parts = index.parts().iter().filter(|part| !is_fixed(part.column));
    let mut reverse = None;
    for &(column, descending) in order.iter().filter(|(column, _)| !is_fixed(*column)) {
        // The parts end with the primary key, so past them no two rows tie.
        let Some(part) = parts.next() else { break };
        if part.column != column
            || part.prefix.is_some()
            || *reverse.get_or_insert(descending) != descending
        {
            return None;
        }
    }
    Some(reverse.unwrap_or(false))
}
