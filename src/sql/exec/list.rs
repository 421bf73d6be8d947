//! `IN` lists of constants, sorted once for each execution and searched by rank.

use super::compare::{order, ordered_bits, rank};
use crate::sql::plan::expr::Mode;
use crate::sql::values::{Params, Values};
use crate::store::Value;

/// The numbers of a list may mix exact and floating types, which only doubles put in one order.
#[inline(always)]
fn rank_in_list(mode: Mode, value: &Value<'_>) -> i64 {
    match (mode, value) {
        (Mode::Number, Value::Int(n)) => ordered_bits(*n as f64),
        (Mode::Number, _) if !value.is_null() => ordered_bits(value.to_f64()),
        _ => rank(mode, value),
    }
}

fn is_floating(value: &Value<'_>) -> bool {
    matches!(value, Value::Float(_) | Value::Double(_))
}

/// Fills `sorted` with the rank and the slot of each of `items`. A NULL comes first, and so does
/// a floating-point number among those of its rank.
pub fn sort(mode: Mode, items: &[usize], slots: &Values, sorted: &mut Vec<(i64, usize)>) {
    sorted.clear();
    sorted.extend(items.iter().map(|&slot| (rank_in_list(mode, &slots.get(slot)), slot)));
    sorted.sort_unstable_by(|a, b| {
        a.0.cmp(&b.0).then_with(|| match (slots.get(a.1), slots.get(b.1)) {
            (a, b) if is_floating(&a) || is_floating(&b) => is_floating(&b).cmp(&is_floating(&a)),
            (a, b) => order(mode, &a, &b),
        })
    });
}

/// `value IN` the plan's list number `list`: true, false, or `None` for unknown.
#[inline(always)]
pub fn contains(mode: Mode, params: &Params, list: usize, value: &Value<'_>) -> Option<bool> {
    if value.is_null() {
        return None;
    }
    let (sorted, rank) = (&params.lists[list], rank_in_list(mode, value));
    let rest = &sorted[sorted.partition_point(|item| item.0 < rank)..];
    if rest.first().is_some_and(|item| item.0 == rank) {
        let ties = &rest[..rest.partition_point(|item| item.0 == rank)];
        if is_among(mode, ties, &params.slots, value) {
            return Some(true);
        }
    }
    (!params.slots.is_null(sorted[0].1)).then_some(false)
}

/// A floating-point number equals every number of its rank.
fn is_among(mode: Mode, ties: &[(i64, usize)], slots: &Values, value: &Value<'_>) -> bool {
    is_floating(&slots.get(ties[0].1))
        || ties.binary_search_by(|item| order(mode, &slots.get(item.1), value)).is_ok()
}
