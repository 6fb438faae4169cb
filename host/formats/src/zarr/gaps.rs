//! Tells chunks that a writer left out, as they hold only the fill value, from chunks that are lost.

use std::collections::BTreeMap;

use anyhow::Result;
use tensormill_core::Gap;

use super::chunks::Chunks;
use crate::array::Array;
use crate::strided;

/// The first run of absent chunks that looks lost, or else the first of all.
pub(super) fn find_worst(array: &dyn Array, chunks: &Chunks) -> Result<Option<Gap>> {
    let Some(stored) = chunks.stored()? else { return Ok(None) };
    let Some((&rows, others)) = chunks.grid().split_first().filter(|_| !stored.is_empty()) else {
        return Ok(Some(Gap { frame: 0, looks_lost: None }));
    };
    let mut columns = BTreeMap::<_, Vec<u64>>::new();
    stored.iter().for_each(|position| columns.entry(&position[1..]).or_default().push(position[0]));
    // Dimensions that have no chunk at all never left the fill value.
    let has_constants = (columns.len() as u64) < others.iter().product();
    let mut gaps =
        Vec::from_iter(has_constants.then_some(Gap { frame: 0, looks_lost: Some(false) }));
    for (column, mut stored) in columns {
        stored.sort_unstable();
        let position = |row| [&[row], column].concat();
        let afters = stored.iter().copied().map(Some).chain([None]);
        for (before, after) in [None].into_iter().chain(afters.clone()).zip(afters) {
            let first = before.map_or(0, |row| row + 1);
            if first == after.unwrap_or(rows) {
                continue;
            }
            let borders = |row: Option<u64>, is_before| {
                row.map_or(Ok(false), |row| {
                    is_edge_filled(array, chunks, &position(row), is_before)
                })
            };
            let is_left_out = borders(before, true)? || borders(after, false)?;
            let gap = chunks.region(&position(first))?;
            // A stored chunk of one frame is never all fill, so its edge cannot tell.
            let can_tell = is_left_out || gap.shape()[0] > 1 || first + 1 == rows;
            gaps.push(Gap { frame: gap.start()[0], looks_lost: can_tell.then_some(!is_left_out) });
            if can_tell && !is_left_out {
                break;
            }
        }
    }
    let rank = |gap: &Gap| (gap.looks_lost != Some(true), gap.looks_lost.is_some(), gap.frame);
    Ok(gaps.into_iter().min_by_key(rank))
}

/// Whether a stored chunk's last or first frame holds nothing but the fill value.
fn is_edge_filled(
    array: &dyn Array,
    chunks: &Chunks,
    position: &[u64],
    is_last: bool,
) -> Result<bool> {
    let mut ranges = chunks.region(position)?.to_ranges();
    let frames = ranges.remove(0);
    let frame = if is_last { frames.end - 1 } else { frames.start };
    let (mut bytes, fill) = (Vec::new(), chunks.fill_value());
    array.read(frame..frame + 1, &mut bytes)?;
    let shape = Vec::from_iter(array.shape()[1..].iter().map(|&len| len as usize));
    let strides = strided::strides(&shape, 1);
    let is_inside = |element: usize| {
        let mut axes = ranges.iter().zip(&strides).zip(&shape);
        axes.all(|((range, stride), len)| range.contains(&((element / stride % len) as u64)))
    };
    Ok(bytes.chunks_exact(fill.len()).enumerate().all(|(at, it)| it == fill || !is_inside(at)))
}
