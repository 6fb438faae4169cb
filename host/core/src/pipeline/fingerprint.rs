//! The hash of a pipeline's data. Checkpoints store it, so what goes into it is a format.

use twox_hash::XxHash3_128;

use super::frames::Frames;
use crate::Result;
use crate::task::TextRuns;

/// A larger field enters the hash by a few frames, so that streaming needs no extra pass.
pub const MOST_HASHED_BYTES: u64 = 256_000_000;
const HASHED_FRAMES: u64 = 8;

pub fn hash_some(frames: &Frames, hash: &mut XxHash3_128) -> Result<()> {
    let indexes = (0..HASHED_FRAMES).map(|at| (frames.len() - 1) * at / (HASHED_FRAMES - 1));
    for frame in indexes.filter_map(|index| frames.selection().stored_frame(index)) {
        hash.write(frames.read_alone(frame)?.bytes());
    }
    Ok(())
}

pub fn hash_texts(texts: &TextRuns, hash: &mut XxHash3_128) {
    for (end, text) in texts.runs() {
        hash.write(&end.to_le_bytes());
        hash.write(&(text.len() as u64).to_le_bytes());
        hash.write(text.as_bytes());
    }
}
