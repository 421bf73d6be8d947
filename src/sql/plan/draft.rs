//! A statement whose clauses are bound, before any choice of how to run it.

use super::expr::{Expr, Mode};
use super::query::{Action, SortKey, Source};
use crate::sql::sink::ResultColumn;

pub struct Draft {
    pub action: Action,
    pub source: Source,
    pub filter: Vec<Expr>,
    pub group_by: Vec<(Expr, Mode)>,
    pub having: Vec<Expr>,
    pub outputs: Vec<Expr>,
    pub columns: Vec<ResultColumn>,
    pub order: Vec<SortKey>,
    pub distinct: bool,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

impl Draft {
    pub fn new(action: Action, source: Source) -> Self {
        Self {
            action,
            source,
            filter: Vec::new(),
            group_by: Vec::new(),
            having: Vec::new(),
            outputs: Vec::new(),
            columns: Vec::new(),
            order: Vec::new(),
            distinct: false,
            offset: None,
            limit: None,
        }
    }
}
