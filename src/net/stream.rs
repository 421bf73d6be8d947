//! A connection.

use std::fmt;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::{self, Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::SockRef;

use crate::pool::{Direction, Registration};

/// A TCP connection.
///
/// A read that does not fill its buffer is taken to have emptied the socket, so a request and its
/// answer cost one read and one write.
pub struct TcpStream {
    // Dropped first, while the socket is still open.
    registration: Registration,
    socket: net::TcpStream,
}

impl TcpStream {
    /// Connects to `address`.
    ///
    /// # Errors
    /// As for [`std::net::TcpStream::connect`].
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let mut stream = Self::from_std(mio::net::TcpStream::connect(address)?.into())?;
        let Self { registration, socket } = &mut stream;
        let outcome = || match socket.take_error()?.map_or_else(|| socket.peer_addr(), Err) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                Err(io::ErrorKind::WouldBlock.into())
            }
            outcome => outcome,
        };
        poll_fn(|context| registration.poll_io(Direction::Write, context, outcome, |_| false))
            .await?;
        Ok(stream)
    }

    /// Takes over a connection that was made elsewhere.
    ///
    /// # Errors
    /// Fails if the socket cannot be made non-blocking.
    pub fn from_std(socket: net::TcpStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { registration: Registration::new(socket.as_raw_fd()), socket })
    }

    /// Sets `TCP_NODELAY`. Other options can be set through [`AsFd`], as with `socket2::SockRef`.
    ///
    /// # Errors
    /// As for [`std::net::TcpStream::set_nodelay`].
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.socket.set_nodelay(nodelay)
    }

    /// This end's address.
    ///
    /// # Errors
    /// As for [`std::net::TcpStream::local_addr`].
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The other end's address.
    ///
    /// # Errors
    /// As for [`std::net::TcpStream::peer_addr`].
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.socket.peer_addr()
    }

    /// Whether the other end is known to have closed or failed. It makes no system call, so long
    /// work can ask often. There may still be data to read.
    pub fn peer_closed(&self) -> bool {
        self.registration.hung_up()
    }

    /// Waits until [`Self::peer_closed`], or until the pool has shut down, and reads nothing.
    pub async fn closed(&mut self) {
        poll_fn(|context| self.poll_closed(context)).await;
    }

    /// [`Self::closed`] for those who write a future by hand. It uses the reader's waker.
    pub fn poll_closed(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.registration.poll_hang_up(context)
    }

    /// Runs a call that moves up to `wanted` bytes.
    #[inline]
    fn transfer(
        &mut self,
        direction: Direction,
        context: &mut Context<'_>,
        wanted: usize,
        mut call: impl FnMut(&net::TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        if wanted == 0 {
            return Poll::Ready(Ok(0));
        }
        let is_short = |&moved: &usize| 0 < moved && moved < wanted;
        self.registration.poll_io(direction, context, || call(&self.socket), is_short)
    }
}

impl AsyncRead for TcpStream {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        // The C library's calls are cancellation points, which costs each two atomic updates.
        self.get_mut().transfer(Direction::Read, context, buffer.len(), |socket| {
            Ok(recv(socket, &mut *buffer, RecvFlags::empty())?.0)
        })
    }
}

impl AsyncWrite for TcpStream {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().transfer(Direction::Write, context, bytes.len(), |socket| {
            Ok(send(socket, bytes, SendFlags::NOSIGNAL)?)
        })
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // One call takes only so many parts, and a short write must mean a full socket.
        let parts = &parts[parts.iter().take_while(|part| part.is_empty()).count()..];
        let parts = &parts[..parts.len().min(libc::UIO_MAXIOV as usize)];
        let send = |socket: &net::TcpStream| {
            SockRef::from(socket).send_vectored_with_flags(parts, libc::MSG_NOSIGNAL)
        };
        self.get_mut().transfer(
            Direction::Write,
            context,
            parts.iter().map(|part| part.len()).sum(),
            send,
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}

impl AsFd for TcpStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}
