//! Cuts a large read at the edges of segments into pieces for the pool, each when its task is about to start.

use std::ops::Range;

use super::ranges::Spans;
use super::scan::{Route, directed};
use crate::NodeId;
use crate::sql::plan::query::Access;
use crate::store::Table;

/// Neighbouring segments of one node share a task, while each worker still gets about this many.
const PIECES_PER_WORKER: u64 = 8;
const MAX_PIECE_STRIDES: u64 = 256;
/// The pieces of a streamed result are smaller, since a slow client keeps those that are ahead of it.
const MAX_STREAMED_STRIDES: u64 = 16;
/// A segment is not cut into pieces smaller than this.
const MIN_CUT_STRIDES: u64 = 4;

pub struct Piece {
    pub node: NodeId,
    /// False for rows that every node has a copy of.
    pub placed: bool,
    pub spans: Vec<Range<u64>>,
}

pub struct Pieces {
    left: Spans,
    /// The most rows of a piece of several segments.
    share: u64,
    stride: u64,
    workers: u64,
    /// Where rows that every node has are read.
    home: NodeId,
}

impl Pieces {
    pub fn new(left: Spans, route: &Route, home: NodeId, workers: usize) -> Self {
        let strides = if route.streams { MAX_STREAMED_STRIDES } else { MAX_PIECE_STRIDES };
        let workers = workers as u64;
        let share = (left.rows / (workers * PIECES_PER_WORKER))
            .clamp(route.pace.stride, strides * route.pace.stride);
        Self { left, share, stride: route.pace.stride, workers, home }
    }

    pub fn is_empty(&self) -> bool {
        self.left.rows == 0
    }

    pub fn next(&mut self, table: &Table, access: &Access) -> Option<Piece> {
        let index = &table.indexes()[access.index];
        let mut segments = (self.left.left().iter())
            .flat_map(|span| directed(index.segments(span.clone()), access.reverse))
            .map(|segment| (segment.node, segment.span.end - segment.span.start));
        let (node, mut rows) = segments.next()?;
        let least = MIN_CUT_STRIDES * self.stride;
        // The last pieces shrink, so that the workers finish together.
        let share = self.share.min((self.left.rows / (2 * self.workers)).max(least));
        for (next, more) in segments {
            if next != node || rows + more > share {
                break;
            }
            rows += more;
        }
        // An entry of a secondary index is small, but it stands for a whole row.
        if !access.covering {
            rows = rows.min(share.max(least));
        }
        let mut spans = Vec::new();
        self.left.take(rows, &mut spans);
        Some(Piece { node: node.unwrap_or(self.home), placed: node.is_some(), spans })
    }
}
