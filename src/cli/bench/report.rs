//! Sums up the samples, as a table or as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::contender::Contender;
use super::load::{Load, Query, Sample, histogram};

const ONE_NODE: &str = "This host has one NUMA node, so there is no NUMA effect to measure. Plans differ here only by their other settings, and by noise.";

/// One query of one load under one plan.
#[derive(Serialize)]
pub(super) struct Row {
    load: &'static str,
    query: &'static str,
    config: String,
    workers: usize,
    /// The median of the samples, and their least and greatest.
    per_second: f64,
    per_second_range: [f64; 2],
    p50_us: f64,
    p99_us: f64,
    /// Unknown for a scan whose plan leaves the placing of pages to the kernel.
    local_share: Option<f64>,
}

impl Row {
    pub fn summarise<'a>(
        contender: &Contender,
        load: Load,
        query: Query,
        samples: impl Iterator<Item = &'a Sample>,
    ) -> Self {
        let (mut rates, mut latencies, mut local) = (Vec::new(), histogram(), (0, 0));
        for sample in samples {
            rates.push(sample.per_second);
            latencies += &sample.latencies;
            local = (local.0 + sample.local.0, local.1 + sample.local.1);
        }
        rates.sort_by(f64::total_cmp);
        let plan = contender.pool.plan();
        let is_known = local.1 > 0
            && (query == Query::Point || plan.nodes.iter().all(|node| node.memory.is_some()));
        Self {
            load: load.name(),
            query: query.name(),
            config: contender.name.clone(),
            workers: plan.workers(),
            per_second: rates[rates.len() / 2],
            per_second_range: [rates[0], rates[rates.len() - 1]],
            p50_us: latencies.value_at_quantile(0.5) as f64 / 1e3,
            p99_us: latencies.value_at_quantile(0.99) as f64 / 1e3,
            local_share: is_known.then(|| local.0 as f64 / local.1 as f64),
        }
    }
}

pub(super) fn write_json(
    out: &mut dyn Write,
    nodes: usize,
    rows: u32,
    results: &[Row],
) -> io::Result<()> {
    let note = (nodes == 1).then_some(ONE_NODE);
    writeln!(
        out,
        "{}",
        serde_json::json!({"nodes": nodes, "rows": rows, "note": note, "results": results})
    )
}

pub(super) fn write_table(
    out: &mut dyn Write,
    nodes: usize,
    rows: u32,
    results: &[Row],
) -> io::Result<()> {
    let width =
        results.iter().map(|row| row.config.chars().count()).fold("Config".len(), usize::max);
    let mut line = |[load, query, config, workers, rate, spread, p50, p99, local]: [&str; 9]| {
        writeln!(
            out,
            "{load:<7} {query:<13} {config:<width$} {workers:>8} {rate:>12} {spread:>7} {p50:>10} {p99:>10} {local:>7}"
        )
    };
    line([
        "Load",
        "Query",
        "Config",
        "Workers",
        "Queries/s",
        "Spread",
        "p50 us",
        "p99 us",
        "Local",
    ])?;
    for row in results {
        let [least, most] = row.per_second_range;
        line([
            row.load,
            row.query,
            &row.config,
            &row.workers.to_string(),
            &format!("{:.0}", row.per_second),
            &format!("{:.0}%", 100.0 * (most - least) / row.per_second),
            &format!("{:.1}", row.p50_us),
            &format!("{:.1}", row.p99_us),
            &row.local_share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share)),
        ])?;
    }
    writeln!(
        out,
        "\n{rows} rows in memory, and no network. Spread is the range of the samples over their median."
    )?;
    writeln!(
        out,
        "Local is the share of point selects on their client's node, or of rows scanned on their own.\n\
         A dash means that the plan does not place the rows, or that the table is too small to split."
    )?;
    if nodes == 1 { writeln!(out, "\n{ONE_NODE}") } else { Ok(()) }
}
