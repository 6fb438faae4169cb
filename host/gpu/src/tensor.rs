//! What the application gets.

use std::fmt;

use tensormill_core::DType;

use crate::pool::Lease;

/// A dense array in a `wgpu::Buffer`, little-endian and in C order.
///
/// Work that is submitted to the device's queue after the batch was delivered sees its contents.
/// The buffer is used again only once this, every clone of the buffer and every bind group or
/// command that refers to it are gone.
pub struct GpuTensor {
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) lease: Lease,
}

impl GpuTensor {
    /// The elements, followed by zeros up to a multiple of 4 bytes. Its usages are `STORAGE`,
    /// `COPY_SRC` and `COPY_DST`. Do not destroy it.
    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.lease.buffers[0]
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size of the elements in bytes.
    pub fn byte_len(&self) -> usize {
        self.dtype.size() * self.shape.iter().product::<usize>()
    }
}

impl fmt::Debug for GpuTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GpuTensor({} {:?})", self.dtype, self.shape)
    }
}
