//! Runs any text as SQL on a small table, as a query and as a prepared statement. Nothing may panic.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use numapool::Pool;
use numapool::sql::{Collected, Engine, Limits, Login, Session};
use numapool::store::{Options, Store, Value};

const SCHEMA: &str = "CREATE DATABASE d; USE d;
    CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k BIGINT UNSIGNED, c VARCHAR(9), n DECIMAL(20,2),
        f DOUBLE, e ENUM('a','b'), w DATETIME(3), KEY (k), UNIQUE (c));
    INSERT INTO t VALUES (1, 0, '', -0.01, 1e308, 'a', '2024-02-29 23:59:59.999'),
        (2, 18446744073709551615, 'é ', 999999999999999999.99, -0.0, 'b', '9999-12-31'),
        (3, NULL, NULL, NULL, NULL, NULL, NULL)";

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::builder().workers(1).build().unwrap());

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let text = text.to_vec();
    // On a worker, so that the stack is the one that the server has.
    POOL.block_on(POOL.spawn(async move {
        let store = Store::in_memory(&POOL.plan(), Options::default());
        let limits =
            Limits { max_execution_time: Some(Duration::from_millis(50)), ..Limits::default() };
        let engine = Engine::new(store, POOL.handle().clone(), limits);
        let login =
            Login { id: 1, user: "root".into(), host: "fuzz".into(), read_only: false, root: true };
        let mut session = Session::new(&engine, login, || {});
        session.set_multi_statements(true);
        assert!(run_all(&mut session, SCHEMA.as_bytes()).await);

        numapool::sql::redact(&text);
        run_all(&mut session, &text).await;
        if let Ok(mut prepared) = session.prepare(&text) {
            let values = [Value::Int(2), Value::Text(b"a"), Value::Null, Value::Double(-1.5)];
            let params = session.params();
            let bound = values.into_iter().cycle().skip(text.len()).take(prepared.param_count());
            bound.for_each(|value| params.push(value));
            session.execute(&mut prepared, &mut Collected::default()).await.ok();
        }
    }))
    .unwrap();
});

async fn run_all(session: &mut Session, mut text: &[u8]) -> bool {
    while let Ok(rest) = session.query(text, &mut Collected::default()).await {
        if rest.is_empty() {
            return true;
        }
        text = rest;
    }
    session.clean_up();
    false
}
