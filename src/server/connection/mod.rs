//! One MySQL client, from its greeting to its last command.

mod caches;
mod commands;
mod compression;
mod cursor;
mod login;
mod sink;
mod statements;
mod stream;
mod wire;

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use self::commands::Connection;
use self::login::Visitor;
use self::wire::Wire;
use super::control::{Control, Stop};
use super::mysql::frame::Outbox;
use super::mysql::reply;
use super::registry::Ticket;
use super::shared::Shared;
use super::stats;
use crate::Handle;
use crate::net::TcpStream;
use crate::sql;

/// After this much silence the kernel starts to check that the client's host is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);
/// The most that waits in a socket beside what is in flight. The kernel's own limit is megabytes,
/// which the cgroup would be charged for each client that stops reading.
const UNSENT_IN_KERNEL: u32 = 64 << 10;

/// A connection apart from its task, so that a task on another node can take it over.
struct Guest<F> {
    work: Pin<Box<F>>,
    id: u32,
    control: Arc<Control>,
    shared: Arc<Shared>,
}

impl<F: Future<Output = ()> + Send + 'static> Guest<F> {
    async fn run(mut self) {
        match self.control.run(self.work.as_mut()).await {
            Stop::Moving => self.move_home(),
            Stop::Ended => self.shared.trimmer.request(),
        }
    }

    /// The socket follows the task that reads it.
    fn move_home(self) {
        if let Some(node) = self.shared.registry.home_of(self.id) {
            Handle::current().spawn_on(node, self.run());
        }
    }
}

pub(super) async fn start(
    stream: TcpStream,
    peer: SocketAddr,
    ticket: Ticket,
    shared: Arc<Shared>,
) {
    let (id, control) = (ticket.id, Arc::clone(&ticket.control));
    let serving = Box::pin(serve(stream, peer, ticket, Arc::clone(&shared)));
    let work = Box::pin(async move {
        if let Err(error) = sql::host(serving).await {
            tracing::error!(connection = id, %error, "a heavy statement ended its connection");
        }
    });
    Guest { work, id, control, shared }.run().await;
}

async fn serve(stream: TcpStream, peer: SocketAddr, ticket: Ticket, shared: Arc<Shared>) {
    // These fail only on a socket that is already dead, which the first write finds out.
    stream.set_nodelay(true).ok();
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).ok();
    SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_IN_KERNEL).ok();
    let visitor = Visitor::new(&shared, &ticket, peer);
    // Boxed, so that a connection does not carry the memory of a TLS handshake for life.
    match Box::pin(visitor.log_in(Wire::new(stream, shared.engine.working_memory()))).await {
        Ok((wire, session, grant)) => Connection::new(visitor, wire, session, grant).run().await,
        Err(why) => stats::count_refused(why),
    }
}

/// Tells a client that the server is full. A new socket has room for it, so this does not wait.
pub(super) fn refuse(stream: &TcpStream, limit: usize) {
    let mut out = Outbox::default();
    let error = login::too_many_connections(limit);
    stats::count_error(error.code());
    reply::refusal(&mut out, &error);
    SockRef::from(stream).send(out.pending()).ok();
}
