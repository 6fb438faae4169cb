//! Statistics through the sandbox.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tensormill::{
    DType, Dataset, Field, FrameReader, Host, Loader, Mode, Part, Recipe, Result,
    StatisticsOptions, Summary, Tensor,
};

use crate::support::*;

fn column<T: tensormill::Element>(values: &[T], ends: Option<Vec<u64>>) -> Dataset {
    Dataset::from_tensors([("x", Tensor::from_slice(&[values.len()], values).unwrap())], ends)
        .unwrap()
}

fn summary(dataset: &Dataset, options: StatisticsOptions) -> Summary {
    Host::new().statistics(dataset, "x", &options.quantiles([0.01, 0.99])).unwrap()
}

#[test]
fn known_answers_hold_in_the_built_component() {
    let std = |dataset| summary(&dataset, StatisticsOptions::new()).std[0];
    assert!((std(column(&[10000f32, 10001.0, 10002.0], None)) - 0.8165).abs() < 1e-4);
    assert_eq!(std(column(&[0u8, 255], None)), 127.5);
    assert_eq!(std(column(&[101_325.1f32; 10_000], None)), 0.0);
    for mode in [Mode::MeanStd, Mode::MinMax, Mode::Quantile] {
        let loader = Loader::new(&column(&[0.1f32; 1000], None), &Recipe::new().normalize(mode));
        assert_eq!(values(&loader.unwrap(), "x"), [0.0; 1000]);
    }
}

#[test]
fn a_quantile_is_the_datasets_and_not_an_average_of_episodes() {
    let dataset = column(&[[10f32; 900].as_slice(), &[50.0; 100]].concat(), Some(vec![900, 1000]));
    assert_eq!(summary(&dataset, StatisticsOptions::new()).quantiles[1].values, [50.0]);
    assert_eq!(
        summary(&dataset, StatisticsOptions::new().episodes(0..1)).quantiles[1].values,
        [10.0]
    );
}

struct Chunked(Tensor, u64);

impl FrameReader for Chunked {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        self.0.read(frames, out)
    }

    fn chunk_frames(&self) -> u64 {
        self.1
    }
}

#[test]
fn the_bits_depend_on_neither_chunks_nor_threads() {
    const FRAMES: u64 = 300_007;
    let cells = Vec::from_iter((0..FRAMES * 3).map(|at| (at as f64).sin() * 1e3 + at as f64));
    let tensor = Tensor::from_slice(&[FRAMES as usize, 3], &cells).unwrap();
    let options = StatisticsOptions::new().quantiles([0.01, 0.5]).episodes(vec![0, 2, 3]);
    let summaries =
        [(1, 1), (161, 1), (161, 4), (100_003, 2), (FRAMES, 3)].map(|(chunk, threads)| {
            let field = Field::new(
                "",
                "x",
                DType::Float64,
                &[FRAMES, 3],
                Arc::new(Chunked(tensor.clone(), chunk)),
            );
            let ends = Some(vec![1000, 1500, 170_000, FRAMES]);
            let dataset = Dataset::new("", BTreeMap::from([("x".into(), field)]), ends).unwrap();
            Host::new().threads(threads).statistics(&dataset, "x", &options).unwrap()
        });
    assert_eq!(summaries[0].used, [FRAMES - 500; 3]);
    assert!(summaries.iter().all(|summary| *summary == summaries[0]));
}

#[test]
fn held_out_episodes_do_not_leak_into_statistics() {
    let dataset = numbered(&[10, 20, 30, 40]);
    let recipe = Recipe::new().validation(0.25);
    let train = values(&Loader::new(&dataset, &recipe).unwrap(), "frame");
    let recipe = recipe.normalize(Mode::MeanStd);
    let held_out = Loader::builder(&dataset, &recipe).part(Part::Validation).build().unwrap();
    assert_eq!(held_out.statistics("frame").unwrap().used, [30]);
    assert!(
        (held_out.statistics("frame").unwrap().mean[0] - train.iter().sum::<f64>() / 30.0).abs()
            < 1e-12
    );

    let recipe =
        Recipe::new().normalize(Mode::MinMax).fit_episodes(0..1).episodes(1..2).shuffle(false);
    assert_eq!(values(&Loader::new(&dataset, &recipe).unwrap(), "frame")[8], 3.0);
}

#[test]
fn a_mask_leaves_cells_out_and_is_not_normalized_itself() {
    let x = Tensor::from_slice(&[3, 2], &[1f32, 10.0, 3.0, 30.0, -999.0, -999.0]).unwrap();
    let valid = Tensor::from_slice(&[3, 1], &[1u8, 1, 0]).unwrap();
    let dataset = Dataset::from_tensors([("x", x), ("valid", valid)], None).unwrap();
    let recipe =
        Recipe::new().window("valid", 0).mask("x", "valid").normalize(Mode::MeanStd).shuffle(false);
    let loader = Loader::new(&dataset, &recipe).unwrap();
    assert_eq!(values(&loader, "x")[..4], [-1.0, -1.0, 1.0, 1.0]);
    assert_eq!(values(&loader, "valid"), [1.0, 1.0, 0.0]);
}
