//! Copying runs of frames in host memory.

use super::hints::{prefetch, prefetch_line};
use crate::Columns;
use crate::plan::{Run, Runs};

/// Short runs are copied in whole words of this size, so buffers have one spare at their end.
pub const WORD: usize = 32;

/// A field larger than this is unlikely to stay in the processor's cache.
const CACHE_BYTES: usize = 2 << 20;

/// From there on, the processor follows a run by itself.
const PREFETCHED_BYTES: usize = 512;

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

pub fn copy_padded(frames: &[u8], frame_bytes: usize, runs: Runs<'_>, out: Vec<u8>) -> Vec<u8> {
    let is_large = frames.len() > CACHE_BYTES;
    let coming = runs.starts().skip(if is_large { 1 } else { usize::MAX });
    match runs.single() {
        Some(single) if is_large => copy_runs(frames, frame_bytes, single, coming, out),
        Some(single) => copy_runs(frames, frame_bytes, single, std::iter::empty(), out),
        None => copy_runs(frames, frame_bytes, runs.iter(), coming, out),
    }
}

/// Prefetches from one of the `coming` starts with each run.
#[inline(never)]
fn copy_runs(
    frames: &[u8],
    frame_bytes: usize,
    runs: impl Iterator<Item = Run>,
    mut coming: impl Iterator<Item = u64>,
    mut out: Vec<u8>,
) -> Vec<u8> {
    let slice =
        |start: u64, count: usize| &frames[start as usize * frame_bytes..][..count * frame_bytes];
    // Doubling takes far fewer calls of `memcpy` than there are frames.
    let repeat = |out: &mut Vec<u8>, frame: u64, count: usize| {
        let (first, end) = (out.len(), out.len() + count * frame_bytes);
        out.extend_from_slice(slice(frame, 1));
        while out.len() < end {
            out.extend_from_within(first..out.len().min(first + end - out.len()));
        }
    };
    for run @ Run { start, before, real, after } in runs {
        if let Some(next) = coming.next() {
            let lines = (0..(real * frame_bytes).min(PREFETCHED_BYTES)).step_by(64);
            lines.for_each(|at| prefetch_line(frames, next as usize * frame_bytes + at));
        }
        if before > 0 {
            repeat(&mut out, start, before);
        }
        out.extend_from_slice(slice(start, real));
        if after > 0 {
            repeat(&mut out, run.last(), after);
        }
    }
    out
}

/// Copies `len` bytes from each offset to every `stride`th byte of `to`, and writes no others.
pub fn copy_rows(
    from: &[u8],
    offsets: impl Iterator<Item = usize>,
    len: usize,
    to: &mut [u8],
    stride: usize,
) {
    let rows = offsets.zip(to.chunks_mut(stride.max(1)));
    match len {
        0 => {}
        2 => copy_ends::<2, 0>(from, rows, 2),
        4 => copy_ends::<4, 0>(from, rows, 4),
        8 => copy_ends::<8, 0>(from, rows, 8),
        5..8 => copy_ends::<4, 4>(from, rows, len),
        9..=16 => copy_ends::<8, 8>(from, rows, len),
        17..=32 => copy_ends::<16, 16>(from, rows, len),
        33..=64 => copy_ends::<32, 32>(from, rows, len),
        _ => rows.for_each(|(offset, to)| to[..len].copy_from_slice(&from[offset..][..len])),
    }
}

/// Copies each row as its first `HEAD` and its last `TAIL` bytes, which may overlap.
#[inline(always)]
fn copy_ends<'a, const HEAD: usize, const TAIL: usize>(
    from: &[u8],
    rows: impl Iterator<Item = (usize, &'a mut [u8])>,
    len: usize,
) {
    for (offset, to) in rows {
        let (from, to) = (&from[offset..offset + len], &mut to[..len]);
        to[..HEAD].copy_from_slice(&from[..HEAD]);
        to[len - TAIL..].copy_from_slice(&from[len - TAIL..]);
    }
}

/// Gives `None` if a range leaves its matrix.
pub fn copy_columns(from: &[u8], to: &mut [u8], columns: Columns<'_>) -> Option<()> {
    /// So many rows stay in the processor's cache, from one part to the next.
    const BLOCK_ROWS: usize = 64;
    let block_bytes = BLOCK_ROWS * columns.target_width * columns.size;
    columns.rows.chunks(BLOCK_ROWS).enumerate().try_for_each(|(block, rows)| {
        copy_block(from, to.get_mut(block * block_bytes..)?, Columns { rows, ..columns })
    })
}

fn copy_block(from: &[u8], to: &mut [u8], columns: Columns<'_>) -> Option<()> {
    let Columns { size, rows, source_width, target_width, parts } = columns;
    let Some(last) = rows.iter().max() else { return Some(()) };
    for (columns, first) in parts.iter().filter(|(columns, _)| !columns.is_empty()) {
        let (len, stride) = (columns.len() * size, target_width * size);
        let from = from.get(columns.start * size..(last * source_width + columns.end) * size)?;
        let to = to.get_mut(first * size..)?.get_mut(..(rows.len() - 1) * stride + len)?;
        if len > stride {
            return None;
        }
        copy_rows(from, rows.iter().map(|row| row * source_width * size), len, to, stride);
    }
    Some(())
}
