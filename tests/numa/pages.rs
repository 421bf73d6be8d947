//! Where memory is, by `move_pages`.

use mysql::prelude::Queryable;
use numapool::store::*;
use numapool::topology::memory::page_nodes;
use numapool::topology::{NodeBuffer, Plan, TopologyFile};
use numapool::{NodeId, Pool, Topology};

use crate::common::*;
use crate::kernel;
use crate::support::{Server, rows, run};

fn host_plan() -> Plan {
    Plan::new(&Topology::discover().unwrap(), &TopologyFile::default()).unwrap()
}

/// Checks each segment of each index, and that the large table has some on every node.
fn check_segments(store: &Store, when: &str) {
    let snapshot = store.read();
    for index in snapshot.tables("app").flat_map(Table::indexes) {
        for segment in index.segments(0..index.len()) {
            let (mut home, mut all) = (0, 0);
            index.visit_blocks(segment.span.clone(), |node, block| {
                assert!(segment.node.is_none_or(|own| own == node));
                let pages = page_nodes(block).unwrap();
                home += pages.iter().filter(|&&page| page == Some(node)).count();
                all += pages.len();
            });
            assert!(
                all > 0 && home * 100 >= all * 99,
                "{when}: {home} of {all} pages of {segment:?}"
            );
        }
    }
    let large = snapshot.table("app", "large").unwrap().primary();
    for &node in kernel::nodes().keys() {
        assert!(large.segments(0..large.len()).any(|segment| segment.node == Some(NodeId(node))));
    }
    for bytes in store.placement() {
        assert!(
            bytes.resident.unwrap().abs_diff(bytes.intended) <= bytes.intended / 100,
            "{when}: {bytes:?}"
        );
    }
}

#[test]
#[ignore = "runs in the guest"]
fn any_segment_is_on_its_node_after_a_load_updates_and_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(directory.path(), &host_plan(), Options::default()).unwrap();
    let store = open();
    let tables =
        [("small", 500), ("large", 40_000)].map(|(name, rows)| (create(&store, items(name)), rows));
    tables.iter().for_each(|&(id, rows)| fill(&store, id, rows).unwrap());
    check_segments(&store, "after the load");

    let longer = "y".repeat(200);
    let update = |writer: &mut TableWriter, id| {
        let row = [Value::Int(id), Value::Int(-id), text(&longer)];
        writer.update(&row, &row).map(drop)
    };
    for (id, rows) in tables {
        write(&store, id, |writer| (1..=rows).step_by(13).try_for_each(|id| update(writer, id)))
            .unwrap();
    }
    check_segments(&store, "after updates");
    drop(store);
    check_segments(&open(), "after a restart");
}

#[test]
#[ignore = "runs in the guest"]
fn any_node_has_its_own_queues_and_reads_its_own_copy_of_a_small_table() {
    let pool = Pool::builder().build().unwrap();
    let store = Store::in_memory(&pool.plan(), Options::default());
    let id = create(&store, items("small"));
    fill(&store, id, 100).unwrap();
    let nodes = pool.stats().nodes;
    assert!(nodes.iter().map(|node| node.id.0).eq(kernel::nodes().into_keys()));
    for node in nodes {
        let local = node.queue_memory.iter().all(|&found| found == Some(node.id));
        assert!(local && node.queue_memory.len() > node.workers as usize, "{node:?}");
        let store = store.clone();
        let read = pool.task().strict(node.id).spawn(async move {
            let snapshot = store.read();
            let row = snapshot.table_by_id(id).unwrap().primary().rows(50..51).next().unwrap();
            page_nodes(row.get(2).bytes().unwrap()).unwrap()[0]
        });
        assert_eq!(pool.block_on(read).unwrap(), Some(node.id));
    }
}

#[test]
#[ignore = "runs in the guest"]
fn dual_full_node_spills_to_the_other() {
    kernel::require_guest();
    // The kernel starts to spill before it has used its reserves, so press on with both page sizes.
    let (mut filler, mut spilled) = (Vec::new(), 0);
    while spilled < 64 {
        let mut buffer = NodeBuffer::new((1 + filler.len() % 2) << 20, Some(NodeId(0))).unwrap();
        buffer.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
        spilled += usize::from(!page_nodes(&buffer).unwrap().contains(&Some(NodeId(0))));
        filler.push(buffer);
    }
    let store = Store::in_memory(&host_plan(), Options::default());
    fill(&store, create(&store, items("large")), 400_000).unwrap();
    assert_eq!(
        store.read().table("app", "large").unwrap().primary().rows(0..u64::MAX).count(),
        400_000
    );
    let placement = store.placement();
    assert!(placement[1].resident.unwrap() > placement[1].intended * 5 / 4, "{placement:?}");
}

#[test]
#[ignore = "runs in the guest"]
fn dual_server_runs_sysbench_on_both_nodes_and_scans_where_the_data_is() {
    let server = Server::with_config("[steal]\nmode = 'never'");
    server.connect().query_drop("CREATE DATABASE sbtest").unwrap();
    run(&mut server.sysbench("oltp_read_only", "--table-size=30000 prepare"));
    // sysbench's threads race for its events, so these clients see to it that each node has work.
    let mut clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
    for client in &mut clients {
        (0..50).for_each(|_| drop(rows(client, "SELECT c FROM sbtest.sbtest1 WHERE id = 1")));
    }
    drop(clients);
    for workload in ["oltp_point_select", "oltp_read_only"] {
        run(&mut server
            .sysbench(workload, "--table-size=30000 --threads=8 --time=0 --events=200 run"));
    }
    assert_eq!(
        rows(&mut server.connect(), "SELECT COUNT(*) FROM sbtest.sbtest1 WHERE pad <> ''"),
        ["30000"]
    );

    let metric = |name, label| server.metric(name, &[label]);
    for node in ["node=\"0\"", "node=\"1\""] {
        let intended = metric("numapool_table_bytes", node);
        assert!(
            intended > 2e6
                && (metric("numapool_table_resident_bytes", node) / intended - 1.0).abs() < 0.01
        );
        assert!(metric("numapool_polls_total", node) > 100.0);
    }
    let [local, remote] =
        ["\"local\"", "\"remote\""].map(|place| metric("numapool_scan_rows_total", place));
    assert!(local > 15_000.0 && remote == 0.0, "{local} rows scanned locally, {remote} remotely");
}
