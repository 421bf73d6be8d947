//! The packet decoder, without a socket.

use numapool::server::mysql::Malformed;
use numapool::server::mysql::capability::Capabilities;
use numapool::server::mysql::command::Command;
use numapool::server::mysql::frame::{Arrival, FULL_FRAGMENT, Inbox};
use numapool::server::mysql::params::{Bindings, Param};
use numapool::store::Value;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::raw::packet;

/// The commands in `stream`, when it arrives at most `step` bytes at a time.
fn commands(mut stream: &[u8], step: usize) -> Vec<Vec<u8>> {
    let (mut inbox, mut commands) = (Inbox::default(), Vec::new());
    loop {
        match inbox.next_command(usize::MAX, true) {
            Arrival::Command(place, _) => commands.push(inbox.payload(place).to_vec()),
            Arrival::Partial if stream.is_empty() => return commands,
            Arrival::Partial => {
                let space = inbox.space();
                let count = space.len().min(step).min(stream.len());
                space[..count].copy_from_slice(stream.split_off(..count).unwrap());
                inbox.received(count);
            }
            fault => panic!("{fault:?}"),
        }
    }
}

#[test]
fn fragments_are_joined_even_when_the_last_is_empty() {
    for tail in [&b""[..], b"tail"] {
        let (first, second) = (vec![1; FULL_FRAGMENT], vec![2; FULL_FRAGMENT]);
        let stream =
            [packet(0, &first), packet(1, &second), packet(2, tail), packet(0, b"next")].concat();
        assert!(
            commands(&stream, usize::MAX) == [[&first, &second, tail].concat(), b"next".to_vec()]
        );
    }
}

#[test]
fn integers_keep_their_sign_at_every_width() {
    for (ty, flags, width, expected) in [
        (1, 0, 1, Value::Int(-1)),
        (1, 0x80, 1, Value::UInt(255)),
        (2, 0, 2, Value::Int(-1)),
        (3, 0x80, 4, Value::UInt(u32::MAX.into())),
        (8, 0, 8, Value::Int(-1)),
        (8, 0x80, 8, Value::UInt(u64::MAX)),
    ] {
        let body = [&[0, 1, 0, 0, 0, 0, 1, ty, flags][..], &vec![0xff; width]].concat();
        let mut matches = 0;
        let count = |param: Param<'_>| {
            matches += usize::from(param == Param::Value(expected));
            Ok::<_, Malformed>(())
        };
        Bindings::default().decode(&body, 1, Capabilities(0), count).unwrap();
        assert_eq!(matches, 1, "{expected:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn commands_survive_any_cutting_of_the_stream(
        sent in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..3000), 0..5),
        step in 1..5000usize,
    ) {
        let stream: Vec<u8> = sent.iter().flat_map(|payload| packet(0, payload)).collect();
        prop_assert_eq!(commands(&stream, step), sent);
    }

    #[test]
    fn any_bytes_give_all_the_parameters_or_an_error(
        body in prop::collection::vec(prop_oneof![0..14u8, any::<u8>()], 0..60),
        (count, agreed) in (0..4usize, any::<u32>()),
    ) {
        let payload = [&[0x17][..], &body].concat();
        if let Ok(Command::Execute(_, body)) = Command::parse(&payload, Capabilities(agreed)) {
            let mut bound = 0;
            let decoded = Bindings::default().decode(body, count, Capabilities(agreed), |_| {
                bound += 1;
                Ok::<_, Malformed>(())
            });
            prop_assert!(decoded.is_err() || bound == count);
        }
    }
}
