//! Changes to one index, gathered so that they reach its tree sorted and together.

use std::hash::BuildHasher;
use std::ops::Bound;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::error::Result;
use super::index::Index;
use super::memory::Scratch;
use super::model::{read_patch, read_record};
use super::tree::{self, Edit, Probe, Sharing, head};

/// Changes go to the tree a step at a time, so that the leaves they replace are freed early.
const STEP_CHANGES: usize = 4096;
/// About the most bytes of old leaves that one step rewrites.
const STEP_BYTES: u64 = 1 << 20;
/// So many changes cannot reach more than that, however far apart they are.
const FEW_CHANGES: usize = 64;
/// Set in the stored length of a change's key if the change is a patch.
const PATCH: u32 = 1 << 31;

/// What a key is to hold, in its encoded form.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Removed,
    /// A whole record.
    Put(&'a [u8]),
    /// Other cells for the entry that the tree has.
    Patch(&'a [u8]),
}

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

/// The key and the entry of a change.
#[inline]
fn change_at(bytes: &[u8], offset: u64) -> (&[u8], Entry<'_>) {
    let (lengths, rest) = bytes[offset as usize..].split_at(8);
    let [key_len, len]: [u32; 2] = bytemuck::pod_read_unaligned(lengths);
    let (key, rest) = rest.split_at((key_len & !PATCH) as usize);
    let entry = match &rest[..len as usize] {
        [] => Entry::Removed,
        patch if key_len & PATCH != 0 => Entry::Patch(patch),
        record => Entry::Put(record),
    };
    (key, entry)
}

impl Pending {
    pub fn bytes(&self) -> u64 {
        (self.bytes.len() + size_of_val(&*self.changes) + self.latest.allocation_size()) as u64
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn is_scattered(&self) -> bool {
        self.scattered
    }

    #[inline]
    fn extends_order(&self, key: &[u8]) -> bool {
        !self.scattered
            && self.changes.last().is_none_or(|&[_, last]| change_at(&self.bytes, last).0 < key)
    }

    /// Sets what `key` is to hold. Only the last change to a key counts, so it must be complete.
    #[inline]
    pub fn push(&mut self, key: &[u8], entry: Entry<'_>) {
        let (kind, record) = match entry {
            Entry::Removed => (0, &[][..]),
            Entry::Put(record) => (0, record),
            Entry::Patch(patch) => (PATCH, patch),
        };
        self.scattered = !self.extends_order(key);
        self.changes.extend(&[[head(key, 0), self.bytes.len() as u64]]);
        self.bytes.extend(bytemuck::bytes_of(&[key.len() as u32 | kind, record.len() as u32]));
        self.bytes.extend(key);
        self.bytes.extend(record);
    }

    /// The entry last pushed for `key`.
    pub fn get(&mut self, key: &[u8]) -> Option<Entry<'_>> {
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
            let stays = |entry| !matches!(entry, Entry::Removed);
            return self.get(key).map_or_else(|| index.get(key).is_some(), stays);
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

    /// The record of a put whose key `index` or another change has too. Only `apply` may follow.
    pub fn repeated(&mut self, index: &Index) -> Option<&[u8]> {
        self.sort();
        let mut before = None;
        for (key, entry) in self.changes.iter().map(|&[_, offset]| change_at(&self.bytes, offset)) {
            if let Entry::Put(record) = entry
                && (before.replace(key) == Some(key) || index.get(key).is_some())
            {
                return Some(record);
            }
        }
        None
    }

    /// Moves the changes into `index`. Before each step `admit` gets the index, and the bytes that
    /// the step adds. It stops the work, or gives the step's [`Sharing::mark_before`].
    pub fn apply(
        &mut self,
        index: &mut Index,
        mut admit: impl FnMut(&Index, usize) -> Result<u64>,
    ) -> Result<()> {
        self.sort();
        let (width, bytes) = (index.columns().len(), &*self.bytes);
        let (mut changes, mut cells, mut patches) = (Vec::new(), Vec::new(), Vec::new());
        let (mut rest, mut patch_ends) = (&*self.changes, Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = rest.split_at(step_len(index, rest, bytes));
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
            patches.clear();
            patch_ends.clear();
            let mut added = 0;
            for &(_, entry) in &changes {
                match entry {
                    Entry::Removed => {}
                    Entry::Put(record) => {
                        read_record(record, width, &mut cells)
                            .expect("the store wrote this record");
                        added += record.len();
                    }
                    Entry::Patch(patch) => {
                        read_patch(patch, &mut patches).expect("the store wrote this patch");
                        patch_ends.push(patches.len());
                        added += patch.len();
                    }
                }
            }
            let (mut rows, mut ends) = (cells.chunks_exact(width), patch_ends.iter());
            let mut start = 0;
            let edit = |&(key, entry): &(_, Entry<'_>)| {
                let change = match entry {
                    Entry::Removed => tree::Change::Remove,
                    Entry::Put(_) => tree::Change::Put(rows.next().expect("each put has a row")),
                    Entry::Patch(_) => {
                        let end = *ends.next().expect("each patch has an end");
                        tree::Change::Patch(&patches[std::mem::replace(&mut start, end)..end])
                    }
                };
                Edit { key, change }
            };
            let edits: Vec<_> = changes.iter().map(edit).collect();
            let sharing = Sharing { mark_before: admit(index, added)?, blocks: &[] };
            index.tree.apply(&edits, sharing)?;
        }
        self.bytes.clear();
        self.changes.clear();
        self.latest = HashTable::new();
        (self.hashed, self.appending) = (0, false);
        Ok(())
    }
}

/// How many of the sorted `changes` make the next step.
fn step_len(index: &Index, changes: &[Change], bytes: &[u8]) -> usize {
    let position = |at: usize| index.tree.rank(Probe::at(change_at(bytes, changes[at][1]).0));
    let entry_bytes = index.tree.bytes() / index.len().max(1);
    let mut len = changes.len().min(STEP_CHANGES);
    while len > FEW_CHANGES && (position(len - 1) - position(0)) * entry_bytes > STEP_BYTES {
        len /= 2;
    }
    len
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
