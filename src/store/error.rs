//! The store's errors, with MySQL's codes and wording.

use std::fmt;

/// What went wrong. Each kind stands for the MySQL error that [`Error::code`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ErrorKind {
    Duplicate,
    NotNull,
    OutOfRange,
    TooLong,
    RowTooLarge,
    Truncated,
    BadValue,
    BadTemporal,
    BadJson,
    NoDefault,
    ColumnCount,
    NoTable,
    NoDatabase,
    NoIndex,
    TableExists,
    DatabaseExists,
    DuplicateColumn,
    DuplicateIndex,
    BadName,
    BadDefault,
    BadDefinition,
    BadAutoIncrement,
    BadKeyPart,
    KeyTooLong,
    Unsupported,
    SnapshotExpired,
    OutOfMemory,
    DiskFull,
    Storage,
    /// A table's stored rows are damaged.
    Damaged,
    /// The commit may or may not be there after a restart.
    CommitUnknown,
    Interrupted,
}

/// An error with a message that can go to a client as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of this kind with this whole message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    pub(super) fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("numapool doesn't support {what}"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// MySQL's error number.
    pub fn code(&self) -> u16 {
        self.identity().0
    }

    /// MySQL's SQLSTATE.
    pub fn sql_state(&self) -> &'static str {
        self.identity().1
    }

    /// Names the statement's row in the errors where MySQL does.
    pub fn at_row(mut self, row: u64) -> Self {
        use ErrorKind::*;
        if matches!(self.kind(), OutOfRange | TooLong | Truncated | BadValue | BadTemporal) {
            self.0.1 += &format!(" at row {row}");
        }
        self
    }

    fn identity(&self) -> (u16, &'static str) {
        use ErrorKind::*;
        match self.kind() {
            Duplicate => (1062, "23000"),
            NotNull => (1048, "23000"),
            OutOfRange => (1264, "22003"),
            TooLong => (1406, "22001"),
            RowTooLarge => (1118, "42000"),
            Truncated => (1265, "01000"),
            BadValue => (1366, "HY000"),
            BadTemporal => (1292, "22007"),
            BadJson => (3140, "22032"),
            NoDefault => (1364, "HY000"),
            ColumnCount => (1136, "21S01"),
            NoTable => (1146, "42S02"),
            NoDatabase => (1049, "42000"),
            NoIndex => (1091, "42000"),
            TableExists => (1050, "42S01"),
            DatabaseExists => (1007, "HY000"),
            DuplicateColumn => (1060, "42S21"),
            DuplicateIndex => (1061, "42000"),
            BadName => (1103, "42000"),
            BadDefault => (1067, "42000"),
            BadDefinition => (1063, "42000"),
            BadAutoIncrement => (1075, "42000"),
            BadKeyPart => (1170, "42000"),
            KeyTooLong => (1071, "42000"),
            Unsupported => (1235, "42000"),
            // Drivers answer this pair by running the transaction again, which is the cure.
            SnapshotExpired => (1213, "40001"),
            OutOfMemory => (1041, "HY000"),
            DiskFull => (1021, "HY000"),
            Storage => (1030, "HY000"),
            Damaged => (1877, "HY000"),
            CommitUnknown => (1180, "HY000"),
            Interrupted => (1317, "70100"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}
