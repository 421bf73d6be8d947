//! Runs pieces of work on their nodes, and gives their results in order.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::handle::Handle;
use crate::pool::class::Priority;
use crate::pool::group::Group;
use crate::pool::task::{JoinError, JoinHandle};
use crate::topology::NodeId;

impl Handle {
    /// Runs each piece on the node that it names, a few ahead of the consumer, and gives the
    /// results in the order of the pieces.
    ///
    /// The pieces are [memory bound](crate::TaskBuilder::memory_bound) and share a [`Group::bulk`].
    /// Nothing starts before the first [`OrderedMap::next`]. Dropping the map aborts what runs.
    ///
    /// ```
    /// use numapool::{NodeId, Pool, Topology};
    ///
    /// let pool = Pool::builder().topology(Topology::synthetic(2, 2, 1)).build()?;
    /// let pieces = (0..6).map(|piece| (NodeId(piece % 2), async move { piece * piece }));
    /// let mut results = pool.map_ordered(pieces).look_ahead(4);
    /// let mut squares = Vec::new();
    /// while let Some(square) = pool.block_on(results.next()) {
    ///     squares.push(square?);
    /// }
    /// assert_eq!(squares, [0, 1, 4, 9, 16, 25]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map_ordered<I, F>(&self, pieces: I) -> OrderedMap<I::IntoIter, F::Output>
    where
        I: IntoIterator<Item = (NodeId, F)>,
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        OrderedMap {
            handle: self.clone(),
            pieces: pieces.into_iter().fuse(),
            started: VecDeque::new(),
            look_ahead: 2 * self
                .shared
                .domains
                .iter()
                .map(|domain| domain.workers())
                .sum::<usize>(),
            group: Group::bulk(),
            priority: Priority::Normal,
        }
    }
}

/// The results of [`Handle::map_ordered`].
#[must_use]
pub struct OrderedMap<I, T> {
    handle: Handle,
    pieces: std::iter::Fuse<I>,
    started: VecDeque<JoinHandle<T>>,
    look_ahead: usize,
    group: Group,
    priority: Priority,
}

impl<I, T> OrderedMap<I, T> {
    /// The most pieces that have started and not been consumed. The default is two for each worker.
    pub fn look_ahead(mut self, pieces: usize) -> Self {
        self.look_ahead = pieces.max(1);
        self
    }

    /// Charges the pieces to `group`, instead of to one of their own.
    pub fn group(mut self, group: &Group) -> Self {
        self.group = group.clone();
        self
    }

    /// The pieces' priority.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }
}

impl<I, F, T> OrderedMap<I, T>
where
    I: Iterator<Item = (NodeId, F)>,
    F: Future<Output = T> + Send + 'static,
    T: Send + 'static,
{
    /// The next piece's result, or `None` after the last. Dropping this future loses no result.
    pub async fn next(&mut self) -> Option<Result<T, JoinError>> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// [`Self::next`] for those who write a `Stream` by hand.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<T, JoinError>>> {
        let task = self.handle.task().memory_bound().group(&self.group).priority(self.priority);
        let more = self.pieces.by_ref().take(self.look_ahead.saturating_sub(self.started.len()));
        self.started.extend(more.map(|(node, piece)| task.prefer(node).spawn(piece)));
        let Some(first) = self.started.front_mut() else { return Poll::Ready(None) };
        let result = ready!(Pin::new(first).poll(context));
        self.started.pop_front();
        Poll::Ready(Some(result))
    }
}

impl<I, T> Drop for OrderedMap<I, T> {
    fn drop(&mut self) {
        self.started.iter().for_each(JoinHandle::abort);
    }
}

impl<I, T> fmt::Debug for OrderedMap<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OrderedMap").field("started", &self.started.len()).finish_non_exhaustive()
    }
}
