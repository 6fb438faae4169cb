//! A field's values over time, few enough to draw.

use std::ops::Range;

use serde::Serialize;
use tensormill_core::{Environment, Field, Result};

use crate::Floats;

const PIECE_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Curves {
    /// From the first frame that was asked for.
    frames: Floats,
    columns: Vec<Floats>,
}

/// Shows `visit` each frame's cells in order, in bounded memory, and reports on that as `task`.
pub fn each_frame(
    field: &Field,
    ranges: &[Range<u64>],
    task: &str,
    environment: &dyn Environment,
    mut visit: impl FnMut(&[f64]),
) -> Result<()> {
    let piece_frames = (PIECE_BYTES / field.frame_bytes().max(1)).max(1);
    let cells = field.shape().iter().product::<usize>().max(1);
    let total = ranges.iter().map(|frames| frames.end.saturating_sub(frames.start)).sum();
    let (task, mut done) = (format!("{task} {}", field.name()), 0);
    for frames in ranges {
        for start in frames.clone().step_by(piece_frames) {
            let stop = frames.end.min(start + piece_frames as u64);
            field.read(start..stop)?.to_f64().chunks_exact(cells).for_each(&mut visit);
            done += stop - start;
            environment.progress(&task, done, total)?;
        }
    }
    Ok(())
}

pub fn rows(
    field: &Field,
    frames: Range<u64>,
    stride: usize,
    columns: Range<usize>,
    environment: &dyn Environment,
) -> Result<Vec<f64>> {
    let (mut values, mut turns) = (Vec::new(), (0..stride.max(1)).cycle());
    each_frame(field, &[frames], "reading", environment, |cells| {
        if turns.next() == Some(0) {
            values.extend(cells.iter().take(columns.end).skip(columns.start));
        }
    })?;
    Ok(values)
}

/// Where there are too many frames, each bucket of them gives its least and its greatest value.
pub fn curves(
    field: &Field,
    frames: Range<u64>,
    points: u64,
    columns: Range<usize>,
    environment: &dyn Environment,
) -> Result<Curves> {
    let total = frames.end.saturating_sub(frames.start);
    let bucket = if total <= points { 1 } else { (2 * total).div_ceil(points.max(1)) };
    let first = columns.start;
    let columns = (first..columns.end.min(field.shape().iter().product())).len();
    let (mut times, mut lines) = (Vec::new(), vec![Vec::new(); columns]);
    let (mut extremes, mut seen) = (vec![[f64::NAN; 2]; columns], 0);
    each_frame(field, &[frames], "reading", environment, |cells| {
        for ([least, greatest], &value) in extremes.iter_mut().zip(cells.iter().skip(first)) {
            if value.is_finite() {
                (*least, *greatest) = (least.min(value), greatest.max(value));
            }
        }
        seen += 1;
        if seen % bucket == 0 || seen == total {
            let (first, last) = ((seen - 1) / bucket * bucket, seen - 1);
            let count = if first == last { 1 } else { 2 };
            times.extend(&[first as f64, last as f64][..count]);
            for (line, extremes) in lines.iter_mut().zip(&mut extremes) {
                line.extend(&std::mem::replace(extremes, [f64::NAN; 2])[..count]);
            }
        }
    })?;
    Ok(Curves { frames: times[..].into(), columns: lines.iter().map(|it| it[..].into()).collect() })
}
