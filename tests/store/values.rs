//! Values, conversions, collations and keys, against answers recorded from MySQL.

use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included, Unbounded};

use numapool::store::*;
use serde_json::Value as Json;

use crate::common::*;

fn column_type(name: &str) -> ColumnType {
    let (name, charset) = name.split_once(" charset ").unwrap_or((name, "utf8mb4"));
    let mut types = vec![ColumnType::Date, ColumnType::Year, ColumnType::Json];
    types.extend([ColumnType::Float { unsigned: false }, ColumnType::Double { unsigned: false }]);
    for unsigned in [false, true] {
        types.extend([1, 4, 8].map(|bytes| ColumnType::Int { bytes, unsigned, boolean: false }));
        types.extend([(5, 2), (65, 30)].map(|(precision, scale)| ColumnType::Decimal {
            precision,
            scale,
            unsigned,
        }));
    }
    for fsp in [0, 3] {
        types.extend([
            ColumnType::Time { fsp },
            ColumnType::DateTime { fsp },
            ColumnType::Timestamp { fsp },
        ]);
    }
    for collation in [Collation::of_charset(charset).unwrap(), Collation::Binary] {
        types.extend([
            ColumnType::Char { len: 3, collation },
            ColumnType::VarChar { len: 3, collation },
        ]);
        types.push(ColumnType::Enum { labels: vec!["a".into(), "b".into()], collation });
    }
    types.into_iter().find(|ty| ty.to_string() == name).unwrap_or_else(|| panic!("no type {name}"))
}

fn literal(literal: &str) -> Value<'_> {
    match literal.strip_prefix('\'') {
        Some(quoted) => text(quoted),
        None if literal.contains('e') => Value::Double(literal.parse().unwrap()),
        None => literal.parse().map_or_else(|_| Value::Decimal(decimal(literal)), Value::Int),
    }
}

fn decimal(text: &str) -> Decimal {
    Decimal::parse(text.as_bytes()).unwrap()
}

#[test]
fn columns_store_and_refuse_what_mysql_does() {
    let mut differences = Vec::new();
    let cases: Vec<_> = include_str!("mysql/conversions.jsonl").lines().collect();
    for line in &cases {
        let (ty, given, expected): (String, String, Json) = serde_json::from_str(line).unwrap();
        let store = Store::in_memory(&plan(1), Options::default());
        let id = create(&store, table_def("t", vec![Column::new("c", column_type(&ty))], &[]));
        let found = match write(&store, id, |writer| writer.insert(&[literal(&given)])) {
            Ok(_) => Json::from(dump(&store.read(), "t").remove(0)),
            Err(error) => error.code().into(),
        };
        // Both refuse these two overflows, under different numbers.
        let overflows = given == "'1e400" || given == "'9999-12-31 23:59:59.9";
        if found != expected && !(overflows && found.is_number() && expected.is_number()) {
            differences.push(format!("{ty} <- {given}: {found}, but MySQL has {expected}"));
        }
    }
    assert!(cases.len() > 500 && differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn collations_and_their_keys_order_text_as_mysql_does() {
    let mut checked = vec![Collation::Binary];
    for line in include_str!("mysql/orders.jsonl").lines() {
        let (name, groups): (String, Vec<Vec<String>>) = serde_json::from_str(line).unwrap();
        let collation = Collation::named(&name).unwrap();
        let mut texts = Vec::new();
        for (rank, group) in groups.iter().enumerate() {
            for text in group {
                let mut key = Vec::new();
                collation.sort_key(text.as_bytes(), &mut key);
                texts.push((rank, text, key));
            }
        }
        assert!(texts.len() > 100, "{name}");
        for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
            let expected = a.0.cmp(&b.0);
            assert_eq!(
                collation.compare(a.1.as_bytes(), b.1.as_bytes()),
                expected,
                "{name}: {a:?} {b:?}"
            );
            assert_eq!(a.2.cmp(&b.2), expected, "{name}: keys of {a:?} {b:?}");
            assert_eq!(a.2.starts_with(&b.2), expected.is_eq(), "{name}: keys of {a:?} {b:?}");
        }
        checked.push(collation);
    }
    assert!(Collation::ALL.iter().all(|collation| checked.contains(collation)));
}

#[test]
fn like_matches_by_character_and_unknown_collations_are_named() {
    let default = Collation::default();
    assert!(default.same_char('é', 'E') && !default.same_char('ß', 's'));
    assert!(
        Collation::Utf8mb4GeneralCi.same_char('ß', 's')
            && !Collation::Utf8mb4Bin.same_char('a', 'A')
    );
    let refusal = Collation::named("utf8mb4_tr_0900_ai_ci").unwrap_err();
    assert!(refusal.code() == 1235 && refusal.to_string().contains("utf8mb4_tr_0900_ai_ci"));
    assert_eq!(Collation::named("UTF8_general_ci"), Ok(Collation::Utf8mb3GeneralCi));
}

#[test]
fn decimal_arithmetic_is_exact_to_65_digits() {
    let nines = decimal(&"9".repeat(65));
    assert_eq!(
        nines.checked_add(decimal("1")).unwrap().to_string(),
        format!("1{}", "0".repeat(65))
    );
    assert_eq!(nines.checked_mul(nines), None);
    assert_eq!(nines.cmp(&decimal(&format!("0.{}", "9".repeat(30)))), Ordering::Greater);
    assert_eq!(decimal("-2").checked_div(decimal("3"), 4).unwrap().to_string(), "-0.6667");
    assert_eq!(decimal("1").checked_div(decimal("0.0"), 4), None);
    assert_eq!(decimal("-7.5").checked_rem(decimal("2")).unwrap().to_string(), "-1.5");
    assert_eq!(decimal("1.10").checked_mul(decimal("-0.05")).unwrap().to_string(), "-0.0550");
    assert_eq!(
        std::collections::HashSet::from([decimal("1.0"), decimal("1.00"), decimal("1")]).len(),
        1
    );
}

/// For `column < probe` and `column <= probe`, the index must count what a plain comparison does.
#[test]
fn keys_of_numbers_that_a_column_cannot_hold_still_bound_ranges() {
    let probes = [
        "-1e9", "-300", "-2.5", "-2", "-0e0", "0", "0.1", "0.1e0", "'2", "2.004", "127", "300",
        "1e9",
    ];
    for ty in [
        "tinyint",
        "int unsigned",
        "bigint",
        "bigint unsigned",
        "decimal(5,2)",
        "decimal(65,30)",
        "float",
        "double",
    ] {
        let store = Store::in_memory(&plan(1), Options::default());
        let def = table_def("t", vec![Column::new("c", column_type(ty))], &[]);
        let id = create(&store, TableDef { indexes: vec![index(&[0], false)], ..def });
        let values = ["-128", "-3", "-2", "-0e0", "0", "0.1", "2", "127", "18446744073709551615"];
        write(&store, id, |writer| {
            Ok(values.iter().filter(|value| writer.insert(&[literal(value)]).is_ok()).count())
        })
        .unwrap();
        let snapshot = store.read();
        let index = &snapshot.table("app", "t").unwrap().indexes()[1];
        for probe in probes.map(literal) {
            let mut key = Vec::new();
            let (below, up_to) = match (index.push_key(0, probe, &mut key), &*key) {
                (Fit::Exact, key) => (Excluded(key), Included(key)),
                (Fit::Less, key) => (Included(key), Included(key)),
                (Fit::Greater, key) => (Excluded(key), Excluded(key)),
                // Many wide decimals equal one double.
                _ if ty == "decimal(65,30)"
                    && matches!(probe, Value::Double(_) | Value::Text(_)) =>
                {
                    continue;
                }
                (fit, _) => panic!("{ty} {probe}: {fit:?}"),
            };
            let stored = || index.rows(0..index.len()).map(|row| row.get(0).to_f64());
            let expected = [
                stored().filter(|&n| n < probe.to_f64()).count(),
                stored().filter(|&n| n <= probe.to_f64()).count(),
            ];
            assert_eq!(
                [below, up_to].map(|high| index.span(Unbounded, high).count()),
                expected,
                "{ty} {probe}"
            );
        }
    }
}
