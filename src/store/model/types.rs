//! Column types.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::collation::Collation;

/// A column's type. With [`Collation::Binary`], the three text types are BINARY, VARBINARY and BLOB.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ColumnType {
    Int { bytes: u8, unsigned: bool, boolean: bool },
    Decimal { precision: u8, scale: u8, unsigned: bool },
    Float { unsigned: bool },
    Double { unsigned: bool },
    Char { len: u32, collation: Collation },
    VarChar { len: u32, collation: Collation },
    Text { max_bytes: u32, collation: Collation },
    Enum { labels: Vec<String>, collation: Collation },
    Date,
    Time { fsp: u8 },
    Year,
    DateTime { fsp: u8 },
    Timestamp { fsp: u8 },
    Json,
}

impl ColumnType {
    /// The collation of a string type.
    #[inline]
    pub fn collation(&self) -> Option<Collation> {
        match *self {
            Self::Char { collation, .. }
            | Self::VarChar { collation, .. }
            | Self::Text { collation, .. }
            | Self::Enum { collation, .. } => Some(collation),
            Self::Json => Some(Collation::Utf8mb4Bin),
            _ => None,
        }
    }
}

/// The values of an integer type.
#[inline]
pub(super) fn int_range(bytes: u8, unsigned: bool) -> RangeInclusive<i128> {
    let count = 1_i128 << (8 * bytes);
    if unsigned { 0..=count - 1 } else { -count / 2..=count / 2 - 1 }
}

/// The type as SHOW CREATE TABLE prints it.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |unsigned| if unsigned { " unsigned" } else { "" };
        let digits = |fsp| if fsp > 0 { format!("({fsp})") } else { String::new() };
        let binary = self.collation() == Some(Collation::Binary);
        let (fixed, long) = if binary { ("binary", "blob") } else { ("char", "text") };
        match *self {
            Self::Int { bytes, unsigned, boolean } => {
                let name = match bytes {
                    1 if boolean => "tinyint(1)",
                    1 => "tinyint",
                    2 => "smallint",
                    3 => "mediumint",
                    4 => "int",
                    _ => "bigint",
                };
                write!(f, "{name}{}", sign(unsigned))
            }
            Self::Decimal { precision, scale, unsigned } => {
                write!(f, "decimal({precision},{scale}){}", sign(unsigned))
            }
            Self::Float { unsigned } => write!(f, "float{}", sign(unsigned)),
            Self::Double { unsigned } => write!(f, "double{}", sign(unsigned)),
            Self::Char { len, .. } => write!(f, "{fixed}({len})"),
            Self::VarChar { len, .. } => write!(f, "var{fixed}({len})"),
            Self::Text { max_bytes: ..=0xFF, .. } => write!(f, "tiny{long}"),
            Self::Text { max_bytes: ..=0xFFFF, .. } => f.write_str(long),
            Self::Text { max_bytes: ..=0xFF_FFFF, .. } => write!(f, "medium{long}"),
            Self::Text { .. } => write!(f, "long{long}"),
            Self::Enum { ref labels, .. } => {
                let quote = |label: &String| {
                    format!("'{}'", label.replace('\\', r"\\").replace('\'', "''"))
                };
                write!(f, "enum({})", labels.iter().map(quote).collect::<Vec<_>>().join(","))
            }
            Self::Date => f.write_str("date"),
            Self::Time { fsp } => write!(f, "time{}", digits(fsp)),
            Self::Year => f.write_str("year"),
            Self::DateTime { fsp } => write!(f, "datetime{}", digits(fsp)),
            Self::Timestamp { fsp } => write!(f, "timestamp{}", digits(fsp)),
            Self::Json => f.write_str("json"),
        }
    }
}
