//! Boosted trees that ask one question at each depth, so that SIMD walks sixteen of them at once.

use serde::{Deserialize, Serialize};
use wide::bytemuck::cast;
use wide::i8x16;

/// As many features, and as many trees, as a vector has bytes.
pub const LANES: usize = 16;

pub type Features = [f32; LANES];

/// Whether a feature lies in a bin above this one.
#[derive(Clone, Copy)]
pub struct Question {
    pub feature: usize,
    pub bin: u8,
}

pub struct Tree {
    pub questions: Vec<Question>,
    /// By the answers as bits, the first one highest.
    pub leaves: Vec<f32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Forest {
    /// For each feature, the borders between its bins.
    borders: Vec<Vec<f32>>,
    groves: Vec<Grove>,
}

/// Sixteen trees, side by side.
#[derive(Clone, Serialize, Deserialize)]
struct Grove {
    /// For each depth, the questions' features and their bins.
    levels: Vec<[[i8; LANES]; 2]>,
    leaves: Vec<[i16; LANES]>,
    /// What a leaf of 1 stands for. Short leaves keep a forest in the processor's cache.
    unit: f32,
}

impl Forest {
    /// The trees must be equally deep, and fill their groves.
    pub fn new(borders: Vec<Vec<f32>>, trees: &[Tree]) -> Self {
        Self { borders, groves: trees.as_chunks().0.iter().map(Grove::new).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.groves.is_empty()
    }

    pub fn predict(&self, features: &Features) -> f64 {
        let mut bins = [0; LANES];
        for ((place, borders), &value) in bins.iter_mut().zip(&self.borders).zip(features) {
            *place = bin(borders, value);
        }
        self.groves.iter().map(|grove| grove.predict(cast(bins))).sum::<f32>().into()
    }
}

pub fn bin(borders: &[f32], value: f32) -> u8 {
    borders.partition_point(|&border| border < value) as u8
}

impl Grove {
    fn new(trees: &[Tree; LANES]) -> Self {
        let level = |depth: usize| {
            let questions = trees.each_ref().map(|tree| tree.questions[depth]);
            [questions.map(|it| it.feature as i8), questions.map(|it| it.bin as i8)]
        };
        let sizes = trees.iter().flat_map(|tree| &tree.leaves).map(|leaf| leaf.abs());
        let unit = sizes.fold(1e-9, f32::max) / f32::from(i16::MAX);
        let leaf = |at: usize| trees.each_ref().map(|tree| (tree.leaves[at] / unit).round() as i16);
        Self {
            levels: (0..trees[0].questions.len()).map(level).collect(),
            leaves: (0..trees[0].leaves.len()).map(leaf).collect(),
            unit,
        }
    }

    fn predict(&self, bins: i8x16) -> f32 {
        let mut reached = i8x16::ZERO;
        for &[features, limits] in &self.levels {
            // A lane that says yes is -1.
            reached = reached + reached
                - bins.shuffle_zeroing(cast(features)).simd_gt(cast::<_, i8x16>(limits));
        }
        let reached: [u8; LANES] = cast(reached);
        let leaf = |tree: usize| i32::from(self.leaves[usize::from(reached[tree])][tree]);
        (0..LANES).map(leaf).sum::<i32>() as f32 * self.unit
    }
}
