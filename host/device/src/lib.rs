//! The GPU device, and the threads that keep any device ahead of its consumer.

mod crew;
mod gpu;
mod prefetch;

pub use crew::Crew;
pub use gpu::{Gpu, GpuTensor, GpuUsage};
pub use prefetch::{Prefetch, results_ahead};
pub use wgpu;
