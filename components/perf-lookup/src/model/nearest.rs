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
    found: Nearest,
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
        let found = Nearest { slots: [0; NEIGHBOURS], squares: [f32::INFINITY; NEIGHBOURS] };
        let mut search = Search { target, gaps: [0.0; MOST_AXES], found };
        self.visit(0, self.splits.len(), 0.0, &mut search);
        search.found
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
        if square < search.found.squares[NEIGHBOURS - 1] {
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
        let worst = f32x4::splat(found.squares[NEIGHBOURS - 1]);
        let quarters = squares.iter().rev();
        let mut nearer = quarters.fold(0, |bits, it| bits << 4 | it.simd_lt(worst).to_bitmask());
        let squares: [f32; LEAF] = cast(squares);
        while nearer != 0 {
            let slot = nearer.trailing_zeros() as usize % LEAF;
            found.offer((leaf * LEAF + slot) as u32, squares[slot]);
            nearer &= nearer - 1;
        }
    }
}

impl Nearest {
    fn offer(&mut self, slot: u32, square: f32) {
        let mut at = NEIGHBOURS - 1;
        if square >= self.squares[at] {
            return;
        }
        while at > 0 && square < self.squares[at - 1] {
            (self.slots[at], self.squares[at]) = (self.slots[at - 1], self.squares[at - 1]);
            at -= 1;
        }
        (self.slots[at], self.squares[at]) = (slot, square);
    }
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
