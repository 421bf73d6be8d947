//! An engine in this process, on two synthetic nodes that keep their own tasks, and sessions on it.

use std::sync::Arc;
use std::time::Duration;

use numapool::sql::{Collected, Engine, Limits, Login, RowSink, Session, SqlError};
use numapool::store::{Options, Store};
use numapool::topology::TopologyFile;
use numapool::{Handle, Pool, Topology};

pub struct Database {
    pub engine: Arc<Engine>,
    pub pool: Pool,
}

impl Database {
    pub fn new() -> Self {
        Self::with_limits(Limits::default())
    }

    pub fn with_limits(limits: Limits) -> Self {
        let file: TopologyFile =
            "[steal]\nmode = 'never'\n[tables]\nspread = ['app.t']".parse().unwrap();
        let pool =
            Pool::builder().topology(Topology::synthetic(2, 1, 1)).file(file).build().unwrap();
        let engine = Engine::new(
            Store::in_memory(&pool.plan(), Options::default()),
            pool.handle().clone(),
            limits,
        );
        let database = Self { engine, pool };
        database.login("root").run("CREATE DATABASE app");
        database
    }

    /// The user `reader` is read-only.
    pub fn login(&self, user: &str) -> Client {
        let id = self.engine.next_connection_id();
        let login = Login {
            id,
            user: user.into(),
            host: "here".into(),
            read_only: user == "reader",
            root: user == "root",
        };
        let mut session = Session::new(&self.engine, login, || {});
        session.set_multi_statements(true);
        let _ = session.use_database("app");
        Client { session, id, pool: self.pool.handle().clone() }
    }

    /// A session, and a table `t` with the ids from 0 to `rows`, `k = id % 1000` indexed, and `n = id % 7`.
    pub fn with_rows(&self, rows: u64) -> Client {
        let mut client = self.login("root");
        client.run(
            "CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, n INT, c VARCHAR(200), KEY k (k))",
        );
        let values: Vec<String> =
            (0..rows).map(|id| format!("({id}, {}, {}, '{id:0100}')", id % 1000, id % 7)).collect();
        client.run(&format!("INSERT INTO t VALUES {}", values.join(",")));
        client
    }
}

pub struct Client {
    pub session: Session,
    pub id: u32,
    pub pool: Handle,
}

impl Client {
    pub fn send(&mut self, sql: &str, sink: &mut impl RowSink) -> Result<(), SqlError> {
        let mut rest = sql.as_bytes();
        while !rest.is_empty() {
            let ran = self.pool.block_on(self.session.query(rest, sink));
            rest = ran.inspect_err(|_| self.session.clean_up())?;
        }
        Ok(())
    }

    /// The rows of the last statement, as `a|b c|d`.
    pub fn try_run(&mut self, sql: &str) -> Result<String, SqlError> {
        let mut sink = Collected::default();
        self.send(sql, &mut sink).map(|()| table(&sink))
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.try_run(sql).unwrap_or_else(|error| panic!("{sql:.200}\n{error}"))
    }

    #[track_caller]
    pub fn error(&mut self, sql: &str) -> SqlError {
        self.try_run(sql).err().unwrap_or_else(|| panic!("{sql:.200} did not fail"))
    }
}

pub fn table(sink: &Collected) -> String {
    let cell = |cell: &Option<Vec<u8>>| {
        cell.as_ref().map_or("NULL".into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    sink.rows
        .iter()
        .map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A sink that counts rows, asks for a flush after every `flush_every`, and serves `file` a `chunk` at a time.
#[derive(Default)]
pub struct Probe<'a> {
    pub rows: u64,
    pub flush_every: u64,
    pub unflushed: u64,
    pub most_unflushed: u64,
    pub on_flush: Option<Box<dyn FnMut() + Send + 'a>>,
    pub gone: bool,
    pub file: &'a [u8],
    pub chunk: usize,
}

impl RowSink for Probe<'_> {
    fn begin_rows(&mut self, _: &Arc<[numapool::sql::ResultColumn]>, _: numapool::sql::Status) {}
    fn begin_row(&mut self, _: usize) {}
    fn value(&mut self, _: usize, _: &numapool::sql::ResultColumn, _: numapool::store::Value<'_>) {}
    fn cancel_row(&mut self) {}
    fn end_rows(&mut self, _: numapool::sql::Status) {}
    fn done(&mut self, _: numapool::sql::Outcome, _: numapool::sql::Status) {}

    fn end_row(&mut self) {
        self.rows += 1;
        self.unflushed += 1;
        self.most_unflushed = self.most_unflushed.max(self.unflushed);
    }

    fn is_full(&self) -> bool {
        self.flush_every > 0 && self.unflushed >= self.flush_every
    }

    async fn flush(&mut self) -> Result<(), SqlError> {
        self.unflushed = 0;
        self.on_flush.iter_mut().for_each(|action| action());
        Ok(())
    }

    fn is_gone(&self) -> bool {
        self.gone
    }

    async fn request_file(&mut self, _: &[u8]) -> Result<(), SqlError> {
        Ok(())
    }

    async fn read_file(&mut self, into: &mut Vec<u8>, _: Duration) -> Result<bool, SqlError> {
        let (chunk, rest) = self.file.split_at(self.chunk.min(self.file.len()));
        into.extend_from_slice(chunk);
        self.file = rest;
        Ok(!chunk.is_empty())
    }
}
