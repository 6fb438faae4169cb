//! The codecs of a chunk, applied in turn.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tensormill_core::DType;

use super::{Codec, check_len};
use crate::source::{File, refuse_lfs_pointer};

/// The most that Blosc can hold, and that a 32-bit target can allocate.
pub(crate) const MAX_CHUNK_BYTES: u64 = i32::MAX as u64;
const MAX_CODECS: usize = 16;

pub(crate) struct Chain {
    /// In the order of encoding, each with the most that it may decode to.
    steps: Vec<(Codec, usize)>,
    decoded_bytes: usize,
    max_stored_bytes: u64,
}

impl Chain {
    /// Takes codecs in the order of encoding, and a shape within [`MAX_CHUNK_BYTES`].
    pub fn new(codecs: Vec<Codec>, dtype: DType, shape: &[usize]) -> Result<Self> {
        ensure!(codecs.len() <= MAX_CODECS, "there are more than {MAX_CODECS} codecs");
        let decoded_bytes = shape.iter().product::<usize>() * dtype.size();
        let mut len = decoded_bytes as u64;
        let mut steps = Vec::new();
        for codec in codecs {
            let limit = len.min(MAX_CHUNK_BYTES);
            len = codec.max_encoded_bytes(limit);
            steps.push((codec, limit as usize));
        }
        Ok(Self { steps, decoded_bytes, max_stored_bytes: len })
    }

    pub fn decoded_bytes(&self) -> usize {
        self.decoded_bytes
    }

    pub fn max_stored_bytes(&self) -> u64 {
        self.max_stored_bytes
    }

    /// Decodes a range of a file, and appends exactly [`Self::decoded_bytes`] to `out`.
    pub fn read(&self, file: &File, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        // If the file is a Git LFS pointer, that is a better explanation than any symptom.
        self.decode(file, range, out).or_else(|cause| file.signature().and(Err(cause)))
    }

    fn decode(&self, file: &File, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let (start, len) = (out.len(), range.end - range.start);
        let most = self.max_stored_bytes;
        ensure!(len <= most, "it stores {len} bytes, and its shape calls for at most {most}");
        if let Some(((outermost, limit), inner)) = self.steps.split_first() {
            let mut bytes = file.read(range.start, len)?;
            refuse_lfs_pointer(&bytes)?;
            for (codec, limit) in inner.iter().rev() {
                let mut decoded = Vec::new();
                codec.decode(&bytes, *limit, &mut decoded).context("it does not decode")?;
                bytes = decoded;
            }
            outermost.decode(&bytes, *limit, out).context("it does not decode")?;
        } else {
            file.append(range.start, len, out)?;
            refuse_lfs_pointer(&out[start..])?;
        }
        check_len(out.len() - start, self.decoded_bytes)
    }
}
