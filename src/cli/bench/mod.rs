//! `numapool bench`: compares topology files on this host, with the real pool and read core.

mod contender;
mod load;
mod report;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use self::contender::Contender;
use self::load::Load;
use self::report::Row;
use crate::server::{Config, Overrides, memory_available};
use crate::topology::{Plan, Topology, TopologyFile};

const NUMA_BLIND: &str = include_str!("../../../topology/numa-blind.toml");
/// A table must be far larger than the caches for its placement to matter.
const ROWS_PER_CPU: u32 = 250_000;
const DEFAULT_ROWS: (u32, u32) = (1_000_000, 10_000_000);
const BYTES_PER_ROW: u64 = 150;
const LONGEST_SAMPLE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(super) struct Args {
    /// A topology file to measure; repeat it to compare [default: the detected plan and a NUMA-blind one]
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Measure each file with each of these numbers of workers in all
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    workers: Vec<u16>,
    /// Rows in the table, about 150 bytes each for each file [default: 1 to 10 million, by the CPUs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    rows: Option<u32>,
    /// Samples of each load, after one to warm up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of a sample
    #[arg(long, default_value = "500ms", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (machine, files) = (Topology::discover()?, files(args)?);
    let detected = Plan::new(&machine, &TopologyFile::default())?;
    let by_cpus = (detected.workers() as u32).saturating_mul(ROWS_PER_CPU);
    let rows = args.rows.unwrap_or(by_cpus.clamp(DEFAULT_ROWS.0, DEFAULT_ROWS.1));

    // Everything is checked before anything slow begins.
    ensure!(args.time <= LONGEST_SAMPLE, "a sample lasts an hour at most; lower --time");
    let needed = ByteSize(u64::from(rows) * BYTES_PER_ROW * files.len() as u64);
    let available = ByteSize(memory_available());
    ensure!(
        needed < available,
        "the tables need {needed} of memory, and there is {available}; lower --rows"
    );
    let sized = |file: &TopologyFile, workers: Option<&u16>| match workers {
        Some(&workers) => file.clone().with_workers(workers.into()),
        None => file.clone(),
    };
    let plans_at = |step| {
        let plan = |(name, file): &(String, _)| {
            Ok((name.clone(), Plan::new(&machine, &sized(file, args.workers.get(step)))?))
        };
        files.iter().map(plan).collect::<anyhow::Result<Vec<_>>>()
    };
    let sweep = (0..args.workers.len().max(1)).map(plans_at).collect::<anyhow::Result<Vec<_>>>()?;

    let steps = sweep.len() * files.len() * (1 + Load::ALL.len() * (usize::from(args.rounds) + 1));
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}")?;
    let progress = ProgressBar::new(steps as u64).with_style(style);
    let mut results = Vec::new();
    for plans in sweep {
        results.extend(compare(plans, rows, args, &progress)?);
    }
    progress.finish_and_clear();

    let write = if args.json { report::write_json } else { report::write_table };
    Ok(write(&mut io::stdout().lock(), detected.nodes.len(), rows, &results)?)
}

fn files(args: &Args) -> anyhow::Result<Vec<(String, TopologyFile)>> {
    if args.config.is_empty() {
        return Ok(vec![
            ("detected".into(), TopologyFile::default()),
            ("numa-blind".into(), NUMA_BLIND.parse()?),
        ]);
    }
    let load = |path: &PathBuf| {
        Ok((path.display().to_string(), Config::load(Some(path), &Overrides::default())?.topology))
    };
    args.config.iter().map(load).collect()
}

/// The contenders take turns, and begin in turn, so that drift falls on all alike.
fn compare(
    plans: Vec<(String, Plan)>,
    rows: u32,
    args: &Args,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<Row>> {
    let mut contenders = Vec::new();
    for (name, plan) in plans {
        progress.set_message(format!("{name}: building the table"));
        contenders.push(Contender::new(name, plan, rows)?);
        progress.inc(1);
    }
    let mut results = Vec::new();
    for load in Load::ALL {
        let mut samples: Vec<Vec<_>> = contenders.iter().map(|_| Vec::new()).collect();
        for round in 0..=usize::from(args.rounds) {
            for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
                progress.set_message(format!("{}: {}", contenders[index].name, load.name()));
                let sample = load.sample(&contenders[index], args.time)?;
                samples[index].extend((round > 0).then_some(sample));
                progress.inc(1);
            }
        }
        for (part, query) in load.queries().iter().enumerate() {
            let summary = |(contender, samples): (&Contender, &Vec<Vec<_>>)| {
                Row::summarise(contender, load, *query, samples.iter().map(|parts| &parts[part]))
            };
            results.extend(contenders.iter().zip(&samples).map(summary));
        }
    }
    Ok(results)
}
