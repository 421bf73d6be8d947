//! `numapool bench`.

use std::fs;

use serde_json::Value;

use crate::support::{Server, numapool, run, try_run};

const BRIEF: [&str; 6] = ["bench", "--rows=30000", "--rounds=2", "--time=10ms", "--workers", "1,3"];

#[test]
fn it_compares_the_detected_plan_with_a_blind_one_at_each_size() {
    let dir = Server::folder("");
    let report: Value =
        serde_json::from_str(&run(numapool(dir.path()).args(BRIEF).arg("--json"))).unwrap();
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 2 * 2 * 5);
    for (config, workers) in
        [("detected", 1), ("numa-blind", 1), ("detected", 3), ("numa-blind", 3)]
    {
        let own = results.iter().filter(|row| row["config"] == config && row["workers"] == workers);
        assert_eq!(
            own.map(|row| &row["load"]).collect::<Vec<_>>(),
            ["points", "scans", "mix", "mix", "skewed"]
        );
    }
    for row in results {
        assert!(
            row["per_second"].as_f64() > Some(0.0)
                && row["p50_us"].as_f64() <= row["p99_us"].as_f64()
        );
    }
    assert_eq!(report["note"].is_string(), report["nodes"] == 1);
}

#[test]
fn it_names_the_given_files_and_refuses_a_bad_one_before_it_starts() {
    let dir = Server::folder("[placement]\npin = 'core'");
    let table = run(numapool(dir.path()).args(BRIEF).args(["--config", "numapool.toml"]));
    assert_eq!(table.matches("numapool.toml").count(), 2 * 5);

    fs::write(dir.path().join("bad.toml"), "[placement]\npinn = 'core'").unwrap();
    let error = try_run(numapool(dir.path()).args(["bench", "--config", "bad.toml"])).unwrap_err();
    assert!(error.contains("bad.toml") && error.contains("pinn"), "{error}");
}

#[test]
fn it_refuses_what_it_could_never_finish() {
    let dir = Server::folder("");
    let refusal =
        |args: &[&str]| try_run(numapool(dir.path()).arg("bench").args(args)).unwrap_err();
    assert!(refusal(&["--time=500000000000y"]).contains("lower --time"));
    // A table for each of a thousand files fits in no host.
    let huge = [&["--rows=2000000000"][..], &["--config=numapool.toml"; 1000]].concat();
    assert!(refusal(&huge).contains("lower --rows"));
}
