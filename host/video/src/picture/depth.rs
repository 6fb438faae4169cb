//! Depth, from the codes of a video's first plane.

use std::sync::Arc;

use tensormill_formats::{Depth, Quantizer};

use super::Planes;

const LARGEST_CODE: u16 = 4095;

/// What each code stands for: millimetres if LeRobot has quantized them, and otherwise itself.
pub fn table(declared: Option<&Depth>) -> Arc<[u16]> {
    let Some(Quantizer { min, max, shift, is_logarithmic }) = declared.and_then(|it| it.quantizer)
    else {
        return (0..=u16::MAX).collect();
    };
    let [low, high] = [min, max].map(|it| if is_logarithmic { libm::log(it + shift) } else { it });
    let (scale, offset) = (((high - low) / f64::from(LARGEST_CODE)) as f32, low as f32);
    // In float32 and in LeRobot's order, so that it rounds to the same millimetre.
    let millimetres = |code: u16| {
        let value = f32::from(code) * scale + offset;
        let metres =
            if is_logarithmic { libm::exp(value.into()) as f32 - shift as f32 } else { value };
        (metres.max(min as f32).min(max as f32) * 1000.0).round_ties_even() as u16
    };
    (0..=LARGEST_CODE).map(millimetres).collect()
}

pub fn draw(planes: &Planes<'_>, depths: &[u16], out: &mut [u8]) {
    for (row, out) in out.chunks_mut(planes.width * 2).enumerate() {
        let codes = planes.row(0, row).as_chunks().0.iter().map(|&it| u16::from_le_bytes(it));
        for (out, code) in out.as_chunks_mut().0.iter_mut().zip(codes) {
            *out = depths[usize::from(code).min(depths.len() - 1)].to_le_bytes();
        }
    }
}
