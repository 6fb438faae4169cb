//! Growing a forest, tree by tree, on what the earlier trees have left unexplained.

use super::forest::{BINS, Borders, DEPTH, Features, Forest, LANES, LEAVES, Question, Tree};
use super::rows::scramble;

/// With fewer rows, trees would only learn the noise.
const FEWEST_ROWS: usize = 48;
const MOST_TREES: usize = 640;
const MOST_ROWS_FOR_A_TREE: usize = 8192;
/// How many features, drawn anew each time, compete for a question.
const OFFERED_FEATURES: usize = 4;
const LEARNING_RATE: f32 = 0.15;
/// Each leaf counts this many more rows that pull nowhere.
const SHRINKAGE: f32 = 2.0;

/// One feature's bin in every row.
struct Column {
    feature: usize,
    bins: Vec<u8>,
    bin_count: usize,
}

/// The rows must be in random order, since each tree learns from a run of them.
pub fn grow(features: &[Features], targets: &[f64]) -> Forest {
    let rows = targets.len();
    if rows < FEWEST_ROWS {
        return Forest::default();
    }
    let borders =
        Borders::new(&std::array::from_fn(|at| borders(features.iter().map(|it| it[at]))));
    let columns = columns(features, &borders);
    if columns.is_empty() {
        return Forest::default();
    }
    let depth = (rows.ilog2() as usize - 4).clamp(2, DEPTH);
    let count = (4 * rows.isqrt()).min(MOST_TREES).next_multiple_of(LANES);
    let run = (rows * 2 / 3).min(MOST_ROWS_FOR_A_TREE);

    let mut left = Vec::from_iter(targets.iter().map(|&target| target as f32));
    let trees = Vec::from_iter((0..count as u64).map(|number| {
        // Clipped as in Huber's loss, since it is the absolute error that counts.
        let limit = 1.5 * left.iter().map(|it| it.abs()).sum::<f32>() / rows as f32;
        let pulls = Vec::from_iter(left.iter().map(|error| error.clamp(-limit, limit)));
        let start = (scramble(number) % (rows - run + 1) as u64) as usize;
        let mut reached = vec![0; rows];
        let questions = Vec::from_iter((0..depth).map(|level| {
            let mut offered = Vec::from_iter(&columns);
            offered.sort_by_key(|it| scramble(number << 16 | (level << 8 | it.feature) as u64));
            offered.truncate(OFFERED_FEATURES);
            let (pulls, leaves) = (&pulls[start..][..run], &reached[start..][..run]);
            let mut best = (f32::MIN, offered[0], 0);
            for column in offered {
                let (gain, bin) = best_bin(column, start, pulls, leaves, 1 << level);
                if gain > best.0 {
                    best = (gain, column, bin);
                }
            }
            let (_, column, bin) = best;
            for (leaf, &own) in reached.iter_mut().zip(&column.bins) {
                *leaf = *leaf << 1 | u8::from(own > bin);
            }
            Question { feature: column.feature, bin }
        }));
        let mut totals = [Total::default(); LEAVES];
        reached.iter().zip(&pulls).for_each(|(&leaf, &pull)| totals[usize::from(leaf)].add(pull));
        let leaves = totals.map(|total| LEARNING_RATE * total.pull / (total.rows + SHRINKAGE));
        left.iter_mut().zip(&reached).for_each(|(it, &leaf)| *it -= leaves[usize::from(leaf)]);
        Tree { questions, leaves }
    }));
    Forest::new(borders, &trees)
}

#[derive(Clone, Copy, Default)]
struct Total {
    pull: f32,
    rows: f32,
}

impl Total {
    fn add(&mut self, pull: f32) {
        *self = Self { pull: self.pull + pull, rows: self.rows + 1.0 };
    }
}

/// The bin above which to split all leaves, and what that gains.
fn best_bin(
    column: &Column,
    start: usize,
    pulls: &[f32],
    reached: &[u8],
    leaves: usize,
) -> (f32, u8) {
    let mut totals = vec![Total::default(); column.bin_count * leaves];
    for ((&bin, &leaf), &pull) in column.bins[start..].iter().zip(reached).zip(pulls) {
        totals[usize::from(bin) * leaves + usize::from(leaf)].add(pull);
    }
    for at in leaves..totals.len() {
        let (below, own) = (totals[at - leaves], totals[at]);
        totals[at] = Total { pull: below.pull + own.pull, rows: below.rows + own.rows };
    }
    let (running, whole) = totals.split_at(totals.len() - leaves);
    let worth = |pull: f32, rows: f32| pull * pull / (rows + SHRINKAGE);
    let gains = running.chunks(leaves).map(|below| {
        let halves = below.iter().zip(whole).map(|(below, all)| {
            worth(below.pull, below.rows) + worth(all.pull - below.pull, all.rows - below.rows)
        });
        halves.sum::<f32>()
    });
    gains.zip(0..).fold((f32::MIN, 0), |best, it| if it.0 > best.0 { it } else { best })
}

/// Borders between the distinct values, or between evenly many rows if those are too many.
fn borders(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f32::total_cmp);
    let mut gaps = Vec::from_iter((1..values.len()).filter(|&at| values[at - 1] < values[at]));
    if gaps.len() >= BINS {
        gaps.dedup_by_key(|at| *at * (BINS / 2) / values.len());
    }
    gaps.into_iter().map(|at| values[at - 1].midpoint(values[at])).collect()
}

/// The features that vary, less those that only repeat another.
fn columns(features: &[Features], borders: &Borders) -> Vec<Column> {
    let rows = Vec::from_iter(features.iter().map(|row| borders.bins(row)));
    let mut columns: Vec<Column> = Vec::new();
    for feature in 0..LANES {
        let bins = Vec::from_iter(rows.iter().map(|row| row[feature]));
        let bin_count = bins.iter().max().map_or(0, |&last| usize::from(last) + 1);
        if bin_count > 1 && columns.iter().all(|column| column.bins != bins) {
            columns.push(Column { feature, bins, bin_count });
        }
    }
    columns
}
