//! The device transform role: a step that only moves bytes, and has the host's device move them.
//!
//! Its fields never enter the component, so on a GPU they are never read back. The host must grant
//! it the `device` capability.

mod buffer;
#[cfg(target_arch = "wasm32")]
mod export;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::transform::Description;
use crate::{Dtype, Error, Result, Rng, Schema, Summary, Tensor, with_element};
pub use buffer::{Buffer, Range};
#[cfg(target_arch = "wasm32")]
pub use export::Export;

/// Like [`Transform`](crate::transform::Transform), but over fields on the device.
pub trait DeviceTransform: DeserializeOwned + 'static {
    /// Checks the configuration against the fields at hand, and says what the step does to them.
    fn describe(&self, schema: &Schema) -> Result<Description>;

    /// Receives the statistics that the description asked for, in that order, before any batch.
    fn prepare(&mut self, _schema: &Schema, _statistics: Vec<Summary>) -> Result<()> {
        Ok(())
    }

    /// Changes, replaces or adds the fields that the description writes.
    fn forward(&self, batch: &mut DeviceBatch) -> Result<()>;

    /// Undoes `forward`. It is called only if the description says `invertible`.
    fn inverse(&self, _batch: &mut DeviceBatch) -> Result<()> {
        Err(Error::new("it is described as invertible, but has no inverse"))
    }
}

/// A dense array on the device.
#[derive(Debug)]
pub struct DeviceTensor {
    /// The element type.
    pub dtype: Dtype,
    /// The length of each axis.
    pub shape: Vec<u64>,
    /// The elements, little-endian and in C order.
    pub buffer: Buffer,
}

impl DeviceTensor {
    /// Allocates a tensor of zeros.
    pub fn zeros(dtype: Dtype, shape: &[u64]) -> Self {
        let size = with_element!(dtype, T => size_of::<T>() as u64);
        let buffer = Buffer::zeros(shape.iter().copied().fold(size, u64::saturating_mul));
        Self { dtype, shape: shape.into(), buffer }
    }

    /// The bytes from one index of an axis to the next.
    pub fn stride(&self, axis: usize) -> u64 {
        let size = with_element!(self.dtype, T => size_of::<T>() as u64);
        size * self.shape[axis + 1..].iter().product::<u64>()
    }
}

/// Writes a tensor to the device.
impl From<Tensor> for DeviceTensor {
    fn from(Tensor { dtype, shape, data }: Tensor) -> Self {
        Self { dtype, shape, buffer: Buffer::from_bytes(&data) }
    }
}

/// The fields that a device transform reads, to be changed in place or replaced.
#[derive(Debug, Default)]
pub struct DeviceBatch {
    tensors: BTreeMap<String, DeviceTensor>,
    keys: Vec<u64>,
}

impl DeviceBatch {
    /// A batch with no fields yet and a random key for each sample, for a test to fill.
    pub fn with_keys(keys: impl IntoIterator<Item = u64>) -> Self {
        Self { tensors: BTreeMap::new(), keys: keys.into_iter().collect() }
    }

    /// Adds a field, or replaces the one of that name.
    pub fn insert(&mut self, name: &str, tensor: impl Into<DeviceTensor>) {
        self.tensors.insert(name.into(), tensor.into());
    }

    /// Takes a field out, to use it while another is being changed.
    pub fn remove(&mut self, name: &str) -> Result<DeviceTensor> {
        self.tensors.remove(name).ok_or_else(|| Error::not_given(name))
    }

    /// One field by name.
    pub fn tensor(&self, name: &str) -> Result<&DeviceTensor> {
        self.tensors.get(name).ok_or_else(|| Error::not_given(name))
    }

    /// One field by name, to change in place. The description must write or drop it.
    pub fn tensor_mut(&mut self, name: &str) -> Result<&mut DeviceTensor> {
        self.tensors.get_mut(name).ok_or_else(|| Error::not_given(name))
    }

    /// Every field. A frame transform that reads several may be given any of them.
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = (&str, &mut DeviceTensor)> {
        self.tensors.iter_mut().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// A generator for each sample, if the transform describes itself as random.
    pub fn rngs(&self) -> Vec<Rng> {
        self.keys.iter().map(|&key| Rng::new(key)).collect()
    }
}

/// Makes a [`DeviceTransform`] the component's export.
#[macro_export]
macro_rules! export_device_transform {
    ($transform:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::device::Export<$transform>;
            $crate::bindings::device_transform::export!(
                Export with_types_in $crate::bindings::device_transform
            );
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn(&$transform, &mut $crate::device::DeviceBatch) -> $crate::Result<()> =
            $crate::device::DeviceTransform::forward;
    };
}
