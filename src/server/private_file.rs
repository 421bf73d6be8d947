//! Files in the data directory that only the server's user may read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context, ensure};

/// The file's text, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let name = path.display();
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.with_context(|| format!("cannot open {name}"))?,
    };
    ensure!(
        file.metadata()?.mode() & 0o077 == 0,
        "other users can open {name}; run: chmod 600 {name}"
    );
    io::read_to_string(file).map(Some).with_context(|| format!("cannot read {name}"))
}

/// Creates the data directory if need be, and opens it.
pub(super) fn open_dir(dir: &Path) -> anyhow::Result<File> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.and_then(|()| File::open(dir)).with_context(|| format!("cannot open {}", dir.display()))
}

/// Replaces the file `name` in `dir`, wholly or not at all.
pub(super) fn write(dir: &Path, name: &str, text: &str) -> anyhow::Result<()> {
    let (folder, path, draft) = (open_dir(dir)?, dir.join(name), dir.join(format!(".{name}.new")));
    let replace = || {
        // A draft that a crash left, or a link put in its place, is never written through.
        fs::remove_file(&draft).ok();
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        // What root writes must stay readable to the service's own user.
        if file.metadata()?.uid() == 0 {
            fchown(&file, Some(folder.metadata()?.uid()), None)?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        folder.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
