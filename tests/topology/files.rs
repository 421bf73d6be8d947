//! What a topology file can say, and how a bad one is refused.

use std::time::Duration;

use numapool::topology::*;

use crate::{plan, shape};

fn xeon() -> Topology {
    Topology::synthetic(2, 18, 2)
}

#[test]
fn every_scheduler_and_table_setting_is_read() {
    let file = r#"
        steal = { mode = "never", wait = "1ms", depth = 9, memory_bound_factor = 3 }
        spin = { max = 0, workers = 1 }
        levels = { sink_after = ["1 ms", "2s"], shares = [3, 2, 1] }
        admission = { max_queued_per_worker = 7 }
        stall = { after = "1s" }
        tables = { replicate_below = "1 KiB", spread = ["a.small"], replicate = ["a.big"] }
        server = { listen = "left to the server" }
    "#;
    let plan = plan(&xeon(), file).unwrap();
    let (ms, s) = (Duration::from_millis, Duration::from_secs);
    let expected = Tuning {
        steal: Steal { mode: StealMode::Never, wait: ms(1), depth: 9, memory_bound_factor: 3 },
        spin: Spin { max: Duration::ZERO, workers: 1 },
        levels: Levels { sink_after: [ms(1), s(2)], shares: [3, 2, 1] },
        admission: Admission { max_queued_per_worker: 7 },
        stall_after: s(1),
    };
    assert_eq!(plan.tuning, expected);
    assert_eq!(plan.tables.policy("a", "other", 1023), TablePolicy::Replicate);
    assert_eq!(plan.tables.policy("a", "other", 1024), TablePolicy::Spread);
    assert_eq!(plan.tables.policy("a", "small", 0), TablePolicy::Spread);
    assert_eq!(plan.tables.policy("a", "big", u64::MAX), TablePolicy::Replicate);
}

#[test]
fn files_work_as_people_save_and_type_them() {
    for file in [
        "[placement]\ncpus = \"0-3,20\"\n",
        "\u{feff}[placement]\r\ncpus = \"0-3,20\"\r\n",
        "[placement]\ncpus = \" 0 - 3 , 20, \"",
        "[placement]\ncpus = \"20 0-2 3\"",
        "[placement]\ncpus = [0, \"1-3\", 20]",
    ] {
        assert_eq!(shape(&plan(&xeon(), file).unwrap()), ["0: 0-3 x4", "1: 20 x1"], "{file:?}");
    }
}

#[test]
fn cpulists_take_the_kernels_stride_form() {
    assert_eq!("0-11:2/4".parse::<CpuSet>().unwrap().to_string(), "0-1,4-5,8-9");
    for bad in ["3-1", "a", "1-", "-1", "0-4000000000", "0-7:0/2", "0-7:3/2", "1.5"] {
        assert!(bad.parse::<CpuSet>().is_err(), "{bad}");
    }
}

#[test]
fn an_error_names_the_line_the_cause_and_the_fix() {
    for (file, line, says) in [
        ("[placement]\nsmt = true\nworker = 2", 3, "unknown key `worker`, expected one of `nodes`"),
        ("\n[stealing]", 2, "unknown key `stealing`"),
        ("[placement\n", 1, "expected `]`"),
        ("[placement]\npin = 'socket'", 2, "expected one of `node`, `core`, `none`"),
        (
            "[placement]\ncpus = '70-73'",
            2,
            "CPUs 72-73 are absent, offline or outside the cpuset; choose from 0-71",
        ),
        ("[placement]\nreserved_cpus = 99", 2, "CPU 99 is absent"),
        ("[placement]\ncpus = '7-3'", 2, "`7-3` is not an id or a rising range"),
        ("[placement]\nnodes = '0-2'", 2, "node 2 is absent or has no CPUs; choose from 0-1"),
        (
            "[placement]\nnodes = 0\ncpus = '17-18'",
            3,
            "CPU 18 is on a node that `nodes` leaves out",
        ),
        (
            "[placement]\nreserved_cpus = '0'\ncpus = '0-3'",
            3,
            "CPU 0 is also under `reserved_cpus`",
        ),
        ("[placement]\nreserved_cpus = '0-71'", 2, "no CPU is left for workers"),
        ("[placement]\nworkers_per_node = 0", 2, "write a number from 1"),
        ("[placement]\npin = 'none'\nsplit_l3 = true", 3, "needs pinned workers"),
        (
            "[[node]]\nid = 0\ncpus = '17-18'",
            3,
            "CPU 18 is not on node 0, whose CPUs are 0-17,36-53",
        ),
        ("[[node]]\nid = 0\n[[node]]\nid = 0", 4, "two [[node]] sections"),
        ("[placement]\nnodes = 0\n[[node]]\nid = 1", 4, "no CPU of node 1 is left"),
        ("[placement]\ncpus = '1'\n[[node]]\nid = 0\ncpus = '2'", 5, "CPU 2 is not in `cpus`"),
        ("[steal]\nwait = 200", 2, "with its unit"),
        ("[levels]\nsink_after = ['2s', '1s']", 2, "two rising durations"),
        ("[levels]\nshares = [4, 3, 2, 1]", 2, "three numbers"),
        ("[stall]\nafter = '0s'", 2, "above zero"),
        ("[tables]\nreplicate_below = 'big'", 2, "not a size"),
        ("[tables]\nspread = ['t']", 2, "write \"database.t\""),
        ("[tables]\nspread = ['a.t']\nreplicate = ['a.t']", 3, "remove it from one"),
    ] {
        let error = plan(&xeon(), file).expect_err(file);
        assert_eq!(error.line(), Some(line), "{error}");
        assert!(error.to_string().contains(says), "{error}");
    }
}
