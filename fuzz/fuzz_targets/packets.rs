//! Feeds any bytes to each decoder of client packets. None may panic.
#![no_main]

use numapool::server::mysql::capability::Capabilities;
use numapool::server::mysql::command::Command;
use numapool::server::mysql::frame::{Arrival, Inbox};
use numapool::server::mysql::params::{Bindings, Param};
use numapool::server::mysql::{Malformed, handshake};

libfuzzer_sys::fuzz_target!(|input: (u32, u8, u8, &[u8])| {
    let (agreed, params, step, stream) = input;
    let (mut inbox, mut bindings) = (Inbox::default(), Bindings::default());
    let mut decode = |payload: &[u8]| {
        handshake::parse_answer(payload).ok();
        match Command::parse(payload, Capabilities(agreed)) {
            Ok(Command::Execute(_, body) | Command::OpenCursor(_, body)) => {
                bindings.decode(body, params.into(), Capabilities(agreed), print).ok();
            }
            Ok(Command::LongData(_, index, bytes)) => {
                bindings.long_data.insert(index.into(), bytes.to_vec());
            }
            _ => {}
        }
    };
    decode(stream);
    for byte_run in stream.chunks(usize::from(step) + 1) {
        for &byte in byte_run {
            inbox.space()[0] = byte;
            inbox.received(1);
        }
        while let Arrival::Command(place, _) = inbox.next_command(1 << 10, true) {
            decode(inbox.payload(place));
        }
    }
});

/// Whatever the decoder lets through must be a value that the store can print.
fn print(param: Param<'_>) -> Result<(), Malformed> {
    if let Param::Value(value) = param {
        value.write_text(&mut Vec::new());
    }
    Ok(())
}
