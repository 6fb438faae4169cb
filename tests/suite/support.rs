//! Small datasets and shorthands.

use std::sync::LazyLock;

use tensormill::{
    Dataset, Device, Digest, Error, Gpu, Host, Loader, Plugin, Recipe, Result, Tensor, Tensors,
    TransformSpec, wgpu,
};
pub use tensormill_testing::{Noise, Silent, alone, limit_of, limited, plugin};

pub static MISBEHAVING: LazyLock<Plugin> = LazyLock::new(|| plugin("misbehaving"));
pub static MISBEHAVING_DEVICE: LazyLock<Plugin> = LazyLock::new(|| plugin("misbehaving-device"));

/// `frame` holds each frame's own number.
pub fn numbered(ends: &[u64]) -> Dataset {
    let numbers = Vec::from_iter(0..ends[ends.len() - 1] as i64);
    let frames = Tensor::from_slice(&[numbers.len()], &numbers).unwrap();
    Dataset::from_tensors([("frame", frames)], Some(ends.into())).unwrap()
}

pub fn demo() -> Dataset {
    tensormill::demo_dataset().unwrap()
}

pub fn chunks() -> Recipe {
    Recipe::new().window("state", 0).window("action", 0..16)
}

pub fn loader(dataset: &Dataset, recipe: &Recipe, host: &Host) -> Result<Loader> {
    Loader::builder(dataset, recipe).host(host).build()
}

/// One field's values through epoch 0.
pub fn values(loader: &Loader, field: &str) -> Vec<f64> {
    loader.epoch(0).flat_map(|batch| batch.unwrap()[field].to_f64()).collect()
}

/// Epoch 0, in host memory.
pub fn batches<D: Device>(loader: &Loader<D>) -> Vec<Tensors> {
    let download = |tensor| loader.device().download(tensor);
    loader.epoch(0).map(|batch| batch.unwrap().try_map(download).unwrap().into_map()).collect()
}

/// An application's own device.
pub fn gpu_with(required_limits: wgpu::Limits) -> Gpu {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()));
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.unwrap().request_device(&descriptor)).unwrap();
    Gpu::from_wgpu(device, queue).unwrap()
}

/// On this device, even small fields and batches span many bindings and pass the dispatch limit.
pub fn cramped_gpu() -> Gpu {
    gpu_with(wgpu::Limits {
        max_storage_buffer_binding_size: 1024,
        max_compute_workgroups_per_dimension: 1,
        ..Default::default()
    })
}

pub fn digest(loader: &Loader, epoch: u64) -> String {
    let mut digest = Digest::new();
    loader.epoch(epoch).for_each(|batch| digest.update(&batch.unwrap()));
    digest.hex()
}

pub fn fault(name: &str, amount: u64) -> TransformSpec {
    TransformSpec::new("misbehaving").with("fault", name).with("amount", amount)
}

/// Makes one batch with a fault in it.
pub fn misbehave(name: &str, amount: u64, host: Host) -> Result<()> {
    let (recipe, host) =
        (chunks().transform(fault(name, amount)), host.threads(1).plugin(MISBEHAVING.clone()));
    loader(&demo(), &recipe, &host)?.epoch(0).next().unwrap().map(drop)
}

/// A component around a core module whose `start` runs as soon as it is instantiated. `new` and
/// `drop` make and destroy resources, whose destructor never ends.
pub fn starting_with(body: &str) -> Plugin {
    let text = format!(
        r#"(component
            (core module $endless (func (export "run") (param i32) (loop (br 0))))
            (core instance $endless (instantiate $endless))
            (type $thing (resource (rep i32) (dtor (core func $endless "run"))))
            (core func $new (canon resource.new $thing))
            (core func $drop (canon resource.drop $thing))
            (core module $main
                (import "" "new" (func $new (param i32) (result i32)))
                (import "" "drop" (func $drop (param i32)))
                {body}
                (start $start))
            (core instance (instantiate $main
                (with "" (instance (export "new" (func $new)) (export "drop" (func $drop))))))
            (instance $nothing)
            (export "tensormill:data/transform@0.1.0" (instance $nothing)))"#
    );
    Plugin::from_bytes("misbehaving", wat::parse_str(text).unwrap()).unwrap()
}

/// The error that a plugin gives as a step. One that starts unharmed lacks its functions.
pub fn as_step(plugin: Plugin, host: Host) -> Error {
    let recipe = chunks().transform(TransformSpec::new(plugin.name()));
    loader(&demo(), &recipe, &host.plugin(plugin)).err().unwrap()
}
