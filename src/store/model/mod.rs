//! The data model: values, types, collations and schemas. Nothing here keeps rows.

mod cell;
mod collation;
mod convert;
mod decimal;
mod json;
mod key;
mod schema;
mod temporal;
mod types;
mod validate;
mod value;
mod weights;

pub(super) use cell::{
    Cell, Width, read_patch, read_record, read_varint, write_patch, write_varint,
};
pub use collation::Collation;
pub use decimal::Decimal;
pub use key::{EXACT_DOUBLES, Fit};
pub use schema::{Column, ColumnDefault, ForeignKey, IndexDef, KeyPart, TableDef};
pub use temporal::{DateTime, Time};
pub use types::ColumnType;
pub(super) use validate::check_name;
pub use value::{OwnedValue, Value};
