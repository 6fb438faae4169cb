//! Batches on the GPU: what crosses to it, what is allocated, and PyTorch on resident tensors.

use anyhow::Result;
use serde_json::json;
use tensormill::front::text;
use tensormill::{FieldSchema, Gpu, Host, Loader, Mode, Recipe, wgpu};
use tensormill_testing::pusht;

use crate::python::Python;
use crate::race::{Line, Row, Target, race, rounded, seconds};

/// Their images are more than one of lavapipe's bindings.
const IMAGE_EPISODES: u64 = 20;
const EPOCHS: u64 = 3;

pub fn run() -> Result<Vec<Line>> {
    let (dataset, host, gpu) = (tensormill::open(pusht())?, Host::new().threads(1), Gpu::new()?);
    let chunks = Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MeanStd);
    let images = Recipe::new().window("img", 0..2).episodes(0..IMAGE_EPISODES);
    let wgpu::AdapterInfo { name, device_type, .. } = gpu.device().adapter_info();
    let is_hardware = device_type != wgpu::DeviceType::Cpu;

    let (mut python, mut lines) = (Python::start_for_gpu()?, Vec::new());
    let torch_device = if is_hardware { "accelerator" } else { "cpu" };
    for (job, recipe, peer_job) in [
        ("Push-T", chunks, json!(["resident_chunks", pusht(), torch_device, EPOCHS])),
        (
            "Push-T's images",
            images,
            json!(["resident_images", pusht(), torch_device, EPOCHS, IMAGE_EPISODES]),
        ),
    ] {
        let loader = Loader::builder(&dataset, &recipe).host(&host).build_on(gpu.clone())?;
        let drain = || {
            (0..EPOCHS).flat_map(|epoch| loader.epoch(epoch)).try_for_each(|it| it.map(drop))?;
            Ok(gpu.wait()?)
        };
        let seconds = race(9, || seconds(drain), || python.time(&peer_job))?;
        let work = Some(((EPOCHS * loader.outline().samples) as f64 / 1e3, "k samples"));
        let (peer, target) = match is_hardware {
            true => ("PyTorch on the GPU", Target::Faster(1.0)),
            false => ("PyTorch on the CPU", Target::None),
        };
        lines.push(Row { job: format!("{job} on {name}"), peer, seconds, work, target }.into());

        let warm = gpu.usage()?;
        drain()?;
        let (later, batches) = (gpu.usage()?, EPOCHS * loader.batches());
        let uploaded = (later.uploaded_bytes - warm.uploaded_bytes) / batches;
        let sample_bytes: usize = loader.schema().iter().map(FieldSchema::sample_bytes).sum();
        let delivered = sample_bytes as u64 * loader.outline().samples / loader.batches();
        let percent = 100.0 * uploaded as f64 / delivered as f64;
        let has_target = recipe.fields.contains_key("img");
        lines.push(Line::new(
            [
                format!("{job}, uploaded for a batch"),
                text::bytes(uploaded),
                "the batch".into(),
                text::bytes(delivered),
                format!("{}%", rounded(percent)),
                if has_target { "under 1%" } else { "" }.into(),
            ],
            !has_target || percent < 1.0,
        ));
        let allocations = later.allocations - warm.allocations;
        let job = format!("{job}, buffers allocated in {batches} warm batches");
        let cells = [&job, &allocations.to_string(), "", "", "", "none"];
        lines.push(Line::new(cells.map(String::from), allocations == 0));
    }
    Ok(lines)
}
