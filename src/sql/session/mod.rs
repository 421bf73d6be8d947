//! A connection's state, and the statements that it runs.

mod batch;
mod catalog;
mod change;
mod clauses;
mod column_spec;
mod command;
mod create_table;
mod ddl;
mod delimited;
mod describe;
mod detached;
mod dispatch;
mod empty_tables;
mod environment;
mod insert;
mod inserter;
mod listing;
mod load;
mod plans;
mod prepared;
mod retry;
mod review;
mod set;
mod show;
mod state;
mod table_locks;
mod transaction;
mod variables;
mod wait;
mod wanted;
mod warnings;
mod write;

pub use detached::{DetachedRead, TimeLeft};
pub use prepared::Prepared;
pub use state::Session;
