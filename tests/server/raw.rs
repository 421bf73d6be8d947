//! A client that sends exactly the packets that a test gives it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use sha1::{Digest, Sha1};

use crate::support::PASSWORD;

pub const DEPRECATE_EOF: u32 = 1 << 24;
pub const QUERY_ATTRIBUTES: u32 = 1 << 27;
/// Protocol 4.1, its password exchange, plugins and local files.
const BASICS: u32 = 1 << 9 | 1 << 15 | 1 << 19 | 1 << 7;

pub struct Raw {
    pub stream: TcpStream,
    /// The number of the next packet, in either direction.
    pub sequence: u8,
    /// The collation that the login names.
    pub collation: u8,
    capabilities: u32,
}

impl Raw {
    /// Connects and reads nothing.
    pub fn open(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, sequence: 0, collation: 255, capabilities: 0 }
    }

    /// Logs in as root by `mysql_native_password`.
    pub fn root(port: u16, capabilities: u32) -> Self {
        let mut client = Self::open(port);
        let scramble = client.scramble();
        client.answer(capabilities, &native_proof(&scramble), "mysql_native_password");
        assert_eq!(client.receive()[0], 0);
        client
    }

    /// Reads the greeting.
    pub fn scramble(&mut self) -> Vec<u8> {
        let greeting = self.receive();
        let fixed = &greeting[greeting.iter().position(|&byte| byte == 0).unwrap() + 1..];
        [&fixed[4..12], &fixed[31..43]].concat()
    }

    pub fn answer(&mut self, capabilities: u32, proof: &[u8], plugin: &str) {
        self.capabilities = capabilities;
        let start =
            [&(BASICS | capabilities).to_le_bytes()[..], &[0, 0, 0, 1, self.collation], &[0; 23]]
                .concat();
        self.send(
            &[&start, &b"root\0"[..], &[proof.len() as u8], proof, plugin.as_bytes(), &[0]]
                .concat(),
        );
    }

    /// Sends the next packet of the current exchange.
    pub fn send(&mut self, payload: &[u8]) {
        self.stream.write_all(&packet(self.sequence, payload)).unwrap();
        self.sequence += 1;
    }

    /// Starts a new exchange.
    pub fn command(&mut self, code: u8, body: &[u8]) -> &mut Self {
        self.sequence = 0;
        self.send(&[&[code], body].concat());
        self
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let mut header = [0; 4];
        self.stream.read_exact(&mut header).unwrap();
        let mut payload = vec![0; (u32::from_le_bytes(header) & 0xff_ffff) as usize];
        self.stream.read_exact(&mut payload).unwrap();
        self.sequence = header[3].wrapping_add(1);
        payload
    }

    /// The next packet, which must have the next number.
    #[track_caller]
    pub fn receive_in_order(&mut self) -> Vec<u8> {
        let (expected, payload) = (self.sequence, self.receive());
        assert_eq!(self.sequence, expected.wrapping_add(1));
        payload
    }

    /// The code of the error that comes next.
    #[track_caller]
    pub fn error(&mut self) -> u16 {
        let reply = self.receive();
        assert_eq!(reply[0], 0xff, "{reply:?}");
        u16::from_le_bytes([reply[1], reply[2]])
    }

    /// Whether a reply has begun to arrive. It neither waits nor reads.
    pub fn has_reply(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let arrived = self.stream.peek(&mut [0]).is_ok();
        self.stream.set_nonblocking(false).unwrap();
        arrived
    }

    /// Reads a result on a connection with `DEPRECATE_EOF`, and gives the error that ended it.
    pub fn error_in_result(&mut self) -> Option<u16> {
        let last = std::iter::repeat_with(|| self.receive()).find(|packet| packet[0] >= 0xfe)?;
        (last[0] == 0xff).then(|| u16::from_le_bytes([last[1], last[2]]))
    }

    /// The packets up to the next end mark.
    #[track_caller]
    pub fn until_end(&mut self) -> Vec<Vec<u8>> {
        let packets = std::iter::repeat_with(|| self.receive());
        let packets = packets
            .inspect(|packet| assert_ne!(packet[0], 0xff, "{}", String::from_utf8_lossy(packet)));
        packets.take_while(|packet| packet[0] != 0xfe).collect()
    }

    /// Prepares `sql`, and gives the statement's id.
    pub fn prepare(&mut self, sql: &str) -> [u8; 4] {
        let reply = self.command(0x16, sql.as_bytes()).receive();
        assert_eq!(reply[0], 0, "{}", String::from_utf8_lossy(&reply));
        let lists = [reply[5], reply[7]].into_iter().filter(|&count| count > 0);
        let end_mark = usize::from(self.capabilities & DEPRECATE_EOF == 0);
        for _ in 0..lists.map(|count| usize::from(count) + end_mark).sum() {
            self.receive();
        }
        reply[1..5].try_into().unwrap()
    }

    /// Executes a statement; `params` starts at the bitmap of NULLs.
    pub fn execute(&mut self, id: [u8; 4], params: &[u8]) -> &mut Self {
        self.command(0x17, &[&id[..], &[0, 1, 0, 0, 0], params].concat())
    }

    pub fn is_closed(&mut self) -> bool {
        matches!(self.stream.read(&mut [0]), Ok(0))
    }
}

pub fn packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

pub fn native_proof(scramble: &[u8]) -> Vec<u8> {
    let hash = Sha1::digest(PASSWORD);
    let mask = Sha1::new().chain_update(scramble).chain_update(Sha1::digest(hash)).finalize();
    hash.iter().zip(mask).map(|(a, b)| a ^ b).collect()
}
