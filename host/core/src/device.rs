//! Where fields stay and batches land.

use std::ops::Range;
use std::sync::Arc;

use crate::plan::Runs;
use crate::sharing::SharedBytes;
use crate::spares::Spares;
use crate::{DType, Error, FieldSchema, Result, Tensor};

/// Holds fields and executes plans on them. It only moves bytes, so every device gives the same.
///
/// Clones are handles to one device. Only Tensormill implements it, so later versions may add to it.
pub trait Device: Clone + Send + Sync + 'static {
    /// A field in the device's keeping.
    type Resident: Send + Sync;
    /// A batch's tensor on the device.
    type Tensor: Send + 'static;

    /// Whether its calls only queue work, so that more threads would gain nothing.
    const QUEUES_WORK: bool = false;

    /// Takes a field that lies in shared memory, if the device keeps its fields in host memory.
    #[doc(hidden)]
    const ADOPT: Option<Adopt<Self::Resident>> = None;

    /// The device's name in reports.
    fn name(&self) -> &str;

    /// Takes a field of `frames` frames, which arrive in order as `pieces`.
    #[doc(hidden)]
    fn load(
        &self,
        field: &FieldSchema,
        frames: u64,
        pieces: &mut dyn Iterator<Item = Result<Tensor>>,
    ) -> Result<Self::Resident>;

    /// Has a field's batches reuse these spares, if the device gathers into host memory.
    #[doc(hidden)]
    fn reuse(_: &mut Self::Resident, _: Arc<Spares>) {}

    /// Gathers runs of a field into a tensor of shape `[samples, steps, ..]`. A field that was
    /// loaded as float16 and is asked for as float32 is widened on the way.
    #[doc(hidden)]
    fn gather(
        &self,
        resident: &Self::Resident,
        field: &FieldSchema,
        runs: Runs<'_>,
    ) -> Result<Self::Tensor>;

    /// Moves a tensor from host memory to the device.
    fn upload(&self, tensor: Tensor) -> Result<Self::Tensor>;

    /// Moves a tensor to host memory.
    fn download(&self, tensor: Self::Tensor) -> Result<Tensor>;

    /// A `uint8` tensor of this many zeros.
    #[doc(hidden)]
    fn zeros(&self, bytes: usize) -> Result<Self::Tensor>;

    /// Overwrites a tensor's bytes from `offset` on.
    #[doc(hidden)]
    fn write(&self, target: &mut Self::Tensor, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Copies ranges of bytes, which must pass [`ByteRange::check`].
    #[doc(hidden)]
    fn copy(
        &self,
        source: &Self::Tensor,
        target: &mut Self::Tensor,
        ranges: &[ByteRange],
    ) -> Result<()>;

    /// Copies some columns of each row of a matrix.
    #[doc(hidden)]
    fn copy_columns(
        &self,
        source: &Self::Tensor,
        target: &mut Self::Tensor,
        columns: Columns<'_>,
    ) -> Result<()> {
        self.copy(source, target, &Vec::from_iter(columns.ranges()))
    }

    /// The same bytes under another type and shape.
    #[doc(hidden)]
    fn cast(&self, tensor: Self::Tensor, dtype: DType, shape: Vec<usize>) -> Result<Self::Tensor>;

    /// Makes sure of room for batches whose tensors have these sizes in bytes, while `ahead` of them
    /// wait for their consumer.
    #[doc(hidden)]
    fn reserve(&self, _sizes: &[usize], _ahead: usize) -> Result<()> {
        Ok(())
    }

    /// Starts whatever work has only been queued. The pipeline does so after each batch.
    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

type Adopt<Resident> = fn(&FieldSchema, SharedBytes) -> Resident;

/// Columns to copy from one matrix to another.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    /// The bytes of a cell.
    pub size: usize,
    /// For each row of the target, the row of the source.
    pub rows: &'a [usize],
    /// The cells in a row of the source.
    pub source_width: usize,
    /// The cells in a row of the target.
    pub target_width: usize,
    /// Columns of the source, and the column of the target that they start at, which must rise.
    pub parts: &'a [(Range<usize>, usize)],
}

impl Columns<'_> {
    pub(crate) fn ranges(&self) -> impl Iterator<Item = ByteRange> {
        self.rows.iter().enumerate().flat_map(move |(to_row, from_row)| {
            self.parts.iter().map(move |(from, to)| ByteRange {
                source: ((from_row * self.source_width + from.start) * self.size) as u64,
                target: ((to_row * self.target_width + to) * self.size) as u64,
                length: (from.len() * self.size) as u64,
            })
        })
    }
}

/// Bytes to copy from one tensor to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    /// The offset of the first byte in the source.
    pub source: u64,
    /// The offset of the first byte in the target.
    pub target: u64,
    /// The number of bytes.
    pub length: u64,
}

impl ByteRange {
    /// Refuses ranges that leave either tensor, or whose targets overlap or are out of order. A GPU
    /// copies them all at once, so an overlap would have no one result.
    pub fn check(ranges: &[Self], source_bytes: usize, target_bytes: usize) -> Result<()> {
        let mut end = 0;
        for &Self { source, target, length } in ranges {
            Self::check_inside("source", source, length, source_bytes)?;
            Self::check_inside("target", target, length, target_bytes)?;
            if target < end {
                return Err(Error::usage(format!(
                    "a range's target starts at byte {target}, but the one before ends at {end}"
                )));
            }
            end = target + length;
        }
        Ok(())
    }

    /// Refuses `length` bytes from `start` on, unless they lie within `bytes`.
    pub fn check_inside(what: &str, start: u64, length: u64, bytes: usize) -> Result<()> {
        if start.checked_add(length).is_some_and(|end| end <= bytes as u64) {
            return Ok(());
        }
        Err(Error::usage(format!("{length} bytes from byte {start} on leave a {what} of {bytes}")))
    }
}
