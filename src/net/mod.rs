//! TCP on the workers' own epoll, with the `futures-io` traits.
//!
//! A socket belongs to the node of the task that reads it, where it is watched by the worker with
//! the fewest. It moves on when that worker has more than its share, stalls, or retires.
//!
//! ```
//! use futures_lite::{AsyncReadExt, AsyncWriteExt};
//! use numapool::net::{TcpListener, TcpStream};
//!
//! let pool = numapool::Pool::builder().workers(2).build()?;
//! let mut listener = TcpListener::bind("127.0.0.1:0")?;
//! let address = listener.local_addr()?;
//! pool.spawn(async move { listener.accept().await?.0.write_all(b"hello").await });
//!
//! let mut greeting = String::new();
//! pool.block_on(async { TcpStream::connect(address).await?.read_to_string(&mut greeting).await })?;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod listener;
mod stream;

pub use listener::TcpListener;
pub use stream::TcpStream;
