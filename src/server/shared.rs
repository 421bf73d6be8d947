//! What every connection of one server can reach.

use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;

use super::registry::Registry;
use super::settings::Settings;
use super::stats::Stats;
use super::trim::Trimmer;
use crate::sql::Engine;

pub(super) struct Shared {
    pub(super) engine: Arc<Engine>,
    pub(super) settings: ArcSwap<Settings>,
    pub(super) registry: Arc<Registry>,
    pub(super) stats: Stats,
    pub(super) trimmer: Trimmer,
    pub(super) started: Instant,
}
