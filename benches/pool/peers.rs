//! The pools, behind traits that cost nothing at run time. Each is used in its fastest way.

use std::io;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use async_executor::StaticExecutor;

pub trait Job: Future<Output: Send + 'static> + Send + 'static {}
impl<F: Future<Output: Send + 'static> + Send + 'static> Job for F {}

/// Runs jobs that never wait.
pub trait Spawner: Copy + Send + Sync + 'static {
    /// From any thread, and detached.
    fn spawn(self, job: impl Job);
    /// From a worker, and detached.
    fn spawn_inside(self, job: impl Job) {
        self.spawn(job);
    }
    /// From outside: runs `job` on a worker, and waits for it.
    fn call<F: Job>(self, job: F) -> F::Output;
}

pub trait Scheduler: Spawner {
    fn spawn_joined<F: Job>(self, job: F) -> impl Job<Output = F::Output>;
    fn yield_now() -> impl Job<Output = ()>;
}

pub trait Runtime: Scheduler {
    type Stream: Send + 'static;
    fn sleep(time: Duration) -> impl Job<Output = ()>;
    fn timeout<F: Job>(time: Duration, job: F) -> impl Job<Output = Option<F::Output>>;
    /// From a worker.
    fn adopt(stream: std::net::TcpStream) -> Self::Stream;
    fn read(
        stream: &mut Self::Stream,
        into: &mut [u8],
    ) -> impl Future<Output = io::Result<usize>> + Send;
    fn write(
        stream: &mut Self::Stream,
        bytes: &[u8],
    ) -> impl Future<Output = io::Result<()>> + Send;
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// With its defaults: statistics, levels and panic handling cannot be turned off.
#[derive(Clone, Copy)]
pub struct Numapool(&'static numapool::Pool);

impl Numapool {
    pub fn start(workers: usize) -> Self {
        Self(leak(numapool::Pool::builder().workers(workers).build().unwrap()))
    }
}

impl Spawner for Numapool {
    fn spawn(self, job: impl Job) {
        self.0.spawn(job);
    }

    fn spawn_inside(self, job: impl Job) {
        numapool::spawn(job);
    }

    fn call<F: Job>(self, job: F) -> F::Output {
        self.0.block_on(self.0.spawn(job)).unwrap()
    }
}

impl Scheduler for Numapool {
    fn spawn_joined<F: Job>(self, job: F) -> impl Job<Output = F::Output> {
        let handle = numapool::spawn(job);
        async { handle.await.unwrap() }
    }

    fn yield_now() -> impl Job<Output = ()> {
        numapool::yield_now()
    }
}

impl Runtime for Numapool {
    type Stream = numapool::net::TcpStream;

    fn sleep(time: Duration) -> impl Job<Output = ()> {
        numapool::time::sleep(time)
    }

    async fn timeout<F: Job>(time: Duration, job: F) -> Option<F::Output> {
        numapool::time::timeout(time, job).await.ok()
    }

    fn adopt(stream: std::net::TcpStream) -> Self::Stream {
        Self::Stream::from_std(stream).unwrap()
    }

    async fn read(stream: &mut Self::Stream, into: &mut [u8]) -> io::Result<usize> {
        futures_lite::AsyncReadExt::read(stream, into).await
    }

    async fn write(stream: &mut Self::Stream, bytes: &[u8]) -> io::Result<()> {
        futures_lite::AsyncWriteExt::write_all(stream, bytes).await
    }
}

#[derive(Clone, Copy)]
pub struct Tokio(&'static tokio::runtime::Runtime);

impl Tokio {
    /// An `outside_interval` of 1 gives it its lowest latency under scans.
    pub fn start(workers: usize, outside_interval: Option<u32>) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        if let Some(interval) = outside_interval {
            builder.global_queue_interval(interval);
        }
        Self(leak(builder.worker_threads(workers).enable_all().build().unwrap()))
    }
}

impl Spawner for Tokio {
    fn spawn(self, job: impl Job) {
        self.0.spawn(job);
    }

    fn spawn_inside(self, job: impl Job) {
        tokio::spawn(job);
    }

    fn call<F: Job>(self, job: F) -> F::Output {
        self.0.block_on(self.0.spawn(job)).unwrap()
    }
}

impl Scheduler for Tokio {
    fn spawn_joined<F: Job>(self, job: F) -> impl Job<Output = F::Output> {
        let handle = tokio::spawn(job);
        async { handle.await.unwrap() }
    }

    fn yield_now() -> impl Job<Output = ()> {
        tokio::task::yield_now()
    }
}

impl Runtime for Tokio {
    type Stream = tokio::net::TcpStream;

    fn sleep(time: Duration) -> impl Job<Output = ()> {
        tokio::time::sleep(time)
    }

    async fn timeout<F: Job>(time: Duration, job: F) -> Option<F::Output> {
        tokio::time::timeout(time, job).await.ok()
    }

    fn adopt(stream: std::net::TcpStream) -> Self::Stream {
        stream.set_nonblocking(true).unwrap();
        Self::Stream::from_std(stream).unwrap()
    }

    async fn read(stream: &mut Self::Stream, into: &mut [u8]) -> io::Result<usize> {
        tokio::io::AsyncReadExt::read(stream, into).await
    }

    async fn write(stream: &mut Self::Stream, bytes: &[u8]) -> io::Result<()> {
        tokio::io::AsyncWriteExt::write_all(stream, bytes).await
    }
}

/// The static executor, which keeps no list of its tasks and is the faster of the two.
#[derive(Clone, Copy)]
pub struct Executor(&'static StaticExecutor);

impl Executor {
    pub fn start(workers: usize) -> Self {
        let executor = leak(StaticExecutor::new());
        for _ in 0..workers {
            std::thread::spawn(|| {
                futures_lite::future::block_on(executor.run(std::future::pending::<()>()))
            });
        }
        Self(executor)
    }
}

impl Spawner for Executor {
    fn spawn(self, job: impl Job) {
        self.0.spawn(job).detach();
    }

    fn call<F: Job>(self, job: F) -> F::Output {
        futures_lite::future::block_on(self.0.spawn(job))
    }
}

impl Scheduler for Executor {
    fn spawn_joined<F: Job>(self, job: F) -> impl Job<Output = F::Output> {
        self.0.spawn(job)
    }

    fn yield_now() -> impl Job<Output = ()> {
        futures_lite::future::yield_now()
    }
}

#[derive(Clone, Copy)]
pub struct Rayon(&'static rayon::ThreadPool);

impl Rayon {
    pub fn start(workers: usize) -> Self {
        Self(leak(rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap()))
    }

    #[inline(always)]
    fn run<F: Job>(job: F) -> F::Output {
        match pin!(job).poll(&mut Context::from_waker(Waker::noop())) {
            std::task::Poll::Ready(output) => output,
            std::task::Poll::Pending => panic!("rayon is given only jobs that never wait"),
        }
    }
}

impl Spawner for Rayon {
    fn spawn(self, job: impl Job) {
        self.0.spawn(|| drop(Self::run(job)));
    }

    fn call<F: Job>(self, job: F) -> F::Output {
        self.0.install(|| Self::run(job))
    }
}
