//! Fields and batches in host memory.

use tensormill_core::plan::{Run, Runs};
use tensormill_core::{Device, FieldSchema, Result, Tensor, try_with_capacity};

/// Short runs are copied in whole words of this size, so buffers have one spare at their end.
const WORD: usize = 16;

/// The device whose batches are [`Tensor`]s in host memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

impl Device for Cpu {
    type Resident = Vec<u8>;
    type Tensor = Tensor;

    fn name(&self) -> &str {
        "cpu"
    }

    fn load(
        &self,
        field: &FieldSchema,
        frames: u64,
        blocks: &mut dyn Iterator<Item = Result<Tensor>>,
    ) -> Result<Vec<u8>> {
        let frames = usize::try_from(frames).unwrap_or(usize::MAX);
        let mut bytes = with_spare_word(frames.saturating_mul(field.frame_bytes()))?;
        for block in blocks {
            bytes.extend_from_slice(block?.bytes());
        }
        bytes.extend([0; WORD]);
        Ok(bytes)
    }

    fn gather(&self, frames: &Vec<u8>, field: &FieldSchema, runs: Runs<'_>) -> Result<Tensor> {
        let frame_bytes = field.frame_bytes();
        let out = with_spare_word(runs.samples().saturating_mul(field.sample_bytes()))?;
        let out = match runs.uniform() {
            Some((steps, starts)) => {
                copy_uniform(frames, frame_bytes, steps * frame_bytes, starts, out)
            }
            None => copy_padded(frames, frame_bytes, runs, out),
        };
        Tensor::from_bytes(field.dtype, field.batch_shape(runs.samples()), out)
    }

    fn upload(&self, tensor: Tensor) -> Result<Tensor> {
        Ok(tensor)
    }

    fn download(&self, tensor: Tensor) -> Result<Tensor> {
        Ok(tensor)
    }
}

fn with_spare_word(len: usize) -> Result<Vec<u8>> {
    try_with_capacity(len.saturating_add(WORD))
}

/// A copy of a size known at compile time is a few moves, where `memcpy` would be a call.
fn copy_uniform(
    frames: &[u8],
    frame_bytes: usize,
    len: usize,
    starts: &[u64],
    mut out: Vec<u8>,
) -> Vec<u8> {
    macro_rules! by_words {
        ($($words:literal)+) => {
            match len.div_ceil(WORD) {
                $($words => for &start in starts {
                    let end = out.len() + len;
                    out.extend_from_slice(&frames[start as usize * frame_bytes..][..$words * WORD]);
                    out.truncate(end);
                },)+
                _ => for &start in starts {
                    out.extend_from_slice(&frames[start as usize * frame_bytes..][..len]);
                },
            }
        };
    }
    by_words!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    out
}

fn copy_padded(frames: &[u8], frame_bytes: usize, runs: Runs<'_>, mut out: Vec<u8>) -> Vec<u8> {
    let slice =
        |start: u64, count: usize| &frames[start as usize * frame_bytes..][..count * frame_bytes];
    for run @ Run { start, before, real, after } in runs.iter() {
        (0..before).for_each(|_| out.extend_from_slice(slice(start, 1)));
        out.extend_from_slice(slice(start, real));
        (0..after).for_each(|_| out.extend_from_slice(slice(run.last(), 1)));
    }
    out
}
