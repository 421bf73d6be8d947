//! A client's socket, plain or encrypted, and how long and at what cost a write may wait on it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future::poll_once;
use futures_lite::{AsyncRead, AsyncWriteExt};
use futures_rustls::TlsAcceptor;
use futures_rustls::server::TlsStream;

use crate::net::TcpStream;
use crate::server::stats;
use crate::sql::{SqlError, Waiting, WorkingMemory};
use crate::time::timeout;

/// The most encrypted bytes that wait inside TLS, which copies what it is given.
const TLS_UNSENT: usize = 32 << 10;
/// The most that is written between two chances to yield.
const WRITE_SLICE: usize = 256 << 10;

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

/// Evaluates `$body` with `$stream` as whichever kind of stream this is.
macro_rules! either {
    ($either:expr, $stream:ident => $body:expr) => {
        match $either {
            Stream::Plain($stream) => $body,
            Stream::Tls($stream) => $body,
        }
    };
}

/// The terms on which a write waits for its client.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    /// How long the client may take no byte.
    pub(super) time: Duration,
    /// The bytes that stay in memory meanwhile and have not been reserved.
    pub(super) unreserved: usize,
    pub(super) memory: &'a Arc<WorkingMemory>,
}

impl Stream {
    pub(super) async fn start_tls(self, acceptor: &TlsAcceptor) -> io::Result<Self> {
        let Self::Plain(stream) = self else { return Ok(self) };
        let accept = acceptor.accept_with(stream, |tls| tls.set_buffer_limit(Some(TLS_UNSENT)));
        Ok(Self::Tls(Box::new(accept.await?)))
    }

    /// The bytes that a write may hold beside those that it is given.
    #[inline]
    pub(super) fn copied_bytes(&self, written: usize) -> usize {
        if self.is_encrypted() { written.min(TLS_UNSENT) } else { 0 }
    }

    #[inline]
    pub(super) fn is_encrypted(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    #[inline]
    fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => stream.get_ref().0,
        }
    }

    /// Whether the client has closed its socket, or only the half that it writes to.
    #[inline]
    pub(super) fn has_stopped_sending(&self) -> bool {
        self.socket().peer_closed()
    }

    /// Whether the client is known not to listen. A closed socket answers a write with a reset.
    pub(super) fn is_reset(&self) -> bool {
        self.has_stopped_sending() && self.socket().peer_addr().is_err()
    }

    /// Reads at least one byte. The end of the stream is an error.
    #[inline]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<Result<usize, SqlError>> {
        either!(self, stream => Pin::new(stream).poll_read(cx, into)).map(moved)
    }

    /// Sends all of `bytes`.
    #[inline]
    pub(super) async fn send(
        &mut self,
        mut bytes: &[u8],
        patience: &Patience<'_>,
    ) -> Result<(), SqlError> {
        while !bytes.is_empty() {
            let slice = &bytes[..bytes.len().min(WRITE_SLICE)];
            let sent = either!(self, stream => patience.wait(stream.write(slice)).await)?;
            bytes = &bytes[moved(sent)?..];
            if !bytes.is_empty() {
                crate::yield_if_needed().await;
            }
        }
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(stream) => patience.wait(stream.flush()).await?.map_err(gone),
        }
    }

    /// Tells the client that nothing more will be sent.
    pub(super) async fn close(&mut self) -> io::Result<()> {
        either!(self, stream => stream.close().await)
    }
}

impl Patience<'_> {
    /// Sets a timer and reserves memory only if `io` has to wait, which a reply to a point select does not.
    #[inline]
    async fn wait<T>(&self, mut io: impl Future<Output = T> + Unpin) -> Result<T, SqlError> {
        if let Some(result) = poll_once(&mut io).await {
            return Ok(result);
        }
        let mut reservation = Waiting::default();
        reservation.grow_to(self.unreserved, self.memory).map_err(no_room_to_wait)?;
        timeout(self.time, io).await.map_err(gone)
    }
}

/// Part of a packet may have been sent, so the client cannot be told.
#[cold]
fn no_room_to_wait(error: SqlError) -> SqlError {
    stats::count_error(error.code());
    tracing::warn!(%error, "closing a connection whose client is slow to read its reply");
    SqlError::client_gone()
}

#[inline]
fn moved(count: io::Result<usize>) -> Result<usize, SqlError> {
    count.ok().filter(|&count| count > 0).ok_or_else(SqlError::client_gone)
}

pub(super) fn gone<E>(_: E) -> SqlError {
    SqlError::client_gone()
}
