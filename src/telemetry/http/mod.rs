//! The HTTP endpoint for metrics and health. It runs on threads of its own, so that it answers
//! while every worker is busy.

mod recorder;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

pub(crate) use recorder::{TIME_BOUNDS, bound_nanos};

use self::recorder::Exposition;

/// One more ends the oldest, so that silent clients cannot keep a health check out.
const MAX_CLIENTS: usize = 32;
const MAX_REQUEST: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which would otherwise spin when descriptors run out.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Serves `/metrics`, `/healthz` and `/readyz` for as long as the process lives.
pub(crate) struct Endpoint {
    address: SocketAddr,
    exposition: Exposition,
    ready: AtomicBool,
    source: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Endpoint {
    /// Starts to answer on `address`, and installs the process's `metrics` recorder.
    pub(crate) fn start(address: SocketAddr) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind(address)?;
        let endpoint = Arc::new(Self {
            address: listener.local_addr()?,
            exposition: Exposition::install()?,
            ready: AtomicBool::new(false),
            source: OnceLock::new(),
        });
        let serving = Arc::clone(&endpoint);
        thread::Builder::new().name("http".into()).spawn(move || serving.accept_all(&listener))?;
        Ok(endpoint)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Has `publish` called before each scrape.
    pub(crate) fn set_source(&self, publish: impl Fn() + Send + Sync + 'static) {
        self.source.get_or_init(|| Box::new(publish));
    }

    pub(crate) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Release);
    }

    fn accept_all(&self, listener: &TcpListener) {
        thread::scope(|scope| {
            let mut clients = VecDeque::<(Weak<TcpStream>, ScopedJoinHandle<'_, ()>)>::new();
            for stream in listener.incoming() {
                let Ok(stream) = stream else {
                    thread::sleep(RETRY_AFTER);
                    continue;
                };
                clients.retain(|(_, thread)| !thread.is_finished());
                if clients.len() == MAX_CLIENTS
                    && let Some((oldest, thread)) = clients.pop_front()
                {
                    oldest.upgrade().map(|stream| stream.shutdown(Shutdown::Both));
                    thread.join().ok();
                }
                let stream = Arc::new(stream);
                let handle = Arc::downgrade(&stream);
                let answer = move || drop(self.answer(&stream));
                if let Ok(thread) = thread::Builder::new().spawn_scoped(scope, answer) {
                    clients.push_back((handle, thread));
                }
            }
        });
    }

    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let (method, target) = read_request(stream)?.unwrap_or_default();
        let (status, body) = match (method.as_str(), target.split('?').next().unwrap_or_default()) {
            ("", _) => ("400 Bad Request", "not an HTTP request\n".into()),
            ("GET" | "HEAD", "/metrics") => ("200 OK", self.scrape()),
            ("GET" | "HEAD", "/healthz") => ("200 OK", "alive\n".into()),
            ("GET" | "HEAD", "/readyz") if self.ready.load(Ordering::Acquire) => {
                ("200 OK", "ready\n".into())
            }
            ("GET" | "HEAD", "/readyz") => {
                ("503 Service Unavailable", "loading or draining\n".into())
            }
            ("GET" | "HEAD", _) => ("404 Not Found", "try /metrics, /healthz or /readyz\n".into()),
            _ => ("405 Method Not Allowed", "use GET\n".into()),
        };
        let mut response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
            body.len()
        );
        if method != "HEAD" {
            response += &body;
        }
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(response.as_bytes())
    }

    fn scrape(&self) -> String {
        if let Some(publish) = self.source.get() {
            publish();
        }
        self.exposition.render()
    }
}

/// The method and the target, or `None` for bytes that are no request.
fn read_request(mut stream: &TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut filled) = (vec![0; MAX_REQUEST], 0);
    let deadline = Instant::now() + PATIENCE;
    loop {
        // A timeout of zero is an error, which ends a request that is past its deadline.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        let count = stream.read(&mut bytes[filled..])?;
        filled += count;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..filled]) {
            Ok(httparse::Status::Complete(_)) => {
                return Ok(request.method.map(str::to_owned).zip(request.path.map(str::to_owned)));
            }
            Ok(httparse::Status::Partial) if count > 0 => {}
            _ => return Ok(None),
        }
    }
}
