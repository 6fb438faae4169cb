//! The options that choose a device.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tensormill::Gpu;

#[derive(Args)]
pub struct DeviceOptions {
    /// Where fields stay and batches land
    #[arg(long, default_value = "cpu")]
    device: Name,
    /// The most that fields and batches may take on the GPU, such as 4GB
    #[arg(long, value_name = "SIZE", value_parser = tensormill::front::parse_bytes)]
    gpu_memory: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Host memory
    Cpu,
    /// The fastest wgpu adapter, even a software one
    Gpu,
    /// A hardware GPU if there is one with room, or else the CPU
    Auto,
}

pub enum Chosen {
    Cpu,
    Gpu(Gpu),
    /// The GPU to try first, or why there is none.
    Auto(tensormill::Result<Gpu>),
}

impl DeviceOptions {
    pub fn open(&self) -> Result<Chosen> {
        let is_unused = self.gpu_memory.is_some() && matches!(self.device, Name::Cpu);
        ensure!(!is_unused, "--gpu-memory needs --device gpu or auto");
        let budgeted = |gpu: Gpu| gpu.memory_budget(self.gpu_memory.unwrap_or(u64::MAX));
        Ok(match self.device {
            Name::Cpu => Chosen::Cpu,
            Name::Gpu => Chosen::Gpu(budgeted(Gpu::new()?)),
            Name::Auto => Chosen::Auto(Gpu::hardware().map(budgeted)),
        })
    }
}
