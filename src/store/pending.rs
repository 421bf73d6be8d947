//! Changes to one index, gathered so that they reach its tree sorted and together.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::error::Result;
use super::index::Index;
use super::model::{Cell, read_record};
use super::tree::{Edit, head};

/// Changes go to the tree this many at a time, so that the leaves they replace are freed early.
const STEP: usize = 4096;

/// The start of a change in `Pending::bytes`: the lengths of its key and record, then both.
type Offset = usize;

#[derive(Default)]
pub(super) struct Pending {
    bytes: Vec<u8>,
    /// In the order they were made, each with 8 bytes of its key once sorting starts.
    changes: Vec<(u64, Offset)>,
    /// Whether some key has failed to exceed the one before it.
    scattered: bool,
    /// The latest change to each key, among the first `hashed`. It is filled only on demand.
    latest: HashTable<Offset>,
    hashed: usize,
    hasher: DefaultHashBuilder,
}

/// The key and the record of a change. An empty record removes the entry.
#[inline]
fn change_at(bytes: &[u8], offset: Offset) -> (&[u8], &[u8]) {
    let (lengths, rest) = bytes[offset..].split_at(8);
    let [key, record]: [u32; 2] = bytemuck::pod_read_unaligned(lengths);
    rest[..key as usize + record as usize].split_at(key as usize)
}

impl Pending {
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_scattered(&self) -> bool {
        self.scattered
    }

    fn extends_order(&self, key: &[u8]) -> bool {
        !self.scattered
            && self.changes.last().is_none_or(|&(_, last)| change_at(&self.bytes, last).0 < key)
    }

    /// Sets the entry for `key` to the record that `write` appends, or removes it if that is empty.
    #[inline]
    pub fn push(&mut self, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        self.scattered = !self.extends_order(key);
        let offset = self.bytes.len();
        self.changes.push((head(key, 0), offset));
        self.bytes.extend_from_slice(&[0; 8]);
        self.bytes.extend_from_slice(key);
        write(&mut self.bytes);
        let lengths = [key.len(), self.bytes.len() - offset - 8 - key.len()].map(|len| len as u32);
        self.bytes[offset..][..8].copy_from_slice(bytemuck::bytes_of(&lengths));
    }

    /// The record last pushed for `key`.
    pub fn get(&mut self, key: &[u8]) -> Option<&[u8]> {
        if self.extends_order(key) {
            return None;
        }
        let Self { bytes, changes, latest, hashed, hasher, .. } = self;
        let key_at = |offset: &Offset| change_at(bytes, *offset).0;
        let hash_at = |offset: &Offset| hasher.hash_one(key_at(offset));
        for (_, offset) in &changes[std::mem::replace(hashed, changes.len())..] {
            latest
                .entry(hash_at(offset), |other| key_at(other) == key_at(offset), hash_at)
                .insert(*offset);
        }
        let found = latest.find(hasher.hash_one(key), |offset| key_at(offset) == key)?;
        Some(change_at(bytes, *found).1)
    }

    /// Puts the changes in key order, and those to one key in the order they were made.
    pub fn sort(&mut self) {
        if !std::mem::take(&mut self.scattered) {
            return;
        }
        let Self { bytes, changes, .. } = self;
        sort_from(changes, bytes, 0);
    }

    /// After sorting, the record of a change whose key another has too.
    pub fn repeated(&self) -> Option<&[u8]> {
        let at = |change: (u64, Offset)| change_at(&self.bytes, change.1);
        let pair = self
            .changes
            .windows(2)
            .find(|pair| pair[0].0 == pair[1].0 && at(pair[0]).0 == at(pair[1]).0)?;
        Some(at(pair[1]).1)
    }

    /// Moves the changes into `index`. Each time that it has grown, `check_room` may stop the rest.
    pub fn apply(&mut self, index: &mut Index, check_room: impl Fn() -> Result<()>) -> Result<()> {
        self.sort();
        let width = index.columns().len();
        let (mut changes, mut cells) = (Vec::new(), Vec::<Cell<'_>>::new());
        for step in self.changes.chunks(STEP) {
            changes.clear();
            changes.extend(step.iter().map(|&(_, offset)| change_at(&self.bytes, offset)));
            changes.dedup_by(|later, kept| {
                let same = later.0 == kept.0;
                if same {
                    *kept = *later;
                }
                same
            });
            cells.clear();
            for (_, record) in changes.iter().filter(|(_, record)| !record.is_empty()) {
                read_record(record, width, &mut cells).expect("the store wrote this record");
            }
            let mut rows = cells.chunks_exact(width);
            let edit = |&(key, record): &(_, &[u8])| Edit {
                key,
                cells: if record.is_empty() { None } else { rows.next() },
            };
            let before = index.tree.bytes();
            index.tree.apply(&changes.iter().map(edit).collect::<Vec<_>>())?;
            if index.tree.bytes() > before && !cells.is_empty() {
                check_room()?;
            }
        }
        self.bytes.clear();
        self.changes.clear();
        self.latest.clear();
        self.hashed = 0;
        Ok(())
    }
}

/// Sorts changes whose heads are the 8 bytes of their keys from `depth`, and that agree before it.
/// Only changes whose heads tie have more of their keys read. Heads end up as they began.
fn sort_from(changes: &mut [(u64, Offset)], bytes: &[u8], depth: usize) {
    changes.sort_unstable_by_key(|&(head, offset)| u128::from(head) << 64 | offset as u128);
    let rest = |offset| change_at(bytes, offset).0.get(depth + 8..).unwrap_or_default();
    for tied in changes.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        // Keys can be thousands of bytes long, and the stack is not.
        if tied.len() < 8 || depth >= 128 {
            tied.sort_by_key(|&(_, offset)| rest(offset));
        } else if tied.iter().any(|&(_, offset)| !rest(offset).is_empty()) {
            let shared = tied[0].0;
            tied.iter_mut().for_each(|change| change.0 = head(rest(change.1), 0));
            sort_from(tied, bytes, depth + 8);
            tied.iter_mut().for_each(|change| change.0 = shared);
        }
    }
}
