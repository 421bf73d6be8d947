//! Accepts connections and starts each as a task on its node.

use std::sync::Arc;
use std::time::Duration;

use super::connection;
use super::shared::Shared;
use super::stats::{self, Refusal};
use crate::net::TcpListener;
use crate::{Handle, time};

/// The pause after a failed accept. The socket stays ready, so trying again at once would spin.
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) async fn accept_all(mut listener: TcpListener, shared: Arc<Shared>, pool: Handle) {
    let mut failing = false;
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::error!(%error, "cannot accept connections; trying again");
                }
                time::sleep(RETRY_AFTER).await;
                continue;
            }
        };
        failing = false;
        let limit = shared.settings.load().max_connections;
        match shared.registry.admit(shared.engine.next_connection_id(), peer.ip(), limit) {
            Some((ticket, node)) => {
                stats::count_accepted();
                pool.spawn_on(node, connection::start(stream, peer, ticket, Arc::clone(&shared)));
            }
            None => {
                stats::count_refused(Refusal::Limit);
                connection::refuse(&stream, limit);
            }
        }
        crate::reset_run_time();
        crate::yield_now().await;
    }
}
