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

/// Creates the file `name` in `dir`, and `dir` if need be. It never follows a link.
fn create(dir: &Path, name: &str) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(dir.join(name))?;
    // What root writes must stay readable to the service's own user.
    if file.metadata()?.uid() == 0 {
        fchown(&file, Some(dir.metadata()?.uid()), None)?;
    }
    Ok(file)
}

/// Waits for the turn to change the file `name`, which lasts until the result is dropped.
pub(super) fn lock(dir: &Path, name: &str) -> anyhow::Result<File> {
    let name = format!(".{name}.lock");
    let opened = match create(dir, &name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(dir.join(&name)),
        created => created,
    };
    let locked = opened.and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot write in {}", dir.display()))
}

/// Replaces the file `name` in `dir`, wholly or not at all.
pub(super) fn write(dir: &Path, name: &str, text: &str) -> anyhow::Result<()> {
    let (path, draft) = (dir.join(name), format!(".{name}.new"));
    let replace = || {
        // A crash may have left one.
        fs::remove_file(dir.join(&draft)).ok();
        let mut file = create(dir, &draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(dir.join(&draft), &path)?;
        File::open(dir)?.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
