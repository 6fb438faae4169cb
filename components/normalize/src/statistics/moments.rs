//! Count, mean, deviation and range, in a form that merges.

use serde::{Deserialize, Serialize};
use tensormill_sdk::Element;
use wide::{f32x4, f64x4};

const LANES: usize = 4;
/// The values that a lane reduces together: few enough that a run stays in the first-level cache.
const RUN: usize = 256;
/// The sandbox counts fuel at each turn of a loop, so a turn does this many steps.
const UNROLL: usize = 4;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Moments {
    /// Chan, Golub and LeVeque's pairwise update.
    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let distance = other.mean - self.mean;
            let share = other.count as f64 / (self.count + other.count) as f64;
            self.mean += distance * share;
            self.squares += other.squares + distance * distance * share * self.count as f64;
            self.count += other.count;
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
        }
    }

    /// Rounding never moves the mean out of the range, so a constant column's is that constant.
    pub fn mean(&self) -> f64 {
        if self.mean.is_finite() || self.min == self.max {
            self.mean.max(self.min).min(self.max)
        } else {
            self.mean
        }
    }

    pub fn std(&self) -> f64 {
        if self.min == self.max { 0.0 } else { (self.squares / self.count as f64).sqrt() }
    }
}

/// The moments of each column's finite cells, in rows of `width`.
///
/// Rows are joined into bands that are a whole number of SIMD vectors long, so that each lane of a
/// vector stays in one column from band to band.
pub fn of_columns<T: Float>(cells: &[T], width: usize) -> Vec<Moments> {
    let mut columns = vec![Moments::default(); width];
    let stride = width >> width.trailing_zeros().min(LANES.ilog2());
    let (bands, rest) = cells.split_at(cells.len() - cells.len() % (stride * LANES));
    for vectors in bands.as_chunks().0.chunks(stride * RUN) {
        for place in 0..stride {
            let strip = Strip { vectors, stride, place };
            let mut lanes = strip.moments();
            // Checking the means spares the usual run a check of every value.
            if !lanes.iter().all(|lane| lane.mean.is_finite()) {
                lanes = strip.moments_of_finite();
            }
            for (lane, moments) in lanes.into_iter().enumerate() {
                columns[(place * LANES + lane) % width].merge(moments);
            }
        }
    }
    for (at, value) in rest.iter().map(|cell| cell.to_f64()).enumerate() {
        let count = value.is_finite().into();
        columns[at % width].merge(Moments {
            count,
            mean: value,
            squares: 0.0,
            min: value,
            max: value,
        });
    }
    columns
}

/// The vector at one place in each band of a run.
struct Strip<'a, T> {
    vectors: &'a [[T; LANES]],
    stride: usize,
    place: usize,
}

impl<T: Float> Strip<'_, T> {
    /// Sums are of distances from the lane's first value, so that a large offset cancels exactly.
    #[inline(never)]
    fn moments(&self) -> [Moments; LANES] {
        let first = T::load(self.vectors[self.place]);
        let (origin, zero) = (T::widen(first), f64x4::splat(0.0));
        let (sum, squares, (min, max)) =
            self.fold((zero, zero, (first, first)), |(sum, squares, range), x| {
                let distance = T::widen(x) - origin;
                (sum + distance, squares + distance * distance, T::stretch(range, x))
            });
        let count = f64x4::splat((self.vectors.len() / self.stride) as f64);
        lanes([count, origin, sum, squares, T::widen(min), T::widen(max)])
    }

    /// The same, without the values that are not finite.
    #[inline(never)]
    fn moments_of_finite(&self) -> [Moments; LANES] {
        let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(f64x4::splat);
        let (count, origin) = self.fold((zero, nan), |(count, origin), x| {
            let x = T::widen(x);
            (count + x.is_finite().select(one, zero), origin.is_finite().select(origin, x))
        });
        let (sum, squares, (min, max)) =
            self.fold((zero, zero, (origin, origin)), |(sum, squares, range), x| {
                let x = T::widen(x).is_finite().select(T::widen(x), origin);
                (sum + (x - origin), squares + (x - origin) * (x - origin), f64::stretch(range, x))
            });
        lanes([count, origin, sum, squares, min, max])
    }

    #[inline(always)]
    fn fold<A>(&self, mut total: A, step: impl Fn(A, T::Vector) -> A) -> A {
        let mut groups = self.vectors.chunks_exact(self.stride * UNROLL);
        for group in &mut groups {
            for band in 0..UNROLL {
                total = step(total, T::load(group[band * self.stride + self.place]));
            }
        }
        let bands = groups.remainder().chunks_exact(self.stride);
        bands.fold(total, |total, band| step(total, T::load(band[self.place])))
    }
}

fn lanes([count, origin, sum, squares, min, max]: [f64x4; 6]) -> [Moments; LANES] {
    let shift = sum / count;
    let [count, mean, squares, min, max] =
        [count, origin + shift, squares - sum * shift, min, max].map(f64x4::to_array);
    std::array::from_fn(|at| Moments {
        count: count[at] as u64,
        mean: mean[at],
        // Infinity less infinity is an overflow too.
        squares: if squares[at].is_nan() { f64::INFINITY } else { squares[at].max(0.0) },
        min: min[at],
        max: max[at],
    })
}

/// A type that is read in its own width, which for `f32` halves the loads that must be checked.
pub trait Float: Element {
    type Vector: Copy;

    fn load(cells: [Self; LANES]) -> Self::Vector;
    fn widen(vector: Self::Vector) -> f64x4;
    fn stretch(
        range: (Self::Vector, Self::Vector),
        to: Self::Vector,
    ) -> (Self::Vector, Self::Vector);
}

macro_rules! float {
    ($float:ty, $vector:ty) => {
        impl Float for $float {
            type Vector = $vector;

            #[inline(always)]
            fn load(cells: [Self; LANES]) -> $vector {
                <$vector>::from_array(cells)
            }

            #[inline(always)]
            fn widen(vector: $vector) -> f64x4 {
                f64x4::from_array(vector.to_array().map(f64::from))
            }

            #[inline(always)]
            fn stretch((min, max): ($vector, $vector), to: $vector) -> ($vector, $vector) {
                (min.fast_min(to), max.fast_max(to))
            }
        }
    };
}

float!(f32, f32x4);
float!(f64, f64x4);
