//! Statements over the protocol, with answers in a form that two servers can be compared in.

use mysql::prelude::{Protocol, Queryable};
use mysql::{Conn, QueryResult, Value};

use crate::support::Login;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Rows { names: Vec<String>, rows: Vec<String> },
    Done { affected: u64, insert_id: u64 },
    Failed { code: u16, message: String },
}

/// A MySQL that is already running on loopback, with the tests' root password.
pub fn running_mysql() -> Option<Login> {
    std::env::var("MYSQL_PORT").ok().map(|port| Login::root(port.parse().unwrap()))
}

/// A connection to a new, empty database.
pub fn fresh(login: &Login, database: &str) -> Conn {
    let mut connection = login.connect();
    let setup = format!(
        "DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database} CHARSET utf8mb4; USE {database}"
    );
    connection.query_drop(setup).unwrap();
    connection
}

pub fn text(connection: &mut Conn, sql: &str) -> Answer {
    answer(connection.query_iter(sql))
}

/// Prepares `sql` afresh, since MySQL keeps the types that an earlier execution gave its parameters.
pub fn prepared(connection: &mut Conn, sql: &str, params: &[Value]) -> Answer {
    let statement = match connection.prep(sql) {
        Ok(statement) => statement,
        Err(error) => return failure(error),
    };
    let answer = answer(connection.exec_iter(&statement, params.to_vec()));
    connection.close(statement).unwrap();
    answer
}

/// The parameter that an SQL literal stands for. A number that is no integer is a double.
pub fn parameter(literal: &str) -> Value {
    match literal.strip_prefix('\'') {
        Some(quoted) => quoted[..quoted.len() - 1].replace("''", "'").into(),
        None if literal == "NULL" => Value::NULL,
        None => literal
            .parse()
            .map(Value::Int)
            .or_else(|_| literal.parse().map(Value::UInt))
            .unwrap_or_else(|_| Value::Double(literal.parse().unwrap())),
    }
}

fn answer<P: Protocol>(result: mysql::Result<QueryResult<'_, '_, '_, P>>) -> Answer {
    let read = |result: QueryResult<'_, '_, '_, P>| {
        let names: Vec<String> =
            result.columns().as_ref().iter().map(|column| column.name_str().into()).collect();
        if names.is_empty() {
            return Ok(Answer::Done {
                affected: result.affected_rows(),
                insert_id: result.last_insert_id().unwrap_or(0),
            });
        }
        let rows =
            result.map(|row| Ok(row?.unwrap().iter().map(cell).collect::<Vec<_>>().join("|")));
        Ok(Answer::Rows { names, rows: rows.collect::<mysql::Result<_>>()? })
    };
    result.and_then(read).unwrap_or_else(failure)
}

fn failure(error: mysql::Error) -> Answer {
    match error {
        mysql::Error::MySqlError(error) => {
            Answer::Failed { code: error.code, message: error.message }
        }
        error => panic!("{error}"),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.replace('\n', "\\n").replace('\r', "\\r").replace('\0', "\\0"),
            Err(_) => bytes.escape_ascii().to_string(),
        },
        other => other.as_sql(true),
    }
}
