//! Which of a dataset's frames are in use.

use std::ops::Range;
use std::sync::Arc;

/// The frames of some episodes, as ranges that neither touch nor are empty.
#[derive(Clone)]
pub struct Selection {
    ranges: Arc<[Range<u64>]>,
    /// Where each range ends among the chosen frames.
    ends: Arc<[u64]>,
}

impl Selection {
    /// `episodes` are ascending, and all exist.
    pub fn new(ends: &[u64], episodes: &[u64]) -> Self {
        let start =
            |episode: u64| episode.checked_sub(1).map_or(0, |earlier| ends[earlier as usize]);
        let neighbours =
            episodes.chunk_by(|&earlier, &later| ends[earlier as usize] == start(later));
        let ranges = neighbours.map(|run| start(run[0])..ends[run[run.len() - 1] as usize]);
        Self::of_ranges(ranges.filter(|range| !range.is_empty()).collect())
    }

    /// Ranges that are ascending, and neither touch nor are empty.
    pub fn of_ranges(ranges: Arc<[Range<u64>]>) -> Self {
        let ends = ranges.iter().scan(0, |end, range| {
            *end += range.end - range.start;
            Some(*end)
        });
        Self { ends: ends.collect(), ranges }
    }

    /// Where some of its frames lie in the dataset.
    pub fn stored(&self, Range { start, end }: Range<u64>) -> Vec<Range<u64>> {
        let first = self.ends.partition_point(|&own| own <= start);
        let parts =
            self.ranges[first..].iter().zip(&self.ends[first..]).map_while(|(range, &own_end)| {
                let own_start = own_end - (range.end - range.start);
                let stored = |index: u64| range.start + index - own_start;
                (own_start < end).then(|| stored(start.max(own_start))..stored(end.min(own_end)))
            });
        parts.collect()
    }

    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    pub fn frames(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Where the `index`th of its frames lies in the dataset.
    pub fn stored_frame(&self, index: u64) -> Option<u64> {
        let at = self.ends.partition_point(|&end| end <= index);
        Some(self.ranges.get(at)?.end - (self.ends[at] - index))
    }

    /// The ranges, cut at each multiple of `span` and grouped by the span that they lie in.
    pub fn reads(&self, span: u64) -> Vec<Vec<Range<u64>>> {
        let mut reads: Vec<Vec<Range<u64>>> = Vec::new();
        for &Range { mut start, end } in self.ranges.iter() {
            while start < end {
                let part = start..end.min((start / span + 1).saturating_mul(span));
                start = part.end;
                match reads.last_mut() {
                    Some(read) if read[0].start / span == part.start / span => read.push(part),
                    _ => reads.push(vec![part]),
                }
            }
        }
        reads
    }
}
