//! A socket that accepts connections.

use std::future::poll_fn;
use std::net::{self, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{fmt, io};

use socket2::SockRef;

use super::stream::TcpStream;
use crate::pool::{Direction, Registration};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// A TCP socket that listens.
pub struct TcpListener {
    // Dropped first, while the socket is still open.
    registration: Registration,
    socket: net::TcpListener,
}

impl TcpListener {
    /// Listens on `address`. It needs no pool, and blocks if it has to look up a name.
    ///
    /// # Errors
    /// As for [`std::net::TcpListener::bind`].
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let socket = net::TcpListener::bind(address)?;
        SockRef::from(&socket).listen(BACKLOG)?;
        Self::from_std(socket)
    }

    /// Takes over a socket that was set up elsewhere.
    ///
    /// # Errors
    /// Fails if the socket cannot be made non-blocking.
    pub fn from_std(socket: net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { registration: Registration::new(socket.as_raw_fd()), socket })
    }

    /// The address that it listens on.
    ///
    /// # Errors
    /// As for [`std::net::TcpListener::local_addr`].
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Waits for a connection. Dropping this future loses none.
    ///
    /// # Errors
    /// As for [`std::net::TcpListener::accept`]. When the process is out of descriptors the
    /// connection stays queued, so pause before the next call.
    pub async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let Self { registration, socket } = self;
        let accepted = poll_fn(|context| {
            registration.poll_io(Direction::Read, context, || socket.accept(), |_| false)
        });
        let (stream, peer) = accepted.await?;
        Ok((TcpStream::from_std(stream)?, peer))
    }
}

impl AsFd for TcpListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(f)
    }
}
