//! The packets of one connection, on their way to and from its stream.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_rustls::TlsAcceptor;

use super::compression::Compression;
use super::stream::{Patience, Stream};
use crate::net::TcpStream;
use crate::server::mysql::capability::Capabilities;
use crate::server::mysql::compressed::Algorithm;
use crate::server::mysql::frame::{self, Outbox};
use crate::server::mysql::reply;
use crate::server::stats;
use crate::sql::{SqlError, Status, WorkingMemory};
use crate::time::timeout;

/// How long a closing connection waits for its client to read the last error.
const LINGER: Duration = Duration::from_secs(2);
/// The error of a commit that may or may not have reached the disk.
const COMMIT_UNKNOWN: u16 = 1180;

pub(super) struct Wire {
    pub(super) stream: Stream,
    compression: Option<Box<Compression>>,
    pub(super) out: Outbox,
    pub(super) agreed: Capabilities,
    /// What the buffers that wait for the client draw on.
    pub(super) memory: Arc<WorkingMemory>,
}

impl Wire {
    pub(super) fn new(stream: TcpStream, memory: &Arc<WorkingMemory>) -> Self {
        Self {
            stream: Stream::Plain(stream),
            compression: None,
            out: Outbox::default(),
            agreed: Capabilities::default(),
            memory: Arc::clone(memory),
        }
    }

    pub(super) async fn start_tls(mut self, acceptor: &TlsAcceptor) -> io::Result<Self> {
        self.stream = self.stream.start_tls(acceptor).await?;
        Ok(self)
    }

    /// Compresses all that follows the login, if the client has asked for that.
    pub(super) async fn start_compression(&mut self, patience: Duration) -> Result<(), SqlError> {
        if let Some(algorithm) = Algorithm::of(self.agreed) {
            self.flush(patience).await?;
            self.compression = Some(Box::new(Compression::new(algorithm)));
        }
        Ok(())
    }

    /// Whether the numbers of the client's packets mean anything. Inside frames, clients differ.
    #[inline]
    pub(super) fn checks_order(&self) -> bool {
        self.compression.is_none()
    }

    /// Makes the next packet answer the one with `sequence`. Under compression, clients expect it
    /// to go on from the number of their last frame.
    #[inline]
    pub(super) fn reply_to(&mut self, sequence: u8) {
        match &self.compression {
            None => self.out.reply_to(sequence),
            Some(compression) => self.out.set_sequence(compression.sequence),
        }
    }

    /// Makes the next packet one that answers no command. A client that finds it where a reply
    /// should be can tell from its number that the connection had ended before.
    pub(super) fn speak_first(&mut self) {
        self.out.set_sequence(0);
        if let Some(compression) = &mut self.compression {
            compression.sequence = 0;
        }
    }

    /// Reads at least one byte of the client's packets.
    #[inline]
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<Result<usize, SqlError>> {
        match &mut self.compression {
            None => self.stream.poll_read(cx, into),
            Some(compression) => compression.poll_read(&mut self.stream, cx, into, &self.memory),
        }
    }

    /// Counts the waiting packets against the account, until they are sent.
    pub(super) fn reserve_unsent(&mut self) -> Result<(), SqlError> {
        self.out.reserve(self.stream.copied_bytes(self.out.pending().len()), &self.memory)
    }

    /// Sends the waiting packets. It fails if the client takes no byte for `time`, or keeps them
    /// waiting when there is no memory for that.
    #[inline]
    pub(super) async fn flush(&mut self, time: Duration) -> Result<(), SqlError> {
        let packets = self.out.pending();
        let unreserved = self.out.unreserved(self.stream.copied_bytes(packets.len()));
        let patience = Patience { time, unreserved, memory: &self.memory };
        match &mut self.compression {
            None => self.stream.send(packets, &patience).await?,
            Some(compression) => {
                Box::pin(compression.send(&mut self.stream, packets, &patience)).await?;
            }
        }
        self.out.clear();
        Ok(())
    }

    /// Appends the next fragment of an exchange to `into`, and returns its length. It reads
    /// nothing past the fragment, since what follows may be TLS or the next command.
    pub(super) async fn read_fragment(
        &mut self,
        into: &mut Vec<u8>,
        limit: usize,
    ) -> Result<usize, SqlError> {
        let mut header = [0; frame::HEADER];
        self.read_exact(&mut header).await?;
        let (length, sequence) = frame::parse_header(header);
        let is_in_order = sequence == self.out.sequence() || !self.checks_order();
        self.reply_to(sequence);
        if !is_in_order {
            return Err(out_of_order());
        } else if length > limit {
            return Err(too_large(limit));
        }
        let end = into.len() + length;
        while into.len() < end {
            let start = into.len();
            into.resize(end.min(start + frame::GROWTH), 0);
            self.read_exact(&mut into[start..]).await?;
        }
        self.reply_to(sequence);
        Ok(length)
    }

    async fn read_exact(&mut self, mut into: &mut [u8]) -> Result<(), SqlError> {
        while !into.is_empty() {
            let count = poll_fn(|cx| self.poll_read(cx, into)).await?;
            into = &mut into[count..];
            crate::yield_if_needed().await;
        }
        Ok(())
    }

    pub(super) fn write_error(&mut self, error: &SqlError, status: Status) {
        stats::count_error(error.code());
        reply::error(&mut self.out, error, status);
    }

    /// Ends the connection with `error`. Closing a socket with unread input would reset it, and
    /// the client could lose the error, so what it still sends is read and dropped.
    pub(super) async fn close_with(mut self, error: &SqlError) {
        if error.is_client_gone() {
            return;
        } else if is_untold(error) {
            stats::count_error(error.code());
            tracing::error!(%error, "a commit's outcome is unknown; closing its connection");
        } else {
            self.write_error(error, Status::default());
        }
        let farewell = async {
            self.flush(LINGER).await.ok()?;
            self.stream.close().await.ok()?;
            let mut dropped = vec![0; 16 << 10];
            while poll_fn(|cx| self.stream.poll_read(cx, &mut dropped)).await.is_ok() {
                crate::yield_now().await;
            }
            Some(())
        };
        timeout(LINGER, farewell).await.ok();
    }
}

/// Whether `error` ends the connection in place of a reply. Drivers take any error packet to mean
/// that a commit failed, and only a lost connection to mean that its outcome is unknown.
pub(super) fn is_untold(error: &SqlError) -> bool {
    error.is_client_gone() || error.code() == COMMIT_UNKNOWN
}

pub(super) fn out_of_order() -> SqlError {
    SqlError::new(1156, "08S01", "Got packets out of order")
}

pub(super) fn too_large(limit: usize) -> SqlError {
    let message =
        format!("Got a packet bigger than 'max_allowed_packet' bytes: the limit is {limit}");
    SqlError::new(1153, "08S01", message)
}
