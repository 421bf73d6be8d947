//! Which node each segment is dealt to. `tests/numa` checks that the kernel puts it there.

use numapool::store::*;
use numapool::topology::{NodeId, Plan, Topology, TopologyFile};

use crate::common::*;

fn segment_nodes(store: &Store, id: TableId, index: usize) -> Vec<Option<NodeId>> {
    let snapshot = store.read();
    let index = &snapshot.table_by_id(id).unwrap().indexes()[index];
    let check = |segment: Segment| {
        let mut nodes = std::collections::BTreeSet::new();
        index.visit_blocks(segment.span, |node, _| _ = nodes.insert(node));
        let all = store.placement().into_iter().map(|bytes| bytes.node);
        assert!(
            nodes.into_iter().eq(all.filter(|&node| segment.node.is_none_or(|own| own == node)))
        );
        segment.node
    };
    index.segments(0..index.len()).map(check).collect()
}

#[test]
fn a_table_is_copied_while_small_and_dealt_evenly_once_large() {
    let store = Store::in_memory(&plan(4), Options::default());
    let id = create(&store, items("t"));
    fill(&store, id, 1000).unwrap();
    assert_eq!(segment_nodes(&store, id, 0), [None]);
    let bytes = store.read().table_by_id(id).unwrap().bytes();
    assert!(store.placement().iter().all(|node| node.intended == bytes));

    (0..10).for_each(|_| fill(&store, id, 10_000).unwrap());
    for index in [0, 1] {
        let nodes = segment_nodes(&store, id, index);
        assert!((0..4).all(|node| nodes.contains(&Some(NodeId(node)))) && !nodes.contains(&None));
    }
    let bytes = store.read().table_by_id(id).unwrap().bytes();
    assert!(store.placement().iter().all(|node| node.intended.abs_diff(bytes / 4) < bytes / 16));
    assert!(store.memory_used() < bytes * 11 / 10, "the copies were not freed");

    write(&store, id, |writer| {
        (100..=101_000).try_for_each(|id| writer.delete(&[Value::Int(id); 3]))
    })
    .unwrap();
    assert_eq!(segment_nodes(&store, id, 0), [None]);
}

#[test]
fn the_plan_can_force_either_placement_by_name() {
    let mut plan = plan(2);
    plan.tables.forced.insert("app.spread".into(), numapool::topology::TablePolicy::Spread);
    plan.tables.forced.insert("app.copied".into(), numapool::topology::TablePolicy::Replicate);
    let store = Store::in_memory(&plan, Options::default());
    let (small, large) = (create(&store, items("spread")), create(&store, items("t")));
    fill(&store, small, 10).unwrap();
    fill(&store, large, 30_000).unwrap();
    assert!(
        segment_nodes(&store, small, 0)
            .iter()
            .chain(&segment_nodes(&store, large, 0))
            .all(Option::is_some)
    );
    commit(&store, |transaction| transaction.rename_table("app", "t", "app", "copied")).unwrap();
    assert!(segment_nodes(&store, large, 0).iter().all(Option::is_none));
}

#[test]
fn the_kernel_reports_the_bytes_that_were_placed() {
    let plan = Plan::new(&Topology::discover().unwrap(), &TopologyFile::default()).unwrap();
    let store = Store::in_memory(&plan, Options::default());
    fill(&store, create(&store, items("t")), 1000).unwrap();
    let total = |of: fn(&NodeBytes) -> u64| store.placement().iter().map(of).sum::<u64>();
    assert!(total(|node| node.intended) > 200_000);
    assert!(total(|node| node.resident.unwrap()).abs_diff(total(|node| node.intended)) < 100);
}
