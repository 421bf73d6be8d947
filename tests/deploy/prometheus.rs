//! The scrape config, the alerts and the dashboard, with a real Prometheus.

use std::fs::{self, File};
use std::process::Command;

use crate::support::{Background, Server, free_port, numapool, run, try_run, wait_for};
use crate::{adapted, dashboard, shipped};

#[test]
fn each_alert_fires_on_its_fault_alone() {
    run(Command::new("promtool")
        .args(["test", "rules"])
        .arg(shipped("prometheus/alerts.test.yml")));
}

#[test]
fn every_panel_has_data_and_every_alert_has_its_metrics() {
    let dir = Server::folder("");
    let server = Server::launch(numapool(dir.path()).args(["serve", "--demo"]), dir);
    let instance = format!("127.0.0.1:{}", server.metrics_port);
    let alerts = shipped("prometheus/alerts.yml");
    let swaps = [
        ("127.0.0.1:9307", instance.clone()),
        ("15s", "1s".into()),
        ("alerts.yml", alerts.display().to_string()),
    ];
    fs::write(server.path("prometheus.yml"), adapted("prometheus/prometheus.yml", &swaps)).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address",
        &address,
    ];
    let _prometheus =
        Background::start(Command::new("prometheus").current_dir(&server.dir).args(flags));
    let _load = Background::start(
        &mut server.sysbench("oltp_read_only", "--table-size=100000 --rate=200 --time=120 run"),
    );

    let panels = dashboard::panels(&instance);
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries: Vec<String> =
        targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect();
    let rules = fs::read_to_string(alerts).unwrap();
    let words = rules.split(|c: char| c != '_' && !c.is_ascii_alphanumeric());
    queries.extend(words.filter(|word| word.starts_with("numapool_")).map(str::to_owned));
    assert!(queries.len() > 40);

    for query in queries {
        wait_for(&query, || {
            let work = "UPDATE sbtest1 SET k = k + 1 WHERE id = 1; SELECT MAX(pad) FROM sbtest1; SELECT absent";
            server.try_sql(&format!("USE sbtest; {work}")).unwrap_err();
            let url = format!("http://{address}");
            let answer =
                try_run(Command::new("promtool").args(["query", "instant", &url, &query])).ok()?;
            answer.lines().any(|line| line.contains("=> ") && !line.contains("NaN")).then_some(())
        });
    }

    fs::write(server.path("page"), server.metrics()).unwrap();
    run(Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(File::open(server.path("page")).unwrap()));
}
