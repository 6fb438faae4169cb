//! Cutting ranges into what a kernel can copy.

use std::collections::BTreeMap;

use tensormill_core::ByteRange;
use tensormill_core::plan::{Run, Runs};

/// The start in the source, the start in the target, and the length. `Piece` in `copy.wgsl`.
pub type Piece = [u32; 3];

/// The ranges that gather runs of frames, each of `frame` bytes or elements.
pub fn of_runs(runs: Runs<'_>, frame: u64) -> impl Iterator<Item = ByteRange> {
    let parts = runs.iter().flat_map(|run @ Run { start, before, real, after }| {
        let copies = |frame, count| std::iter::repeat_n((frame, 1), count);
        copies(start, before).chain([(start, real as u64)]).chain(copies(run.last(), after))
    });
    parts.scan(0, move |end, (start, frames)| {
        let range = ByteRange { source: start * frame, target: *end, length: frames * frame };
        *end += range.length;
        Some(range)
    })
}

/// A kernel sees one window of its source and one of its target. This cuts ranges at the edges of
/// windows of the given sizes, and groups them by the two windows' numbers.
pub fn by_window(
    ranges: impl Iterator<Item = ByteRange>,
    [source_window, target_window]: [u64; 2],
) -> BTreeMap<[u64; 2], Vec<Piece>> {
    let mut groups = BTreeMap::<_, Vec<Piece>>::new();
    for ByteRange { mut source, mut target, mut length } in ranges {
        while length > 0 {
            let (from, to) = (source % source_window, target % target_window);
            let part = length.min(source_window - from).min(target_window - to);
            let group = groups.entry([source / source_window, target / target_window]).or_default();
            group.push([from as u32, to as u32, part as u32]);
            (source, target, length) = (source + part, target + part, length - part);
        }
    }
    groups
}

/// Every piece gets as many invocations as the longest needs. This cuts those that are far above the
/// mean, at multiples of a word, and returns the longest that is left.
pub fn split_long_pieces(pieces: &mut Vec<Piece>) -> u32 {
    let lengths = pieces.iter().map(|&[.., length]| length);
    let mean = lengths.clone().map(u64::from).sum::<u64>().div_ceil(pieces.len().max(1) as u64);
    let most = lengths.max().unwrap_or(0).min((2 * mean as u32).next_multiple_of(4));
    for at in 0..pieces.len() {
        let [from, to, length] = pieces[at];
        pieces[at][2] = length.min(most);
        let starts = (most..length).step_by(most.max(1) as usize);
        pieces.extend(starts.map(|start| [from + start, to + start, most.min(length - start)]));
    }
    most
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_at_the_edges_of_both_windows() {
        let range = ByteRange { source: 14, target: 5, length: 12 };
        let groups = Vec::from_iter(by_window([range].into_iter(), [16, 8]));
        let expected = [([0, 0], [14, 5, 2]), ([1, 0], [0, 7, 1]), ([1, 1], [1, 0, 8])];
        assert_eq!(groups[..3], expected.map(|(windows, piece)| (windows, vec![piece])));
        assert_eq!(groups[3..], [([1, 2], vec![[9, 0, 1]])]);
    }

    #[test]
    fn only_a_piece_far_above_the_mean_is_cut() {
        let mut pieces = vec![[0, 0, 8], [8, 8, 12]];
        assert_eq!((split_long_pieces(&mut pieces), pieces.len()), (12, 2));
        let mut pieces = [vec![[100, 200, 50]], vec![[0, 0, 1]; 4]].concat();
        assert_eq!(split_long_pieces(&mut pieces), 24);
        assert_eq!(
            [pieces[0], pieces[5], pieces[6]],
            [[100, 200, 24], [124, 224, 24], [148, 248, 2]]
        );
    }
}
