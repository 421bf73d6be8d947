//! TCP on the workers' epoll.

use std::io::{ErrorKind, Read, Write};
use std::net;

use futures_lite::{AsyncReadExt, AsyncWriteExt};
use numapool::net::{TcpListener, TcpStream};
use numapool::{Handle, NodeId, Priority};

use crate::loads::{Client, serve_connections};
use crate::support::*;

fn sockets(pool: &Handle, node: usize) -> Vec<u64> {
    pool.stats().nodes[node].sockets.clone()
}

fn ask_all(clients: &mut [Client]) {
    clients.iter_mut().for_each(|client| _ = client.ask());
}

/// Both ends of a connection: ours, and a blocking one.
fn pair() -> (TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let theirs = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (TcpStream::from_std(listener.accept().unwrap().0).unwrap(), theirs)
}

#[test]
fn a_large_stream_arrives_whole_in_both_directions_at_once() {
    let pool = pool(2);
    let mut listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    pool.spawn(async move {
        let (reader, writer) = futures_lite::io::split(listener.accept().await?.0);
        futures_lite::io::copy(reader, writer).await
    });
    let client = pool.spawn(async move {
        let sent: Vec<u8> = (0..16u32 << 20).map(|index| (index % 251) as u8).collect();
        let (mut reader, mut writer) =
            futures_lite::io::split(TcpStream::connect(address).await.unwrap());
        let expected = sent.clone();
        numapool::spawn(
            async move { (writer.write_all(&sent).await.unwrap(), writer.close().await) },
        );
        let mut received = Vec::new();
        reader.read_to_end(&mut received).await.unwrap();
        received == expected
    });
    assert!(wait(client).unwrap());
}

#[test]
fn a_refused_connection_and_a_socket_without_a_pool_are_errors() {
    let pool = pool(1);
    let (mut ours, _theirs) = pair();
    // Bound, so that nobody else has the port, and not listening.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = closed.local_addr().unwrap().as_socket().unwrap();
    let refused = wait(pool.spawn(TcpStream::connect(address))).unwrap().unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);

    let outside = numapool::block_on(ours.read(&mut [0])).unwrap_err();
    assert!(outside.to_string().contains("outside a pool"));
    pool.block_on(ours.write_all(b"x")).unwrap();
    drop(pool);
    assert!(numapool::block_on(ours.read(&mut [0])).unwrap_err().to_string().contains("shut down"));
}

#[test]
fn a_scan_learns_that_its_peer_has_gone_and_the_last_bytes_are_still_there() {
    let (pool, (mut ours, mut theirs)) = (pool(1), pair());
    let task = pool.spawn(async move {
        ours.write_all(b"!").await.unwrap();
        while !ours.peer_closed() {
            numapool::yield_if_needed().await;
        }
        ours.closed().await;
        let mut rest = String::new();
        ours.read_to_string(&mut rest).await.map(|_| rest)
    });
    theirs.read_exact(&mut [0]).unwrap();
    theirs.write_all(b"bye").unwrap();
    drop(theirs);
    assert_eq!(wait(task).unwrap().unwrap(), "bye");
}

#[test]
fn a_scanning_worker_answers_its_sockets_itself() {
    let (pool, stop) = (pool(1), Flag::default());
    let mut clients = serve_connections(&pool, NODE, 2, std::time::Duration::ZERO);
    pool.task().priority(Priority::Low).spawn(scan(stop.clone()));
    (0..300).for_each(|_| ask_all(&mut clients));
    stop.raise();
}

#[test]
fn sockets_spread_evenly_and_follow_the_workers_as_they_come_and_go() {
    let pool = start(machine(2, 4));
    let mut clients = serve_connections(&pool, NodeId(1), 12, std::time::Duration::ZERO);
    let settle = |clients: &mut [Client], expected: &[u64]| {
        eventually("the sockets are spread", || {
            (ask_all(clients), sockets(&pool, 1) == expected).1
        });
    };
    settle(&mut clients, &[3; 4]);
    pool.resize(NodeId(1), 2).unwrap();
    settle(&mut clients, &[6; 2]);
    pool.resize(NodeId(1), 6).unwrap();
    settle(&mut clients, &[2; 6]);
    clients.truncate(6);
    settle(&mut clients, &[1; 6]);
    assert_eq!(sockets(&pool, 0), [0; 4]);
}

#[test]
fn peers_take_over_the_sockets_of_a_blocked_worker() {
    let pool = pool(2);
    let mut clients = serve_connections(&pool, NODE, 8, std::time::Duration::ZERO);
    let _blocked = block_workers(&pool, NODE, 1);
    eventually("the free worker has them all", || {
        (ask_all(&mut clients), sockets(&pool, 0).contains(&8)).1
    });
}

#[test]
fn no_socket_moves_to_a_worker_that_has_yet_to_start() {
    let (starts, go) = (Count::default(), Flag::default());
    let (hooks, gate) = (starts.clone(), go.clone());
    let hook = move || eventually("the worker may start", || hooks.bump() == 0 || gate.is_raised());
    let pool = start(machine(1, 1).on_thread_start(hook));
    let (mut clients, handle) =
        (serve_connections(&pool, NODE, 4, std::time::Duration::ZERO), pool.handle());
    std::thread::scope(|scope| {
        scope.spawn(|| handle.resize(NODE, 2).unwrap());
        eventually("it is in its hook", || starts.get() > 1);
        (0..20).for_each(|_| ask_all(&mut clients));
        go.raise();
    });
}
