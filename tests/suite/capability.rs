//! The `device` capability: what it is for, and each way to misuse it, on both devices.

use tensormill::{
    Cpu, DType, Dataset, Device, Error, Fault, FrozenRecipe, Gpu, Host, Limit, Limits, Loader,
    Mode, Recipe, Result, Tensor, Tensors, TransformSpec,
};

use crate::support::*;

const HEIGHT: usize = 9;
const WIDTH: usize = 7;

fn granting() -> Host {
    limited("device", "100MB")
}

fn pictures() -> Dataset {
    let shape = vec![30, HEIGHT, WIDTH, 3];
    let pixels = Noise(3).bytes(shape.iter().product());
    Dataset::from_tensors([("img", Tensor::from_bytes(DType::UInt8, shape, pixels).unwrap())], None)
        .unwrap()
}

fn shift() -> TransformSpec {
    TransformSpec::new("random-shift").with("pixels", 2).with("record", "shift")
}

fn windows() -> Recipe {
    Recipe::new().window("img", 0..2).batch_size(8)
}

#[test]
fn random_shift_moves_every_pixel_by_what_it_records() {
    let plain = Loader::new(&pictures(), &windows()).unwrap();
    let shifted = loader(&pictures(), &windows().transform(shift()), &granting()).unwrap();
    let (before, shifts) = (values(&plain, "img"), values(&shifted, "shift"));
    let expected = (0..before.len()).map(|at| {
        let (sample, pixel) = (at / (2 * HEIGHT * WIDTH * 3), at / 3);
        let [down, right] = [0, 1].map(|axis| shifts[2 * sample + axis] as isize);
        let row = (pixel / WIDTH % HEIGHT).wrapping_add_signed(-down);
        let column = (pixel % WIDTH).wrapping_add_signed(-right);
        let from = at.wrapping_add_signed(-(down * WIDTH as isize + right) * 3);
        if row < HEIGHT && column < WIDTH { before[from] } else { 0.0 }
    });
    assert_eq!(values(&shifted, "img"), Vec::from_iter(expected));
    assert!(
        (-2..=2).all(|by| shifts.contains(&by.into())) && shifts.iter().all(|by| by.abs() < 3.0)
    );
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn random_shift_gives_the_cpus_bits_on_a_gpu_with_no_read_back() {
    let (dataset, host, gpu) = (pictures(), granting(), cramped_gpu());
    let on_gpu = |recipe| Loader::builder(&dataset, recipe).host(&host).build_on(gpu.clone());
    let alone = windows().transform(shift());
    on_gpu(&alone).unwrap().epoch(0).for_each(|batch| drop(batch.unwrap()));
    assert_eq!(gpu.usage().unwrap().downloaded_bytes, 0);

    let noise = TransformSpec::new("noise").with("fields", vec!["img"]);
    let steps = [TransformSpec::new("normalize"), noise.clone(), shift(), noise];
    let between_guests =
        steps.into_iter().fold(windows().normalize(Mode::MinMax), Recipe::transform);
    for recipe in [&alone, &between_guests] {
        let expected = batches(&loader(&dataset, recipe, &host).unwrap());
        assert_eq!(batches(&on_gpu(recipe).unwrap()), expected);
    }
}

#[test]
fn a_plugin_that_imports_it_runs_only_where_it_is_granted() {
    let recipe = windows().transform(TransformSpec::new("random-shift"));
    let builtin = Loader::new(&pictures(), &recipe).unwrap().freeze().to_bytes().unwrap();
    assert!(FrozenRecipe::from_bytes("policy.frozen", &builtin, &Host::new()).is_ok());

    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../components/built/random-shift.wasm");
    let with_plugin = |host: Host| host.plugin(tensormill::Plugin::from_file(file).unwrap());
    let frozen = FrozenRecipe::fit(&pictures(), &recipe, &with_plugin(granting())).unwrap();
    let frozen = frozen.to_bytes().unwrap();
    assert!(FrozenRecipe::from_bytes("policy.frozen", &frozen, &granting()).is_ok());
    for error in [
        loader(&pictures(), &recipe, &with_plugin(Host::new())).err().unwrap(),
        FrozenRecipe::from_bytes("policy.frozen", &frozen, &Host::new()).err().unwrap(),
    ] {
        assert_eq!(
            error.to_string(),
            "plugin 'random-shift' cannot be loaded: it needs the device capability; grant that \
             with a quota, as in `--limit device=2GB`, or with `device` in the host's limits"
        );
    }
}

/// Makes two batches of 4 samples with a fault in them, and returns the second. In it, `action` has
/// 512 bytes and `state` 80.
fn misuse<D: Device>(device: &D, name: &str, amount: u64, host: Host) -> Result<Tensors> {
    let host = host.threads(1).plugin_as("misbehaving", MISBEHAVING_DEVICE.clone());
    let recipe = chunks().batch_size(4).transform(fault(name, amount));
    let loader = Loader::builder(&demo(), &recipe).host(&host).build_on(device.clone())?;
    loader.take(0, &[0, 1, 2, 3])?;
    Ok(loader.take(0, &[4, 5, 6, 7])?.try_map(|tensor| device.download(tensor))?.into_map())
}

fn is_contained_on<D: Device>(device: D) {
    let run = |name, amount| misuse(&device, name, amount, granting());
    for (name, amount) in
        [("write-at", 509), ("copy-from", 77), ("copy-to", 509), ("overlap", 8), ("bad-bool", 1)]
    {
        run(name, amount).unwrap();
    }
    let read_only = "a field that it neither writes nor drops can only be copied from";
    for (name, amount, cause) in [
        ("write-at", 510, "3 bytes from byte 510 on leave a target of 512"),
        ("write-at", u64::MAX, "3 bytes from byte 18446744073709551615 on leave a target of 512"),
        ("copy-from", 78, "3 bytes from byte 78 on leave a source of 80"),
        ("copy-to", 510, "3 bytes from byte 510 on leave a target of 512"),
        ("overlap", 7, "a range's target starts at byte 7, but the one before ends at 8"),
        ("changes-read-only", 0, read_only),
        ("returns-read-only", 0, &format!("in field 'twin', {read_only}")),
        ("wrong-size", 508, "in field 'action', 508 bytes do not make float32 [4, 16, 2]"),
        ("bad-bool", 2, "in field 'flag', a bool is neither 0 nor 1"),
        ("stale-use", 0, "it used a buffer from an earlier call"),
        ("stale-result", 0, "it used a buffer from an earlier call"),
        ("too-early", 0, "it used the device outside `forward` and `inverse`"),
    ] {
        let Err(Error::Plugin { fault, .. }) = run(name, amount) else { panic!("{name} passed") };
        assert_eq!(fault, Fault::Contract(cause.into()), "{name}");
    }

    let quota = |name, amount| misuse(&device, name, amount, limited("device", "1MB"));
    quota("allocate", 1_000_000).unwrap();
    for (name, amount) in
        [("allocate", 1_000_001), ("allocate", u64::MAX), ("allocate-loop", 0), ("copy-loop", 9999)]
    {
        assert_eq!(limit_of(&quota(name, amount).unwrap_err()), Some(Limit::Device), "{name}");
    }
    assert_eq!(limit_of(&run("hoard", 10_001).unwrap_err()), Some(Limit::Handles));

    // The guest spends almost no fuel on these, and its quota would last for days.
    let mut limits = Limits::default();
    (limits.device, limits.time) = (u64::MAX, std::time::Duration::from_millis(300));
    let endless = misuse(&device, "copy-loop", 1 << 20, Host::new().limits(limits));
    assert_eq!(limit_of(&endless.unwrap_err()), Some(Limit::Time));

    let (plain, snooped) = (run("none", 0).unwrap(), run("snoop", 0).unwrap());
    assert_eq!(
        plain,
        Loader::new(&demo(), &chunks()).unwrap().take(0, &[4, 5, 6, 7]).unwrap().into_map()
    );
    assert_eq!((snooped["action"].bytes(), &snooped["state"]), (&[0; 512][..], &plain["state"]));
}

#[test]
fn misuse_is_contained_on_the_cpu() {
    is_contained_on(Cpu);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn misuse_is_contained_on_a_gpu() {
    is_contained_on(Gpu::new().unwrap());
}
