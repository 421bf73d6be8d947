//! What a client can ask for once it is logged in.

use super::capability::Capabilities;
use super::handshake::{Credentials, parse_change_user};
use super::params;
use super::primitives::{Malformed, Reader, name};

/// The one kind of cursor that MySQL has, among the flags of an execution.
const READ_ONLY_CURSOR: u8 = 1;

/// One request. A `u32` is a prepared statement's id unless it is said otherwise.
pub enum Command<'a> {
    /// Ends the connection.
    Quit,
    /// Chooses the default database.
    UseDatabase(&'a str),
    /// Runs statements given as text.
    Query(&'a [u8]),
    /// Lists a table's columns.
    FieldList(&'a str),
    /// Asks for a line of server statistics.
    Statistics,
    /// Ends the connection with this id.
    Kill(u32),
    /// Asks for an OK.
    Ping,
    /// Logs in anew.
    ChangeUser(Credentials<'a>),
    /// Prepares a statement.
    Prepare(&'a [u8]),
    /// Runs a statement with the parameters in these bytes, for [`params::Bindings::decode`].
    Execute(u32, &'a [u8]),
    /// The same, but the rows are left in a cursor.
    OpenCursor(u32, &'a [u8]),
    /// Appends bytes to the parameter with this index. It has no reply.
    LongData(u32, u16, &'a [u8]),
    /// Forgets a statement. It has no reply.
    Close(u32),
    /// Forgets a statement's long data, and closes its cursor.
    Reset(u32),
    /// Asks for this many rows of a statement's cursor.
    Fetch(u32, u32),
    /// Allows or forbids several statements in one query.
    MultiStatements(bool),
    /// Returns the session to its state after login.
    ResetConnection,
    /// A command with this code, which the server does not have.
    Unknown(u8),
}

impl<'a> Command<'a> {
    /// Reads a command's packet.
    #[inline]
    pub fn parse(payload: &'a [u8], agreed: Capabilities) -> Result<Self, Malformed> {
        let mut packet = Reader(payload);
        Ok(match packet.u8().or(Err(Malformed("it is empty")))? {
            0x01 => Self::Quit,
            0x02 => Self::UseDatabase(name(packet.0)?),
            0x03 => {
                if agreed.has(Capabilities::QUERY_ATTRIBUTES) {
                    params::skip_attributes(&mut packet)?;
                }
                Self::Query(packet.0)
            }
            0x04 => Self::FieldList(name(packet.terminated())?),
            0x09 => Self::Statistics,
            0x0c => Self::Kill(packet.u32()?),
            0x0e => Self::Ping,
            0x11 => Self::ChangeUser(parse_change_user(packet, agreed)?),
            0x16 => Self::Prepare(packet.0),
            0x17 => match (packet.u32()?, packet.0) {
                (id, body @ [flags, ..]) if flags & READ_ONLY_CURSOR != 0 => {
                    Self::OpenCursor(id, body)
                }
                (id, body) => Self::Execute(id, body),
            },
            0x18 => Self::LongData(packet.u32()?, packet.u16()?, packet.0),
            0x19 => Self::Close(packet.u32()?),
            0x1a => Self::Reset(packet.u32()?),
            0x1b => match packet.u16()? {
                option @ (0 | 1) => Self::MultiStatements(option == 0),
                _ => return Err(Malformed("the option is not known")),
            },
            0x1c => Self::Fetch(packet.u32()?, packet.u32()?),
            0x1f => Self::ResetConnection,
            code => Self::Unknown(code),
        })
    }
}
