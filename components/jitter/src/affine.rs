//! torchvision's `RandomAffine`, with the nearest pixel and a black border.

use serde::Deserialize;
use tensormill_pictures::Planes;
use tensormill_sdk::Rng;

use crate::choices::{Range, between};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    degrees: Option<Range>,
    /// The furthest move, as shares of the width and of the height.
    #[serde(default)]
    translate: [f64; 2],
    scale: Option<Range>,
}

pub struct Affine {
    degrees: [f64; 2],
    translate: [[f64; 2]; 2],
    scale: [f64; 2],
}

impl Affine {
    pub fn new(
        Written { degrees, translate: [right, down], scale }: Written,
    ) -> Result<Self, String> {
        let or_none = |range: Option<Range>| range.unwrap_or(Range::Reach(0.0));
        let share = |most| Range::Reach(most).bounds(0.0, [-1.0, 1.0]);
        Ok(Self {
            degrees: or_none(degrees).bounds(0.0, [-360.0, 360.0])?,
            translate: [share(right)?, share(down)?],
            scale: or_none(scale).bounds(1.0, [0.001, 1000.0])?,
        })
    }

    pub fn draw(&self, rng: &mut Rng) -> Warp {
        let (sin, cos) = between(self.degrees, rng).to_radians().sin_cos();
        let moved = self.translate.map(|bounds| between(bounds, rng));
        let scale = between(self.scale, rng);
        Warp { sin: (sin / scale) as f32, cos: (cos / scale) as f32, moved }
    }
}

/// A turn and a scaling about the middle, and then a move.
#[derive(Clone, Copy)]
pub struct Warp {
    sin: f32,
    cos: f32,
    /// The move to the right and down, as shares of the width and the height.
    moved: [f64; 2],
}

impl Warp {
    pub fn apply(&self, planes: &mut Planes, warped: &mut Vec<f32>) {
        let (Self { sin, cos, moved }, [height, width]) = (*self, planes.size);
        let [last_x, last_y] = [width, height].map(|side| side as f32 - 1.0);
        let origin_x = last_x / 2.0 + (moved[0] * width as f64).round() as f32;
        let origin_y = last_y / 2.0 + (moved[1] * height as f64).round() as f32;
        let offsets = Vec::from_iter((0..width).map(|x| x as f32 - origin_x));
        // The bits of a whole number below 2^23, once that is added, are the number and a constant.
        let whole = |value: f32| (value + 8_388_608.0).to_bits() & 0x7f_ffff;
        let (mut sources, area) = (vec![0; width], planes.area());
        warped.resize(planes.values.len(), 0.0);
        for row in 0..height {
            let down = row as f32 - origin_y;
            for (source, right) in sources.iter_mut().zip(&offsets) {
                let x = (cos * right + (sin * down + last_x / 2.0)).round_ties_even();
                let y = (-sin * right + (cos * down + last_y / 2.0)).round_ties_even();
                let is_inside = (x >= 0.0) & (x <= last_x) & (y >= 0.0) & (y <= last_y);
                let at = whole(y).wrapping_mul(width as u32).wrapping_add(whole(x));
                *source = if is_inside { at } else { u32::MAX };
            }
            for (from, to) in planes.values.chunks_exact(area).zip(warped.chunks_exact_mut(area)) {
                for (pixel, &source) in to[row * width..].iter_mut().zip(&sources) {
                    *pixel = from.get(source as usize).copied().unwrap_or(0.0);
                }
            }
        }
        std::mem::swap(&mut planes.values, warped);
    }
}
