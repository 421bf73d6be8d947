//! The handshake: TLS if the client asks for it, then the password check.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wire::Wire;
use crate::server::accounts::{Access, Account, ROOT};
use crate::server::mysql::auth::{Plugin, Scramble};
use crate::server::mysql::capability::Capabilities;
use crate::server::mysql::handshake::{self, Answer, Credentials};
use crate::server::mysql::{Malformed, collations, reply};
use crate::server::registry::Ticket;
use crate::server::settings::Settings;
use crate::server::shared::Shared;
use crate::server::stats::Refusal;
use crate::sql::{Login, Session, SqlError};
use crate::time::timeout;

/// The largest packet before login: room for a client's connection attributes.
const LOGIN_PACKET: usize = 64 << 10;
const TOO_MANY: u16 = 1040;

/// A client, whoever it turns out to be.
#[derive(Clone, Copy)]
pub(super) struct Visitor<'a> {
    pub(super) shared: &'a Shared,
    pub(super) ticket: &'a Ticket,
    pub(super) peer: SocketAddr,
    scramble: Scramble,
}

/// The account that a session was opened for.
pub(super) struct Grant {
    user: String,
    /// The generation of the settings that it was last found in.
    generation: u64,
}

impl Grant {
    /// Fails once a reload has removed the account or changed what it may do.
    #[inline]
    pub(super) fn check(&mut self, settings: &Settings) -> Result<(), SqlError> {
        let last_found = std::mem::replace(&mut self.generation, settings.generation);
        if last_found == settings.generation
            || settings.accounts.get(&self.user).is_some_and(|account| account.since <= last_found)
        {
            return Ok(());
        }
        let message = format!("Access denied: the account '{}' was removed or changed", self.user);
        Err(SqlError::new(1045, "28000", message))
    }
}

impl<'a> Visitor<'a> {
    pub(super) fn new(shared: &'a Shared, ticket: &'a Ticket, peer: SocketAddr) -> Self {
        let mut scramble = Scramble::default();
        getrandom::fill(&mut scramble).expect("the kernel gives random bytes");
        // Clients read it as a C string, and some as ASCII.
        Self { shared, ticket, peer, scramble: scramble.map(|byte| byte % 127 + 1) }
    }

    /// Takes a new connection to its session. A client that fails has been told why.
    pub(super) async fn log_in(&self, mut wire: Wire) -> Result<(Wire, Session, Grant), Refusal> {
        let settings = self.shared.settings.load_full();
        let deadline = Instant::now() + settings.limits.handshake_time.0;
        handshake::greet(
            &mut wire.out,
            self.ticket.id,
            &self.scramble,
            settings.tls.acceptor.is_some(),
        );
        let mut packet = exchange(&mut wire, deadline).await;
        if let (Ok(answer), Some(acceptor)) = (&packet, &settings.tls.acceptor)
            && matches!(handshake::parse_answer(answer), Ok(Answer::StartTls))
        {
            let started = timeout(time_left(deadline), wire.start_tls(acceptor)).await;
            wire = started.or(Err(Refusal::Login))?.map_err(|error| {
                tracing::info!(peer = %self.peer, %error, "TLS failed");
                Refusal::Login
            })?;
            packet = exchange(&mut wire, deadline).await;
        }
        let session = async {
            let packet = packet?;
            let Answer::Login(agreed, credentials) = handshake::parse_answer(&packet)? else {
                return Err(Malformed("the client asks for TLS, which is not on offer").into());
            };
            wire.agreed = agreed;
            let opened = self.open_session(&mut wire, credentials, &settings, deadline).await?;
            wire.start_compression(time_left(deadline)).await.map(|()| opened)
        };
        match session.await {
            Ok((session, grant)) => Ok((wire, session, grant)),
            Err(error) => {
                wire.close_with(&error).await;
                Err(if error.code() == TOO_MANY { Refusal::Limit } else { Refusal::Login })
            }
        }
    }

    /// Checks `credentials`, and writes the OK that ends a login.
    pub(super) async fn open_session(
        &self,
        wire: &mut Wire,
        credentials: Credentials<'_>,
        settings: &Settings,
        deadline: Instant,
    ) -> Result<(Session, Grant), SqlError> {
        if settings.tls.required && !wire.stream.is_encrypted() {
            let message = "Connections using insecure transport are prohibited: connect with TLS";
            return Err(SqlError::new(3159, "HY000", message));
        }
        let Credentials { user, database, collation, .. } = credentials;
        let plugin = credentials.plugin.unwrap_or(Plugin::CachingSha2);
        let mut proof = credentials.proof.to_vec();
        // A client whose own plugin is not the greeting's may hold its proof back until asked.
        if credentials.plugin.is_none() || proof.is_empty() {
            handshake::switch_plugin(&mut wire.out, plugin, &self.scramble);
            proof = exchange(wire, deadline).await?;
        }

        // An unknown user takes the same steps, so that neither time nor reply shows who exists.
        let nobody = Account::default();
        let account = settings.accounts.get(user).unwrap_or(&nobody);
        let host = self.peer.ip().to_canonical().to_string();
        if !account.verifier.accepts(plugin, &self.scramble, &proof) {
            // An unknown name may be a password typed in the wrong place.
            let known = settings.accounts.contains_key(user).then_some(user);
            tracing::warn!(user = known, peer = %self.peer, "access denied");
            let used = if proof.len() > 1 { "YES" } else { "NO" };
            let message =
                format!("Access denied for user '{user}'@'{host}' (using password: {used})");
            return Err(SqlError::new(1045, "28000", message));
        }
        if !self.ticket.log_in(user, settings.max_connections) {
            return Err(too_many_connections(settings.max_connections));
        }
        handshake::confirm_proof(&mut wire.out, plugin);

        let read_only = account.access == Access::ReadOnly;
        let login = Login {
            id: self.ticket.id,
            user: user.to_owned(),
            host,
            read_only,
            root: user == ROOT,
        };
        let control = Arc::clone(&self.ticket.control);
        let mut session = Session::new(&self.shared.engine, login, move || control.kill());
        session.set_found_rows(wire.agreed.has(Capabilities::FOUND_ROWS));
        session.set_multi_statements(wire.agreed.has(Capabilities::MULTI_STATEMENTS));
        session.set_client_collation(collations::nearest(collation))?;
        wire.memory = Arc::clone(session.memory());
        if !database.is_empty() {
            session.use_database(database)?;
        }
        reply::ok(&mut wire.out, session.status());
        Ok((session, Grant { user: user.to_owned(), generation: settings.generation }))
    }
}

pub(super) fn too_many_connections(limit: usize) -> SqlError {
    let message = format!(
        "Too many connections: the limit is {limit} (`connections`), of which one account must \
         leave some for others"
    );
    SqlError::new(TOO_MANY, "08004", message)
}

fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// Sends what is waiting and reads the client's answer.
async fn exchange(wire: &mut Wire, deadline: Instant) -> Result<Vec<u8>, SqlError> {
    wire.flush(time_left(deadline)).await?;
    let mut packet = Vec::new();
    let read = timeout(time_left(deadline), wire.read_fragment(&mut packet, LOGIN_PACKET)).await;
    read.map_err(|_| {
        SqlError::new(1159, "08S01", "The login took longer than the server's `handshake_time`")
    })??;
    Ok(packet)
}
