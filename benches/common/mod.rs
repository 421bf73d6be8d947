//! What the benchmarks share: choosing workloads, medians, and saving results for the charts.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// Whether the command line names a part of `workload`, or names nothing.
pub fn is_chosen(workload: &str) -> bool {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    words.is_empty() || words.iter().any(|word| workload.contains(word))
}

/// The value below which the `share` of `samples` lies.
pub fn quantile(samples: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    quantile(samples, 0.5)
}

/// Prints rows as a Markdown table, and saves them as `target/bench/<name>.tsv`.
pub struct Table {
    name: &'static str,
    saved: String,
}

impl Table {
    pub fn new(name: &'static str, heads: &[&str]) -> Self {
        println!("\n| {} |\n|{}", heads.join(" | "), "---|".repeat(heads.len()));
        Self { name, saved: heads.join("\t") + "\n" }
    }

    pub fn row(&mut self, cells: &[String]) {
        println!("| {} |", cells.join(" | "));
        writeln!(self.saved, "{}", cells.join("\t")).unwrap();
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("bench");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(self.name).with_extension("tsv"), &self.saved).unwrap();
    }
}
