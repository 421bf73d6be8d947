//! What a statement did, for metrics and the slow log.

/// The work of one statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// What sort of statement it was.
    pub kind: StatementKind,
    /// Whether part of it ran as tasks on the pool.
    pub pooled: bool,
    /// Rows and index entries looked at.
    pub rows_read: u64,
    /// Rows returned.
    pub rows_sent: u64,
}

/// The sorts of statement that metrics tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StatementKind {
    /// A read of one row by a unique key.
    PointSelect,
    /// A read of key ranges.
    RangeSelect,
    /// A read of a whole table or index.
    Scan,
    /// `INSERT` or `REPLACE`.
    Insert,
    /// `UPDATE`.
    Update,
    /// `DELETE`.
    Delete,
    /// `LOAD DATA`.
    Load,
    /// A change to a schema.
    Ddl,
    /// The start or end of a transaction, or a savepoint.
    Transaction,
    /// Anything else.
    #[default]
    Other,
}

impl StatementKind {
    /// Every kind, in the order of their discriminants.
    pub const ALL: [Self; 10] = [
        Self::PointSelect,
        Self::RangeSelect,
        Self::Scan,
        Self::Insert,
        Self::Update,
        Self::Delete,
        Self::Load,
        Self::Ddl,
        Self::Transaction,
        Self::Other,
    ];

    /// The kind as a metric label.
    pub fn name(self) -> &'static str {
        match self {
            Self::PointSelect => "point_select",
            Self::RangeSelect => "range_select",
            Self::Scan => "scan",
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Load => "load",
            Self::Ddl => "ddl",
            Self::Transaction => "transaction",
            Self::Other => "other",
        }
    }
}
