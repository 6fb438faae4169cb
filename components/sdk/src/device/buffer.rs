//! Bytes on the host's device.

#[cfg(target_arch = "wasm32")]
use crate::bindings::device::Buffer as Storage;
pub use crate::bindings::device::Range;
#[cfg(not(target_arch = "wasm32"))]
use native::Storage;

/// Bytes on the host's device. It lasts for one call, and a misuse ends that call.
///
/// In a native test it is ordinary memory, which the test can read with `to_vec`.
#[derive(Debug)]
pub struct Buffer(pub(super) Storage);

impl Buffer {
    /// Allocates this many zeros.
    pub fn zeros(size: u64) -> Self {
        Self(Storage::new(size))
    }

    /// Allocates a copy of these bytes.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut buffer = Self::zeros(bytes.len() as u64);
        buffer.write(0, bytes);
        buffer
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.0.size()
    }

    /// Overwrites the bytes from `offset` on.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.0.write(offset, bytes);
    }

    /// Copies ranges whose targets ascend and do not overlap. Few calls with many ranges are best.
    pub fn copy_from(&mut self, source: &Self, ranges: &[Range]) {
        self.0.copy_from(&source.0, ranges);
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use super::{Buffer, Range};

    #[derive(Debug)]
    pub struct Storage(Vec<u8>);

    impl Storage {
        pub fn new(size: u64) -> Self {
            Self(vec![0; size as usize])
        }

        pub fn size(&self) -> u64 {
            self.0.len() as u64
        }

        pub fn write(&mut self, offset: u64, bytes: &[u8]) {
            self.0[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }

        pub fn copy_from(&mut self, source: &Self, ranges: &[Range]) {
            let is_in_order = ranges.is_sorted_by(|a, b| a.target + a.length <= b.target);
            assert!(is_in_order, "the ranges' targets overlap, or are out of order");
            for range in ranges {
                self.write(
                    range.target,
                    &source.0[range.source as usize..][..range.length as usize],
                );
            }
        }
    }

    impl Buffer {
        /// Its bytes. Only a native test can read them.
        pub fn to_vec(&self) -> Vec<u8> {
            self.0.0.clone()
        }
    }
}
