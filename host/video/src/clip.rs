//! Which picture each row of an episode shows.

use std::ops::Range;

use anyhow::{Result, ensure};
use twox_hash::XxHash3_128;

use crate::mp4::{File, Index, Sample};

/// Where an episode lies in its file, in seconds.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: f64,
    /// If unset, the episode runs to the file's end.
    pub end: Option<f64>,
}

pub struct Clip {
    /// The sample that each row shows.
    pub samples: Vec<u32>,
    /// The row after each group's last.
    group_ends: Vec<u32>,
    /// A hash of `samples`.
    pub hash: u128,
}

impl Clip {
    /// `row_times` gives each row's seconds from the episode's start. Where the video has one
    /// picture for each row they are not asked for, since recorders get them wrong.
    pub fn new(
        file: File<'_>,
        index: &Index,
        span: Span,
        rows: usize,
        row_times: impl FnOnce() -> Result<Vec<f64>>,
    ) -> Result<Self> {
        let (start, length) = (span.start, index.times[index.shown.len()]);
        let first = nearest(&index.times, start);
        let end = span.end.map_or(index.shown.len(), |end| nearest(&index.times, end));
        let half_frame = (index.times[1] - index.times[0]) / 2.0;
        ensure!(
            first < end && start >= -half_frame,
            "it starts at {start:.3} s, where the video of {length:.3} s has no frame for it"
        );
        let samples = match end - first == rows {
            true => index.shown[first..end].to_vec(),
            false => {
                let pictures = by_time(&index.times[first..=end], start, &row_times()?)?;
                pictures.into_iter().map(|picture| index.shown[first + picture]).collect()
            }
        };
        for &sample in &samples {
            let Sample { offset, size, keyframe, .. } = index.samples[sample as usize];
            ensure!(keyframe != Sample::NO_KEYFRAME, "it starts before the first keyframe");
            file.check_range(offset, size.into())?;
        }
        let is_next = |earlier: &u32, later: &u32| {
            let [earlier, later] = [earlier, later].map(|&it| index.samples[it as usize]);
            earlier.keyframe == later.keyframe && earlier.rank <= later.rank
        };
        let group_ends = samples.chunk_by(is_next).scan(0, |end, group| {
            *end += group.len() as u32;
            Some(*end)
        });
        let hash = XxHash3_128::oneshot(bytemuck::cast_slice(&samples));
        Ok(Self { group_ends: group_ends.collect(), samples, hash })
    }

    /// The rows that are decoded from the same keyframe as this one.
    pub fn group(&self, row: usize) -> Range<usize> {
        let at = self.group_ends.partition_point(|&end| end as usize <= row);
        let start = at.checked_sub(1).map_or(0, |earlier| self.group_ends[earlier]);
        start as usize..self.group_ends[at] as usize
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.samples[..]) + size_of_val(&self.group_ends[..])
    }
}

/// The place of the time that is nearest, or of the earlier of two.
fn nearest(times: &[f64], time: f64) -> usize {
    let later = times.partition_point(|&it| it < time).min(times.len() - 1);
    let earlier = later.saturating_sub(1);
    if times[later] - time < time - times[earlier] { later } else { earlier }
}

/// The picture that is nearest to each row. `times` ends with the end of the last picture.
fn by_time(times: &[f64], start: f64, rows: &[f64]) -> Result<Vec<usize>> {
    let (shown, end) = (&times[..times.len() - 1], times[times.len() - 1]);
    ensure!(
        rows.len() == 1 || rows.iter().any(|&time| time != rows[0]),
        "its video has {} frames for {} rows, and all of those have the same time",
        shown.len(),
        rows.len()
    );
    let frame_seconds = (end - shown[0]) / shown.len() as f64;
    let row_seconds = (rows[rows.len() - 1] - rows[0]).abs() / (rows.len() - 1) as f64;
    // A row at the very end would need one more frame. Rows that come faster than frames may all
    // lie within the last one.
    let inside = shown[0] - frame_seconds / 2.0..=end - frame_seconds.min(row_seconds) / 2.0;
    let pictures = rows.iter().enumerate().map(|(row, &time)| {
        ensure!(
            inside.contains(&(start + time)),
            "row {row} is at {time:.3} s, outside its video, which has {} frames over {:.3} s for \
             the {} rows",
            shown.len(),
            end - shown[0],
            rows.len()
        );
        Ok(nearest(shown, start + time))
    });
    pictures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pictures(frames: u32, fps: f64, rows: u32, rate: f64) -> Option<Vec<usize>> {
        let times = Vec::from_iter((0..=frames).map(|frame| f64::from(frame) / fps));
        let rows = Vec::from_iter((0..rows).map(|row| (f64::from(row) / rate) as f32 as f64));
        by_time(&times, 0.0, &rows).ok()
    }

    #[test]
    fn a_video_may_run_longer_or_at_another_rate() {
        assert_eq!(pictures(9, 10.0, 3, 10.0).unwrap(), [0, 1, 2]);
        assert_eq!(pictures(9, 30.0, 3, 10.0).unwrap(), [0, 3, 6]);
        assert_eq!(pictures(2, 10.0, 6, 30.0).unwrap(), [0, 0, 1, 1, 1, 1]);
        assert_eq!(pictures(2, 10.0, 1, 30.0).unwrap(), [0]);
    }

    #[test]
    fn a_row_past_the_last_frame_is_refused() {
        assert_eq!(pictures(2, 10.0, 3, 10.0), None);
        assert_eq!(pictures(6, 30.0, 3, 10.0), None);
        assert_eq!(pictures(2, 10.0, 7, 30.0), None);
        assert!(by_time(&[0.0, 0.1, 0.2], 0.0, &[f64::NAN]).is_err());
        assert!(by_time(&[0.0, 0.1, 0.2], 0.0, &[-0.06]).is_err());
        assert!(by_time(&[0.0, 0.1, 0.2], 0.0, &[0.0; 3]).is_err());
    }
}
