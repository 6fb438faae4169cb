//! The device interface, on a GPU.

use tensormill_core::plan::Runs;
use tensormill_core::{ByteRange, DType, Device, Error, FieldSchema, Result, Tensor, byte_len};

use crate::kernels::Operation;
use crate::pool::Lease;
use crate::stream::Stream;
use crate::{Gpu, GpuTensor, pieces};

/// The host runs ahead of the GPU by as many batches as fit in this, within the bounds below.
const AHEAD_BYTES: usize = 64 << 20;
const FEWEST_BATCHES: usize = 2;
const MOST_BATCHES: usize = 8;

/// A field on a GPU. It is cut into windows wherever they end, even within a frame.
pub struct GpuField {
    dtype: DType,
    windows: Lease,
}

impl Gpu {
    /// A tensor that may still hold an earlier one's bytes.
    fn unwritten(&self, stream: &mut Stream, dtype: DType, shape: Vec<usize>) -> Result<GpuTensor> {
        let bytes = byte_len(dtype, &shape).map_or(u64::MAX, |bytes| bytes as u64);
        let tensor = GpuTensor { dtype, shape, lease: self.0.pool.for_tensor(stream, bytes)? };
        let size = tensor.buffer().size();
        if size > bytes {
            stream.encoder()?.clear_buffer(tensor.buffer(), size - 4, None);
        }
        Ok(tensor)
    }
}

impl Device for Gpu {
    type Resident = GpuField;
    type Tensor = GpuTensor;

    const QUEUES_WORK: bool = true;

    fn name(&self) -> &str {
        "gpu"
    }

    fn load(
        &self,
        field: &FieldSchema,
        frames: u64,
        pieces: &mut dyn Iterator<Item = Result<Tensor>>,
    ) -> Result<GpuField> {
        let total = frames.saturating_mul(field.frame_bytes() as u64);
        let windows = self.with_stream(|stream| self.0.pool.for_field(stream, total))?;
        let (window, mut loaded) = (self.0.link.window, 0);
        for piece in pieces {
            let piece = piece?;
            let mut rest = piece.bytes();
            ByteRange::check_inside("field", loaded, rest.len() as u64, total as usize)?;
            while !rest.is_empty() {
                let (buffer, offset) =
                    (&windows.buffers[(loaded / window) as usize], loaded % window);
                let part;
                (part, rest) = rest.split_at(rest.len().min((window - offset) as usize));
                self.with_stream(|stream| self.0.kernels.write(stream, buffer, offset, part))?;
                loaded += part.len() as u64;
            }
        }
        self.flush().map(|()| GpuField { dtype: field.dtype, windows })
    }

    fn gather(
        &self,
        resident: &GpuField,
        field: &FieldSchema,
        runs: Runs<'_>,
    ) -> Result<GpuTensor> {
        let (operation, frame) = match resident.dtype == field.dtype {
            true => (Operation::Copy, field.frame_bytes()),
            false => (Operation::Widen, field.shape.iter().product()),
        };
        let (source, ranges) = (&resident.windows.buffers, pieces::of_runs(runs, frame as u64));
        self.with_stream(|stream| {
            let out = self.unwritten(stream, field.dtype, field.batch_shape(runs.samples()))?;
            self.0.kernels.run(stream, operation, source, out.buffer(), ranges).map(|()| out)
        })
    }

    fn upload(&self, tensor: Tensor) -> Result<GpuTensor> {
        self.with_stream(|stream| {
            let out = self.unwritten(stream, tensor.dtype(), tensor.shape().into())?;
            stream.upload(out.buffer(), 0, tensor.bytes()).map(|()| out)
        })
    }

    fn download(&self, tensor: GpuTensor) -> Result<Tensor> {
        let bytes =
            self.with_stream(|stream| stream.download(tensor.buffer(), tensor.byte_len()))?;
        Tensor::from_bytes(tensor.dtype, tensor.shape, bytes)
    }

    fn zeros(&self, bytes: usize) -> Result<GpuTensor> {
        self.with_stream(|stream| {
            let out = self.unwritten(stream, DType::UInt8, vec![bytes])?;
            stream.encoder()?.clear_buffer(out.buffer(), 0, None);
            Ok(out)
        })
    }

    fn write(&self, target: &mut GpuTensor, offset: u64, bytes: &[u8]) -> Result<()> {
        ByteRange::check_inside("target", offset, bytes.len() as u64, target.byte_len())?;
        self.with_stream(|stream| self.0.kernels.write(stream, target.buffer(), offset, bytes))
    }

    fn copy(&self, source: &GpuTensor, target: &mut GpuTensor, ranges: &[ByteRange]) -> Result<()> {
        ByteRange::check(ranges, source.byte_len(), target.byte_len())?;
        let (source, ranges) = (&source.lease.buffers, ranges.iter().copied());
        self.with_stream(|it| {
            self.0.kernels.run(it, Operation::Copy, source, target.buffer(), ranges)
        })
    }

    fn cast(&self, tensor: GpuTensor, dtype: DType, shape: Vec<usize>) -> Result<GpuTensor> {
        let len = tensor.byte_len();
        if byte_len(dtype, &shape) != Some(len) {
            return Err(Error::usage(format!("{len} bytes do not make {dtype} {shape:?}")));
        }
        // Only bools have bytes that are no value, and the CPU device refuses those too.
        if dtype == DType::Bool {
            let bytes = self.with_stream(|stream| stream.download(tensor.buffer(), len))?;
            Tensor::from_bytes(dtype, shape.clone(), bytes)?;
        }
        Ok(GpuTensor { dtype, shape, ..tensor })
    }

    fn reserve(&self, sizes: &[usize], ahead: usize) -> Result<()> {
        let bytes = sizes.iter().copied().fold(0, usize::saturating_add);
        let room = self.0.pool.ledger().room().try_into().unwrap_or(usize::MAX);
        let batches =
            (AHEAD_BYTES.min(room / 2) / bytes.max(1)).clamp(FEWEST_BATCHES, MOST_BATCHES);
        let sizes = Vec::from_iter(sizes.iter().map(|&size| size as u64)).repeat(batches + ahead);
        self.with_stream(|stream| self.0.pool.reserve(stream, &sizes))
    }

    fn flush(&self) -> Result<()> {
        self.with_stream(Stream::flush)
    }
}
