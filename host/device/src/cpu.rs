//! Fields and batches in host memory.

use tensormill_core::plan::Runs;
use tensormill_core::{Device, FieldSchema, Result, Tensor, try_with_capacity};

use crate::gather::{WORD, copy_padded, copy_uniform};
use crate::hints::ask_for_huge_pages;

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
        ask_for_huge_pages(&mut bytes);
        for block in blocks {
            bytes.extend_from_slice(block?.bytes());
        }
        bytes.extend([0; WORD]);
        Ok(bytes)
    }

    fn gather(&self, frames: &Vec<u8>, field: &FieldSchema, runs: Runs<'_>) -> Result<Tensor> {
        let frame_bytes = field.frame_bytes();
        let out = with_spare_word(runs.samples().saturating_mul(field.sample_bytes()))?;
        let out = match runs.uniform_length() {
            Some(steps) => copy_uniform(frames, frame_bytes, steps * frame_bytes, runs, out),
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
