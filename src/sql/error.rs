//! Errors, with the code and SQLSTATE that MySQL gives for the same cause.

use std::fmt::{self, Display};

use crate::store;

pub(super) type Result<T, E = SqlError> = std::result::Result<T, E>;

const CLIENT_GONE: u16 = 1158;
/// These two make a session start its statement again, and never reach a client.
const HEAVY: u16 = 1;
const BLOCKED: u16 = 2;
/// How much of a user's text a message quotes.
pub(super) const EXCERPT_BYTES: usize = 80;

/// Why a statement failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    code: u16,
    sqlstate: &'static str,
    message: String,
}

impl SqlError {
    /// An error with MySQL's `code` and `sqlstate`.
    #[cold]
    pub fn new(code: u16, sqlstate: &'static str, message: impl Into<String>) -> Self {
        Self(Box::new(Details { code, sqlstate, message: message.into() }))
    }

    /// The client can no longer be reached, so there is nobody to tell.
    pub fn client_gone() -> Self {
        Self::new(CLIENT_GONE, "08S01", "The client closed the connection")
    }

    /// MySQL's error number.
    pub fn code(&self) -> u16 {
        self.0.code
    }

    /// The five-character SQLSTATE.
    pub fn sqlstate(&self) -> &str {
        self.0.sqlstate
    }

    /// The text for the user.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether this is [`SqlError::client_gone`].
    pub fn is_client_gone(&self) -> bool {
        self.0.code == CLIENT_GONE
    }

    /// The statement is to start again off the workers.
    pub(super) fn heavy() -> Self {
        Self::general(HEAVY, "The statement is too much work for a worker")
    }

    /// The statement is to start again once its table is unlocked.
    pub(super) fn blocked() -> Self {
        Self::general(BLOCKED, "The table is locked")
    }

    pub(super) fn is_heavy(&self) -> bool {
        self.0.code == HEAVY
    }

    /// Whether this is [`SqlError::heavy`] or [`SqlError::blocked`].
    pub(super) fn is_deferred(&self) -> bool {
        matches!(self.0.code, HEAVY | BLOCKED)
    }

    pub(super) fn general(code: u16, message: impl Into<String>) -> Self {
        Self::new(code, "HY000", message)
    }

    pub(super) fn invalid(code: u16, message: impl Into<String>) -> Self {
        Self::new(code, "42000", message)
    }

    pub(super) fn unsupported(construct: impl Display) -> Self {
        Self::invalid(1235, format!("numapool doesn't support {construct}"))
    }

    /// A syntax error in a part of a statement whose place is not known.
    pub(super) fn syntax(part: &[u8]) -> Self {
        Self::syntax_near(&excerpt(part), 1)
    }

    pub(super) fn syntax_near(near: &str, line: usize) -> Self {
        Self::invalid(
            1064,
            format!("You have an error in your SQL syntax near '{near}' at line {line}"),
        )
    }

    pub(super) fn too_complex(what: impl Display) -> Self {
        Self::general(1436, format!("The statement is too complex: {what}"))
    }

    pub(super) fn unknown_column(name: &str, clause: &str) -> Self {
        Self::new(1054, "42S22", format!("Unknown column '{name}' in '{clause}'"))
    }

    pub(super) fn unknown_database(name: &str) -> Self {
        Self::invalid(1049, format!("Unknown database '{name}'"))
    }

    pub(super) fn out_of_range(ty: &str) -> Self {
        Self::new(1690, "22003", format!("{ty} value is out of range"))
    }

    pub(super) fn out_of_time() -> Self {
        let message = "Query execution was interrupted, maximum statement execution time exceeded";
        Self::general(3024, message)
    }

    pub(super) fn query_memory(limit: usize) -> Self {
        let message = format!(
            "The query needs more than its limit of {limit} bytes; narrow it or add a LIMIT"
        );
        Self::new(1038, "HY001", message)
    }
}

/// The start of some user text, short enough to quote in a message.
pub(super) fn excerpt(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(EXCERPT_BYTES)]).into_owned()
}

/// Refuses the first of `constructs` that is present.
pub(super) fn refuse(constructs: &[(bool, &str)]) -> Result<()> {
    match constructs.iter().find(|(present, _)| *present) {
        Some((_, name)) => Err(SqlError::unsupported(name)),
        None => Ok(()),
    }
}

impl Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ERROR {} ({}): {}", self.0.code, self.0.sqlstate, self.0.message)
    }
}

impl std::error::Error for SqlError {}

impl From<store::Error> for SqlError {
    fn from(error: store::Error) -> Self {
        Self::new(error.code(), error.sql_state(), error.to_string())
    }
}

impl From<crate::JoinError> for SqlError {
    fn from(error: crate::JoinError) -> Self {
        Self::general(1815, format!("Internal error: {error}"))
    }
}
