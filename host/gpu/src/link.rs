//! A wgpu device, with its failures as errors. Left alone, wgpu panics on some and hides others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tensormill_core::{Error, Result, text};
use wgpu::wgt::PollType;
use wgpu::{Buffer, BufferUsages, ErrorFilter, PollError};

/// Offsets within a window, and the invocations for it, then fit the kernels' 32 bits.
const LARGEST_WINDOW_BYTES: u64 = 1 << 30;
const SMALLEST_WINDOW_BYTES: u64 = 1 << 10;
const LARGEST_CHUNK_BYTES: u64 = 2 << 20;
/// A wait includes the application's own work on the queue, so this is long.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Link {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The most bytes that a kernel sees of one buffer at a time. It is a power of two.
    pub window: u64,
    /// The most bytes that cross between the host and the device at a time.
    pub chunk: usize,
    /// wgpu's inner device. It tells of a lost device without taking the application's callback,
    /// and polls one without a panic.
    core: Arc<wgpu::wgc::device::Device>,
}

impl Link {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let limits = device.limits();
        let binding = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let has_compute = limits.max_compute_workgroups_per_dimension > 0;
        let (Some(core), true) =
            (device.as_core(), has_compute && binding >= SMALLEST_WINDOW_BYTES)
        else {
            return Err(Error::Device("the wgpu device is not a native one with compute".into()));
        };
        let window = 1 << binding.min(LARGEST_WINDOW_BYTES).ilog2();
        Ok(Self { device, queue, window, chunk: LARGEST_CHUNK_BYTES.min(window) as usize, core })
    }

    /// Does work on this thread, and returns what wgpu had against it.
    pub fn catch<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.device.push_error_scope(filter));
        let result = work();
        let errors =
            Vec::from_iter(scopes.into_iter().rev().map(|it| pollster::block_on(it.pop())));
        self.check_alive()?;
        match errors.into_iter().flatten().next() {
            None => Ok(result),
            Some(wgpu::Error::OutOfMemory { .. }) => {
                Err(Error::Device("the GPU is out of memory".into()))
            }
            Some(error) => {
                let lines =
                    Vec::from_iter(error.to_string().lines().map(|it| it.trim().to_owned()));
                Err(Error::Device(format!("the GPU failed: {}", lines.join(" "))))
            }
        }
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.core.is_valid() { Ok(()) } else { Err(lost()) }
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer> {
        let largest = self.device.limits().max_buffer_size;
        if size > largest {
            let [size, largest] = [size, largest].map(text::bytes);
            let cause = format!("the GPU's largest buffer has {largest}, and {size} are needed");
            return Err(Error::Device(cause));
        }
        let (label, mapped_at_creation) =
            (Some("tensormill"), usage.contains(BufferUsages::MAP_WRITE));
        let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation };
        self.catch(|| self.device.create_buffer(&descriptor))
    }

    /// Waits until `is_enough` says so. It is told whether all that was submitted has been done.
    pub fn wait(&self, mut is_enough: impl FnMut(bool) -> bool) -> Result<()> {
        let (mut timeout, mut waited, mut is_idle) = (Duration::ZERO, Duration::ZERO, false);
        while !is_enough(is_idle) {
            self.check_alive()?;
            if waited > WAIT_TIMEOUT {
                return Err(Error::Device(format!(
                    "the GPU has not answered for {WAIT_TIMEOUT:?}"
                )));
            }
            let start = Instant::now();
            let wait = PollType::Wait { submission_index: None, timeout: Some(timeout) };
            is_idle = match self.core.poll(wait).map_err(|error| error.to_poll_error()) {
                Ok(_) => true,
                Err(Some(PollError::Timeout)) => false,
                Err(_) => return Err(lost()),
            };
            // A turn that seems long was suspended, as by Ctrl-Z.
            waited += start.elapsed().min(Duration::from_secs(1));
            timeout = Duration::from_millis(1);
        }
        Ok(())
    }
}

pub fn lost() -> Error {
    Error::Device("the GPU device has been lost".into())
}
