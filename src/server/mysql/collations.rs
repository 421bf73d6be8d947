//! The collation that a client names in its login.

use crate::store::Collation;

/// The id to use for a client that names collation `id`.
///
/// Many drivers name a collation only to choose its character set, or leave the field 0. So one
/// that the store lacks gives way to its character set's default, and an id that MySQL does not
/// have to the server's. One of another character set is left to be refused, since text in it
/// would be misread.
pub fn nearest(id: u16) -> u16 {
    if Collation::from_id(id).is_some() {
        return id;
    }
    let default = match id {
        5 | 15 | 31 | 48 | 49 | 94 => Collation::Latin1SwedishCi,
        76 | 193..=215 | 223 => Collation::Utf8mb3GeneralCi,
        0 | 17 | 100 | 125..=127 | 152..=158 | 184..=191 | 216..=222 => Collation::default(),
        225..=247 | 251.. => Collation::default(),
        _ => return id,
    };
    default.id()
}
