//! Where threads run.

use std::collections::BTreeMap;
use std::fs;

use mysql::prelude::Queryable;
use numapool::topology::{CpuSet, pin};
use numapool::{NodeId, Pool};

use crate::kernel::{self, Cgroup, cpus, masks};
use crate::support::{Server, numapool, run, wait_for};

const BY_CORE: &str = "[placement]\npin = 'core'";

/// The masks that `numapool topology` gives the server's workers.
fn planned(server: &Server) -> BTreeMap<(u32, usize), CpuSet> {
    let plan = run(numapool(server.dir.path()).args(["topology", "--json"]));
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    let mut masks = BTreeMap::new();
    for node in plan["nodes"].as_array().unwrap() {
        for (index, worker) in node["workers"].as_array().unwrap().iter().enumerate() {
            let mask = cpus(worker["cpus"].to_string().trim_matches(['[', ']']));
            masks.insert((node["id"].as_u64().unwrap() as u32, index), mask);
        }
    }
    masks
}

#[test]
#[ignore = "runs in the guest"]
fn any_worker_has_its_planned_mask_and_no_other_thread_is_pinned() {
    let (nodes, online) = (kernel::nodes(), cpus(&kernel::read("/sys/devices/system/cpu/online")));
    for config in ["", BY_CORE] {
        let server = Server::with_config(config);
        // Building an index starts a thread from a worker.
        let table = "CREATE DATABASE app; CREATE TABLE app.t (k INT); INSERT INTO app.t VALUES (1)";
        let mut connection = server.connect();
        table
            .split(';')
            .chain(["CREATE INDEX k ON app.t (k)"])
            .for_each(|sql| connection.query_drop(sql).unwrap());

        let workers = kernel::workers(&server);
        assert_eq!(workers, planned(&server));
        for (node, own) in &nodes {
            let masks = || workers.iter().filter(|(name, _)| name.0 == *node).map(|(_, mask)| mask);
            assert_eq!(
                (masks().count(), &masks().flat_map(CpuSet::iter).collect::<CpuSet>()),
                (own.len(), own)
            );
            assert!(
                masks().all(|mask| mask.len() == if config.is_empty() { own.len() } else { 1 })
            );
        }
        // A thread that has only just been started still has its parent's pin.
        wait_for("every other thread to have all CPUs", || {
            let mut others = kernel::threads(&server);
            others.retain(|(name, _)| kernel::worker_name(name).is_none());
            (others.len() >= 3 && others.iter().all(|(_, mask)| *mask == online)).then_some(())
        });
    }
}

#[test]
#[ignore = "runs in the guest"]
fn any_task_runs_on_its_node_and_its_blocking_work_anywhere() {
    let (pool, all) = (Pool::builder().build().unwrap(), pin::mask_of(pin::current_tid()).unwrap());
    for (node, own) in kernel::nodes() {
        let task = pool.task().strict(NodeId(node)).spawn(async {
            (
                pin::current_cpu().unwrap(),
                numapool::spawn_blocking(|| pin::mask_of(pin::current_tid())).await,
            )
        });
        let (cpu, blocking_mask) = pool.block_on(task).unwrap();
        assert!(own.contains(cpu));
        assert_eq!(blocking_mask.unwrap().unwrap(), all);
    }
}

#[test]
#[ignore = "runs in the guest"]
fn dual_files_name_kernel_ids_and_whole_cores_fill_first() {
    let named = Server::under(&["taskset", "-c", "1-7"], "[placement]\ncpus = '2'");
    assert_eq!(masks(&named), "1:2");
    let half = Server::with_config(&format!("{BY_CORE}\nworkers_per_node = 2"));
    assert_eq!(masks(&half), "0:0 0:1 1:2 1:3");
}

/// Queries alone must bring the pins back, with no scrape to prompt a check.
fn wait_for_masks(server: &Server, expected: &str) {
    let mut connection = server.connect();
    wait_for("the pins to come back", || {
        connection.query_drop("SELECT 1").unwrap();
        (masks(server) == expected).then_some(())
    });
    assert_eq!(server.metric("numapool_unpinned_workers", &[]), 0.0);
}

#[test]
#[ignore = "runs in the guest"]
fn dual_pins_lost_to_a_cpuset_change_are_counted_and_restored() {
    let group = Cgroup::new();
    let server = group.serve("");
    let before = masks(&server);
    assert_eq!(server.metric("numapool_lost_pins_total", &[]), 0.0);

    group.set("cpuset.cpus", "0-1,4-5");
    server.wait_for_metric("numapool_unpinned_workers", 4.0);
    assert!(server.metric("numapool_lost_pins_total", &["node=\"1\""]) >= 4.0);
    server.connect().query_drop("SELECT 1").unwrap();

    group.set("cpuset.cpus", "0-7");
    wait_for_masks(&server, &before);
}

#[test]
#[ignore = "runs in the guest"]
fn dual_pin_lost_to_an_offline_cpu_is_counted_and_restored() {
    kernel::require_guest();
    let server = Server::with_config(BY_CORE);
    let before = masks(&server);
    let set_online = |online| fs::write("/sys/devices/system/cpu/cpu7/online", online).unwrap();
    set_online("0");
    server.wait_for_metric("numapool_unpinned_workers", 1.0);
    let lost = server.metric("numapool_lost_pins_total", &["node=\"1\""]);
    server.connect().query_drop("SELECT 1").unwrap();
    set_online("1");
    assert!(lost >= 1.0);
    wait_for_masks(&server, &before);
}
