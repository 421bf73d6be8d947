//! tokio keeps the network and the control flow, and numapool does the reads.
//!
//! `cargo run --release --no-default-features --example beside_tokio`

use std::error::Error;

use numapool::Pool;
use tokio::sync::mpsc;

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let pool = Pool::builder().build()?;

    runtime.block_on(async {
        // A tokio task awaits the pool's handles.
        let sum = pool.spawn_fn(|| (1..=1000u64).sum::<u64>()).await?;
        println!("sum: {sum}");

        // Small work runs on the caller, and moves to the pool only if it proves large.
        for rows in [10, 100_000_000u64] {
            let count = pool.task().spawn_inline_first(async move {
                for block in (0..rows).step_by(1000) {
                    std::hint::black_box(block);
                    numapool::yield_if_needed().await;
                }
                numapool::current_node()
            });
            match count.await? {
                Some(node) => println!("{rows} rows: finished on node {node}"),
                None => println!("{rows} rows: finished inline"),
            }
        }

        // tokio's channels work in the pool's tasks, and give back-pressure.
        let (rows, mut received) = mpsc::channel(2);
        pool.spawn(async move {
            for row in 0..5 {
                rows.send(row).await?;
            }
            Ok::<(), mpsc::error::SendError<u32>>(())
        });
        while let Some(row) = received.recv().await {
            println!("row {row}");
        }
        Ok(())
    })
}
