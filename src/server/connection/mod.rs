//! One MySQL client, from its greeting to its last command, as one task.

mod commands;
mod login;
mod sink;
mod statements;
mod wire;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use self::commands::Connection;
use self::login::Visitor;
use self::wire::Wire;
use super::mysql::reply;
use super::registry::Ticket;
use super::shared::Shared;
use super::stats::{self, Refusal};
use crate::net::TcpStream;
use crate::sql::SqlError;

/// After this much silence the kernel starts to check that the client's host is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);

pub(super) async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    ticket: Ticket,
    shared: Arc<Shared>,
) {
    // These fail only on a socket that is already dead, which the first write finds out.
    stream.set_nodelay(true).ok();
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE)).ok();
    let work = pin!(async {
        let visitor = Visitor::new(&shared, &ticket, peer);
        // Boxed, so that a connection does not carry the memory of a TLS handshake for life.
        match Box::pin(visitor.log_in(Wire::new(stream))).await {
            Some((wire, session, grant)) => {
                Connection::new(visitor, wire, session, grant).run().await
            }
            None => stats::count_refused(Refusal::Login),
        }
    });
    ticket.control.run(work).await;
    shared.trimmer.request();
}

/// Tells a client that the server is full. A new socket has room for it, so this does not wait.
pub(super) async fn refuse(stream: TcpStream, limit: usize) {
    let mut wire = Wire::new(stream);
    let error = SqlError::new(1040, "08004", format!("Too many connections: the limit is {limit}"));
    stats::count_error(error.code());
    reply::refusal(&mut wire.out, &error);
    wire.flush(Duration::ZERO).await.ok();
}
