//! Frozen recipes.

use tensormill::{FrozenRecipe, Host, Loader, Mode, Recipe, Tensor, Tensors, TransformSpec};

use crate::support::*;

fn recipe() -> Recipe {
    let delta = TransformSpec::new("delta-actions");
    chunks().transform(delta).normalize(Mode::MeanStd).normalize_field("action", Mode::Quantile)
}

/// One sample's fields, with no batch axis.
fn sample(loader: &Loader) -> Tensors {
    let unbatched = |(name, tensor): (String, Tensor)| {
        let shape = tensor.shape()[1..].to_vec();
        (name, tensor.reshape(shape).unwrap())
    };
    loader.take(0, &[1234]).unwrap().into_map().into_iter().map(unbatched).collect()
}

fn thawed(recipe: &Recipe) -> FrozenRecipe {
    let bytes = FrozenRecipe::fit(&demo(), recipe, &Host::new()).unwrap().to_bytes().unwrap();
    FrozenRecipe::from_bytes("policy.frozen", &bytes, &Host::new()).unwrap()
}

#[test]
fn it_gives_the_bits_of_training_with_no_dataset() {
    let training = Loader::new(&demo(), &recipe()).unwrap();
    let (raw, fed) = (sample(&Loader::new(&demo(), &chunks()).unwrap()), sample(&training));
    let frozen = thawed(&recipe());
    let observation = Tensors::from([("state".into(), raw["state"].clone())]);
    assert_eq!(
        frozen.normalize(observation).unwrap(),
        [("state".into(), fed["state"].clone())].into()
    );
    assert_eq!(frozen.normalize(raw.clone()).unwrap(), fed);

    let restored = frozen.denormalize(fed.clone()).unwrap();
    assert_eq!(restored, training.freeze().denormalize(fed).unwrap());
    let errors = restored["action"].to_f64().into_iter().zip(raw["action"].to_f64());
    assert!(errors.into_iter().all(|(back, raw)| (back - raw).abs() < 1e-4));
    assert_eq!(frozen.to_bytes().unwrap(), training.freeze().to_bytes().unwrap());
}

#[test]
fn it_carries_its_plugins_and_skips_random_steps() {
    let recipe = chunks()
        .transform(TransformSpec::new("noise"))
        .transform(TransformSpec::new("clip").with("limit", 2));
    let frozen = FrozenRecipe::fit(&demo(), &recipe, &Host::new().plugin(plugin("clip"))).unwrap();
    let frozen = FrozenRecipe::from_bytes("f", &frozen.to_bytes().unwrap(), &Host::new()).unwrap();
    let state = |values: [f32; 5]| {
        Tensors::from([("state".into(), Tensor::from_slice(&[5], &values).unwrap())])
    };
    assert_eq!(
        frozen.normalize(state([1., -3., 0.5, 9., 0.])).unwrap(),
        state([1., -2., 0.5, 2., 0.])
    );
    let error = frozen.denormalize(state([0.0; 5])).unwrap_err();
    assert_eq!(error.to_string(), "step 'clip' writes field 'state', and has no inverse");
}

#[test]
fn wrong_tensors_are_refused_by_name() {
    let frozen = thawed(&recipe());
    let one = |name: &str, shape: &[usize]| {
        let tensor = Tensor::from_slice(shape, &vec![0f32; shape.iter().product()]).unwrap();
        Tensors::from([(name.into(), tensor)])
    };
    for (result, message) in [
        (
            frozen.normalize(one("stat", &[5])),
            "the recipe has no field 'stat'; did you mean 'state'?",
        ),
        (
            frozen.normalize(one("state", &[4])),
            "field 'state' is float32 [4], but step 'normalize' takes float32 [5] for each sample",
        ),
        (
            frozen.denormalize(one("action", &[16, 2])),
            "step 'delta-actions' needs field 'state' too; to denormalize, give the observation as `raw`",
        ),
    ] {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
}

#[test]
fn a_replacement_is_refused_and_not_ignored() {
    let host = Host::new().component("delta-actions", plugin("clip")).unwrap();
    let error =
        FrozenRecipe::from_bytes("f", &thawed(&recipe()).to_bytes().unwrap(), &host).err().unwrap();
    assert_eq!(error.to_string(), "f: its step 'delta-actions' is frozen, and cannot be replaced");
}

#[test]
fn damage_is_an_error_and_never_another_result() {
    let bytes = thawed(&recipe()).to_bytes().unwrap();
    for at in (0..bytes.len()).step_by(bytes.len() / 40).chain((40..1500).step_by(37)) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        if let Ok(frozen) = FrozenRecipe::from_bytes("f", &flipped, &Host::new()) {
            assert!(frozen.to_bytes().unwrap() == bytes, "byte {at} changed the recipe");
        }
        assert!(FrozenRecipe::from_bytes("f", &bytes[..at], &Host::new()).is_err());
    }
}
