//! The `device` capability, on the CPU device.

use std::sync::Arc;

use tensormill_core::component::{BufferId, Buffers};
use tensormill_core::{ByteRange, DeviceQuota, text};
use wasm_bindgen::prelude::*;

use crate::message;

/// What one call may allocate, write and copy.
const QUOTA_BYTES: u64 = 1_000_000_000;

/// The buffers of one call.
#[wasm_bindgen]
pub struct Grant {
    buffers: Arc<dyn Buffers>,
    quota: DeviceQuota,
}

impl Grant {
    pub fn new(buffers: Arc<dyn Buffers>) -> Self {
        Self { buffers, quota: DeviceQuota::new(QUOTA_BYTES) }
    }

    /// The buffers, if the quota covers a request of this many bytes.
    fn charge(&mut self, bytes: u64) -> Result<&dyn Buffers, String> {
        let over = |_| format!("it went over the device quota of {}", text::bytes(QUOTA_BYTES));
        self.quota.charge(bytes).map_err(over)?;
        Ok(&*self.buffers)
    }
}

#[wasm_bindgen]
impl Grant {
    /// Allocates zeros.
    pub fn allocate(&mut self, bytes: u64) -> Result<BufferId, String> {
        self.charge(bytes)?.allocate(bytes).map_err(message)
    }

    /// A buffer's size in bytes.
    pub fn size(&mut self, buffer: BufferId) -> Result<u64, String> {
        self.charge(0)?.size(buffer).map_err(message)
    }

    /// Overwrites a buffer's bytes from `offset` on.
    pub fn write(&mut self, target: BufferId, offset: u64, bytes: &[u8]) -> Result<(), String> {
        self.charge(bytes.len() as u64)?.write(target, offset, bytes).map_err(message)
    }

    /// Copies ranges, each given as its source, its target and its length.
    pub fn copy(
        &mut self,
        source: BufferId,
        target: BufferId,
        ranges: &[u64],
    ) -> Result<(), String> {
        let range = |&[source, target, length]: &[u64; 3]| ByteRange { source, target, length };
        let ranges = Vec::from_iter(ranges.as_chunks().0.iter().map(range));
        self.charge(DeviceQuota::cost_of_copy(&ranges))?
            .copy(source, target, &ranges)
            .map_err(message)
    }
}
