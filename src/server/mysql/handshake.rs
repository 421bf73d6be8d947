//! The packets of a login.

use super::auth::{Plugin, Scramble};
use super::capability::Capabilities;
use super::columns::UTF8MB4;
use super::frame::Outbox;
use super::primitives::{Malformed, Reader, name, put_terminated};
use super::reply::AUTOCOMMIT;
use crate::sql::SERVER_VERSION;

/// The client's answer to the greeting.
pub enum Answer<'a> {
    /// It will start TLS, and then answer again.
    StartTls,
    /// It logs in.
    Login(Capabilities, Credentials<'a>),
}

/// Who a client says that it is.
pub struct Credentials<'a> {
    /// The account.
    pub user: &'a str,
    /// The plugin that made `proof`, if it is one of ours.
    pub plugin: Option<Plugin>,
    /// The answer to the scramble.
    pub proof: &'a [u8],
    /// The database to start in; empty for none.
    pub database: &'a str,
    /// The id of the client's collation.
    pub collation: u16,
}

/// Writes the first packet of a connection.
pub fn greet(out: &mut Outbox, connection_id: u32, scramble: &Scramble, offer_tls: bool) {
    const PROTOCOL_VERSION: u8 = 10;
    let tls = if offer_tls { Capabilities::TLS.0 } else { 0 };
    let offered = (Capabilities::OFFERED.0 | tls).to_le_bytes();
    out.packet(|out| {
        out.push(PROTOCOL_VERSION);
        put_terminated(out, SERVER_VERSION.as_bytes());
        out.extend(connection_id.to_le_bytes());
        put_terminated(out, &scramble[..8]);
        out.extend(&offered[..2]);
        out.push(UTF8MB4 as u8);
        out.extend(AUTOCOMMIT.to_le_bytes());
        out.extend(&offered[2..]);
        out.push(scramble.len() as u8 + 1);
        out.extend([0; 10]);
        put_terminated(out, &scramble[8..]);
        put_terminated(out, Plugin::CachingSha2.name());
    });
}

/// Reads the client's answer to the greeting.
pub fn parse_answer(payload: &[u8]) -> Result<Answer<'_>, Malformed> {
    let mut packet = Reader(payload);
    let asked = Capabilities(packet.u32()?);
    if !asked.has(Capabilities::PROTOCOL_41) || !asked.has(Capabilities::SECURE_CONNECTION) {
        return Err(Malformed("the client does not speak the protocol of MySQL 4.1 or later"));
    }
    let _max_packet = packet.u32()?;
    let collation = packet.u8()?.into();
    let _reserved = packet.bytes(23)?;
    if packet.0.is_empty() && asked.has(Capabilities::TLS) {
        return Ok(Answer::StartTls);
    }
    let agreed = Capabilities(asked.0 & Capabilities::OFFERED.0);
    let user = name(packet.terminated())?;
    let long = agreed.has(Capabilities::LONG_AUTH_DATA);
    let proof_length = if long { packet.length()? } else { packet.u8()?.into() };
    let proof = packet.bytes(proof_length)?;
    let has_database = agreed.has(Capabilities::CONNECT_WITH_DB);
    let database = if has_database { name(packet.terminated())? } else { "" };
    let plugin = plugin(packet, agreed);
    Ok(Answer::Login(agreed, Credentials { user, plugin, proof, database, collation }))
}

pub(super) fn parse_change_user(
    mut packet: Reader<'_>,
    agreed: Capabilities,
) -> Result<Credentials<'_>, Malformed> {
    let user = name(packet.terminated())?;
    let proof_length = packet.u8()?;
    let proof = packet.bytes(proof_length.into())?;
    let database = name(packet.terminated())?;
    let collation = packet.u16().unwrap_or(UTF8MB4);
    Ok(Credentials { user, plugin: plugin(packet, agreed), proof, database, collation })
}

fn plugin(mut packet: Reader<'_>, agreed: Capabilities) -> Option<Plugin> {
    let names_one = agreed.has(Capabilities::PLUGIN_AUTH);
    if names_one { Plugin::named(packet.terminated()) } else { Some(Plugin::Native) }
}

/// Asks the client for a proof by `plugin`.
pub fn switch_plugin(out: &mut Outbox, plugin: Plugin, scramble: &Scramble) {
    out.packet(|out| {
        out.push(0xfe);
        put_terminated(out, plugin.name());
        put_terminated(out, scramble);
    });
}

/// Writes what `plugin` sends between a good proof and the OK.
pub fn confirm_proof(out: &mut Outbox, plugin: Plugin) {
    const FAST_PATH_SUCCEEDED: [u8; 2] = [1, 3];
    if plugin == Plugin::CachingSha2 {
        out.packet(|out| out.extend(FAST_PATH_SUCCEEDED));
    }
}
