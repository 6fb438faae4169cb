//! Boosted trees that ask one question at each depth, so that SIMD walks sixteen of them at once.
//!
//! All sizes are fixed, so that a walk has neither loops nor checks of its indexes.

use serde::{Deserialize, Serialize};
use wide::bytemuck::cast;
use wide::i8x16;

/// As many features, and as many trees, as a vector has bytes.
pub const LANES: usize = 16;
/// Bins are compared as signed bytes.
pub const BINS: usize = 128;
/// A leaf's number is a byte.
pub const DEPTH: usize = 8;
pub const LEAVES: usize = 1 << DEPTH;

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
    pub leaves: [f32; LEAVES],
}

/// For each bin, every feature's upper border. Those of spare bins are infinite.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Borders(Vec<Features>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Forest {
    borders: Borders,
    groves: Vec<Grove>,
}

/// Sixteen trees, side by side.
#[derive(Clone, Serialize, Deserialize)]
struct Grove {
    /// For each depth, the questions' features and their bins.
    levels: [[[i8; LANES]; 2]; DEPTH],
    leaves: Vec<[i16; LANES]>,
    /// What a leaf of 1 stands for. Short leaves keep a forest in the processor's cache.
    unit: f32,
}

impl Borders {
    pub fn new(of_features: &[Vec<f32>; LANES]) -> Self {
        let border = |own: &Vec<f32>, bin: usize| own.get(bin).copied().unwrap_or(f32::INFINITY);
        Self((0..BINS).map(|bin| of_features.each_ref().map(|own| border(own, bin))).collect())
    }

    pub fn bins(&self, features: &Features) -> [u8; LANES] {
        let Some(borders) = self.0.first_chunk::<BINS>() else { return [0; LANES] };
        std::array::from_fn(|at| {
            let halve = |bin: usize, step: usize| {
                bin + step * usize::from(borders[(bin + step - 1) % BINS][at] < features[at])
            };
            (0..BINS.ilog2()).rev().fold(0, |bin, level| halve(bin, 1 << level)) as u8
        })
    }
}

impl Forest {
    /// The trees must fill their groves.
    pub fn new(borders: Borders, trees: &[Tree]) -> Self {
        Self { borders, groves: trees.as_chunks().0.iter().map(Grove::new).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.groves.is_empty()
    }

    /// Each grove takes all points in turn, while its questions and leaves are at hand.
    pub fn predict(&self, points: impl Iterator<Item = Features>) -> Vec<f32> {
        let bins = Vec::from_iter(points.map(|features| cast(self.borders.bins(&features))));
        let mut sums = vec![0.0; bins.len()];
        self.groves.iter().for_each(|grove| grove.add(&bins, &mut sums));
        sums
    }
}

impl Grove {
    fn new(trees: &[Tree; LANES]) -> Self {
        let level = |depth: usize| {
            // A shallow tree starts with questions to which no bin says yes.
            let question = |tree: &Tree| match (depth + tree.questions.len()).checked_sub(DEPTH) {
                Some(own) => tree.questions[own],
                None => Question { feature: 0, bin: BINS as u8 - 1 },
            };
            let questions = trees.each_ref().map(question);
            [questions.map(|it| it.feature as i8), questions.map(|it| it.bin as i8)]
        };
        let sizes = trees.iter().flat_map(|tree| &tree.leaves).map(|leaf| leaf.abs());
        let unit = sizes.fold(1e-9, f32::max) / f32::from(i16::MAX);
        let leaf = |at: usize| trees.each_ref().map(|tree| (tree.leaves[at] / unit).round() as i16);
        Self { levels: std::array::from_fn(level), leaves: (0..LEAVES).map(leaf).collect(), unit }
    }

    fn add(&self, bins: &[i8x16], sums: &mut [f32]) {
        let Some(leaves) = self.leaves.first_chunk::<LEAVES>() else { return };
        let (levels, unit) = (self.levels.map(cast::<_, [i8x16; 2]>), self.unit);
        for (bins, sum) in bins.iter().zip(sums) {
            let mut reached = i8x16::ZERO;
            for [features, limits] in levels {
                // A lane that says yes is -1.
                reached = reached + reached - bins.shuffle_zeroing(cast(features)).simd_gt(limits);
            }
            let reached: [u8; LANES] = cast(reached);
            let leaf = |tree: usize| i32::from(leaves[usize::from(reached[tree])][tree]);
            *sum += (0..LANES).map(leaf).sum::<i32>() as f32 * unit;
        }
    }
}
