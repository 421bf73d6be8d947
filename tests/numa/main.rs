//! Pinning and placement on a real kernel with several nodes. Run them with `make test-numa`.
//!
//! The tests in this file boot an emulated machine and run this same program inside it, on the
//! tests of the other modules. Emulation shows where things are, never how fast they are.

#[path = "../store/common.rs"]
#[allow(dead_code, reason = "the store's own tests use the rest")]
mod common;
#[path = "../support/mod.rs"]
mod support;

mod disk;
mod kernel;
mod limits;
mod memory;
mod pages;
mod pins;

use std::process::Command;

/// Boots `layout` with further `options`, and runs the `count` tests whose names start with one of `tests`.
fn in_guest(layout: &str, options: &[&str], tests: &[&str], count: usize) {
    let mut guest = Command::new("tests/numa/numa-guest");
    guest.args(["--layout", layout, "--timeout", "600", "--append", kernel::MARK]).args(options);
    // A kernel with 1,100 possible CPUs boots slowly on a busy host.
    guest.env("NUMA_GUEST_BOOT_LIMIT", "120");
    let program = std::env::current_exe().unwrap();
    for needed in [
        program.to_str().unwrap(),
        env!("CARGO_BIN_EXE_numapool"),
        "numactl",
        "strace",
        "sysbench",
        "/usr/share/sysbench",
        "/usr/lib/x86_64-linux-gnu/libmariadb3/plugin",
    ] {
        guest.args(["--add", needed]);
    }
    let output = support::run(
        guest
            .arg("--")
            .arg(program)
            .args(["--ignored", "--test-threads=1", "--nocapture"])
            .args(tests),
    );
    println!("{output}");
    assert!(output.contains(&format!(" {count} passed")), "expected {count} tests");
}

const ANY_LAYOUT: [&str; 2] = ["pins::any_", "pages::any_"];

#[test]
#[ignore = "make test-numa"]
fn boot_dual() {
    in_guest("dual", &[], &["pins::", "pages::", "limits::dual_", "disk::"], 17);
}

#[test]
#[ignore = "make test-numa"]
fn boot_snc() {
    in_guest("snc", &[], &ANY_LAYOUT, 4);
}

#[test]
#[ignore = "make test-numa"]
fn boot_odd() {
    in_guest("odd", &[], &ANY_LAYOUT, 4);
}

#[test]
#[ignore = "make test-numa"]
fn boot_dual_with_isolated_and_1100_possible_cpus() {
    in_guest("dual", &["--append", "isolcpus=3,7 possible_cpus=1100"], &["limits::booted_"], 2);
}

#[test]
#[ignore = "make test-memory"]
fn under_a_memory_limit() {
    in_guest("dual", &["--disk", "4G", "--timeout", "1500"], &["memory::"], 1);
}

#[test]
#[ignore = "make test-numa LAYOUT=seed"]
fn boot_seed() {
    in_guest("seed", &[], &ANY_LAYOUT, 4);
}
