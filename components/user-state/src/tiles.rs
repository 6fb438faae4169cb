//! The same products as in `matrix.rs`, with the same bits, for widths that are multiples of 256.
//!
//! The sandbox checks every access to memory, unless its address is a constant. So four rows at a
//! time are copied to a static tile, at the cost of one check, and unrolled code reads them there.

use std::cell::RefCell;

use wide::f32x4;

/// The columns and rows of a tile.
pub const WIDTH: usize = 256;
const ROWS: usize = 4;

#[repr(C, align(64))]
struct Tile {
    rows: [f32; ROWS * WIDTH],
    /// The vector's part for these columns, or their sums so far.
    vector: [f32; WIDTH],
    /// The sums of each four SIMD products. Unless these are stored as they are made, the compiler
    /// loads the whole tile first, and spills it.
    quarters: [f32; ROWS * WIDTH / 4],
}

thread_local! {
    static TILE: RefCell<Tile> =
        const { RefCell::new(Tile { rows: [0.0; ROWS * WIDTH], vector: [0.0; WIDTH], quarters: [0.0; ROWS * WIDTH / 4] }) };
}

/// An array of an expression's value for each of 0 to 3. A loop's addresses would not be constants.
macro_rules! four {
    (|$at:ident| $value:expr) => {
        four!(|$at| $value; 0 1 2 3)
    };
    (|$at:ident| $value:expr; $($number:literal)*) => {
        [$({ let $at: usize = $number; $value }),*]
    };
}

/// Adds to each total the dot product of its row and `vector`.
pub fn add_products(totals: &mut [f32], matrix: &[f32], vector: &[f32]) {
    for (panel, part) in vector.as_chunks().0.iter().enumerate() {
        TILE.with_borrow_mut(|tile| tile.vector = *part);
        for (totals, rows) in totals.chunks_mut(ROWS).zip(matrix.chunks(ROWS * vector.len())) {
            fill(rows, vector.len(), panel);
            multiply_tile();
            let mut sums = [0.0; ROWS];
            sums.iter_mut().zip(&*totals).for_each(|(sum, total)| *sum = *total);
            totals.iter_mut().zip(add_tile_products(sums)).for_each(|(total, sum)| *total = sum);
        }
    }
}

/// The sum of the rows, each times its weight.
pub fn weighted_sum(matrix: &[f32], weights: &[f32], width: usize) -> Vec<f32> {
    let mut total = Vec::with_capacity(width);
    for panel in 0..width / WIDTH {
        TILE.with_borrow_mut(|tile| tile.vector = [0.0; WIDTH]);
        for (weights, rows) in weights.chunks(ROWS).zip(matrix.chunks(ROWS * width)) {
            fill(rows, width, panel);
            add_tile_rows(four!(|row| weights.get(row).copied().unwrap_or(0.0)));
        }
        TILE.with_borrow(|tile| total.extend_from_slice(&tile.vector));
    }
    total
}

/// Copies one panel of columns of up to four rows. Zeros stand for the other rows.
fn fill(rows: &[f32], width: usize, panel: usize) {
    TILE.with_borrow_mut(|tile| {
        if width == WIDTH {
            tile.rows[..rows.len()].copy_from_slice(rows);
        } else {
            for (target, row) in tile.rows.chunks_mut(WIDTH).zip(rows.chunks(width)) {
                target.copy_from_slice(&row[panel * WIDTH..][..WIDTH]);
            }
        }
        if rows.len() < ROWS * width {
            tile.rows[rows.len() / width * WIDTH..].fill(0.0);
        }
    });
}

#[inline(always)]
fn load(values: &[f32], at: usize) -> f32x4 {
    f32x4::from_array(values.as_chunks().0[at])
}

#[inline(never)]
fn multiply_tile() {
    #[inline(always)]
    fn multiply(tile: &mut Tile, row: usize, quarter: usize) {
        let [a, b, c, d] = four!(|at| {
            load(&tile.rows, row * WIDTH / 4 + 4 * quarter + at)
                * load(&tile.vector, 4 * quarter + at)
        });
        tile.quarters.as_chunks_mut().0[16 * row + quarter] = ((a + b) + (c + d)).to_array();
    }
    TILE.with_borrow_mut(
        #[inline(always)]
        |tile| {
            four!(|strip| four!(|quarter| four!(|row| multiply(tile, row, 4 * strip + quarter))));
        },
    );
}

#[inline(never)]
fn add_tile_products(mut totals: [f32; ROWS]) -> [f32; ROWS] {
    #[inline(always)]
    fn strip_product(tile: &Tile, row: usize, strip: usize) -> f32 {
        let [a, b, c, d] = four!(|quarter| load(&tile.quarters, 16 * row + 4 * strip + quarter));
        let [a, b, c, d] = ((a + b) + (c + d)).to_array();
        (a + b) + (c + d)
    }
    TILE.with_borrow(
        #[inline(always)]
        |tile| four!(|row| four!(|strip| totals[row] += strip_product(tile, row, strip))),
    );
    totals
}

#[inline(never)]
fn add_tile_rows(weights: [f32; ROWS]) {
    #[inline(always)]
    fn add_column(tile: &mut Tile, weights: &[f32x4; ROWS], at: usize) {
        let [a, b, c, d] = four!(|row| load(&tile.rows, row * WIDTH / 4 + at) * weights[row]);
        let sum = load(&tile.vector, at) + a + b + c + d;
        tile.vector.as_chunks_mut().0[at] = sum.to_array();
    }
    let weights = weights.map(f32x4::splat);
    TILE.with_borrow_mut(
        #[inline(always)]
        |tile| {
            four!(|strip| four!(|quarter| four!(|at| {
                add_column(tile, &weights, 16 * strip + 4 * quarter + at)
            })));
        },
    );
}

#[cfg(test)]
mod tests {
    use crate::matrix;

    #[test]
    fn tiles_give_the_bits_of_strips() {
        let values = |len: usize| Vec::from_iter((0..len).map(|at| (at as f32 * 0.73).sin()));
        for (rows, width) in (0..10).flat_map(|rows| [(rows, 256), (rows, 768)]) {
            let (cells, vector, weights) = (values(rows * width), values(width), values(rows));
            let (mut tiled, mut plain) = (weights.clone(), weights.clone());
            super::add_products(&mut tiled, &cells, &vector);
            matrix::add_products(&mut plain, &cells, &vector);
            assert_eq!(tiled, plain);
            let plain = matrix::weighted_sum(&cells, &weights, width);
            assert_eq!(super::weighted_sum(&cells, &weights, width), plain);
        }
    }
}
