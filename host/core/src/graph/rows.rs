//! A stored array, seen as rows of some of its channels.

use std::ops::Range;
use std::sync::Arc;

use super::Values;
use crate::recipe::Offsets;
use crate::{DType, Field, FrameReader, Result, Tensor};

struct Rows {
    stored: Field,
    values: Values,
    /// The rows in one of the stored frames.
    per_frame: u64,
    /// The cells in a stored row.
    width: usize,
    /// The wanted channels, or `None` for all.
    channels: Option<Vec<usize>>,
}

/// With `by_node`, the array's first two axes count rows, and otherwise its first.
pub(super) fn rows(
    origin: &str,
    stored: &Field,
    by_node: bool,
    channels: Option<&Offsets>,
    values: Values,
) -> Result<Field> {
    let (per_frame, row) = match stored.shape() {
        [nodes, row @ ..] if by_node => (*nodes as u64, row),
        row => (1, row),
    };
    if row.len() > 1 {
        return Err(
            stored.error(format!("each row has the shape {row:?}, and not one axis of channels"))
        );
    }
    let width = row.iter().product();
    let chosen = channels.map(|channels| {
        let index = |channel: i64| {
            let absent = || stored.error(format!("it has no channel {channel} among {width}"));
            usize::try_from(channel).ok().filter(|&it| it < width).ok_or_else(absent)
        };
        channels.to_vec()?.into_iter().map(index).collect::<Result<Vec<_>>>()
    });
    let chosen = chosen.transpose()?;
    let mut shape = vec![stored.frames() * per_frame];
    match &chosen {
        Some(chosen) => {
            shape.extend(channels.filter(|it| it.has_time_axis()).map(|_| chosen.len() as u64))
        }
        None => shape.extend(row.iter().map(|&axis| axis as u64)),
    }
    let dtype = if values == Values::Int64 { DType::Int64 } else { DType::Float32 };
    let rows = Rows { stored: stored.clone(), values, per_frame, width, channels: chosen };
    Field::new(origin, stored.name(), dtype, &shape, Arc::new(rows))
}

impl Rows {
    fn converted(&self, stored: Tensor) -> Result<Vec<u8>> {
        let refuse =
            |value, what| Err(self.stored.error(format!("it holds {value}, which {what}")));
        match (self.values, stored.dtype()) {
            (Values::Float32, DType::Float32) | (Values::Int64, DType::Int64) => {
                Ok(stored.into_bytes())
            }
            (Values::Float32, _) => {
                let values = stored.to_f64();
                match values
                    .iter()
                    .find(|value| value.is_finite() && (**value as f32).is_infinite())
                {
                    Some(value) => refuse(value, "is too large for float32"),
                    None => {
                        Ok(values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect())
                    }
                }
            }
            (Values::Int64, _) => {
                let values = stored.to_f64();
                match values.iter().find(|&&value| value as i64 as f64 != value) {
                    Some(value) => refuse(value, "is no whole number"),
                    None => {
                        Ok(values.iter().flat_map(|&value| (value as i64).to_le_bytes()).collect())
                    }
                }
            }
        }
    }
}

impl FrameReader for Rows {
    fn read(&self, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let frames = rows.start / self.per_frame..rows.end.div_ceil(self.per_frame);
        let skipped = (rows.start - frames.start * self.per_frame) as usize;
        let bytes = self.converted(self.stored.read(frames)?)?;
        let size = if self.values == Values::Int64 { 8 } else { 4 };
        let row_bytes = self.width * size;
        let bytes = &bytes[skipped * row_bytes..][..(rows.end - rows.start) as usize * row_bytes];
        let Some(channels) = &self.channels else {
            out.extend_from_slice(bytes);
            return Ok(());
        };
        for row in bytes.chunks_exact(row_bytes) {
            channels
                .iter()
                .for_each(|channel| out.extend_from_slice(&row[channel * size..][..size]));
        }
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.per_frame.saturating_mul(self.stored.reader().chunk_frames())
    }
}
