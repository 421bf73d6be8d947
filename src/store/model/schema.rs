//! Table definitions, as plain data. Their serialised form is part of the stored format.

use serde::{Deserialize, Serialize};

use super::collation::Collation;
use super::types::ColumnType;

/// What a column holds when a statement gives it no value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnDefault {
    /// NULL if the column allows it, or else an error.
    #[default]
    None,
    /// A constant, in its text form.
    Literal(Vec<u8>),
    /// CURRENT_TIMESTAMP.
    Now,
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub nullable: bool,
    pub default: ColumnDefault,
    pub on_update_now: bool,
    pub auto_increment: bool,
    pub comment: String,
}

impl Column {
    /// A column that allows NULL and has no other attribute.
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        Self {
            name: name.into(),
            ty,
            nullable: true,
            default: ColumnDefault::None,
            on_update_now: false,
            auto_increment: false,
            comment: String::new(),
        }
    }

    /// About the bytes that it takes, with its strings.
    pub fn memory(&self) -> usize {
        let labels = if let ColumnType::Enum { labels, .. } = &self.ty { &labels[..] } else { &[] };
        let labels: usize = labels.iter().map(|label| size_of_val(label) + label.len()).sum();
        let default = if let ColumnDefault::Literal(text) = &self.default { text.len() } else { 0 };
        size_of::<Self>() + self.name.len() + self.comment.len() + default + labels
    }
}

/// One column of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPart {
    /// The column's position in the table.
    pub column: usize,
    /// How many leading characters of a string count.
    pub prefix: Option<u32>,
    /// Kept only to be shown: every index ascends, and is read in either direction.
    pub descending: bool,
}

impl KeyPart {
    /// All of a column.
    pub fn whole(column: usize) -> Self {
        Self { column, prefix: None, descending: false }
    }
}

/// A secondary index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexDef {
    /// If empty, the index is named after its first column.
    pub name: String,
    /// Its columns.
    pub parts: Vec<KeyPart>,
    /// Whether two rows may share a key only if it holds a NULL.
    pub unique: bool,
}

/// A foreign key, which is recorded and not enforced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ForeignKey {
    pub name: String,
    pub parent_database: String,
    pub parent_table: String,
    /// Its text in SHOW CREATE TABLE.
    pub clause: String,
}

/// A table's definition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct TableDef {
    pub database: String,
    pub name: String,
    pub columns: Vec<Column>,
    /// If empty, rows are ordered by a hidden id that follows their last column.
    pub primary_key: Vec<KeyPart>,
    pub indexes: Vec<IndexDef>,
    pub foreign_keys: Vec<ForeignKey>,
    pub collation: Collation,
    pub comment: String,
}

/// Column and index names ignore case.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

impl TableDef {
    /// The position of the column with this name.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// The position in `indexes` of the index with this name.
    pub fn index(&self, name: &str) -> Option<usize> {
        self.indexes.iter().position(|index| same_name(&index.name, name))
    }

    /// The values in a stored row: the columns, and the hidden id if there is one.
    pub fn width(&self) -> usize {
        self.columns.len() + usize::from(self.primary_key.is_empty())
    }
}
