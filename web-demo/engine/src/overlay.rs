//! One channel of many episodes, drawn over each other.

use serde::{Deserialize, Serialize};
use tensormill_core::{Environment, Field, Result};

use crate::Floats;
use crate::series::each_frame;

const WIDTH: usize = 720;
const HEIGHT: usize = 240;

/// An episode's number, its first frame in the dataset, and the start and stop of its trim.
#[derive(Deserialize)]
pub struct Kept(u32, u64, u64, u64);

#[derive(Serialize)]
pub struct Overlay {
    width: usize,
    height: usize,
    /// The frame of an episode at the right edge.
    last: u64,
    /// The values at the bottom and at the top.
    range: [f64; 2],
    /// For each pixel, by rows from the top: how many episodes pass through it, and one of them.
    counts: Floats,
    episodes: Floats,
}

/// Its cost grows with the frames, and what the page must draw does not.
pub fn of(
    field: &Field,
    cell: usize,
    kept: &[Kept],
    environment: &dyn Environment,
) -> Result<Overlay> {
    let ranges = kept.iter().map(|Kept(_, first, start, stop)| first + start..first + stop);
    let ranges = Vec::from_iter(ranges);
    let value_in = |cells: &[f64]| cells.get(cell).copied().filter(|it| it.is_finite());
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    each_frame(field, &ranges, "finding the range of", environment, |cells| {
        if let Some(value) = value_in(cells) {
            (low, high) = (low.min(value), high.max(value));
        }
    })?;
    let (low, high) = if low <= high { (low, high) } else { (0.0, 0.0) };
    let margin = if high > low { (high - low) / 40.0 } else { low.abs().max(1.0) };
    let range = [low - margin, high + margin];
    let last = kept.iter().map(|it| it.3).max().unwrap_or(0).max(2) - 1;

    let (mut counts, mut episodes) = (vec![0.0; WIDTH * HEIGHT], vec![-1.0; WIDTH * HEIGHT]);
    let mut places = kept.iter().flat_map(|it| (it.2..it.3).map(|frame| (it.0, frame)));
    let mut previous = None;
    each_frame(field, &ranges, "drawing", environment, |cells| {
        let Some(((episode, frame), value)) = places.next().zip(value_in(cells)) else {
            return previous = None;
        };
        let to = [
            frame as f64 / last as f64 * (WIDTH - 1) as f64,
            (range[1] - value) / (range[1] - range[0]) * (HEIGHT - 1) as f64,
        ];
        let before = previous.replace((episode, to)).filter(|&(of, _)| of == episode);
        for pixel in line(before.map_or(to, |(_, from)| from), to) {
            if std::mem::replace(&mut episodes[pixel], episode.into()) != f64::from(episode) {
                counts[pixel] += 1.0;
            }
        }
    })?;
    let (counts, episodes) = (counts[..].into(), episodes[..].into());
    Ok(Overlay { width: WIDTH, height: HEIGHT, last, range, counts, episodes })
}

fn line(from: [f64; 2], to: [f64; 2]) -> impl Iterator<Item = usize> {
    let steps = (to[0] - from[0]).abs().max((to[1] - from[1]).abs()).ceil().max(1.0);
    (0..=steps as usize).map(move |step| {
        let along = |axis: usize| from[axis] + (to[axis] - from[axis]) * step as f64 / steps;
        let [x, y] = [0, 1].map(|axis| along(axis).round() as usize);
        y.min(HEIGHT - 1) * WIDTH + x.min(WIDTH - 1)
    })
}
