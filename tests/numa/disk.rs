//! A file system that really fills up. It is here because only the guest lets a test mount one.

use std::process::Command;

use numapool::store::*;

use crate::common::*;
use crate::kernel;
use crate::support::run;

/// A write can fail with only its padding unwritten, which must not bring the commit back.
#[test]
#[ignore = "runs in the guest"]
fn dual_commit_that_fails_on_a_full_disk_stays_failed() {
    kernel::require_guest();
    let directory = tempfile::tempdir().unwrap().keep();
    let mount = |options: &str| {
        run(Command::new("mount").args(["-t", "tmpfs", "-o", options, "none"]).arg(&directory))
    };
    mount("size=200k");
    let store = open(&directory).unwrap();
    let body = ColumnType::Text { max_bytes: 0xFFFF, collation: Collation::Binary };
    let id = create(&store, table_def("t", vec![Column::new("body", body)], &[]));
    let (mut stored, mut refused) = (0, 0);
    // The disk grows more slowly than the table, so it fills at many points within a write.
    for kilobytes in (200..3000).step_by(28) {
        mount(&format!("remount,size={kilobytes}k"));
        match write(&store, id, |writer| writer.insert(&[Value::Bytes(&[1; 40_000])])) {
            Ok(_) => stored += 1,
            Err(error) if error.kind() == ErrorKind::DiskFull => refused += 1,
            Err(error) => panic!("at {kilobytes} KiB: {error}"),
        }
    }
    assert!(stored > 20 && refused > 20, "{stored} stored, {refused} refused");
    drop(store);
    assert_eq!(dump(&open(&directory).unwrap().read(), "t").len(), stored);
}
