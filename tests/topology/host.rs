//! Discovery, pinning and memory on the machine that runs the tests.

use numapool::topology::*;

use crate::plan;

#[test]
fn a_thread_runs_where_it_is_pinned_until_released_and_discovery_ignores_its_pin() {
    let before = plan(&Topology::discover().unwrap(), "").unwrap();
    assert!(before.pinned);
    let last = before.process_cpus.iter().last().unwrap();
    let after = std::thread::spawn(move || {
        let one = CpuSet::from_iter([last]);
        pin::pin_current(&one).unwrap();
        assert_eq!(pin::mask_of(pin::current_tid()).unwrap(), one);
        assert_eq!(pin::current_cpu(), Some(last));
        assert!(pin::pin_current(&CpuSet::from_iter([CpuId(60_000)])).is_err());
        let after = plan(&Topology::discover().unwrap(), "").unwrap();

        plan(&Topology::synthetic(1, 8, 1), "").unwrap().release_thread();
        assert_eq!(pin::mask_of(pin::current_tid()).unwrap(), one);
        after.release_thread();
        assert_eq!(pin::mask_of(pin::current_tid()).unwrap(), after.process_cpus);
        after
    });
    assert_eq!(after.join().unwrap().process_cpus, before.process_cpus);
}

#[test]
fn a_buffer_is_zeroed_aligned_and_usable_when_its_node_is_refused() {
    let refused = memory::refused_binds();
    for len in [0, 1, 5000, (2 << 20) + 1] {
        let mut buffer = NodeBuffer::new(len, Some(NodeId(1000))).unwrap();
        assert_eq!(*buffer, vec![0; len]);
        assert_eq!(buffer.as_ptr().addr() % if len > 2 << 20 { 2 << 20 } else { 4096 }, 0);
        assert!(!buffer.is_bound());
        buffer.fill(1);
    }
    assert_eq!(memory::refused_binds(), refused + 4);
    assert!(NodeBuffer::new(usize::MAX, None).is_err());
}
