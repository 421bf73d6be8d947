//! The `numapool topology` command.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::try_run;
use crate::{EPYC, XEON, lstopo};

fn numapool(dir: &TempDir, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_numapool"));
    command
        .current_dir(dir)
        .env_remove("NUMAPOOL_CONFIG")
        .arg("topology")
        .args(args.split_whitespace());
    command
}

fn nodes(command: &mut Command) -> Value {
    serde_json::from_str::<Value>(&try_run(command).unwrap()).unwrap()["nodes"].take()
}

#[test]
fn the_drawing_shows_cores_workers_distances_and_why_cpus_are_unused() {
    let dir = TempDir::new().unwrap();
    lstopo(&dir, "pack:2 [numa(memory=1GiB)] l3:1 core:3 pu:2");
    fs::write(dir.path().join("t.toml"), "[placement]\nreserved_cpus = '0-1'\nsmt = false")
        .unwrap();
    let drawing = try_run(&mut numapool(&dir, "--from machine.xml --config t.toml")).unwrap();
    for line in [
        "2 sockets, 2 nodes, 6 cores, 12 CPUs: 5 workers",
        "┌ socket 0\n│ node 0: CPUs 0-5, 1.0 GiB\n│   L3 ○○ ●○ ●○\n│   2 workers on CPUs 2,4\n",
        "  from 1     20  10",
        "  0-1: listed under `reserved_cpus`",
        "  3,5,7,9,11: further threads of their cores, and `smt` is off",
    ] {
        assert!(drawing.contains(line), "{line}\n{drawing}");
    }
}

#[test]
fn hwloc_and_the_xml_reader_see_the_same_machine() {
    let dir = TempDir::new().unwrap();
    let xml = lstopo(&dir, EPYC);
    let drawing = |command: &mut Command| {
        let drawing = try_run(command).unwrap();
        let caches =
            drawing.lines().filter(|line| line.contains("L3")).map(|line| line.chars().count());
        (drawing.split(':').next().unwrap().to_owned(), caches.collect::<Vec<_>>())
    };
    assert_eq!(
        drawing(numapool(&dir, "").env("HWLOC_XMLFILE", xml)),
        drawing(&mut numapool(&dir, "--from machine.xml"))
    );
}

#[test]
fn the_plan_keeps_to_the_processs_mask() {
    let dir = TempDir::new().unwrap();
    let cpu =
        nodes(&mut numapool(&dir, "--json"))[0]["cpus"].as_array().unwrap().last().unwrap().clone();
    let program = env!("CARGO_BIN_EXE_numapool");
    let confined = nodes(Command::new("taskset").env_remove("NUMAPOOL_CONFIG").args([
        "-c",
        &cpu.to_string(),
        program,
        "topology",
        "--json",
    ]));
    assert_eq!(confined[0]["cpus"], json!([cpu]));
    assert_eq!(confined[0]["workers"][0]["cpus"], json!([cpu]));
    assert_eq!(confined[0]["workers"].as_array().unwrap().len(), 1);
}

#[test]
fn the_starting_file_gives_the_default_plan() {
    let dir = TempDir::new().unwrap();
    lstopo(&dir, XEON);
    let file = try_run(&mut numapool(&dir, "--from machine.xml --init")).unwrap();
    assert!(file.contains("# reserved_cpus = \"0,18,36,54\""), "{file}");
    fs::write(dir.path().join("t.toml"), file).unwrap();
    assert_eq!(
        nodes(&mut numapool(&dir, "--from machine.xml --json --config t.toml")),
        nodes(&mut numapool(&dir, "--from machine.xml --json"))
    );
}

#[test]
fn a_bad_file_fails_the_command_and_is_named() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("bad.toml"), "[placement]\ncpus = '60000'").unwrap();
    fs::write(dir.path().join("open.toml"), "[server]\nlisten = '0.0.0.0:3307'").unwrap();
    fs::write(dir.path().join("cut.xml"), "<topology version='2.0'>\n<object").unwrap();
    fs::write(dir.path().join("other.xml"), "<html/>").unwrap();
    for (args, says) in [
        ("--config bad.toml", "bad.toml:2: CPU 60000 is absent"),
        ("--config open.toml", "requires TLS"),
        ("--config none.toml", "none.toml: cannot read the file"),
        ("--from none.xml", "none.xml: cannot read the file"),
        ("--from cut.xml", "not valid XML"),
        ("--from other.xml", "other.xml:1: cannot read a machine from `html`; write the file"),
    ] {
        let error = try_run(&mut numapool(&dir, args)).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
