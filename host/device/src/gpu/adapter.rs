//! Finding a GPU, for applications that bring none.

use tensormill_core::{Error, Result};

/// Past this share of its memory a driver may page buffers out, which is slower than the CPU.
const MOST_MEMORY_PERCENT: u8 = 95;

/// The fastest adapter. One that is only software comes last.
pub fn find() -> Result<wgpu::Adapter> {
    let mut instance = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    instance.memory_budget_thresholds.for_resource_creation = Some(MOST_MEMORY_PERCENT);
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    pollster::block_on(wgpu::Instance::new(instance).request_adapter(&options)).map_err(|_| {
        let only =
            std::env::var("WGPU_BACKEND").map(|it| format!(" that WGPU_BACKEND={it} allows"));
        let only = only.unwrap_or_default();
        Error::Device(format!("there is no Vulkan, Metal or DirectX 12 adapter{only}"))
    })
}

/// Opens an adapter with all that it can do. wgpu's default limits are far lower.
pub fn open(adapter: &wgpu::Adapter) -> Result<(wgpu::Device, wgpu::Queue)> {
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("tensormill"),
        required_limits: adapter.limits(),
        ..Default::default()
    };
    pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
        Error::Device(format!("{} cannot be opened: {error}", adapter.get_info().name))
    })
}
