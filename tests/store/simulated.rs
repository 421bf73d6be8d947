//! A disk in memory that can fail any call, and that loses what was not synced when its power goes.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use numapool::store::{Access, Error, Options, Store, Volume, VolumeFile};
use parking_lot::{Mutex, MutexGuard};

use crate::common::plan;

const SECTOR: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// No call works from then on. Writes and names that were not synced are dropped or torn.
    PowerLoss,
    /// No call works from then on, but the kernel keeps what it has been given.
    Kill,
    /// Some calls fail with this error number, and may have had part of their effect.
    Error(i32),
}

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    /// What has been written since the last sync.
    dirty: Vec<Range<usize>>,
    /// What a failed sync has left marked as clean, though the disk may not have it.
    doubtful: Vec<Range<usize>>,
}

impl File {
    fn persist(&mut self, part: Range<usize>) {
        let part = part.start.min(self.bytes.len())..part.end.min(self.bytes.len());
        self.durable.resize(self.durable.len().max(part.end), 0);
        self.durable[part.clone()].copy_from_slice(&self.bytes[part]);
    }

    /// Each sector of an unsynced write is kept, dropped, or left as rubbish.
    fn after_power_loss(mut self, random: &mut Rng) -> Self {
        let keeps_all = random.u8(..4) == 0;
        for write in [self.dirty.clone(), self.doubtful.clone()].concat() {
            for start in (write.start / SECTOR * SECTOR..write.end).step_by(SECTOR) {
                if keeps_all || random.u8(..4) > 0 {
                    self.persist(start..start + SECTOR);
                }
                if !keeps_all && random.u8(..16) == 0 {
                    self.durable
                        .iter_mut()
                        .skip(start)
                        .take(SECTOR)
                        .for_each(|byte| *byte = random.u8(..));
                }
            }
        }
        if random.bool() {
            self.durable.resize(self.bytes.len(), 0);
        }
        Self { bytes: self.durable.clone(), durable: self.durable, ..Self::default() }
    }
}

type Names = BTreeMap<String, usize>;

/// A name is given to a file, taken from another, or both.
#[derive(Clone)]
struct Link {
    given: Option<(String, usize)>,
    taken: Option<String>,
}

impl Link {
    fn apply(&self, names: &mut Names) {
        self.taken.as_ref().map(|name| names.remove(name));
        names.extend(self.given.clone());
    }
}

#[derive(Clone, Default)]
struct State {
    files: Vec<File>,
    names: Names,
    durable_names: Names,
    unsynced_links: Vec<Link>,
    calls: u64,
    written: usize,
    event: Option<(Range<u64>, Event)>,
}

impl State {
    /// Counts a call, and says whether it fails.
    fn call(&mut self) -> io::Result<()> {
        self.calls += 1;
        match &self.event {
            Some((calls, Event::Error(number))) if calls.contains(&(self.calls - 1)) => {
                Err(io::Error::from_raw_os_error(*number))
            }
            _ if self.has_stopped() => Err(io::Error::other("the machine has stopped")),
            _ => Ok(()),
        }
    }

    fn has_stopped(&self) -> bool {
        matches!(&self.event, Some((calls, Event::PowerLoss | Event::Kill)) if self.calls > calls.start)
    }

    fn link(&mut self, link: Link) {
        link.apply(&mut self.names);
        self.unsynced_links.push(link);
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

#[derive(Clone, Default)]
pub struct Machine(Arc<Mutex<State>>);

impl Machine {
    pub fn with_files(files: &BTreeMap<PathBuf, Vec<u8>>) -> Self {
        let mut state = State::default();
        for (name, bytes) in files {
            state.names.insert(name.display().to_string(), state.files.len());
            state.files.push(File {
                bytes: bytes.clone(),
                durable: bytes.clone(),
                ..File::default()
            });
        }
        state.durable_names = state.names.clone();
        Self(Arc::new(state.into()))
    }

    pub fn open(&self) -> Result<Store, Error> {
        Store::open_volume(Arc::new(self.clone()), &plan(1), Options::default())
    }

    /// Has `event` come `after` so many calls from now. An error lasts for `count` calls.
    pub fn schedule(&self, after: u64, count: u64, event: Event) {
        let mut state = self.0.lock();
        let first = state.calls + after;
        state.event = Some((first..first.saturating_add(count), event));
    }

    /// A machine that works, with what `event` would leave of this one's files now.
    pub fn restart(&self, event: Event, seed: u64) -> Self {
        let (mut state, mut random) = (self.0.lock().clone(), Rng::with_seed(seed));
        if event == Event::PowerLoss {
            state.names = state.durable_names.clone();
            for link in state.unsynced_links.drain(..).filter(|_| random.bool()) {
                link.apply(&mut state.names);
            }
            state.durable_names = state.names.clone();
            state.files =
                state.files.into_iter().map(|file| file.after_power_loss(&mut random)).collect();
        }
        Self(Arc::new(State { calls: 0, event: None, ..state }.into()))
    }

    pub fn calls(&self) -> u64 {
        self.0.lock().calls
    }

    pub fn names(&self) -> Vec<String> {
        self.0.lock().names.keys().cloned().collect()
    }

    /// The bytes in its files.
    pub fn bytes(&self) -> usize {
        let state = self.0.lock();
        state.names.values().map(|&file| state.files[file].bytes.len()).sum()
    }

    /// The bytes of all writes so far.
    pub fn written(&self) -> usize {
        self.0.lock().written
    }

    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.call().map(|()| state)
    }
}

impl Volume for Machine {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.call()?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let mut state = self.call()?;
        if matches!(access, Access::Write | Access::DirectWrite) && state.find(name).is_err() {
            let given = Some((name.into(), state.files.len()));
            state.files.push(File::default());
            state.link(Link { given, taken: None });
        }
        Ok(Box::new(OpenFile { machine: self.clone(), number: state.find(name)? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.call()?;
        let given = Some((to.into(), state.find(from)?));
        state.link(Link { given, taken: Some(from.into()) });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.call()?;
        state.find(name)?;
        state.link(Link { given: None, taken: Some(name.into()) });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.call()?;
        state.durable_names = state.names.clone();
        state.unsynced_links.clear();
        Ok(())
    }
}

struct OpenFile {
    machine: Machine,
    number: usize,
}

impl VolumeFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.machine.call()?.files[self.number].bytes.len() as u64)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let state = self.machine.call()?;
        let rest = state.files[self.number].bytes.get(offset as usize..).unwrap_or_default();
        io::Read::read_exact(&mut { rest }, out)
    }

    /// A write that fails has got as far as the number of its call decides.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.machine.0.lock();
        let (had_stopped, result) = (state.has_stopped(), state.call());
        let len = match result {
            Ok(()) => bytes.len(),
            Err(_) if had_stopped => return result,
            Err(_) => bytes.len() * (state.calls % 3) as usize / 2,
        };
        state.written += len;
        let (file, part) = (&mut state.files[self.number], offset as usize..offset as usize + len);
        if len > 0 {
            file.bytes.resize(file.bytes.len().max(part.end), 0);
            file.bytes[part.clone()].copy_from_slice(&bytes[..len]);
            file.dirty.push(part);
        }
        result
    }

    fn resize(&self, len: u64) -> io::Result<()> {
        let file = &mut self.machine.call()?.files[self.number];
        file.dirty.push(file.bytes.len()..len as usize);
        file.dirty.retain(|part| !part.is_empty());
        file.bytes.resize(len as usize, 0);
        Ok(())
    }

    /// As in Linux, a sync that fails is not made good by the next.
    fn sync(&self) -> io::Result<()> {
        let mut state = self.machine.0.lock();
        let result = state.call();
        if state.has_stopped() {
            return result;
        }
        let file = &mut state.files[self.number];
        for part in std::mem::take(&mut file.dirty) {
            if result.is_err() {
                file.doubtful.push(part);
                continue;
            }
            let outside = |old: &Range<usize>| {
                [old.start..old.end.min(part.start), old.start.max(part.end)..old.end]
            };
            file.doubtful =
                file.doubtful.iter().flat_map(outside).filter(|old| !old.is_empty()).collect();
            file.persist(part);
        }
        if result.is_ok() {
            file.durable.resize(file.bytes.len(), 0);
        }
        result
    }
}
