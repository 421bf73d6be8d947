//! The server's side of the MySQL protocol, as functions between bytes and values. It does no I/O.

pub mod auth;
pub mod capability;
pub mod collations;
pub mod columns;
pub mod command;
pub mod compressed;
pub mod frame;
pub mod handshake;
pub mod params;
mod primitives;
pub mod reply;
pub mod rows;
mod types;

pub use primitives::Malformed;
