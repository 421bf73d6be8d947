//! `numapool generate`.

use std::fs;

use tempfile::TempDir;

use crate::support::{numapool, run};

#[test]
fn each_command_gets_a_manual_page_and_help_gets_none() {
    let dir = TempDir::new().unwrap();
    run(numapool(dir.path()).args(["generate", "."]));
    let files = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().file_name().into_string());
    let files: Vec<String> = files.map(Result::unwrap).collect();
    for expected in ["numapool.1", "numapool-serve.1", "numapool-user-add.1", "numapool.bash"] {
        assert!(files.iter().any(|file| file == expected), "{files:?}");
    }
    assert!(!files.iter().any(|file| file.contains("help")), "{files:?}");
}
