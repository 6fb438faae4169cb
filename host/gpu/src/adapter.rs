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
    pollster::block_on(new_instance(instance).request_adapter(&options)).map_err(|_| {
        let only =
            std::env::var("WGPU_BACKEND").map(|it| format!(" that WGPU_BACKEND={it} allows"));
        let only = only.unwrap_or_default();
        Error::Device(format!("there is no Vulkan, Metal or DirectX 12 adapter{only}"))
    })
}

/// Some versions of Mesa look for a Wayland display if an instance could draw on one, and print
/// lines that start with "error:" where there is no session, as on a server.
fn new_instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    #[cfg(target_os = "linux")]
    if std::env::var_os("XDG_RUNTIME_DIR").is_none()
        && descriptor.backends.contains(wgpu::Backends::VULKAN)
        && let Some(instance) = vulkan_without_wayland(&descriptor)
    {
        return instance;
    }
    wgpu::Instance::new(descriptor)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn vulkan_without_wayland(descriptor: &wgpu::InstanceDescriptor) -> Option<wgpu::Instance> {
    use wgpu::hal::{self, vulkan};
    let descriptor = hal::InstanceDescriptor {
        name: "tensormill",
        flags: descriptor.flags,
        memory_budget_thresholds: descriptor.memory_budget_thresholds,
        backend_options: descriptor.backend_options.clone(),
        telemetry: None,
        display: None,
    };
    let leave_out: Box<vulkan::CreateInstanceCallback> = Box::new(|arguments| {
        arguments.extensions.retain(|&name| name != c"VK_KHR_wayland_surface");
    });
    // SAFETY: wgpu uses that extension only to make a surface, and first checks that it is enabled.
    // This instance is never handed out, so it makes none.
    unsafe {
        let instance = vulkan::Instance::init_with_callback(&descriptor, Some(leave_out)).ok()?;
        Some(wgpu::Instance::from_hal::<vulkan::Api>(instance))
    }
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
