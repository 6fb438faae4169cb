//! Going on with an epoch.

use tensormill::{Batches, Loader, Mode, Recipe, Tensors, TransformSpec};

use crate::support::*;

fn all(batches: Batches) -> Vec<Tensors> {
    batches.map(|batch| batch.unwrap().into_map()).collect()
}

#[test]
fn a_resumed_epoch_equals_an_uninterrupted_one_on_every_rank() {
    let recipe = chunks().normalize(Mode::MeanStd).transform(TransformSpec::new("noise")).seed(7);
    for world_size in [1, 2] {
        let loader =
            |rank| Loader::builder(&demo(), &recipe).rank(rank, world_size).build().unwrap();
        let mut interrupted = loader(0).epoch(5);
        interrupted.by_ref().take(11).for_each(drop);
        let saved = serde_json::to_string(&interrupted.checkpoint()).unwrap();
        for rank in 0..world_size {
            let resumed = loader(rank).resume(&serde_json::from_str(&saved).unwrap()).unwrap();
            assert_eq!(all(resumed), all(loader(rank).epoch(5))[11..]);
        }
    }
}

#[test]
fn other_data_or_another_recipe_is_refused() {
    let (dataset, recipe) =
        (numbered(&[10, 20]), Recipe::new().window("frame", 0..2).batch_size(4));
    let checkpoint = Loader::new(&dataset, &recipe).unwrap().epoch(0).checkpoint();
    let mut numbers = Vec::from_iter(0..20i64);
    numbers[13] += 1;
    let tensors = [("frame", tensormill::Tensor::from_slice(&[20], &numbers).unwrap())];
    let edited = tensormill::Dataset::from_tensors(tensors, Some(vec![10, 20])).unwrap();
    for other in [
        Loader::new(&edited, &recipe),
        Loader::new(&numbered(&[11, 20]), &recipe),
        Loader::new(&dataset, &recipe.clone().seed(1)),
        Loader::new(&dataset, &recipe.clone().batch_size(5)),
        Loader::new(&dataset, &recipe.clone().window("frame", 1..3)),
        Loader::new(&dataset, &recipe.clone().normalize(Mode::MinMax)),
        Loader::builder(&dataset, &recipe).rank(0, 2).build(),
    ] {
        let error = other.unwrap().resume(&checkpoint).err().unwrap();
        assert!(error.to_string().starts_with("cannot resume: the data, recipe or world size"));
    }
}
