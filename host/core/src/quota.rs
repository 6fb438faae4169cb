//! What one call of a device transform may ask of the device, in every engine.

use crate::ByteRange;

/// However small, each request and each range costs the host something, and so counts as this much.
const SMALLEST_REQUEST_BYTES: u64 = 4096;
const SMALLEST_RANGE_BYTES: u64 = 16;

/// The bytes that a call may still allocate, write and copy. Dropping a buffer gives nothing back,
/// since a GPU frees it only later.
#[derive(Debug, Default)]
pub struct DeviceQuota {
    left: u64,
}

/// A request that its call's [`DeviceQuota`] does not cover.
#[derive(Debug)]
pub struct OverQuota;

impl DeviceQuota {
    /// The quota at the start of a call.
    pub fn new(bytes: u64) -> Self {
        Self { left: bytes }
    }

    /// Charges one request that allocates, writes or copies this many bytes.
    pub fn charge(&mut self, bytes: u64) -> Result<(), OverQuota> {
        self.left = self.left.checked_sub(bytes.max(SMALLEST_REQUEST_BYTES)).ok_or(OverQuota)?;
        Ok(())
    }

    /// The bytes to charge for copying these ranges.
    pub fn cost_of_copy(ranges: &[ByteRange]) -> u64 {
        let lengths = ranges.iter().map(|range| range.length.max(SMALLEST_RANGE_BYTES));
        lengths.fold(0, u64::saturating_add)
    }
}
