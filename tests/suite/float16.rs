//! Fields that are kept as float16.

use tensormill::{
    Dataset, FrozenRecipe, Gpu, Host, Loader, Mode, Recipe, Residency, Tensor, TransformSpec,
};
use tensormill_testing::python;

use crate::support::*;

fn column(values: &[f32]) -> Dataset {
    let tensor = Tensor::from_slice(&[values.len() / 3, 3], values).unwrap();
    Dataset::from_tensors([("pressure", tensor)], None).unwrap()
}

fn halved() -> Recipe {
    Recipe::new().resident(Residency::Float16).shuffle(false)
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON and a wgpu adapter"]
fn every_float16_and_every_tie_rounds_and_widens_as_in_numpy_on_both_devices() {
    const SOURCE: &str = "
import sys, numpy as np
every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
every = every[~np.isnan(every)]
ordered = np.sort(every[np.isfinite(every)])
ties = (ordered[1:] + ordered[:-1]) / 2
x = np.concatenate([every, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [np.nan, 1e-45]])
x = np.resize(x.astype(np.float32), (len(x) // 3 + 1, 3))
np.savez(sys.argv[1], x=x, rounded=x.astype(np.float16).astype(np.float32))";
    let folder = tempfile::tempdir().unwrap();
    python(SOURCE, [folder.path().join("d.npz")]);
    let dataset = tensormill::open(folder.path().join("d.npz")).unwrap();
    let expected = dataset.field("rounded").unwrap().read_all().unwrap();

    let recipe = halved().window("x", 0).batch_size(1 << 20);
    let builder = Loader::builder(&dataset, &recipe);
    assert_eq!(batches(&builder.clone().build().unwrap())[0]["x"], expected);
    for gpu in [Gpu::new().unwrap(), cramped_gpu()] {
        let loader = builder.clone().build_on(gpu.clone()).unwrap();
        assert_eq!(batches(&loader)[0]["x"], expected);
        gpu.free_unused().unwrap();
        let halves = expected.bytes().len() as u64 / 2;
        assert_eq!(gpu.usage().unwrap().held_bytes, halves.next_multiple_of(4));
    }
}

#[test]
fn a_value_that_would_overflow_is_an_error_unless_it_is_normalized_first() {
    let fits = Loader::new(&column(&[65_519.996, f32::NEG_INFINITY, 0.1]), &halved()).unwrap();
    assert_eq!(values(&fits, "pressure"), [65_504.0, f64::NEG_INFINITY, 0.0999755859375]);
    for value in [-65_520.0, 101_325.0] {
        let dataset = column(&[0.0, 1.0, value, 1.0, 2.0, 3.0]);
        let error = Loader::new(&dataset, &halved()).err().unwrap().to_string();
        assert!(
            error.contains(&format!(
                "field 'pressure': it holds {value}, and float16 ends at 65504"
            )),
            "{error}"
        );
        assert!(Loader::new(&dataset, &halved().normalize(Mode::MeanStd)).is_ok());
        assert!(
            Loader::new(&dataset, &halved().resident_field("pressure", Residency::Exact)).is_ok()
        );
    }
}

#[test]
fn other_types_stay_exact_and_cannot_be_asked_for_by_name() {
    let dataset = numbered(&[3000]);
    assert_eq!(values(&Loader::new(&dataset, &halved()).unwrap(), "frame")[2049], 2049.0);
    let by_name = Recipe::new().resident_field("frame", Residency::Float16);
    let error = FrozenRecipe::fit(&dataset, &by_name, &Host::new()).err().unwrap().to_string();
    assert!(error.starts_with("field 'frame' holds int64, and only float32 can"), "{error}");
}

#[test]
fn a_frozen_recipe_rounds_where_training_did() {
    let first =
        |recipe| Loader::new(&demo(), recipe).unwrap().take(0, &[5, 1234]).unwrap().into_map();
    let (raw, normalized) = (chunks(), chunks().normalize(Mode::MeanStd));
    let delta = normalized.clone().transform(TransformSpec::new("delta-actions"));
    let rounded = [&raw, &normalized, &delta].map(|it| it.clone().resident(Residency::Float16));
    for (exact, rounded) in [&raw, &normalized, &delta].into_iter().zip(&rounded) {
        let bytes = FrozenRecipe::fit(&demo(), rounded, &Host::new()).unwrap().to_bytes().unwrap();
        let frozen = FrozenRecipe::from_bytes("policy.frozen", &bytes, &Host::new()).unwrap();
        assert_eq!(frozen.normalize(first(&raw)).unwrap(), first(rounded));
        assert_ne!(first(exact), first(rounded));
        let [exact, rounded] = [exact, rounded].map(|it| Loader::new(&demo(), it).unwrap());
        assert_ne!(exact.fingerprint(), rounded.fingerprint());
    }
}
