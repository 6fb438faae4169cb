//! A camera's frames as LeRobot stores them: with their channels last, and colours as bytes.

use std::ops::Range;

use tensormill_core::recipe::Channels;
use tensormill_core::{DType, Field, Result};
use tensormill_formats::encode_picture;

use super::features::{Feature, Kind};

/// About this much of a field is read at a time.
const PIECE_BYTES: usize = 16 << 20;

/// Some frames in pieces that waste little of what the store decodes.
pub fn pieces(field: &Field, frames: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let step = ((PIECE_BYTES / field.frame_bytes().max(1)) as u64)
        .max(field.reader().chunk_frames())
        .max(1);
    let starts = (frames.start - frames.start % step..frames.end).step_by(step as usize);
    starts.map(move |start| start.max(frames.start)..frames.end.min(start + step))
}

/// What a colour of floats is multiplied by. A few frames show whether they run to 1 or to 255.
fn scale(field: &Field) -> Result<f64> {
    for frame in (0..8).map(|eighth| (field.frames() - 1) * eighth / 7) {
        if field.read(frame..frame + 1)?.to_f64().iter().any(|&value| value > 1.0) {
            return Ok(1.0);
        }
    }
    Ok(255.0)
}

/// Each frame as a file.
pub fn encode(field: &Field, feature: &Feature, frames: Range<u64>) -> Result<Vec<Vec<u8>>> {
    let shape = feature.shape[..].try_into().map_err(|_| field.error("it holds no pictures"))?;
    let mut files = Vec::new();
    for_each(field, feature, frames, |pixels| {
        encode_picture(pixels, feature.dtype, shape)
            .map(|file| files.push(file))
            .map_err(|it| field.error(it))
    })?;
    Ok(files)
}

/// Calls `each` with the pixels of every frame.
pub fn for_each(
    field: &Field,
    feature: &Feature,
    frames: Range<u64>,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let scale = (field.dtype() != feature.dtype).then(|| scale(field)).transpose()?;
    for piece in pieces(field, frames) {
        let piece = field.read(piece)?;
        for row in 0..piece.shape()[0] {
            let frame = piece.rows(row..row + 1);
            let bytes = scale
                .map(|scale| as_bytes(field, &frame.to_tensor()?.to_f64(), scale, feature.kind))
                .transpose()?;
            let pixels = bytes.as_deref().unwrap_or(frame.bytes);
            match field.channels() {
                Channels::First => each(&interleaved(pixels, feature.dtype, feature.shape[2]))?,
                _ => each(pixels)?,
            }
        }
    }
    Ok(())
}

fn as_bytes(field: &Field, values: &[f64], scale: f64, kind: Kind) -> Result<Vec<u8>> {
    let byte = |&value: &f64| match (value * scale, (value * scale).round()) {
        (_, level) if !(0.0..=255.0).contains(&level) => Err(field
            .error(format!("it holds {value}, outside the colours from 0 to {}", 255.0 / scale))),
        (exact, level) if kind == Kind::Embedded && (exact - level).abs() > 1e-3 => {
            Err(field.error(format!("it holds {value}, which a PNG cannot hold without loss")))
        }
        (_, level) => Ok(level as u8),
    };
    values.iter().map(byte).collect()
}

fn interleaved(planes: &[u8], dtype: DType, channels: usize) -> Vec<u8> {
    let (size, plane) = (dtype.size(), planes.len() / channels);
    let cells = (0..plane)
        .step_by(size)
        .flat_map(|at| (0..channels).map(move |channel| channel * plane + at));
    cells.flat_map(|at| &planes[at..at + size]).copied().collect()
}
