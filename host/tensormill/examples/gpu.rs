//! An application with a wgpu device of its own, which uses each batch in its own compute shader.
//! It prints the largest magnitude in each column of `action`, and reads back nothing but those.
//!
//! `cargo run -p tensormill --example gpu -- [DATASET]`

use tensormill::wgpu::util::{BufferInitDescriptor, DeviceExt, DownloadBuffer};
use tensormill::{Gpu, Loader, Recipe, wgpu};

/// Floats that are not negative have the same order as their bits.
const SHADER: &str = "
    @group(0) @binding(0) var<storage, read> actions: array<f32>;
    @group(0) @binding(1) var<storage, read_write> largest: array<atomic<u32>>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&actions) {
            atomicMax(&largest[id.x % arrayLength(&largest)], bitcast<u32>(abs(actions[id.x])));
        }
    }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let gpu = Gpu::from_wgpu(device.clone(), queue.clone())?;

    let dataset =
        std::env::args().nth(1).map_or_else(tensormill::demo_dataset, tensormill::open)?;
    let recipe = Recipe::new().window("action", 0..16);
    let loader = Loader::builder(&dataset, &recipe).build_on(gpu.clone())?;

    let kernel = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(SHADER.into()),
        }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let largest = device.create_buffer_init(&BufferInitDescriptor {
        label: None,
        contents: &vec![0; loader.schema()[0].frame_bytes()],
        usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC,
    });

    for batch in loader.epoch(0) {
        let actions = &batch?["action"];
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &kernel.get_bind_group_layout(0),
            entries: &[(0, actions.buffer()), (1, &largest)].map(|(binding, buffer)| {
                wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
            }),
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&kernel);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(
            actions.shape().iter().product::<usize>().div_ceil(64) as u32,
            1,
            1,
        );
        drop(pass);
        queue.submit([encoder.finish()]);
    }

    let (sender, receiver) = std::sync::mpsc::channel();
    DownloadBuffer::read_buffer(&device, &queue, &largest.slice(..), move |bytes| {
        let _ = sender.send(bytes.map(|bytes| bytes.to_vec()));
    });
    gpu.wait()?;
    let bytes = receiver.recv()??;
    let floats = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
    println!("largest: {:?}", Vec::from_iter(floats));
    println!("bytes that Tensormill read back: {}", gpu.usage()?.downloaded_bytes);
    Ok(())
}
