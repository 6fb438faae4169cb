//! The usual picture, of 8 bits with colour at half the width, in lanes of 16 bits.

use super::Planes;
use super::colour::Matrix;

/// Every instruction set computes the same integers.
pub fn draw(planes: &Planes<'_>, matrix: Matrix, is_planar: bool, out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(planes: &Planes<'_>, matrix: Matrix, is_planar: bool, out: &mut [u8]) {
            draw_rows(planes, matrix, is_planar, out)
        }
        // SAFETY: the processor has AVX2.
        #[allow(unsafe_code)]
        return unsafe { with_avx2(planes, matrix, is_planar, out) };
    }
    draw_rows(planes, matrix, is_planar, out)
}

#[inline(always)]
fn draw_rows(planes: &Planes<'_>, matrix: Matrix, is_planar: bool, out: &mut [u8]) {
    let Planes { height, width, format, .. } = *planes;
    let shift = u8::from(format.halves == Some([true, true]));
    let samples =
        |row: usize| [0, 1, 2].map(|it| planes.row(it, if it == 0 { row } else { row >> shift }));
    if is_planar {
        let (red, rest) = out.split_at_mut(height * width);
        let (green, blue) = rest.split_at_mut(height * width);
        let rows = red.chunks_mut(width).zip(green.chunks_mut(width)).zip(blue.chunks_mut(width));
        for (row, ((red, green), blue)) in rows.enumerate() {
            draw_row(samples(row), matrix, red, green, blue);
        }
        return;
    }
    let [mut red, mut green, mut blue] = [(); 3].map(|()| vec![0; width]);
    for (row, out) in out.chunks_mut(width * 3).enumerate() {
        draw_row(samples(row), matrix, &mut red, &mut green, &mut blue);
        let channels = red.iter().zip(&green).zip(&blue);
        for (pixel, ((&red, &green), &blue)) in out.as_chunks_mut().0.iter_mut().zip(channels) {
            *pixel = [red, green, blue];
        }
    }
}

/// The two pixels that share a colour are the halves of one lane, so nothing is shuffled.
#[inline(always)]
fn draw_row(
    [y, u, v]: [&[u8]; 3],
    matrix: Matrix,
    red: &mut [u8],
    green: &mut [u8],
    blue: &mut [u8],
) {
    let Matrix { black, luma, red_by_v, blue_by_u, green_by_u, green_by_v } = matrix;
    let [luma, red_by_v, blue_by_u, green_by_u, green_by_v] =
        [luma, red_by_v, blue_by_u, green_by_u, green_by_v].map(|it| ((it + 4) >> 3) as i16);
    let by = |sample: i16, factor: i16| ((i32::from(sample << 3) * i32::from(factor)) >> 16) as i16;
    let convert = |pair: [u8; 2], u: u8, v: u8| {
        let (pair, u, v) = (u16::from_le_bytes(pair), i16::from(u) - 128, i16::from(v) - 128);
        let left = by(((pair & 0xff) as i16).wrapping_sub(black as i16), luma);
        let right = by(((pair >> 8) as i16).wrapping_sub(black as i16), luma);
        let both = |colour: i16| {
            let byte = |luma: i16| luma.wrapping_add(colour).clamp(0, 255) as u16;
            (byte(left) | byte(right) << 8).to_le_bytes()
        };
        let green = by(u, green_by_u).wrapping_add(by(v, green_by_v));
        (both(by(v, red_by_v)), both(green), both(by(u, blue_by_u)))
    };
    let (pairs, odd) = y.as_chunks();
    let outs =
        (red.as_chunks_mut().0.iter_mut().zip(green.as_chunks_mut().0)).zip(blue.as_chunks_mut().0);
    for (((red, green), blue), ((&pair, &u), &v)) in outs.zip(pairs.iter().zip(u).zip(v)) {
        (*red, *green, *blue) = convert(pair, u, v);
    }
    if let [last] = *odd {
        let at = y.len() - 1;
        ([red[at], _], [green[at], _], [blue[at], _]) = convert([last, 0], u[at / 2], v[at / 2]);
    }
}
