//! Fields and batches in host memory.

mod gather;
mod hints;

use std::sync::Arc;

use crate::plan::Runs;
use crate::sharing::{SPARE_BYTES, SharedBytes};
use crate::spares::{Spares, Storage};
use crate::{
    ByteRange, Columns, DType, Device, Error, FieldSchema, Result, Tensor, float16,
    try_with_capacity,
};
use gather::{WORD, copy_padded, copy_uniform};
pub(crate) use gather::{copy_columns, copy_rows};
pub use hints::ask_for_huge_pages;
pub(crate) use hints::prefetch_line;

/// The device whose batches are [`Tensor`]s in host memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

/// A field in host memory.
pub struct CpuField {
    dtype: DType,
    frame_bytes: usize,
    /// The frames, and a spare word.
    bytes: SharedBytes,
    spares: Option<Arc<Spares>>,
}

const _: () = assert!(WORD as u64 <= SPARE_BYTES);

impl Device for Cpu {
    type Resident = CpuField;
    type Tensor = Tensor;

    const ADOPT: Option<fn(&FieldSchema, SharedBytes) -> CpuField> = Some(|field, bytes| {
        CpuField { dtype: field.dtype, frame_bytes: field.frame_bytes(), bytes, spares: None }
    });

    fn name(&self) -> &str {
        "cpu"
    }

    fn load(
        &self,
        field: &FieldSchema,
        frames: u64,
        blocks: &mut dyn Iterator<Item = Result<Tensor>>,
    ) -> Result<CpuField> {
        let (frames, frame_bytes) = (frames.try_into().unwrap_or(usize::MAX), field.frame_bytes());
        let mut bytes = try_with_capacity(frame_bytes.saturating_mul(frames).saturating_add(WORD))?;
        ask_for_huge_pages(&mut bytes);
        for block in blocks {
            bytes.extend_from_slice(block?.bytes());
        }
        bytes.extend([0; WORD]);
        Ok(CpuField { dtype: field.dtype, frame_bytes, bytes: Box::new(bytes), spares: None })
    }

    fn reuse(resident: &mut CpuField, spares: Arc<Spares>) {
        resident.spares = Some(spares);
    }

    fn gather(&self, resident: &CpuField, field: &FieldSchema, runs: Runs<'_>) -> Result<Tensor> {
        let CpuField { dtype, frame_bytes, ref bytes, ref spares } = *resident;
        let bytes: &[u8] = (**bytes).as_ref();
        let frames = runs.samples().saturating_mul(field.steps.unwrap_or(1));
        let room = frames.saturating_mul(frame_bytes).saturating_add(WORD);
        let mut storage = Storage::with_capacity(room, spares.as_ref())?;
        let out = std::mem::take(&mut storage.bytes);
        storage.bytes = match runs.uniform_length() {
            Some(steps) => copy_uniform(bytes, frame_bytes, steps * frame_bytes, runs, out),
            None => copy_padded(bytes, frame_bytes, runs, out),
        };
        let gathered = Tensor::from_storage(dtype, field.batch_shape(runs.samples()), storage)?;
        if dtype == field.dtype { Ok(gathered) } else { float16::widen(&gathered) }
    }

    fn upload(&self, tensor: Tensor) -> Result<Tensor> {
        Ok(tensor)
    }

    fn download(&self, tensor: Tensor) -> Result<Tensor> {
        Ok(tensor)
    }

    fn zeros(&self, len: usize) -> Result<Tensor> {
        let mut bytes = try_with_capacity(len)?;
        bytes.resize(len, 0);
        Tensor::from_bytes(DType::UInt8, vec![len], bytes)
    }

    fn write(&self, target: &mut Tensor, offset: u64, bytes: &[u8]) -> Result<()> {
        ByteRange::check_inside("target", offset, bytes.len() as u64, target.bytes().len())?;
        target.bytes_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn copy(&self, source: &Tensor, target: &mut Tensor, ranges: &[ByteRange]) -> Result<()> {
        let (from, to) = (source.bytes(), target.bytes_mut());
        ByteRange::check(ranges, from.len(), to.len())?;
        for range in ranges {
            let bytes = &from[range.source as usize..][..range.length as usize];
            to[range.target as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn copy_columns(
        &self,
        source: &Tensor,
        target: &mut Tensor,
        columns: Columns<'_>,
    ) -> Result<()> {
        let outside = || Error::usage("the columns to copy leave their tensor");
        copy_columns(source.bytes(), target.bytes_mut(), columns).ok_or_else(outside)
    }

    fn cast(&self, tensor: Tensor, dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
        Tensor::from_bytes(dtype, shape, tensor.into_bytes())
    }
}
