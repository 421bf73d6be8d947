//! A storage engine's read pool: point reads that are admitted or refused, and scans that go to
//! their data and give way to the point reads.
//!
//! `cargo run --release --no-default-features --example storage_engine`

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use numapool::topology::NodeBuffer;
use numapool::{Handle, JoinError, NodeId, Pool, Priority};

const SEGMENTS: usize = 64;
const SEGMENT_BYTES: usize = 2 << 20;
const PAGE_BYTES: usize = 16 << 10;

/// A part of the data, in the memory of one node.
struct Segment {
    node: NodeId,
    bytes: NodeBuffer,
}

struct Engine {
    pool: Handle,
    segments: Vec<Arc<Segment>>,
}

impl Engine {
    /// Deals the segments across the nodes.
    fn load(pool: &Handle) -> std::io::Result<Self> {
        let mut segments = Vec::new();
        for node in pool.plan().nodes.iter().cycle().take(SEGMENTS) {
            let mut bytes = NodeBuffer::new(SEGMENT_BYTES, node.memory)?;
            bytes.fill(1);
            segments.push(Arc::new(Segment { node: node.id, bytes }));
        }
        Ok(Self { pool: pool.clone(), segments })
    }

    /// Under overload this fails at once, and a read that nobody waits for any more is not run.
    async fn get(&self, key: usize) -> Result<u8, Box<dyn Error>> {
        let segment = self.segments[key / SEGMENT_BYTES].clone();
        let read = self
            .pool
            .task()
            .priority(Priority::High)
            .max_wait(Duration::from_millis(500))
            .deadline(Instant::now() + Duration::from_secs(1))
            .try_spawn(async move { segment.bytes[key % SEGMENT_BYTES] })?;
        Ok(read.await?)
    }

    /// One task for each segment, on the segment's node.
    fn sum(&self) -> impl Future<Output = Result<u64, JoinError>> + use<> {
        let pieces =
            self.segments.clone().into_iter().map(|segment| (segment.node, sum_segment(segment)));
        let mut sums = self.pool.map_ordered(pieces.collect::<Vec<_>>());
        async move {
            let mut total = 0;
            while let Some(sum) = sums.next().await {
                total += sum?;
            }
            Ok(total)
        }
    }
}

async fn sum_segment(segment: Arc<Segment>) -> u64 {
    let mut sum = 0;
    for page in segment.bytes.chunks(PAGE_BYTES) {
        sum += page.iter().copied().map(u64::from).sum::<u64>();
        numapool::yield_if_needed().await;
    }
    sum
}

fn main() -> Result<(), Box<dyn Error>> {
    let pool = Pool::builder().build()?;
    let engine = Engine::load(&pool)?;

    let scan = pool.spawn(engine.sum());
    let mut reads = 0;
    while !scan.is_finished() {
        pool.block_on(engine.get(reads * 4099 % (SEGMENTS * SEGMENT_BYTES)))?;
        reads += 1;
    }
    println!(
        "The scan summed {} bytes while {reads} point reads overtook it.",
        pool.block_on(scan)??
    );
    for node in pool.stats().nodes {
        println!(
            "node {}: {} tasks, busy for {:?} at each level",
            node.id, node.tasks.completed, node.busy
        );
    }
    pool.shutdown(Duration::from_secs(1));
    Ok(())
}
