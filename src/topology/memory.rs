//! Memory placed on a node, and what the kernel says about where pages are.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, io, slice};

use libc::{c_int, c_ulong};

use super::ids::NodeId;
use super::mask;

const HUGE_PAGE: usize = 2 << 20;
/// The most nodes that Linux can be built for.
const MAX_NODES: u32 = 1024;

static REFUSED_BINDS: AtomicU64 = AtomicU64::new(0);

/// Zeroed, page-aligned memory that prefers one node, and spills to others when that is full.
///
/// A buffer of 2 MiB or more is aligned for huge pages and asks for them.
///
/// ```
/// let mut buffer = numapool::topology::NodeBuffer::new(4096, Some(numapool::NodeId(0)))?;
/// buffer[0] = 1;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct NodeBuffer {
    start: NonNull<u8>,
    len: usize,
    bound: bool,
}

// SAFETY: the buffer owns its mapping, as a `Box<[u8]>` owns its allocation.
unsafe impl Send for NodeBuffer {}
// SAFETY: as above; a shared reference gives safe code read access only.
unsafe impl Sync for NodeBuffer {}

impl NodeBuffer {
    /// Maps `len` bytes that prefer `node`, or that follow the process's policy for `None`.
    ///
    /// # Errors
    /// Fails if the kernel has no room. A refused binding is no error: see [`Self::is_bound`].
    pub fn new(len: usize, node: Option<NodeId>) -> io::Result<Self> {
        if len > isize::MAX as usize / 2 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mapped = mapped_len(len);
        let start = map_aligned(mapped, if len >= HUGE_PAGE { HUGE_PAGE } else { page_size() })?;
        if len >= HUGE_PAGE {
            // SAFETY: the range is our own mapping. The advice changes no contents, and a kernel
            // without huge pages may refuse it.
            unsafe { libc::madvise(start.as_ptr().cast(), mapped, libc::MADV_HUGEPAGE) };
        }
        let bound = node.is_some_and(|node| prefer(start, mapped, node));
        Ok(Self { start, len, bound })
    }

    /// Whether a node was asked for and the kernel agreed.
    pub fn is_bound(&self) -> bool {
        self.bound
    }

    /// Lengthens it to at least `len` bytes. The kernel moves its pages rather than their contents.
    #[cfg(feature = "server")]
    pub(crate) fn grow(&mut self, len: usize) -> io::Result<()> {
        // The kernel aligns a mapping for huge pages if its length is a multiple of theirs.
        let (old, len) = (mapped_len(self.len), len.max(self.len).next_multiple_of(HUGE_PAGE));
        // SAFETY: the range is our own mapping, and `&mut self` rules out references into it.
        let start =
            unsafe { libc::mremap(self.start.as_ptr().cast(), old, len, libc::MREMAP_MAYMOVE) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        (self.start, self.len) = (start.ok_or_else(io::Error::last_os_error)?, len);
        Ok(())
    }

    /// The first byte. No reference to the contents is made, so earlier pointers stay valid.
    pub fn as_mut_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Deref for NodeBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping holds `len` initialised bytes for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for NodeBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the access exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for NodeBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.start.as_ptr().cast(), mapped_len(self.len)) };
    }
}

impl fmt::Debug for NodeBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuffer").field("len", &self.len).field("bound", &self.bound).finish()
    }
}

fn page_size() -> usize {
    // SAFETY: the call reads a constant of the process.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn mapped_len(len: usize) -> usize {
    len.max(1).next_multiple_of(page_size())
}

/// Maps more than `len` and gives back both ends, since `mmap` takes no alignment.
fn map_aligned(len: usize, align: usize) -> io::Result<NonNull<u8>> {
    let slack = align - page_size();
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping overlaps nothing.
    let base = unsafe { libc::mmap(ptr::null_mut(), len + slack, access, kind, -1, 0) };
    if base == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let head = base.addr().next_multiple_of(align) - base.addr();
    for (offset, spare) in [(0, head), (head + len, slack - head)] {
        if spare > 0 {
            // SAFETY: the range is whole pages of the new mapping, outside the part that is kept.
            unsafe { libc::munmap(base.wrapping_byte_add(offset), spare) };
        }
    }
    NonNull::new(base.wrapping_byte_add(head).cast()).ok_or(io::ErrorKind::OutOfMemory.into())
}

/// Uses `MPOL_PREFERRED`, because under `MPOL_BIND` a full node gets the process killed.
fn prefer(start: NonNull<u8>, len: usize, node: NodeId) -> bool {
    let nodes = mask::to_words([node.0.min(MAX_NODES)]);
    let (policy, max_node) = (libc::MPOL_PREFERRED, mask::max_node(&nodes));
    // SAFETY: the range is the caller's own mapping, and the kernel reads no more than `nodes`.
    let result = unsafe {
        libc::syscall(libc::SYS_mbind, start.as_ptr(), len, policy, nodes.as_ptr(), max_node, 0)
    };
    if result != 0 && REFUSED_BINDS.fetch_add(1, Ordering::Relaxed) == 0 {
        let error = io::Error::last_os_error();
        tracing::warn!(%node, %error, "the kernel refused to bind memory; running on without placement");
    }
    result == 0
}

/// How many times the kernel has refused to bind a buffer to its node.
pub fn refused_binds() -> u64 {
    REFUSED_BINDS.load(Ordering::Relaxed)
}

/// The node of each page that `bytes` touches, or `None` for a page that was never written.
///
/// # Errors
/// Fails if the kernel has no NUMA support or forbids `move_pages`.
pub fn page_nodes(bytes: &[u8]) -> io::Result<Vec<Option<NodeId>>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let (range, page) = (bytes.as_ptr_range(), page_size());
    let pages: Vec<usize> =
        (range.start.addr() / page * page..range.end.addr()).step_by(page).collect();
    let mut status: Vec<c_int> = vec![-1; pages.len()];
    let query_only = ptr::null::<c_int>();
    // SAFETY: both arrays hold `pages.len()` entries, and without target nodes nothing moves.
    let result = unsafe {
        let (count, status) = (pages.len(), status.as_mut_ptr());
        libc::syscall(libc::SYS_move_pages, 0, count, pages.as_ptr(), query_only, status, 0)
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(status.into_iter().map(|node| u32::try_from(node).ok().map(NodeId)).collect())
}

/// The nodes that `numactl --membind` confines the process to. `mbind` would override that.
pub(super) fn policy_nodes() -> Option<BTreeSet<NodeId>> {
    const MODE_BITS: c_int = 0xff;
    let mut mode: c_int = 0;
    let mut nodes: Vec<c_ulong> = vec![0; (MAX_NODES / c_ulong::BITS) as usize];
    let max_node = mask::max_node(&nodes);
    // SAFETY: the kernel writes one `int` to `mode`, and `max_node - 1` bits to `nodes`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut mode,
            nodes.as_mut_ptr(),
            max_node,
            0usize,
            0usize,
        )
    };
    (result == 0 && mode & MODE_BITS == libc::MPOL_BIND)
        .then(|| mask::from_words(&nodes).map(NodeId).collect())
}

/// Asks for no more huge pages in any mapping that the process has now.
#[cfg(feature = "server")]
pub(crate) fn refuse_huge_pages_so_far() {
    let everything = usize::MAX / 2 + 1;
    // SAFETY: the advice changes no contents. Linux applies it to the mapped parts of the range,
    // and reports the gaps as an error.
    unsafe { libc::madvise(std::ptr::null_mut(), everything, libc::MADV_NOHUGEPAGE) };
}
