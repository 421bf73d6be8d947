//! The dashboard's layout, and what its first panel tells an operator.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::adapted;
use crate::support::run;

/// The panels, with the variables filled in as Grafana would for node 0 of `instance`.
pub fn panels(instance: &str) -> Vec<Value> {
    let variables =
        [("$instance", instance.into()), ("$node", "0".into()), ("$__rate_interval", "1m".into())];
    let dashboard: Value =
        serde_json::from_str(&adapted("grafana/numapool.json", &variables)).unwrap();
    dashboard["panels"].as_array().unwrap().clone()
}

#[test]
fn panels_have_their_own_ids_and_their_own_places_on_the_grid() {
    let (mut ids, mut cells) = (BTreeSet::new(), BTreeSet::new());
    for panel in panels("a") {
        let title = &panel["title"];
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
        assert!(ids.insert(panel["id"].as_u64().unwrap()) && x + w <= 24, "{title}");
        assert!((x..x + w).all(|x| (y..y + h).all(|y| cells.insert((x, y)))), "{title}");
    }
}

#[test]
fn each_fault_marks_its_own_sign_on_its_own_node() {
    // Each series of a node: its values when all is well, and with the fault that `sign` marks.
    let series = [
        ("full", "busy_seconds", r#",level="0""#, "0+20x9", "0+55x9"),
        ("scans", "busy_seconds", r#",level="2""#, "0+5x9", "0+32x9"),
        ("hot", "imbalance_seconds", "", "0+1x9", "0+12x9"),
        ("refusing", "refusals_total", r#",reason="queue_full""#, "7x9", "0+1x9"),
        ("stalled", "stalls_total", "", "7x9", "0+1x9"),
        ("unpinned", "lost_pins_total", "", "7x9", "0+1x9"),
        ("unpinned", "unpinned_workers", "", "0x9", "1x9"),
        ("spilled", "table_resident_bytes", "", "98x9", "60x9"),
        ("no sign", "table_bytes", "", "100x9", "100x9"),
        ("no sign", "workers", "", "4x9", "4x9"),
    ];
    let signs = panels("a").swap_remove(0);
    let case = |faulty: usize| {
        let input = [0, 1].into_iter().flat_map(|node| {
            series.iter().enumerate().map(move |(index, (_, name, labels, well, ill))| {
                json!({
                    "series": format!(r#"numapool_{name}{{instance="a",node="{node}"{labels}}}"#),
                    "values": if node == 1 && index == faulty { ill } else { well },
                })
            })
        });
        let checks = signs["targets"].as_array().unwrap().iter().map(|target| {
            let marked = target["legendFormat"].as_str().unwrap().ends_with(series[faulty].0);
            let samples = json!([
                {"labels": r#"{node="0"}"#, "value": 0},
                {"labels": r#"{node="1"}"#, "value": u8::from(marked)},
            ]);
            json!({"expr": target["expr"], "eval_time": "2m", "exp_samples": samples})
        });
        json!({
            "interval": "15s",
            "input_series": input.collect::<Value>(),
            "promql_expr_test": checks.collect::<Value>(),
        })
    };
    assert_eq!(signs["targets"].as_array().unwrap().len(), 7);
    let file = tempfile::NamedTempFile::new().unwrap();
    let cases: Value = (0..series.len()).map(case).collect();
    fs::write(&file, json!({"tests": cases}).to_string()).unwrap();
    run(Command::new("promtool").args(["test", "rules"]).arg(file.path()));
}
