//! The `device` capability, on the CPU device.

use std::sync::Arc;

use tensormill_core::component::{BufferId, Buffers};
use tensormill_core::{ByteRange, text};
use wasm_bindgen::prelude::*;

use crate::message;

/// What one call may allocate. Writes and copies take only time, which the page limits.
const QUOTA_BYTES: u64 = 500_000_000;

/// The buffers of one call.
#[wasm_bindgen]
pub struct Grant {
    buffers: Arc<dyn Buffers>,
    allocated: u64,
}

impl Grant {
    pub fn new(buffers: Arc<dyn Buffers>) -> Self {
        Self { buffers, allocated: 0 }
    }
}

#[wasm_bindgen]
impl Grant {
    /// Allocates zeros.
    pub fn allocate(&mut self, bytes: u64) -> Result<BufferId, String> {
        const SMALLEST_BYTES: u64 = 4096;
        self.allocated = self.allocated.saturating_add(bytes.max(SMALLEST_BYTES));
        if self.allocated > QUOTA_BYTES {
            return Err(format!("it allocated more than {} in one call", text::bytes(QUOTA_BYTES)));
        }
        self.buffers.allocate(bytes).map_err(message)
    }

    /// A buffer's size in bytes.
    pub fn size(&self, buffer: BufferId) -> Result<u64, String> {
        self.buffers.size(buffer).map_err(message)
    }

    /// Overwrites a buffer's bytes from `offset` on.
    pub fn write(&self, target: BufferId, offset: u64, bytes: &[u8]) -> Result<(), String> {
        self.buffers.write(target, offset, bytes).map_err(message)
    }

    /// Copies ranges, each given as its source, its target and its length.
    pub fn copy(&self, source: BufferId, target: BufferId, ranges: &[u64]) -> Result<(), String> {
        let range = |&[source, target, length]: &[u64; 3]| ByteRange { source, target, length };
        let ranges = Vec::from_iter(ranges.as_chunks().0.iter().map(range));
        self.buffers.copy(source, target, &ranges).map_err(message)
    }
}
