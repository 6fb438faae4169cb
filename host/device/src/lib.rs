//! The devices that execute plans, and the threads that keep them ahead of a consumer.

mod cpu;
mod gather;
mod hints;
mod prefetch;

pub use cpu::Cpu;
pub use prefetch::Prefetch;
