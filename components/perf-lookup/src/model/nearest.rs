//! A k-d tree, which finds the rows nearest to a point.

use serde::{Deserialize, Serialize};
use wide::bytemuck::cast;
use wide::f32x4;

use super::rows::MOST_AXES;

/// How many rows an estimate consults.
pub const NEIGHBOURS: usize = 8;
const LEAF: usize = 16;

/// A point, on axes that are scaled so that distance means the same along each.
pub type Position = [f32; MOST_AXES];

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    dimensions: usize,
    /// The row in each slot. Each leaf has `LEAF` slots.
    pub rows: Vec<u32>,
    /// For each leaf and each dimension, its slots' values. Spare slots lie at infinity.
    values: Vec<[f32; LEAF]>,
    /// By the first leaf to the right of each.
    splits: Vec<Split>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Split {
    dimension: u8,
    left_end: f32,
    right_start: f32,
}

/// Slots with their squared distances, the nearest first.
pub struct Nearest {
    pub slots: [u32; NEIGHBOURS],
    pub squares: [f32; NEIGHBOURS],
}

struct Search<'a> {
    target: &'a Position,
    /// How far the target is from the present cell, along each dimension.
    gaps: Position,
    /// The nearest so far, ascending. Each has its square's bits above its slot, and so sorts by it.
    found: [u64; NEIGHBOURS],
}

impl Index {
    pub fn new(positions: &[Position], dimensions: usize) -> Self {
        let mut rows = Vec::from_iter(0..positions.len() as u32);
        let mut splits = vec![Split::default(); rows.len().div_ceil(LEAF)];
        divide(positions, dimensions, &mut rows, &mut splits);
        let values = rows.chunks(LEAF).flat_map(|leaf| {
            (0..dimensions).map(|dimension| {
                let value = |row: &u32| positions[*row as usize][dimension];
                std::array::from_fn(|slot| leaf.get(slot).map_or(f32::INFINITY, value))
            })
        });
        Self { dimensions, values: values.collect(), rows, splits }
    }

    /// Where there are too few rows, the last squares are infinite.
    pub fn nearest(&self, target: &Position) -> Nearest {
        let found = [pack(f32::INFINITY, 0); NEIGHBOURS];
        let mut search = Search { target, gaps: [0.0; MOST_AXES], found };
        self.visit(0, self.splits.len(), 0.0, &mut search);
        Nearest { slots: search.found.map(|it| it as u32), squares: search.found.map(square_of) }
    }

    /// The values of these slots, for each dimension.
    pub fn gather(&self, slots: &[u32; NEIGHBOURS]) -> impl Iterator<Item = [f32; NEIGHBOURS]> {
        (0..self.dimensions).map(move |dimension| {
            slots
                .map(|slot| slot as usize)
                .map(|slot| self.values[slot / LEAF * self.dimensions + dimension][slot % LEAF])
        })
    }

    fn visit(&self, first: usize, end: usize, square: f32, search: &mut Search<'_>) {
        if end - first == 1 {
            return self.scan(first, search);
        }
        let middle = first + (end - first) / 2;
        let Split { dimension, left_end, right_start } = self.splits[middle];
        let dimension = usize::from(dimension) % MOST_AXES;
        let value = search.target[dimension];
        let (near, far, gap) = match value - left_end < right_start - value {
            true => ((first, middle), (middle, end), right_start - value),
            false => ((middle, end), (first, middle), value - left_end),
        };
        self.visit(near.0, near.1, square, search);
        let before = search.gaps[dimension];
        let square = square - before * before + gap * gap;
        if square < square_of(search.found[NEIGHBOURS - 1]) {
            search.gaps[dimension] = gap;
            self.visit(far.0, far.1, square, search);
            search.gaps[dimension] = before;
        }
    }

    fn scan(&self, leaf: usize, Search { target, found, .. }: &mut Search<'_>) {
        let mut squares = [f32x4::ZERO; LEAF / 4];
        let values = &self.values[leaf * self.dimensions..][..self.dimensions];
        for (&values, &own) in values.iter().zip(*target) {
            for (square, values) in squares.iter_mut().zip(cast::<_, [f32x4; LEAF / 4]>(values)) {
                *square += (values - own) * (values - own);
            }
        }
        let worst = f32x4::splat(square_of(found[NEIGHBOURS - 1]));
        let quarters = squares.iter().rev();
        let mut nearer = quarters.fold(0, |bits, it| bits << 4 | it.simd_lt(worst).to_bitmask());
        let squares: [f32; LEAF] = cast(squares);
        let mut best = *found;
        while nearer != 0 {
            let slot = nearer.trailing_zeros() as usize % LEAF;
            // An insertion without branches, which could not be predicted.
            let mut carried = pack(squares[slot], leaf * LEAF + slot);
            for kept in &mut best {
                (*kept, carried) = (carried.min(*kept), carried.max(*kept));
            }
            nearer &= nearer - 1;
        }
        *found = best;
    }
}

fn pack(square: f32, slot: usize) -> u64 {
    u64::from(square.to_bits()) << 32 | slot as u64
}

fn square_of(packed: u64) -> f32 {
    f32::from_bits((packed >> 32) as u32)
}

/// Halves these rows along the dimension in which they spread most, down to single leaves.
fn divide(positions: &[Position], dimensions: usize, rows: &mut [u32], splits: &mut [Split]) {
    if splits.len() == 1 {
        return rows.sort_unstable();
    }
    let value = |row: u32, dimension: usize| positions[row as usize][dimension];
    let range = |rows: &[u32], dimension| {
        let values = rows.iter().map(|&row| value(row, dimension));
        values.fold((f32::MAX, f32::MIN), |(least, most), it| (least.min(it), most.max(it)))
    };
    let spreads = (0..dimensions).map(|at| (range(rows, at), at));
    let widest = spreads.max_by(|(a, _), (b, _)| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
    let (dimension, middle) = (widest.map_or(0, |(_, at)| at), splits.len() / 2);
    rows.select_nth_unstable_by(middle * LEAF, |&a, &b| {
        value(a, dimension).total_cmp(&value(b, dimension)).then(a.cmp(&b))
    });
    let (left, right) = rows.split_at_mut(middle * LEAF);
    let (left_end, right_start) = (range(left, dimension).1, range(right, dimension).0);
    splits[middle] = Split { dimension: dimension as u8, left_end, right_start };
    let (left_splits, right_splits) = splits.split_at_mut(middle);
    divide(positions, dimensions, left, left_splits);
    divide(positions, dimensions, right, right_splits);
}
