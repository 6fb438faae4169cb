//! torchvision's adjustments, each by an amount, on values from 0 to `white`.
//!
//! The loops have no branches, so that they vectorize.

use tensormill_pictures::Planes;

/// Unlike `f32::min`, this is one instruction in WebAssembly.
fn least(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}

fn most(a: f32, b: f32) -> f32 {
    if a < b { b } else { a }
}

/// Moves a value away from `base` by a factor.
fn blend(value: f32, base: f32, factor: f32, white: f32) -> f32 {
    least(most(value * factor + base * (1.0 - factor), 0.0), white)
}

fn grey([red, green, blue]: [f32; 3]) -> f32 {
    red * 0.2989 + green * 0.587 + blue * 0.114
}

/// A picture of one channel stays as it is.
fn map_colours(planes: &mut Planes, map: impl Fn([f32; 3]) -> [f32; 3]) {
    let area = planes.area();
    let (red, rest) = planes.values.split_at_mut(area);
    let (green, blue) = rest.split_at_mut(rest.len() / 2);
    for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
        [*red, *green, *blue] = map([*red, *green, *blue]);
    }
}

pub fn brightness(planes: &mut Planes, factor: f32, white: f32) {
    planes.values.iter_mut().for_each(|value| *value = blend(*value, 0.0, factor, white));
}

pub fn contrast(planes: &mut Planes, factor: f32, white: f32) {
    let means = Vec::from_iter(planes.values.chunks(planes.area()).map(mean));
    let base = means.first_chunk().map_or(means[0], |&colour| grey(colour));
    planes.values.iter_mut().for_each(|value| *value = blend(*value, base, factor, white));
}

fn mean(values: &[f32]) -> f32 {
    let (mut sums, (blocks, rest)) = ([0.0f32; 256], values.as_chunks::<256>());
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, value)| *sum += value);
    }
    (sums.iter().chain(rest).map(|&it| f64::from(it)).sum::<f64>() / values.len() as f64) as f32
}

pub fn saturation(planes: &mut Planes, factor: f32, white: f32) {
    map_colours(planes, |colour @ [red, green, blue]| {
        let adjusted = |value| blend(value, grey(colour), factor, white);
        [adjusted(red), adjusted(green), adjusted(blue)]
    });
}

/// Turns each colour around the hue circle. Hues are in sixths of a turn.
pub fn hue(planes: &mut Planes, turns: f32, _: f32) {
    map_colours(planes, |[red, green, blue]| {
        let value = most(most(red, green), blue);
        let chroma = value - least(least(red, green), blue);
        let unless_red =
            if value == green { blue - red + 2.0 * chroma } else { red - green + 4.0 * chroma };
        let hue = if value == red { green - blue } else { unless_red } / most(chroma, 1e-12);
        let channel = |offset: f32| {
            let place = hue + (turns * 6.0 + offset);
            let place = place - 6.0 * (place * (1.0 / 6.0)).floor();
            value - chroma * most(least(least(place, 4.0 - place), 1.0), 0.0)
        };
        [channel(5.0), channel(3.0), channel(1.0)]
    });
}

/// Moves each inner pixel away from a blur, in which it weighs 5 and each neighbour 1.
pub fn sharpness(planes: &mut Planes, factor: f32, white: f32) {
    let (area, width) = (planes.area(), planes.size[1]);
    if planes.size.iter().any(|&side| side <= 2) {
        return;
    }
    let (mut above, mut columns) = (vec![0.0; width], vec![0.0; width]);
    for plane in planes.values.chunks_exact_mut(area) {
        above.copy_from_slice(&plane[..width]);
        for start in (width..area - width).step_by(width) {
            let (row, below) = plane[start..].split_at_mut(width);
            for (((sum, above), &own), below) in
                columns.iter_mut().zip(&mut above).zip(&*row).zip(&*below)
            {
                (*sum, *above) = (*above + own + below, own);
            }
            let around = columns.iter().zip(&columns[1..]).zip(&columns[2..]);
            for (own, ((left, middle), right)) in row[1..].iter_mut().zip(around) {
                let blurred = (left + middle + right + 4.0 * *own) * (1.0 / 13.0);
                *own = blend(*own, blurred, factor, white);
            }
        }
    }
}
