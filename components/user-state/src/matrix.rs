//! Products of a row-major matrix and a vector.
//!
//! The sandbox checks every access to memory but none to a local, and counts fuel at each turn of a
//! loop. So a strip of the vector stays in locals, and each turn takes that strip of one row.

use std::array::from_fn;

use wide::f32x4;

/// The SIMD vectors in a strip.
const VECTORS: usize = 16;
const STRIP: usize = 4 * VECTORS;

/// Adds to each total the dot product of its row and `vector`.
pub fn add_products(totals: &mut [f32], matrix: &[f32], vector: &[f32]) {
    let ((strips, rest), width) = (vector.as_chunks(), vector.len());
    for (at, strip) in strips.iter().enumerate() {
        add_strip_products(totals, matrix.get(at * STRIP..).unwrap_or_default(), width, strip);
    }
    if !rest.is_empty() {
        for (total, row) in totals.iter_mut().zip(matrix.chunks_exact(width)) {
            *total += row[width - rest.len()..].iter().zip(rest).map(|(x, y)| x * y).sum::<f32>();
        }
    }
}

/// The sum of the rows, each times its weight.
pub fn weighted_sum(matrix: &[f32], weights: &[f32], width: usize) -> Vec<f32> {
    let mut total = vec![0.0; width];
    let (strips, rest) = total.as_chunks_mut();
    for (at, strip) in strips.iter_mut().enumerate() {
        sum_strips(strip, matrix.get(at * STRIP..).unwrap_or_default(), width, weights);
    }
    if !rest.is_empty() {
        for (row, weight) in matrix.chunks_exact(width).zip(weights) {
            let ends = &row[width - rest.len()..];
            rest.iter_mut().zip(ends).for_each(|(sum, x)| *sum += x * weight);
        }
    }
    total
}

#[inline(always)]
fn load(strip: &[f32; STRIP], at: usize) -> f32x4 {
    f32x4::from_array(strip.as_chunks().0[at])
}

#[inline(never)]
fn add_strip_products(totals: &mut [f32], matrix: &[f32], width: usize, strip: &[f32; STRIP]) {
    let factors: [f32x4; VECTORS] = from_fn(|at| load(strip, at));
    for (total, row) in totals.iter_mut().zip(matrix.array_windows().step_by(width)) {
        let product = |at: usize| load(row, at) * factors[at];
        let four =
            |at: usize| (product(at) + product(at + 1)) + (product(at + 2) + product(at + 3));
        let [a, b, c, d] = ((four(0) + four(4)) + (four(8) + four(12))).to_array();
        *total += (a + b) + (c + d);
    }
}

#[inline(never)]
fn sum_strips(total: &mut [f32; STRIP], matrix: &[f32], width: usize, weights: &[f32]) {
    let mut sums = [f32x4::ZERO; VECTORS];
    for (&weight, row) in weights.iter().zip(matrix.array_windows().step_by(width)) {
        sums = from_fn(|at| sums[at] + load(row, at) * f32x4::splat(weight));
    }
    total.copy_from_slice(sums.map(f32x4::to_array).as_flattened());
}

#[cfg(test)]
mod tests {
    use tensormill_sdk::ndarray::{Array1, Array2};

    use super::*;

    #[test]
    fn products_match_ndarray_at_every_width() {
        // Small whole numbers, so that the order of the sums makes no difference.
        let cell = |at: usize| (at * 7 % 11) as f32 - 5.0;
        for width in 1..=200 {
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
