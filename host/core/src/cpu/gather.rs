//! Copying runs of frames in host memory.

use super::hints::prefetch;
use crate::Columns;
use crate::plan::{Run, Runs};

/// Short runs are copied in whole words of this size, so buffers have one spare at their end.
pub const WORD: usize = 32;

/// A field larger than this is unlikely to stay in the processor's cache.
const CACHE_BYTES: usize = 2 << 20;

/// A copy of a size known at compile time is a few moves, where `memcpy` would be a call.
pub fn copy_uniform(
    frames: &[u8],
    frame_bytes: usize,
    len: usize,
    runs: Runs<'_>,
    mut out: Vec<u8>,
) -> Vec<u8> {
    let offsets = runs.starts().map(move |start| start as usize * frame_bytes);
    if frames.len() > CACHE_BYTES {
        offsets.clone().for_each(|offset| prefetch(frames, offset, len));
    }
    match len.div_ceil(WORD) {
        // A whole word would often reach into a second cache line.
        1 if len <= 8 => copy_short::<8>(frames, offsets, len, &mut out),
        1 => copy_short::<WORD>(frames, offsets, len, &mut out),
        2 => copy_short::<{ 2 * WORD }>(frames, offsets, len, &mut out),
        3 => copy_short::<{ 3 * WORD }>(frames, offsets, len, &mut out),
        4 => copy_short::<{ 4 * WORD }>(frames, offsets, len, &mut out),
        _ => offsets.for_each(|offset| out.extend_from_slice(&frames[offset..][..len])),
    }
    out
}

/// Copies `SIZE` bytes for each run of `len`, and lets the next run overwrite the excess.
#[inline(never)]
fn copy_short<const SIZE: usize>(
    frames: &[u8],
    offsets: impl Iterator<Item = usize>,
    len: usize,
    out: &mut Vec<u8>,
) {
    assert!(out.is_empty() && len <= SIZE);
    let (spare, mut written) = (out.spare_capacity_mut(), 0);
    for offset in offsets {
        spare[written..][..SIZE].write_copy_of_slice(&frames[offset..][..SIZE]);
        written += len;
    }
    // SAFETY: each turn of the loop wrote at least the `len` bytes that it counted.
    #[allow(unsafe_code)]
    unsafe {
        out.set_len(written)
    };
}

pub fn copy_padded(frames: &[u8], frame_bytes: usize, runs: Runs<'_>, mut out: Vec<u8>) -> Vec<u8> {
    let slice =
        |start: u64, count: usize| &frames[start as usize * frame_bytes..][..count * frame_bytes];
    for run @ Run { start, before, real, after } in runs.iter() {
        (0..before).for_each(|_| out.extend_from_slice(slice(start, 1)));
        out.extend_from_slice(slice(start, real));
        (0..after).for_each(|_| out.extend_from_slice(slice(run.last(), 1)));
    }
    out
}

/// Gives `None` if a range leaves its matrix.
pub fn copy_columns(from: &[u8], to: &mut [u8], columns: Columns<'_>) -> Option<()> {
    let Columns { size, rows, source_width, target_width, parts } = columns;
    for (to_row, from_row) in rows.iter().enumerate() {
        let from = from.get(from_row * source_width * size..)?;
        let to = to.get_mut(to_row * target_width * size..)?;
        for (columns, first) in parts {
            let (from, to) =
                (from.get(columns.start * size..columns.end * size)?, to.get_mut(first * size..)?);
            match (<[u8; 4]>::try_from(from), to.first_chunk_mut()) {
                (Ok(cell), Some(to)) => *to = cell,
                _ => to.get_mut(..from.len())?.copy_from_slice(from),
            }
        }
    }
    Some(())
}
