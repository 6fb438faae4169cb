//! Steps in a recipe.

use std::collections::BTreeMap;

use tensormill::{DType, Dataset, Host, Loader, Mode, Recipe, Tensor, TransformSpec};

use crate::support::*;

#[test]
fn delta_actions_are_relative_to_the_anchor_and_statistics_come_after() {
    let raw = Loader::new(&demo(), &chunks()).unwrap();
    let (states, mut expected) = (values(&raw, "state"), values(&raw, "action"));
    for (chunk, state) in expected.chunks_mut(32).zip(states.chunks(5)) {
        chunk.iter_mut().step_by(2).for_each(|x| *x = f64::from(*x as f32 - state[0] as f32));
    }
    let recipe = chunks().transform(TransformSpec::new("delta-actions").with("mask", vec![true]));
    assert_eq!(values(&Loader::new(&demo(), &recipe).unwrap(), "action"), expected);

    let normalized = Loader::new(&demo(), &recipe.normalize(Mode::MeanStd)).unwrap();
    let mean = expected.iter().step_by(2).sum::<f64>() / (expected.len() / 2) as f64;
    assert!((normalized.statistics("action").unwrap().mean[0] - mean).abs() < 1e-9);
    assert_eq!(normalized.statistics("state").unwrap().used[0], demo().frames());
}

#[test]
fn delta_actions_find_the_anchor_among_past_and_future_states() {
    let frames = Tensor::from_slice(&[5, 1], &[0f32, 10.0, 30.0, 60.0, 100.0]).unwrap();
    let dataset =
        Dataset::from_tensors([("state", frames.clone()), ("action", frames)], None).unwrap();
    let recipe = Recipe::new()
        .window("action", 1)
        .shuffle(false)
        .transform(TransformSpec::new("delta-actions"));
    let around = Loader::new(&dataset, &recipe.clone().window("state", -1..2)).unwrap();
    assert_eq!(values(&around, "action"), [20.0, 30.0, 40.0]);
    let error = Loader::new(&dataset, &recipe.window("state", 1)).err().unwrap();
    assert!(error.to_string().ends_with("the state's window must include the anchor, at offset 0"));
}

#[test]
fn noise_depends_on_seed_epoch_and_sample_alone() {
    let noisy = chunks().episodes(0..6).transform(TransformSpec::new("noise").with("std", 1.0));
    let by_id = |recipe: Recipe, epoch, world_size| {
        let mut states = BTreeMap::new();
        for rank in 0..world_size {
            for batch in Loader::builder(&demo(), &recipe)
                .rank(rank, world_size)
                .build()
                .unwrap()
                .epoch(epoch)
            {
                let batch = batch.unwrap();
                states.extend(
                    batch.ids().iter().copied().zip(batch["state"].to_f64().into_iter().step_by(5)),
                );
            }
        }
        states
    };
    let first = by_id(noisy.clone(), 0, 1);
    let alike = |other: BTreeMap<u64, f64>| other.iter().filter(|(id, x)| first[id] == **x).count();
    assert_eq!(alike(by_id(noisy.clone().batch_size(7).shuffle(false), 0, 3)), first.len() / 3 * 3);
    assert_eq!([alike(by_id(noisy.clone(), 1, 1)), alike(by_id(noisy.seed(1), 0, 1))], [0, 0]);
}

#[test]
fn a_frame_step_gives_the_same_bits_at_loading_and_per_batch() {
    let recipe = chunks().normalize(Mode::Quantile).pad_after(5);
    // This step changes nothing, but none after it can run at loading.
    let late = recipe.clone().transform(fault("none", 0)).normalize_field("action", Mode::None);
    let early = recipe.normalize_field("action", Mode::None);
    let host = Host::new().plugin(MISBEHAVING.clone());
    assert_eq!(
        digest(&loader(&demo(), &late, &host).unwrap(), 0),
        digest(&loader(&demo(), &early, &host).unwrap(), 0)
    );
}

#[test]
fn the_plugin_written_in_c_clips() {
    let recipe = chunks().normalize(Mode::MeanStd);
    let unclipped = values(&Loader::new(&demo(), &recipe).unwrap(), "action");
    let recipe = recipe
        .transform(TransformSpec::new("normalize"))
        .transform(TransformSpec::new("clip").with("limit", 0.75));
    let clipped =
        values(&loader(&demo(), &recipe, &Host::new().plugin(plugin("clip"))).unwrap(), "action");
    assert_ne!(clipped, unclipped);
    assert_eq!(clipped, Vec::from_iter(unclipped.iter().map(|x| x.clamp(-0.75, 0.75))));
}

#[test]
fn threads_share_one_loader() {
    let loader = Loader::new(&demo(), &chunks().transform(TransformSpec::new("noise"))).unwrap();
    let expected = [0, 1, 2, 3].map(|epoch| digest(&loader, epoch));
    let loader = &loader;
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|epoch| scope.spawn(move || digest(loader, epoch)));
        assert_eq!(threads.map(|thread| thread.join().unwrap()), expected);
    });
}

#[test]
fn default_limits_let_a_batch_of_images_through() {
    let pixels = Vec::from_iter((0..20 * 96 * 96 * 3).map(|at| at as f32));
    let images = Tensor::from_slice(&[20, 96, 96, 3], &pixels).unwrap();
    let dataset = Dataset::from_tensors([("action", images)], None).unwrap();
    let host = Host::new().plugin(MISBEHAVING.clone());
    // The first runs in blocks. The second gets all 453 MB in one call, and reverses them.
    for (step, first_pixel) in [("none", 0.0), ("whole-batch", 16.0 * 96.0 * 96.0 * 3.0 - 1.0)] {
        let recipe = Recipe::new().window("action", 0..16).transform(fault(step, 0));
        let batch = loader(&dataset, &recipe, &host).unwrap().take(0, &[0; 256]).unwrap();
        assert_eq!(
            (batch["action"].dtype(), batch["action"].bytes().len()),
            (DType::Float32, 452_984_832)
        );
        assert_eq!(batch["action"].as_slice::<f32>().unwrap()[0], first_pixel);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, deprecated)]
fn flush_to_zero_on_the_callers_thread_changes_nothing_and_is_kept() {
    use std::arch::x86_64::{_mm_getcsr, _mm_setcsr};
    const FLUSH_AND_TREAT_AS_ZERO: u32 = 0x8040;
    let host = Host::new().threads(1).plugin(MISBEHAVING.clone());
    let (dataset, recipe) = (demo(), chunks().transform(fault("subnormal", 0)));
    let first = || loader(&dataset, &recipe, &host).unwrap().take(0, &[0]).unwrap().into_map();
    let expected = first();
    assert!(expected["action"].as_slice::<f32>().unwrap()[0].is_subnormal());
    // SAFETY: no arithmetic of the test's own runs before the mode is put back.
    let (flushed, mode_after) = unsafe {
        let usual = _mm_getcsr();
        _mm_setcsr(usual | FLUSH_AND_TREAT_AS_ZERO);
        let result = (first(), _mm_getcsr());
        _mm_setcsr(usual);
        result
    };
    assert_eq!(
        (flushed, mode_after & FLUSH_AND_TREAT_AS_ZERO),
        (expected, FLUSH_AND_TREAT_AS_ZERO)
    );
}
