//! The files in `deploy/`, with the real programs that read them. Run by `make test-deploy`.

mod dashboard;
mod haproxy;
mod prometheus;
#[path = "../support/mod.rs"]
mod support;
mod systemd;

use std::path::{Path, PathBuf};

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

/// A shipped file, with each example value swapped for the test's own.
fn adapted(name: &str, swaps: &[(&str, String)]) -> String {
    swaps.iter().fold(std::fs::read_to_string(shipped(name)).unwrap(), |text, (example, own)| {
        assert!(text.contains(example), "{name} has no {example}");
        text.replace(example, own)
    })
}
