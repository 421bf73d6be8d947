//! Runs SQL inside the process, with no connection.

use std::sync::Arc;

use crate::Handle;
use crate::sql::{Collected, Engine, Login, Session, SqlError};

pub(super) fn root_session(engine: &Arc<Engine>) -> Session {
    let (id, user, host) = (engine.next_connection_id(), "root".to_owned(), "localhost".to_owned());
    Session::new(engine, Login { id, user, host, read_only: false, root: true }, || {})
}

/// Runs `statements` on the pool as root, up to the first that fails.
pub(super) fn run_script(
    engine: &Arc<Engine>,
    pool: &Handle,
    statements: impl Iterator<Item = String> + Send + 'static,
) -> anyhow::Result<()> {
    let mut session = root_session(engine);
    let script = pool.spawn(async move {
        for statement in statements {
            session.query(statement.as_bytes(), &mut Collected::default()).await?;
            crate::yield_now().await;
        }
        Ok::<_, SqlError>(())
    });
    Ok(crate::block_on(script)??)
}
