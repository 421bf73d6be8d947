//! Workloads for timers and sockets.

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use crate::countdown::{tick, time};
use crate::cpu::cpu_time;
use crate::peers::Runtime;
use crate::tasks::each;

/// The CPU that it takes to start each of `tasks`, have it sleep `naps` times, and end it.
fn napping<P: Runtime>(pool: P, tasks: usize, naps: usize, nap: fn(usize) -> Duration) -> f64 {
    let sleeper = |number| async move {
        for _ in 0..naps {
            P::sleep(nap(number)).await;
        }
        tick();
    };
    let before = cpu_time(std::process::id());
    time(tasks, || (0..tasks).for_each(|number| pool.spawn(sleeper(number))));
    (cpu_time(std::process::id()) - before).as_nanos() as f64 / (tasks * naps) as f64
}

/// All are asleep at once, with deadlines scattered over a tenth of a second.
pub fn sleepers(pool: impl Runtime) -> f64 {
    napping(pool, 1_000_000, 1, |number| {
        Duration::from_micros(900_000 + number as u64 * 7919 % 100_000)
    })
}

pub fn timers(pool: impl Runtime) -> f64 {
    napping(pool, 1000, 20, |number| Duration::from_micros(1000 + number as u64 * 7919 % 4000))
}

pub fn timeouts<P: Runtime>(pool: P) -> f64 {
    const TASKS: usize = 100;
    const REQUESTS: usize = 500;
    let client = || async {
        for _ in 0..REQUESTS {
            P::timeout(Duration::from_secs(10), P::yield_now()).await.unwrap();
        }
        tick();
    };
    time(TASKS, || (0..TASKS).for_each(|_| pool.spawn(client()))) / REQUESTS as f64
}

/// Both ends of each connection run on the pool. One operation is a round trip.
pub fn echo<P: Runtime>(pool: P) -> f64 {
    const CONNECTIONS: usize = 32;
    const TRIPS: usize = 500;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = |_| {
        [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0]
    };
    let connections: Vec<_> = (0..CONNECTIONS).map(connect).collect();
    let converse = |socket: TcpStream, speaks_first: bool| async move {
        socket.set_nodelay(true).unwrap();
        let (mut stream, mut buffer) = (P::adopt(socket), [0; 256]);
        for turn in 0..2 * TRIPS {
            if (turn % 2 == 0) == speaks_first {
                P::write(&mut stream, &buffer[..64]).await.unwrap();
            } else {
                assert_eq!(P::read(&mut stream, &mut buffer).await.unwrap(), 64);
            }
        }
    };
    pool.call(async move {
        let began = Instant::now();
        let ends = connections
            .into_iter()
            .flat_map(|[client, server]| [converse(client, true), converse(server, false)]);
        for end in ends.map(|end| pool.spawn_joined(end)).collect::<Vec<_>>() {
            end.await;
        }
        each(began, CONNECTIONS * TRIPS)
    })
}
