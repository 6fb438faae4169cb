//! The memory of batches that were dropped, kept for later ones.

use std::sync::{Arc, Mutex, Weak};

use crate::{Result, try_with_capacity, try_zeros};

/// The allocator reuses smaller allocations by itself.
const FEWEST_BYTES: usize = 1 << 17;
const MOST_KEPT: usize = 4;

/// Memory kept for later batches. Fresh memory costs a page fault for every 4 kB, which is more
/// than copying a frame into it.
///
/// The lock is never waited for, since a fork could leave it locked for ever.
#[derive(Default)]
pub struct Spares {
    kept: Mutex<Vec<Vec<u8>>>,
    keeps_none: bool,
}

/// Bytes that may return to some [`Spares`] when they are dropped.
pub struct Storage {
    pub bytes: Vec<u8>,
    home: Option<Weak<Spares>>,
}

impl Spares {
    /// Spares that leave all reuse to the allocator.
    pub fn keeping_none() -> Self {
        Self { keeps_none: true, ..Self::default() }
    }

    /// `len` bytes of any value, which the caller must all overwrite.
    pub fn take(self: &Arc<Self>, len: usize) -> Result<Storage> {
        if len < FEWEST_BYTES || self.keeps_none {
            return try_zeros(len).map(Storage::from);
        }
        let kept = self.kept.try_lock().ok().and_then(|mut kept| kept.pop());
        let mut bytes = match kept.filter(|bytes| (len..=2 * len).contains(&bytes.capacity())) {
            Some(bytes) => bytes,
            None => try_zeros(len)?,
        };
        bytes.resize(len, 0);
        Ok(Storage { bytes, home: Some(Arc::downgrade(self)) })
    }
}

impl Storage {
    /// No bytes yet, and room for `len`.
    #[inline]
    pub fn with_capacity(len: usize, spares: Option<&Arc<Spares>>) -> Result<Self> {
        match spares.filter(|it| len >= FEWEST_BYTES && !it.keeps_none) {
            Some(spares) => spares.take(len).map(|mut storage| {
                storage.bytes.clear();
                storage
            }),
            None => try_with_capacity(len).map(Self::from),
        }
    }

    pub fn is_reused(&self) -> bool {
        self.home.is_some()
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.home = None;
        std::mem::take(&mut self.bytes)
    }
}

impl From<Vec<u8>> for Storage {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, home: None }
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if let Some(home) = self.home.as_ref().and_then(Weak::upgrade)
            && let Ok(mut kept) = home.kept.try_lock()
            && kept.len() < MOST_KEPT
        {
            kept.push(std::mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_only_once_it_is_dropped() {
        let spares = Arc::new(Spares::default());
        let mut first = spares.take(FEWEST_BYTES).unwrap();
        first.bytes[0] = 7;
        let second = spares.take(FEWEST_BYTES).unwrap();
        drop(first);
        assert_eq!((second.bytes[0], spares.take(FEWEST_BYTES).unwrap().bytes[0]), (0, 7));
    }
}
