//! SQL text: tokens, literals, the shape that names a cached plan, and the way to `sqlparser`.

pub(super) mod cursor;
pub(super) mod latin1;
pub(super) mod lexer;
pub(super) mod literal;
pub(super) mod parser;
pub(super) mod shape;
