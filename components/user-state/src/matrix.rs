//! Products of a row-major matrix and a vector.
//!
//! The sandbox checks each load and counts fuel at each turn of a loop, so a turn does a whole tile
//! and keeps its sums in registers.

use wide::f32x4;

/// The vectors of four values in one turn.
const TILE: usize = 8;
const TILE_VALUES: usize = 4 * TILE;

#[inline(always)]
fn load(tile: &[f32; TILE_VALUES]) -> [f32x4; TILE] {
    std::array::from_fn(|at| f32x4::from_array(tile.as_chunks().0[at]))
}

/// Adds to each total the dot product of its row and `vector`.
pub fn add_products(totals: &mut [f32], matrix: &[f32], vector: &[f32]) {
    let (tiles, rest) = vector.as_chunks();
    let rows = || matrix.chunks_exact(vector.len());
    let mut sums = vec![f32x4::ZERO; totals.len()];
    for (at, tile) in tiles.iter().enumerate() {
        let factors = load(tile);
        for (sum, row) in sums.iter_mut().zip(rows()) {
            let cells = load(&row.as_chunks().0[at]);
            let [a, b, c, d, e, f, g, h] = std::array::from_fn(|at| cells[at] * factors[at]);
            *sum += ((a + b) + (c + d)) + ((e + f) + (g + h));
        }
    }
    for ((total, sum), row) in totals.iter_mut().zip(sums).zip(rows()) {
        let [a, b, c, d] = sum.to_array();
        let ends = row[row.len() - rest.len()..].iter().zip(rest);
        *total += ends.fold((a + b) + (c + d), |sum, (x, y)| sum + x * y);
    }
}

/// The sum of the rows, each times its weight.
pub fn weighted_sum(matrix: &[f32], weights: &[f32], width: usize) -> Vec<f32> {
    let rows = || matrix.chunks_exact(width).zip(weights);
    let mut total = Vec::with_capacity(width);
    for at in 0..width / TILE_VALUES {
        let mut sums = [f32x4::ZERO; TILE];
        for (row, &weight) in rows() {
            let (cells, weight) = (load(&row.as_chunks().0[at]), f32x4::splat(weight));
            sums = std::array::from_fn(|at| sums[at] + cells[at] * weight);
        }
        total.extend_from_slice(sums.map(f32x4::to_array).as_flattened());
    }
    let column = |at: usize| rows().map(|(row, weight)| row[at] * weight).sum::<f32>();
    total.extend((total.len()..width).map(column));
    total
}

#[cfg(test)]
mod tests {
    use tensormill_sdk::ndarray::{Array1, Array2};

    use super::*;

    #[test]
    fn products_match_ndarray_at_every_width() {
        // Small whole numbers, so that the order of the sums makes no difference.
        let cell = |at: usize| (at * 7 % 11) as f32 - 5.0;
        for width in 1..=100 {
            let matrix = Array2::from_shape_fn((5, width), |(row, at)| cell(row * 3 + at));
            let (vector, weights) =
                (Array1::from_shape_fn(width, cell), Array1::from_shape_fn(5, cell));
            let (cells, mut totals) = (matrix.as_slice().unwrap(), weights.to_vec());
            add_products(&mut totals, cells, &vector.to_vec());
            assert_eq!(totals, (matrix.dot(&vector) + &weights).to_vec());
            assert_eq!(
                weighted_sum(cells, &weights.to_vec(), width),
                weights.dot(&matrix).to_vec()
            );
        }
    }
}
