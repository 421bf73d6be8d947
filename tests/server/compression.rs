//! The compressed protocol. Real drivers try it too, in `tests/clients`.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use mysql::Conn;
use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw, packet};
use crate::support::{Server, rows};
use crate::{code, table, text_of};

const ZLIB: u32 = 1 << 5;
const ZSTD: u32 = 1 << 26;

fn compress(algorithm: u32, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    if algorithm == ZLIB {
        ZlibEncoder::new(plain, Compression::fast()).read_to_end(&mut packed).unwrap();
    } else {
        let room = packed.capacity();
        packed.resize(room, 0);
        let length = zstd_safe::compress(&mut packed[..], plain, 3).unwrap();
        packed.truncate(length);
    }
    packed
}

fn frame(sequence: u8, body: &[u8], plain_length: usize) -> Vec<u8> {
    let length = |length: usize| (length as u32).to_le_bytes();
    [&length(body.len())[..3], &[sequence], &length(plain_length)[..3], body].concat()
}

fn compressed(algorithm: u32, sequence: u8, plain: &[u8]) -> Vec<u8> {
    frame(sequence, &compress(algorithm, plain), plain.len())
}

struct Frame {
    sequence: u8,
    length: usize,
    plain: Vec<u8>,
}

fn receive(client: &mut Raw, algorithm: u32) -> Frame {
    let mut header = [0; 7];
    client.stream.read_exact(&mut header).unwrap();
    let number = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], 0]);
    let (mut body, mut plain) = (vec![0; number(0) as usize], vec![0; number(4) as usize]);
    client.stream.read_exact(&mut body).unwrap();
    match algorithm {
        _ if plain.is_empty() => plain.clone_from(&body),
        ZLIB => ZlibDecoder::new(&body[..]).read_exact(&mut plain).unwrap(),
        _ => assert_eq!(zstd_safe::decompress(&mut plain[..], &body), Ok(number(4) as usize)),
    }
    Frame { sequence: header[3], length: body.len(), plain }
}

#[track_caller]
fn error(client: &mut Raw, algorithm: u32) -> u16 {
    let plain = receive(client, algorithm).plain;
    assert_eq!(plain[4], 0xff, "{plain:?}");
    u16::from_le_bytes([plain[5], plain[6]])
}

#[test]
fn a_driver_sends_and_reads_values_of_every_size() {
    let server = Server::start();
    drop(table(&server, 5000));
    let options = server.options().compress(Some(mysql::Compression::fast()));
    let mut connection = Conn::new(options.db_name(Some("app"))).unwrap();
    assert!(rows(&mut connection, "SELECT c FROM t").into_iter().eq((1..=5000).map(text_of)));
    assert_eq!(code(connection.query_drop("SELEC")), 1064);
    let mut random = fastrand::Rng::with_seed(1);
    for length in [0, 500, 70_000, 0xff_ffff - 6, 17 << 20] {
        let mut noise = vec![0; length.min(1 << 20)];
        random.fill(&mut noise);
        for value in [vec![b'a'; length], noise] {
            assert!(connection.exec_first("SELECT ?", (&value,)).unwrap() == Some(value));
        }
    }
    connection.change_user(mysql::ChangeUserOpts::default()).unwrap();
    assert_eq!(rows(&mut connection, "SELECT k FROM app.t WHERE id = 2"), ["4"]);
}

#[test]
fn frames_may_cut_a_command_anywhere_and_the_reply_goes_on_from_their_number() {
    let server = Server::start();
    let long = "x".repeat(100_000);
    let query = packet(0, format!("\x03SELECT '{long}' AS a").as_bytes());
    for algorithm in [ZLIB, ZSTD] {
        let client = &mut Raw::root(server.port, DEPRECATE_EOF | algorithm);
        let frames = [
            compressed(algorithm, 0, &query[..2]),
            frame(1, b"", 0),
            frame(2, &query[2..9], 0),
            compressed(algorithm, 3, &query[9..]),
        ];
        for piece in frames.concat().chunks(3) {
            client.stream.write_all(piece).unwrap();
        }
        let [columns, row, end] = [(); 3].map(|()| receive(client, algorithm));
        assert_eq!([columns.sequence, row.sequence, end.sequence], [4, 5, 6]);
        assert_eq!(columns.plain[..5], [1, 0, 0, 4, 1]);
        assert!(row.plain.ends_with(long.as_bytes()) && row.length < 2000);

        let ping = compressed(algorithm, 0, &packet(0, b"\x0e"));
        client.stream.write_all(&ping.repeat(100)).unwrap();
        assert!((0..100).all(|_| receive(client, algorithm).sequence == 1));
    }
}

#[test]
fn a_damaged_frame_gets_an_error_and_its_command_does_not_run() {
    let server = Server::start();
    let mut other = table(&server, 1);
    let plain = packet(0, b"\x03DELETE FROM app.t");
    for algorithm in [ZLIB, ZSTD] {
        let body = compress(algorithm, &plain);
        for damaged in [
            frame(0, b"not a compressed stream", plain.len()),
            frame(0, &body, plain.len() - 1),
            frame(0, &body, plain.len() + 1),
            frame(0, &body[..body.len() - 1], plain.len()),
            frame(0, &[&body[..], b"more"].concat(), plain.len()),
            frame(0, b"", plain.len()),
        ] {
            let client = &mut Raw::root(server.port, algorithm);
            client.stream.write_all(&damaged).unwrap();
            assert_eq!(error(client, algorithm), 1157, "{damaged:?}");
            assert!(client.is_closed());
        }
    }
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM t"), ["1"]);
}

#[test]
fn a_short_frame_cannot_grow_past_the_limits_on_packets_and_memory() {
    let server = Server::start();
    let spaces = packet(0, &[&[3], &vec![b' '; 15 << 20][..]].concat());
    for algorithm in [ZLIB, ZSTD] {
        let short = compressed(algorithm, 0, &spaces);
        for (limit, expected) in [("packet_size", 1153), ("working_memory", 1041)] {
            server.reload(&format!("server.limits.{limit} = '8MiB'"));
            let client = &mut Raw::root(server.port, algorithm);
            client.stream.write_all(&short).unwrap();
            assert_eq!(error(client, algorithm), expected);
        }
    }
    server.wait_for_metric("numapool_working_memory_used_bytes", 0.0);
}
