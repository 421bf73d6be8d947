//! The pool and tokio in one program.

use tokio::sync::{Mutex, mpsc, oneshot};

use crate::support::*;

#[test]
fn a_tokio_task_awaits_our_handles_and_our_tasks_use_its_channels() {
    let (pool, runtime) = (pool(2), tokio::runtime::Runtime::new().unwrap());
    let (requests, mut inbox) = mpsc::channel::<(u64, oneshot::Sender<u64>)>(4);
    let server = pool.spawn(async move {
        let total = Mutex::new(0);
        while let Some((number, reply)) = inbox.recv().await {
            *total.lock().await += number;
            reply.send(2 * number).unwrap();
        }
        total.into_inner()
    });
    let handle = pool.handle().clone();
    let client = runtime.spawn(async move {
        for number in 0..2000 {
            let (reply, answer) = oneshot::channel();
            requests.send((number, reply)).await.unwrap();
            assert_eq!(answer.await.unwrap(), 2 * number);
            assert_eq!(handle.spawn(async move { number }).await.unwrap(), number);
            numapool::yield_if_needed().await;
        }
        drop(requests);
        server.await.unwrap()
    });
    assert_eq!(wait(pool.spawn(client)).unwrap().unwrap(), 1999 * 1000);
}
