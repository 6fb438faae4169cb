//! The GPU device, on lavapipe or on whatever is faster.

use std::sync::{Arc, Mutex};

use tensormill::{
    AutoLoader, DType, Dataset, Device, Error, Gpu, Host, Loader, Mode, Observer, Pad, Recipe,
    Residency, Tensor, TransformSpec, wgpu,
};
use tensormill_core::ByteRange;

use crate::support::*;

/// Fields of every width, with frames that fill no whole word and one that fills no window.
fn assorted() -> Dataset {
    let mut noise = Noise(1);
    let mut field = |name, dtype: DType, frame: &[usize]| {
        let shape = [&[61], frame].concat();
        let mut bytes = noise.bytes(tensormill::front::byte_len(dtype, &shape).unwrap());
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte &= 1);
        }
        (name, Tensor::from_bytes(dtype, shape, bytes).unwrap())
    };
    let fields = [
        field("flag", DType::Bool, &[]),
        field("image", DType::UInt8, &[21, 19, 3]),
        field("half", DType::Float16, &[3]),
        field("index", DType::Int64, &[5]),
        field("bits", DType::Float32, &[7]),
        field("nothing", DType::Float32, &[0]),
    ];
    Dataset::from_tensors(fields, Some(vec![9, 11, 40, 61])).unwrap()
}

fn each_field(dataset: &Dataset, offsets: impl Into<tensormill::Offsets>) -> Recipe {
    let offsets = offsets.into();
    dataset.fields().fold(Recipe::new(), |recipe, it| recipe.window(it.name(), offsets.clone()))
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn every_width_and_window_gives_the_cpus_bits_on_any_limits() {
    let dataset = assorted();
    let recipes = [
        each_field(&dataset, 0).batch_size(1),
        each_field(&dataset, 0..5).batch_size(7),
        each_field(&dataset, -6..7).pad(Pad::Edge),
        each_field(&dataset, vec![-3, 0, 1, 8]).pad(Pad::Edge).batch_size(13).episodes(vec![0, 3]),
    ];
    for gpu in [Gpu::new().unwrap(), cramped_gpu()] {
        for recipe in &recipes {
            let loader = Loader::builder(&dataset, recipe).build_on(gpu.clone()).unwrap();
            assert_eq!(batches(&loader), batches(&Loader::new(&dataset, recipe).unwrap()));
        }
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn writes_and_copies_at_any_alignment_change_only_their_bytes() {
    let (gpu, mut noise) = (cramped_gpu(), Noise(2));
    for _ in 0..40 {
        let lengths = [(); 2].map(|()| 1 + noise.below(5000));
        let [from, mut expected] = lengths.map(|len| noise.bytes(len));
        let upload = |bytes: &[u8]| gpu.upload(Tensor::from_slice(&[bytes.len()], bytes).unwrap());
        let (source, mut target) = (upload(&from).unwrap(), upload(&expected).unwrap());

        let (mut ranges, mut end, longest) = (Vec::new(), 0, [3, 40, 3000][noise.below(3)]);
        while end < expected.len() {
            let start = noise.below(from.len());
            let length = noise.below(longest).min(from.len() - start).min(expected.len() - end);
            expected[end..][..length].copy_from_slice(&from[start..][..length]);
            ranges.push(ByteRange {
                source: start as u64,
                target: end as u64,
                length: length as u64,
            });
            end += length + noise.below(2);
        }
        gpu.copy(&source, &mut target, &ranges).unwrap();

        let offset = noise.below(expected.len());
        let length = noise.below(expected.len() - offset + 1);
        let patch = noise.bytes(length);
        expected[offset..][..length].copy_from_slice(&patch);
        gpu.write(&mut target, offset as u64, &patch).unwrap();
        assert_eq!(gpu.download(target).unwrap().bytes(), expected);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn steps_in_a_guest_give_the_cpus_bits_and_only_their_fields_are_read_back() {
    let recipe = chunks().resident(Residency::Float16).batch_size(2000);
    let noisy = recipe.clone().transform(TransformSpec::new("noise"));
    let delta = recipe.transform(TransformSpec::new("delta-actions")).normalize(Mode::Quantile);
    let (gpu, host) = (Gpu::new().unwrap(), Host::new().threads(2));
    let on_gpu = |recipe| Loader::builder(&demo(), recipe).host(&host).build_on(gpu.clone());

    let loader = on_gpu(&noisy).unwrap();
    loader.epoch(0).for_each(|batch| drop(batch.unwrap()));
    assert_eq!(gpu.usage().unwrap().downloaded_bytes, loader.outline().samples * 5 * 4);
    for recipe in [&noisy, &delta] {
        let on_cpu = Loader::new(&demo(), recipe).unwrap();
        assert_eq!(batches(&on_gpu(recipe).unwrap()), batches(&on_cpu));
        assert_eq!(on_gpu(recipe).unwrap().fingerprint(), on_cpu.fingerprint());
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_warm_epoch_uploads_only_plans_and_allocates_and_reads_back_nothing() {
    let (dataset, gpu) = (assorted(), Gpu::new().unwrap());
    let recipe = Recipe::new().window("image", 0..2).batch_size(8);
    let loader = Loader::builder(&dataset, &recipe).build_on(gpu.clone()).unwrap();
    let [warm, later] = [0, 1].map(|epoch| {
        loader.epoch(epoch).for_each(|batch| drop(batch.unwrap()));
        gpu.usage().unwrap()
    });
    assert_eq!((later.allocations, later.downloaded_bytes), (warm.allocations, 0));
    assert_eq!(later.uploaded_bytes - warm.uploaded_bytes, 57 * 12 + loader.batches() * 8);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_buffer_is_not_reused_while_its_tensor_or_a_clone_is_held() {
    let (gpu, recipe) = (Gpu::new().unwrap(), Recipe::new().window("frame", 0).batch_size(1));
    let loader = Loader::builder(&numbered(&[60]), &recipe).build_on(gpu.clone()).unwrap();
    let frame = |index| loader.take(0, &[index]).unwrap().into_tensors().remove(0);
    let (held, cloned, dropped) = (frame(1), frame(2).buffer().clone(), gpu.usage().unwrap());
    for index in 3..60 {
        let tensor = frame(index);
        assert!(tensor.buffer() != held.buffer() && *tensor.buffer() != cloned);
    }
    assert_eq!(gpu.usage().unwrap().allocations, dropped.allocations);
    assert_eq!([read(&gpu, held.buffer()), read(&gpu, &cloned)], [1i64, 2].map(i64::to_le_bytes));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_reused_buffer_shows_nothing_of_its_past_even_in_its_padding() {
    let gpu = Gpu::new().unwrap();
    let dirty = || drop(gpu.upload(Tensor::from_slice(&[8], &[0xffu8; 8]).unwrap()).unwrap());
    let bytes = Tensor::from_slice(&[1, 5], &[1u8; 5]).unwrap();
    let dataset = Dataset::from_tensors([("x", bytes.clone())], None).unwrap();
    let loader = Loader::builder(&dataset, &Recipe::new()).build_on(gpu.clone()).unwrap();
    gpu.free_unused().unwrap();
    dirty();
    let allocations = gpu.usage().unwrap().allocations;
    let check = |tensor: tensormill::GpuTensor, expected: [u8; 8]| {
        gpu.flush().unwrap();
        assert_eq!(read(&gpu, tensor.buffer()), expected);
        drop(tensor);
        dirty();
    };
    check(gpu.zeros(7).unwrap(), [0; 8]);
    check(gpu.upload(bytes).unwrap(), [1, 1, 1, 1, 1, 0, 0, 0]);
    check(loader.take(0, &[0]).unwrap().into_tensors().remove(0), [1, 1, 1, 1, 1, 0, 0, 0]);
    assert_eq!(gpu.usage().unwrap().allocations, allocations);
}

/// Reads a whole buffer as an application would.
fn read(gpu: &Gpu, buffer: &wgpu::Buffer) -> Vec<u8> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let send = move |bytes: Result<wgpu::util::DownloadBuffer, _>| {
        sender.send(bytes.unwrap().to_vec()).unwrap()
    };
    wgpu::util::DownloadBuffer::read_buffer(gpu.device(), gpu.queue(), &buffer.slice(..), send);
    gpu.wait().unwrap();
    receiver.recv().unwrap()
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Observer for Warnings {
    fn warn(&self, message: &str) {
        self.0.lock().unwrap().push(message.into());
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn auto_frees_what_it_took_and_says_once_why_it_fell_back() {
    let dataset = assorted();
    let recipe = Recipe::new().window("bits", 0).window("image", 0..5);
    let budget = |bytes| Gpu::new().unwrap().memory_budget(bytes);
    let small = gpu_with(wgpu::Limits { max_buffer_size: 100_000, ..Default::default() });
    // The fields take 74,728 bytes, and each of two batches of 47 windows 282,612.
    for (gpu, reason) in [
        (
            budget(50_000),
            "field 'image': at least 74.7 kB are needed on the GPU, whose budget is 50.0 kB",
        ),
        (
            budget(500_000),
            "no room for batches: at least 640 kB are needed on the GPU, whose budget is 500 kB",
        ),
        (small, "no room for batches: the GPU's largest buffer has 100 kB, and 281 kB are needed"),
    ] {
        let warnings = Arc::new(Warnings::default());
        let host = Host::new().strict(true).observer(warnings.clone());
        let builder = Loader::builder(&dataset, &recipe).host(&host);
        let Ok(AutoLoader::Cpu(loader)) = builder.clone().build_auto(Ok(gpu.clone())) else {
            panic!("it did not fall back for this reason: {reason}");
        };
        assert_eq!(batches(&loader), batches(&Loader::new(&dataset, &recipe).unwrap()));
        let usage = gpu.usage().unwrap();
        assert!(usage.allocations > 0 && usage.held_bytes == 0, "{usage:?}");

        let error = builder.build_on(gpu).err().unwrap();
        assert!(matches!(&error, Error::Device(cause) if cause.ends_with(reason)), "{error}");
        assert_eq!(*warnings.0.lock().unwrap(), [format!("using the CPU: {error}")]);
    }
    let builder = Loader::builder(&dataset, &recipe);
    assert!(matches!(builder.build_auto(Ok(budget(700_000))), Ok(AutoLoader::Gpu(_))));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn a_lost_device_ends_the_epoch_with_an_error() {
    let (gpu, recipe) = (Gpu::new().unwrap(), chunks().transform(TransformSpec::new("noise")));
    let loader = Loader::builder(&demo(), &recipe).build_on(gpu.clone()).unwrap();
    let mut epoch = loader.epoch(0);
    let action = epoch.next().unwrap().unwrap().into_tensors().remove(0);
    gpu.device().destroy();
    let errors = [
        epoch.last().unwrap().unwrap_err(),
        gpu.download(action).unwrap_err(),
        Loader::builder(&demo(), &recipe).build_on(gpu.clone()).err().unwrap(),
        Gpu::from_wgpu(gpu.device().clone(), gpu.queue().clone()).err().unwrap(),
    ];
    for error in errors {
        let is_lost = matches!(&error, Error::Device(cause) if cause.ends_with("has been lost"));
        assert!(is_lost, "{error}");
    }
}
