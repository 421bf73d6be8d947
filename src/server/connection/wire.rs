//! A client's socket, plain or encrypted, and the packets waiting to go out on it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::future::poll_once;
use futures_lite::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use futures_rustls::TlsAcceptor;
use futures_rustls::server::TlsStream;

use crate::net::TcpStream;
use crate::server::mysql::capability::Capabilities;
use crate::server::mysql::frame::{self, Outbox};
use crate::server::mysql::reply;
use crate::server::stats;
use crate::sql::SqlError;
use crate::time::timeout;

/// How long a closing connection waits for its client to read the last error.
const LINGER: Duration = Duration::from_secs(2);

enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

/// Evaluates `$body` with `$stream` as whichever kind of stream this is.
macro_rules! either {
    ($wire:expr, $stream:ident => $body:expr) => {
        match &mut $wire.stream {
            Stream::Plain($stream) => $body,
            Stream::Tls($stream) => $body,
        }
    };
}

pub(super) struct Wire {
    stream: Stream,
    pub(super) out: Outbox,
    pub(super) agreed: Capabilities,
}

impl Wire {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self {
            stream: Stream::Plain(stream),
            out: Outbox::default(),
            agreed: Capabilities::default(),
        }
    }

    pub(super) async fn start_tls(mut self, acceptor: &TlsAcceptor) -> io::Result<Self> {
        if let Stream::Plain(stream) = self.stream {
            self.stream = Stream::Tls(Box::new(acceptor.accept(stream).await?));
        }
        Ok(self)
    }

    pub(super) fn is_encrypted(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }

    pub(super) fn peer_closed(&self) -> bool {
        match &self.stream {
            Stream::Plain(stream) => stream.peer_closed(),
            Stream::Tls(stream) => stream.get_ref().0.peer_closed(),
        }
    }

    #[inline]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        either!(self, stream => Pin::new(stream).poll_read(cx, into))
    }

    /// Sends the waiting packets. It fails if the client takes no byte for `patience`.
    #[inline]
    pub(super) async fn flush(&mut self, patience: Duration) -> Result<(), SqlError> {
        let mut unsent = self.out.pending();
        while !unsent.is_empty() {
            match either!(self, stream => patiently(patience, stream.write(unsent)).await)? {
                0 => return Err(SqlError::client_gone()),
                sent => unsent = &unsent[sent..],
            }
        }
        self.out.clear();
        match &mut self.stream {
            Stream::Plain(_) => Ok(()),
            Stream::Tls(stream) => patiently(patience, stream.flush()).await,
        }
    }

    /// Appends the next fragment of an exchange to `into`, and returns its length. It reads
    /// nothing past the fragment, since what follows may be TLS or the next command.
    pub(super) async fn read_fragment(
        &mut self,
        into: &mut Vec<u8>,
        limit: usize,
    ) -> Result<usize, SqlError> {
        let mut header = [0; frame::HEADER];
        either!(self, stream => stream.read_exact(&mut header).await).map_err(gone)?;
        let (length, sequence) = frame::parse_header(header);
        let expected = self.out.sequence();
        self.out.reply_to(sequence);
        if sequence != expected {
            return Err(out_of_order());
        } else if length > limit {
            return Err(too_large(limit));
        }
        let start = into.len();
        into.resize(start + length, 0);
        either!(self, stream => stream.read_exact(&mut into[start..]).await).map_err(gone)?;
        Ok(length)
    }

    pub(super) fn write_error(&mut self, error: &SqlError) {
        stats::count_error(error.code());
        reply::error(&mut self.out, error);
    }

    /// Ends the connection with `error`. Closing a socket with unread input would reset it, and
    /// the client could lose the error, so what it still sends is read and dropped.
    pub(super) async fn close_with(mut self, error: &SqlError) {
        if error.is_client_gone() {
            return;
        }
        self.write_error(error);
        let farewell = async {
            self.flush(LINGER).await.ok()?;
            either!(self, stream => stream.close().await).ok()?;
            let mut dropped = vec![0; 16 << 10];
            while either!(self, stream => stream.read(&mut dropped).await).ok()? > 0 {
                crate::yield_now().await;
            }
            Some(())
        };
        timeout(LINGER, farewell).await.ok();
    }
}

/// Sets a timer only if `io` has to wait, which a reply to a point select does not.
#[inline]
async fn patiently<T>(
    patience: Duration,
    mut io: impl Future<Output = io::Result<T>> + Unpin,
) -> Result<T, SqlError> {
    match poll_once(&mut io).await {
        Some(result) => result.map_err(gone),
        None => timeout(patience, io).await.map_err(gone)?.map_err(gone),
    }
}

pub(super) fn gone<E>(_: E) -> SqlError {
    SqlError::client_gone()
}

pub(super) fn out_of_order() -> SqlError {
    SqlError::new(1156, "08S01", "Got packets out of order")
}

pub(super) fn too_large(limit: usize) -> SqlError {
    let message =
        format!("Got a packet bigger than 'max_allowed_packet' bytes: the limit is {limit}");
    SqlError::new(1153, "08S01", message)
}
