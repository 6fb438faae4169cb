//! Where fields stay and batches land.

use crate::plan::Runs;
use crate::{FieldSchema, Result, Tensor};

/// Holds fields and executes plans on them. It only moves bytes, so every device gives the same.
pub trait Device: Send + Sync + 'static {
    /// A field in the device's keeping.
    type Resident: Send + Sync;
    /// A batch's tensor on the device.
    type Tensor: Send + 'static;

    /// The device's name in reports.
    fn name(&self) -> &str;

    /// Takes a field of `frames` frames, which arrive in order as `blocks`.
    fn load(
        &self,
        field: &FieldSchema,
        frames: u64,
        blocks: &mut dyn Iterator<Item = Result<Tensor>>,
    ) -> Result<Self::Resident>;

    /// Gathers runs of a field into a tensor of shape `[samples, steps, ..]`.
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
}
