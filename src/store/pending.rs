//! Changes to one index, gathered so that they reach its tree sorted and together.

use std::hash::BuildHasher;
use std::ops::Bound;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::error::Result;
use super::index::Index;
use super::model::{Cell, read_record};
use super::scratch::Scratch;
use super::tree::{Edit, head};

/// Changes go to the tree this many at a time, so that the leaves they replace are freed early.
const STEP: usize = 4096;

/// The head of a change's key, and its offset in `Pending::bytes`.
type Change = [u64; 2];

#[derive(Default)]
pub(super) struct Pending {
    /// For each change, the lengths of its key and its record, then both.
    bytes: Scratch<u8>,
    changes: Scratch<Change>,
    /// Whether some key has failed to exceed the one before it.
    scattered: bool,
    /// Whether the first change is known to lie past the index's last entry.
    appending: bool,
    /// The offset of the latest change to each key, among the first `hashed`. Filled on demand.
    latest: HashTable<u64>,
    hashed: usize,
    hasher: DefaultHashBuilder,
}

/// The key and the record of a change.
#[inline]
fn change_at(bytes: &[u8], offset: u64) -> (&[u8], &[u8]) {
    let (lengths, rest) = bytes[offset as usize..].split_at(8);
    let [key, record]: [u32; 2] = bytemuck::pod_read_unaligned(lengths);
    rest[..key as usize + record as usize].split_at(key as usize)
}

impl Pending {
    pub fn bytes(&self) -> u64 {
        (self.bytes.len() + size_of_val(&*self.changes)) as u64
    }

    pub fn is_scattered(&self) -> bool {
        self.scattered
    }

    #[inline]
    fn extends_order(&self, key: &[u8]) -> bool {
        !self.scattered
            && self.changes.last().is_none_or(|&[_, last]| change_at(&self.bytes, last).0 < key)
    }

    /// Sets the entry for `key` to `record`, or removes it if that is empty.
    #[inline]
    pub fn push(&mut self, key: &[u8], record: &[u8]) {
        self.scattered = !self.extends_order(key);
        self.changes.extend(&[[head(key, 0), self.bytes.len() as u64]]);
        self.bytes.extend(bytemuck::bytes_of(&[key.len() as u32, record.len() as u32]));
        self.bytes.extend(key);
        self.bytes.extend(record);
    }

    /// The record last pushed for `key`.
    pub fn get(&mut self, key: &[u8]) -> Option<&[u8]> {
        if self.extends_order(key) {
            return None;
        }
        let Self { bytes, changes, latest, hashed, hasher, .. } = self;
        let key_at = |offset: &u64| change_at(bytes, *offset).0;
        let hash_at = |offset: &u64| hasher.hash_one(key_at(offset));
        for [_, offset] in &changes[std::mem::replace(hashed, changes.len())..] {
            latest
                .entry(hash_at(offset), |other| key_at(other) == key_at(offset), hash_at)
                .insert(*offset);
        }
        let found = latest.find(hasher.hash_one(key), |offset| key_at(offset) == key)?;
        Some(change_at(bytes, *found).1)
    }

    /// Whether `index` would have an entry for `key` after these changes.
    pub fn holds(&mut self, index: &Index, key: &[u8]) -> bool {
        if !self.extends_order(key) {
            return self.get(key).map_or_else(|| index.get(key).is_some(), |kept| !kept.is_empty());
        }
        // Asked at the second change only, so that other writes pay little for it.
        if let [[_, first]] = *self.changes {
            let first = Bound::Included(change_at(&self.bytes, first).0);
            self.appending = index.span(first, Bound::Unbounded).is_empty();
        }
        !self.appending && index.get(key).is_some()
    }

    /// Puts the changes in key order, and those to one key in the order they were made.
    fn sort(&mut self) {
        if std::mem::take(&mut self.scattered) {
            sort_from(&mut self.changes, &self.bytes, 0);
        }
    }

    /// The record of a change whose key another has too. Only `apply` may follow.
    pub fn repeated(&mut self) -> Option<&[u8]> {
        self.sort();
        let at = |offset| change_at(&self.bytes, offset);
        let mut pairs = self.changes.array_windows();
        pairs
            .find(|[a, b]| a[0] == b[0] && at(a[1]).0 == at(b[1]).0)
            .map(|[_, later]| at(later[1]).1)
    }

    /// Moves the changes into `index`. `check_room` may stop them midway, unless they only remove.
    pub fn apply(&mut self, index: &mut Index, check_room: impl Fn() -> Result<()>) -> Result<()> {
        self.sort();
        let (width, bytes) = (index.columns().len(), &*self.bytes);
        let (mut changes, mut cells) = (Vec::new(), Vec::<Cell<'_>>::new());
        for step in self.changes.chunks(STEP) {
            changes.clear();
            changes.extend(step.iter().map(|&[_, offset]| change_at(bytes, offset)));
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

            index.tree.apply(&changes.iter().map(edit).collect::<Vec<_>>())?;
            check_room().or_else(|error| if cells.is_empty() { Ok(()) } else { Err(error) })?;
        }
        self.bytes.clear();
        self.changes.clear();
        self.latest.clear();
        (self.hashed, self.appending) = (0, false);
        Ok(())
    }
}

/// Sorts changes whose heads are the 8 bytes of their keys from `depth`, and that agree before it.
/// Only changes whose heads tie have more of their keys read. Heads end up as they began.
fn sort_from(changes: &mut [Change], bytes: &[u8], depth: usize) {
    changes.sort_unstable_by_key(|&[head, offset]| u128::from(head) << 64 | u128::from(offset));
    let rest = |change: &Change| {
        let (key, _) = change_at(bytes, change[1]);
        &key[key.len().min(depth + 8)..]
    };
    for tied in changes.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
        // Keys can be thousands of bytes long, and the stack is not.
        if tied.len() < 8 || depth >= 128 {
            tied.sort_by_key(rest);
        } else if tied.iter().any(|change| !rest(change).is_empty()) {
            let shared = tied[0][0];
            tied.iter_mut().for_each(|change| change[0] = head(rest(change), 0));
            sort_from(tied, bytes, depth + 8);
            tied.iter_mut().for_each(|change| change[0] = shared);
        }
    }
}
