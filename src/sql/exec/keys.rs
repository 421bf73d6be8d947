//! Numbers the distinct keys of rows in the order that they come: for `GROUP BY` and each kind of `DISTINCT`.

use std::hash::{BuildHasher, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::columns::{Columns, Scratch};
use super::compare::word;
use super::eval::Frame;
use super::kernels::{BATCH_ROWS, selected};
use super::readers::Reader;
use crate::sql::error::{Result, SqlError};
use crate::sql::plan::expr::{Expr, Mode};
use crate::store::Value;

/// What a key takes in the hash table, which is two thirds full on average.
const SLOT_BYTES: usize = 14;
/// A longer text gives back the room that it took and did not keep, which is not counted.
const LONG_TEXT: usize = 1024;

/// The expressions of a key, each with how it compares.
pub trait Parts<'e>: ExactSizeIterator<Item = (&'e Expr, Mode)> + Clone {}

impl<'e, T: ExactSizeIterator<Item = (&'e Expr, Mode)> + Clone> Parts<'e> for T {}

pub fn parts(list: &[(Expr, Mode)]) -> impl Parts<'_> {
    list.iter().map(|(expr, mode)| (expr, *mode))
}

/// A set of keys. Each has an owner, such as a group, and equal keys of two owners are two keys.
///
/// Each part of the keys has a table. The owner of an entry in a later table is the number of the parts before it.
#[derive(Debug, Default)]
pub struct Keys {
    tables: Vec<Table>,
    /// How many of the tables are in use.
    parts: usize,
}

impl Keys {
    pub fn len(&self) -> usize {
        self.tables[..self.parts].last().map_or(0, |table| table.entries.len())
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.tables[..self.parts].iter().map(Table::memory).sum()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.tables[..std::mem::take(&mut self.parts)].iter_mut().for_each(Table::clear);
    }

    #[inline]
    fn tables_for(&mut self, parts: usize) -> &mut [Table] {
        if self.parts < parts {
            self.tables.resize_with(parts.max(self.tables.len()), Table::default);
            self.parts = parts;
        }
        &mut self.tables[..parts]
    }

    /// The number and the owner of each key that has no NULL in it.
    pub fn without_nulls(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.len()).filter_map(|number| {
            let owner = self.tables[..self.parts].iter().rev().try_fold(number, |number, table| {
                let entry = &table.entries[number];
                (entry.form != Form::Null).then_some(entry.owner)
            });
            Some((number, owner?))
        })
    }

    /// The number of a row's key. It fails, and forgets all keys, once its parts pass `limit` bytes.
    pub fn add_row<'e>(
        &mut self,
        owner: usize,
        parts: impl Parts<'e>,
        frame: &Frame<'e>,
        limit: usize,
    ) -> Result<usize> {
        let (mut number, mut used) = (owner, 0);
        for (table, (expr, mode)) in self.tables_for(parts.len()).iter_mut().zip(parts) {
            number = table.add(number, mode, &frame.value(expr)?);
            used += table.memory();
            if used > limit {
                *self = Self::default();
                return Err(SqlError::query_memory(limit));
            }
        }
        Ok(number)
    }

    /// Replaces the owner of each selected row, in `numbers`, with the number of its key. Returns
    /// false, having added no whole key, if they have to be computed row by row or pass `limit` bytes.
    pub fn add_leaf<'e>(
        &mut self,
        parts: impl Parts<'e>,
        columns: &Columns<'_>,
        mask: &[u8],
        numbers: &mut [usize; BATCH_ROWS],
        limit: usize,
    ) -> bool {
        let (mut scratch, mut words, mut used) = (Scratch::default(), [0; BATCH_ROWS], 0);
        for (table, (expr, mode)) in self.tables_for(parts.len()).iter_mut().zip(parts) {
            if used > limit {
                return false;
            } else if let Some(present) = columns.words(expr, mask, &mut scratch, &mut words) {
                for row in selected(mask) {
                    numbers[row] = match present[row] {
                        0 => table.add(numbers[row], mode, &Value::Null),
                        _ => table.add_word(numbers[row], words[row], Form::Word),
                    };
                }
            } else if let Expr::Column(column) = *expr {
                let reader = Reader::of(columns.batch, column);
                for row in selected(mask) {
                    numbers[row] = reader.with(row, |value| table.add(numbers[row], mode, &value));
                }
            } else {
                return false;
            }
            used += table.memory();
        }
        true
    }

    /// Adds the keys of `later`, whose owners are ours by the numbers in `owners`. Returns the number of each.
    pub fn merge(&mut self, later: &Self, owners: &[usize]) -> Vec<usize> {
        let mut numbers = None;
        for (ours, theirs) in self.tables_for(later.parts).iter_mut().zip(&later.tables) {
            let owners = numbers.as_deref().unwrap_or(owners);
            let add = |(number, entry): (usize, &Entry)| match entry.form {
                Form::Bytes => {
                    ours.bytes.extend_from_slice(theirs.bytes_of(number));
                    ours.add_written(owners[entry.owner])
                }
                form => ours.add_word(owners[entry.owner], entry.word, form),
            };
            numbers = Some(theirs.entries.iter().enumerate().map(add).collect::<Vec<_>>());
        }
        numbers.unwrap_or_default()
    }
}

/// Numbers pairs of an owner and a value.
#[derive(Debug, Default)]
struct Table {
    numbers: HashTable<usize>,
    hasher: DefaultHashBuilder,
    word_hasher: WordHasher,
    entries: Vec<Entry>,
    /// The values that are not one word, end to end, and after them the one that is being looked up.
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// The value itself, or the hash of its bytes.
    word: i64,
    owner: usize,
    /// Where its bytes end. They start where those of the entry before it end.
    end: usize,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Null,
    Word,
    Bytes,
}

impl Entry {
    #[inline(always)]
    fn is(&self, owner: usize, word: i64, form: Form) -> bool {
        self.word == word && self.owner == owner && self.form == form
    }
}

/// Hashes an entry's word and owner from a random start.
///
/// The default hasher multiplies by a random number, and a few such numbers make consecutive keys
/// collide for as long as the process lives. These multipliers are known to mix well.
#[derive(Clone, Copy, Debug)]
struct WordHasher(u64);

impl Default for WordHasher {
    fn default() -> Self {
        Self(fastrand::u64(..))
    }
}

impl WordHasher {
    #[inline(always)]
    fn hash(self, word: i64, owner: usize) -> u64 {
        const GOLDEN_RATIO: u128 = 0x9E37_79B9_7F4A_7C15;
        const ROOT_OF_THREE: u64 = 0xBB67_AE85_84CA_A73B;
        let both = (word as u64 ^ self.0).wrapping_add((owner as u64).wrapping_mul(ROOT_OF_THREE));
        let product = u128::from(both) * GOLDEN_RATIO;
        (product >> 64) as u64 ^ product as u64
    }
}

impl Table {
    #[inline]
    fn memory(&self) -> usize {
        self.bytes.len() + self.entries.len() * (size_of::<Entry>() + SLOT_BYTES)
    }

    fn clear(&mut self) {
        self.numbers.clear();
        self.entries.clear();
        self.bytes.clear();
    }

    #[inline(always)]
    fn start_of(&self, number: usize) -> usize {
        self.entries[..number].last().map_or(0, |before| before.end)
    }

    #[inline(always)]
    fn bytes_of(&self, number: usize) -> &[u8] {
        &self.bytes[self.start_of(number)..self.entries[number].end]
    }

    fn add(&mut self, owner: usize, mode: Mode, value: &Value<'_>) -> usize {
        match (value, mode) {
            (Value::Null, _) => return self.add_word(owner, 0, Form::Null),
            (Value::Text(text) | Value::Bytes(text), Mode::Text(collation)) => {
                collation.write_identity(text, &mut self.bytes);
                if text.len() > LONG_TEXT {
                    return self.add_long(owner);
                }
            }
            _ if let Some(word) = word(value) => return self.add_word(owner, word, Form::Word),
            (Value::Decimal(wide), _) => wide.write_key(&mut self.bytes),
            _ => unreachable!("a string is compared as text"),
        }
        self.add_written(owner)
    }

    #[cold]
    fn add_long(&mut self, owner: usize) -> usize {
        let number = self.add_written(owner);
        if self.bytes.capacity() > 4 * self.bytes.len() {
            self.bytes.shrink_to(2 * self.bytes.len());
        }
        number
    }

    #[inline(always)]
    fn add_word(&mut self, owner: usize, word: i64, form: Form) -> usize {
        let hash = self.word_hasher.hash(word, owner);
        match self.numbers.find(hash, |&number| self.entries[number].is(owner, word, form)) {
            Some(&number) => number,
            None => self.insert(hash, owner, word, form),
        }
    }

    /// Looks up the bytes after the last entry's, and keeps them if they are new.
    #[inline(always)]
    fn add_written(&mut self, owner: usize) -> usize {
        let start = self.start_of(self.entries.len());
        let (key, mut hasher) = (&self.bytes[start..], self.hasher.build_hasher());
        hasher.write(key);
        let word = hasher.finish() as i64;
        let hash = self.word_hasher.hash(word, owner);
        let is_same = |&number: &usize| {
            self.entries[number].is(owner, word, Form::Bytes) && self.bytes_of(number) == key
        };
        match self.numbers.find(hash, is_same) {
            Some(&number) => {
                self.bytes.truncate(start);
                number
            }
            None => self.insert(hash, owner, word, Form::Bytes),
        }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, owner: usize, word: i64, form: Form) -> usize {
        let Self { numbers, word_hasher, entries, bytes, .. } = self;
        let number = entries.len();
        entries.push(Entry { word, owner, end: bytes.len(), form });
        let hash_of = |entry: &Entry| word_hasher.hash(entry.word, entry.owner);
        numbers.insert_unique(hash, number, |&number| hash_of(&entries[number]));
        number
    }
}
