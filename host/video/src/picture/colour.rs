//! From a picture's planes to RGB, in integers.
//!
//! Models are trained on what FFmpeg gives, and FFmpeg has three ways, which differ by several
//! levels. Each picture takes the way that it would take there.

use super::{Format, IDENTITY, Planes, fast};

/// A matrix for full-range output, in 65,536ths.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub black: i32,
    pub luma: i32,
    pub red_by_v: i32,
    pub blue_by_u: i32,
    pub green_by_u: i32,
    pub green_by_v: i32,
}

/// YCgCo and the matrices of HDR are no such matrix.
pub fn is_known(matrix: u8) -> bool {
    matrix <= 10 && matrix != 8
}

impl Matrix {
    fn of(format: Format) -> Self {
        let limited = match format.matrix {
            1 => [117_489, 138_438, 13_975, 34_925],
            4 => [104_448, 132_798, 24_759, 53_109],
            7 => [117_579, 136_230, 16_907, 35_559],
            9 | 10 => [110_013, 140_363, 12_277, 42_626],
            // BT.601, which is also taken where a stream names none.
            _ => [104_597, 132_201, 25_675, 53_279],
        };
        let (black, luma, [red_by_v, blue_by_u, by_u, by_v]) = match format.is_full_range {
            true => (0, 1 << 16, limited.map(|it| it * 224 / 255)),
            false => (16, (1 << 16) * 255 / 219, limited),
        };
        Self { black, luma, red_by_v, blue_by_u, green_by_u: -by_u, green_by_v: -by_v }
    }

    /// Rounds once, at the end. Samples come in 128ths of a level.
    fn exact(&self, [y, u, v]: [i32; 3]) -> [i32; 3] {
        let y = i64::from(y - (self.black << 7)) * i64::from(self.luma) + (1 << 22);
        let by = |sample: i32, factor: i32| i64::from(sample - (128 << 7)) * i64::from(factor);
        let green = by(u, self.green_by_u) + by(v, self.green_by_v);
        [by(v, self.red_by_v), green, by(u, self.blue_by_u)].map(|it| ((y + it) >> 23) as i32)
    }

    /// Rounds samples to levels, and colour's part to whole steps of luma, as a table would.
    fn stepped(&self) -> impl Fn([i32; 3]) -> [i32; 3] {
        let Self { black, luma, .. } = *self;
        let in_steps =
            |factor: i32| ((i64::from(factor) * 65_536 + 32_768) / i64::from(luma)) as i32;
        let [red, blue, green_by_u, green_by_v] =
            [self.red_by_v, self.blue_by_u, self.green_by_u, self.green_by_v].map(in_steps);
        let origin = if black == 0 { 384 } else { 326 } * luma - ((384 + black) << 16) + 32_768;
        move |samples| {
            let [y, u, v] = samples.map(|sample| (sample + 64) >> 7);
            let steps =
                |sample: i32, factor: i32| ((sample.min(255) * factor) >> 16) - (factor >> 9);
            [steps(v, red), steps(u, green_by_u) + steps(v, green_by_v), steps(u, blue)]
                .map(|steps| ((y + steps) * luma + origin) >> 16)
        }
    }
}

/// Fills `out` with three planes if `is_planar`, and otherwise with pixels of three bytes.
pub fn draw(planes: &Planes<'_>, is_planar: bool, out: &mut [u8]) {
    let Planes { height, width, format, .. } = *planes;
    let matrix = Matrix::of(format);
    let level = |sample: i32| (sample + 64) >> 7;
    match format.halves {
        None => by_pixel(planes, is_planar, out, false, |[y, ..]| [level(y); 3]),
        Some([false, false]) if format.matrix == IDENTITY => {
            by_pixel(planes, is_planar, out, false, |[g, b, r]| [r, g, b].map(level))
        }
        Some([true, _]) if format.bits == 8 && height % 2 == 0 => {
            fast::draw(planes, matrix, is_planar, out)
        }
        Some([true, _]) if width % 2 == 0 => {
            by_pixel(planes, is_planar, out, true, matrix.stepped())
        }
        Some(_) => by_pixel(planes, is_planar, out, false, |samples| matrix.exact(samples)),
    }
}

/// The two of `from` samples that lie around one of `to`, and the second's share in 4,096ths.
fn neighbours(at: usize, from: usize, to: usize, is_cosited: bool) -> (usize, usize, i32) {
    let (step, shift) = (((from << 16) + to / 2) / to, usize::from(is_cosited) << 15);
    let place = ((2 * at + 1) * step + shift).saturating_sub(1 << 16).min((from - 1) << 17);
    (place >> 17, ((place >> 17) + 1).min(from - 1), (((place & 0x1_ffff) + 15) >> 5) as i32)
}

fn mix(first: i32, second: i32, share: i32) -> i32 {
    (first * (4096 - share) + second * share) >> 12
}

/// Colour is interpolated for each pixel, or with `shares_colour` for each two in a row.
fn by_pixel(
    planes: &Planes<'_>,
    is_planar: bool,
    out: &mut [u8],
    shares_colour: bool,
    convert: impl Fn([i32; 3]) -> [i32; 3],
) {
    let Planes { height, width, format, .. } = *planes;
    let (colour_rows, colour_bytes) = planes.sizes()[1];
    let colour_width = colour_bytes >> u8::from(format.bits > 8);
    let halves = format.halves.unwrap_or_default();
    let [is_left, is_top] = [0, 1].map(|axis| halves[axis] && format.is_cosited[axis]);
    let columns = Vec::from_iter((0..width).map(|column| match colour_width {
        0 => (0, 0, 0),
        _ if shares_colour => neighbours(column / 2, colour_width, colour_width, is_left),
        _ => neighbours(column, colour_width, width, is_left),
    }));
    let read = |plane: usize, row: usize, samples: &mut Vec<i32>| {
        let bytes = planes.row(plane, row);
        samples.clear();
        if format.bits == 8 {
            return samples.extend(bytes.iter().map(|&it| i32::from(it) << 7));
        }
        let words = bytes.as_chunks().0.iter().map(|&it| i32::from(u16::from_le_bytes(it)));
        samples.extend(words.map(|word| ((word << 15) >> format.bits).min(0x7fff)));
    };
    let (mut luma, mut below, mut colours) = (Vec::new(), Vec::new(), [vec![0], vec![0]]);
    let [pixel_step, channel_step] = if is_planar { [1, height * width] } else { [3, 1] };
    for row in 0..height {
        read(0, row, &mut luma);
        for (plane, samples) in (1..).zip(&mut colours).filter(|_| colour_rows > 0) {
            let (first, second, share) = neighbours(row, colour_rows, height, is_top);
            read(plane, first, samples);
            read(plane, second, &mut below);
            samples.iter_mut().zip(&below).for_each(|(it, &below)| *it = mix(*it, below, share));
        }
        for (column, (&y, &(first, second, share))) in luma.iter().zip(&columns).enumerate() {
            let [u, v] = [0, 1].map(|at| mix(colours[at][first], colours[at][second], share));
            let pixel = (row * width + column) * pixel_step;
            for (channel, value) in convert([y, u, v]).into_iter().enumerate() {
                out[pixel + channel * channel_step] = value.clamp(0, 255) as u8;
            }
        }
    }
}
