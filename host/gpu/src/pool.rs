//! The buffers of fields and batches: counting them against a budget, and using them again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensormill_core::{Error, Result, text};
use wgpu::{Buffer, BufferUsages};

use crate::stream::Stream;

/// Beyond these bounds, and beyond what loaders have reserved, the oldest idle buffers are freed.
const SPARE_BYTES: u64 = 256 << 20;
const SPARE_BUFFERS: usize = 256;

#[derive(Clone)]
pub struct Pool(Arc<Mutex<Ledger>>);

pub struct Ledger {
    pub budget: u64,
    /// The bytes of all buffers, idle or not.
    pub held_bytes: u64,
    pub allocations: u64,
    /// The idle buffers, oldest first.
    idle: VecDeque<Buffer>,
    idle_bytes: u64,
    most_idle: (usize, u64),
}

/// Buffers that count against the budget until this is dropped.
pub struct Lease {
    pub buffers: Vec<Buffer>,
    pool: Pool,
    is_reusable: bool,
}

impl Pool {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            budget: u64::MAX,
            held_bytes: 0,
            allocations: 0,
            idle: VecDeque::new(),
            idle_bytes: 0,
            most_idle: (SPARE_BUFFERS, SPARE_BYTES),
        })))
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Room for a resident field, as one buffer for each window.
    pub fn for_field(&self, stream: &Stream, bytes: u64) -> Result<Lease> {
        self.ledger().make_room(bytes)?;
        let mut lease = Lease { buffers: Vec::new(), pool: self.clone(), is_reusable: false };
        for start in (0..bytes).step_by(stream.link.window as usize) {
            lease.buffers.push(self.allocate(stream, stream.link.window.min(bytes - start))?);
        }
        Ok(lease)
    }

    /// One buffer for a tensor, whose contents the caller must overwrite.
    pub fn for_tensor(&self, stream: &mut Stream, bytes: u64) -> Result<Lease> {
        let size = buffer_size(bytes);
        let mut free = self.ledger().take_free(size);
        if free.is_none() && self.ledger().idle.iter().any(|buffer| buffer.size() == size) {
            // Queued work still refers to the idle buffers. Waiting keeps the host from piling up
            // batches.
            stream.flush()?;
            stream.link.wait(|is_idle| {
                free = self.ledger().take_free(size);
                free.is_some() || is_idle
            })?;
            // If no buffer has come free by now, the application holds them.
            if free.is_none() {
                self.ledger().forget(|buffer| buffer.size() == size);
            }
        }
        let buffer = free.map_or_else(|| self.allocate(stream, size), Ok);
        let buffer =
            buffer.map_err(|why| Error::Device(format!("there is no room for batches: {why}")))?;
        Ok(Lease { buffers: vec![buffer], pool: self.clone(), is_reusable: true })
    }

    /// Sees to it that buffers for tensors of all these sizes are idle, and that they are kept.
    pub fn reserve(&self, stream: &mut Stream, sizes: &[u64]) -> Result<()> {
        let lease = |&bytes| self.for_tensor(stream, bytes);
        let leases = sizes.iter().map(lease).collect::<Result<Vec<_>>>()?;
        // Twice, since an epoch's last batch may be of another size.
        let (buffers, bytes) = (2 * leases.len(), 2 * sizes.iter().sum::<u64>());
        self.ledger().keep_idle(SPARE_BUFFERS + buffers, SPARE_BYTES + bytes);
        Ok(())
    }

    fn allocate(&self, stream: &Stream, bytes: u64) -> Result<Buffer> {
        let size = buffer_size(bytes);
        self.ledger().make_room(size)?;
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = stream.link.buffer(size, usage)?;
        let mut ledger = self.ledger();
        ledger.held_bytes += size;
        ledger.allocations += 1;
        Ok(buffer)
    }
}

impl Ledger {
    /// The bytes that the budget has left, if idle buffers are freed.
    pub fn room(&self) -> u64 {
        self.budget.saturating_sub(self.held_bytes - self.idle_bytes)
    }

    /// Lets go of idle buffers. wgpu frees each once nothing else refers to it.
    pub fn forget(&mut self, mut is_unwanted: impl FnMut(&Buffer) -> bool) {
        self.idle.retain(|buffer| {
            let freed = if is_unwanted(buffer) { buffer.size() } else { 0 };
            self.idle_bytes -= freed;
            self.held_bytes -= freed;
            freed == 0
        });
    }

    fn keep_idle(&mut self, buffers: usize, bytes: u64) {
        self.most_idle = (self.most_idle.0.max(buffers), self.most_idle.1.max(bytes));
    }

    fn take_free(&mut self, size: u64) -> Option<Buffer> {
        let at = self.idle.iter().position(|it| it.size() == size && is_unreferenced(it))?;
        self.idle_bytes -= size;
        self.idle.remove(at)
    }

    fn make_room(&mut self, bytes: u64) -> Result<()> {
        let needed = (self.held_bytes - self.idle_bytes).saturating_add(bytes);
        if needed > self.budget {
            let [needed, budget] = [needed, self.budget].map(text::bytes);
            let cause =
                format!("at least {needed} are needed on the GPU, whose budget is {budget}");
            return Err(Error::Device(cause));
        }
        self.trim(usize::MAX, self.budget - needed);
        Ok(())
    }

    fn trim(&mut self, buffers: usize, bytes: u64) {
        while (self.idle.len() > buffers || self.idle_bytes > bytes)
            && let Some(oldest) = self.idle.pop_front()
        {
            self.idle_bytes -= oldest.size();
            self.held_bytes -= oldest.size();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (mut ledger, bytes) = (self.pool.ledger(), self.buffers.iter().map(Buffer::size));
        if self.is_reusable {
            ledger.idle_bytes += bytes.sum::<u64>();
            ledger.idle.extend(self.buffers.drain(..));
            let (buffers, bytes) = ledger.most_idle;
            ledger.trim(buffers, bytes);
        } else {
            ledger.held_bytes -= bytes.sum::<u64>();
        }
    }
}

/// wgpu binds and copies only whole words, and at least one.
fn buffer_size(bytes: u64) -> u64 {
    bytes.max(1).checked_next_multiple_of(4).unwrap_or(u64::MAX)
}

/// Whether no clone, bind group or unfinished command refers to a buffer. Dropping a tensor does not
/// prove that, since the application may have kept any of those.
#[allow(unsafe_code)]
fn is_unreferenced(buffer: &Buffer) -> bool {
    // SAFETY: only the count is read, so the buffer's state stays as wgpu knows it.
    let core = unsafe { buffer.as_core() };
    // One reference is the pool's, and one is `core` itself.
    core.is_some_and(|core| Arc::strong_count(&core) == 2)
}
