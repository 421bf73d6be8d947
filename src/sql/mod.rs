//! SQL over the store: parse, plan, execute. It knows no wire protocol; results go to a [`RowSink`].
//!
//! A statement passes from `text` to `plan` to `exec`, and `session` drives them. Every answer is the one that
//! MySQL 8 gives, or an error.

mod backlog;
mod engine;
mod error;
mod exec;
mod limits;
mod locks;
mod memory;
mod offload;
mod plan;
mod process;
mod report;
mod session;
mod share;
mod sink;
mod text;
mod values;

pub use engine::{Engine, SERVER_VERSION, ScanCounts};
pub use error::SqlError;
pub use exec::buffers::free_spare_buffers;
pub use limits::Limits;
pub use memory::{Budget, Holding, Reservation, Waiting, WorkingMemory};
pub use offload::{LONG_INPUT, host, off_worker};
pub use process::Login;
pub use report::{Report, StatementKind};
pub use session::{DetachedRead, Prepared, Session, TimeLeft};
pub use share::is_fair_share;
pub use sink::{Collected, Outcome, ResultColumn, RowSink, Status};
pub use text::shape::redact;
pub use values::Params;
