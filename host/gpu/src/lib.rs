//! Fields and batches in wgpu buffers. `docs/gpu.md` describes the hand-off.

mod adapter;
mod device;
mod kernels;
mod link;
mod pieces;
mod pool;
mod stream;
mod tensor;

use std::sync::{Arc, Mutex, PoisonError};

use tensormill_core::{Error, Result};

use kernels::Kernels;
use link::Link;
use pool::Pool;
use stream::Stream;
pub use tensor::GpuTensor;
pub use wgpu;

/// The device whose batches are [`GpuTensor`]s. Clones share its pool and its budget.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    link: Link,
    kernels: Kernels,
    pool: Pool,
    /// The stream, or the error after which none of its commands can be relied on.
    stream: Mutex<Result<Stream>>,
    process: u32,
}

/// What a [`Gpu`] has done so far. Its 22 MiB for transfers are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuUsage {
    /// The bytes sent to the GPU: fields, plans and the results of steps.
    pub uploaded_bytes: u64,
    /// The bytes read back from the GPU.
    pub downloaded_bytes: u64,
    /// The buffers that were allocated.
    pub allocations: u64,
    /// The bytes of the fields, batches and idle buffers that it holds now.
    pub held_bytes: u64,
}

impl Gpu {
    /// Opens the fastest adapter, even if that is a software one such as lavapipe.
    pub fn new() -> Result<Self> {
        let (device, queue) = adapter::open(&adapter::find()?)?;
        Self::from_wgpu(device, queue)
    }

    /// Like [`new`](Self::new), but refuses a software adapter, which is slower than the CPU device.
    pub fn hardware() -> Result<Self> {
        let adapter = adapter::find()?;
        let wgpu::AdapterInfo { name, device_type, .. } = adapter.get_info();
        if device_type == wgpu::DeviceType::Cpu {
            return Err(Error::Device(format!("the only GPU adapter, {name}, is software")));
        }
        let (device, queue) = adapter::open(&adapter)?;
        Self::from_wgpu(device, queue)
    }

    /// Works on the application's own device. That needs no features, and keeps its callbacks.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let link = Link::new(device, queue)?;
        let kernels = link.catch(|| Kernels::new(&link))??;
        let stream = Mutex::new(Ok(Stream::new(link.clone())?));
        let (pool, process) = (Pool::new(), std::process::id());
        Ok(Self(Arc::new(Shared { link, kernels, pool, stream, process })))
    }

    /// Sets how many bytes its fields and batches may take together. By default there is no bound.
    #[must_use]
    pub fn memory_budget(self, bytes: u64) -> Self {
        self.0.pool.ledger().budget = bytes;
        self
    }

    /// The wgpu device that the tensors' buffers belong to.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.link.device
    }

    /// The wgpu queue that fills the tensors' buffers.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.link.queue
    }

    /// The transfers and allocations so far, and the memory that is held now.
    pub fn usage(&self) -> Result<GpuUsage> {
        self.with_stream(|stream| {
            let Stream { uploaded_bytes, downloaded_bytes, .. } = *stream;
            let pool::Ledger { allocations, held_bytes, .. } = *self.0.pool.ledger();
            Ok(GpuUsage { uploaded_bytes, downloaded_bytes, allocations, held_bytes })
        })
    }

    /// Waits until all work on its queue is done.
    pub fn wait(&self) -> Result<()> {
        self.with_stream(|stream| stream.flush().and_then(|()| stream.link.wait(|is_idle| is_idle)))
    }

    /// Frees the buffers that wait to be used again, and those of loaders that are gone.
    pub fn free_unused(&self) -> Result<()> {
        self.0.pool.ledger().forget(|_| true);
        self.wait()
    }

    fn with_stream<T>(&self, work: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
        if self.0.process != std::process::id() {
            return Err(Error::Device(
                "a GPU cannot be used across a fork; open it afterwards".into(),
            ));
        }
        let mut state = self.0.stream.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = state.as_mut().map_err(|failure| failure.clone())?;
        let outcome = self.0.link.check_alive().and_then(|()| self.0.link.catch(|| work(stream)));
        outcome.inspect_err(|failure| *state = Err(failure.clone()))?
    }
}
