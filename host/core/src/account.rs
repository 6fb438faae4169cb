//! The memory that a job's plugins take together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Fault, Limit, text};

/// Counts the bytes of plugins' instances, and of what the host holds for their outputs. Clones
/// share the count.
#[derive(Clone, Debug, Default)]
pub struct MemoryAccount {
    used: Arc<AtomicU64>,
    limit: u64,
}

/// Bytes that count against a [`MemoryAccount`] until this is dropped.
#[derive(Debug)]
pub struct Charge {
    account: MemoryAccount,
    bytes: u64,
}

impl MemoryAccount {
    /// The same count, under this limit.
    pub fn limited_to(&self, limit: u64) -> Self {
        Self { used: self.used.clone(), limit }
    }

    /// A charge of nothing so far.
    pub fn open(&self) -> Charge {
        Charge { account: self.clone(), bytes: 0 }
    }

    /// Whether this many more bytes would leave half of the limit free.
    pub(crate) fn can_spare(&self, bytes: u64) -> bool {
        self.used.load(Relaxed).saturating_add(bytes) <= self.limit / 2
    }
}

impl Charge {
    /// Adds bytes, unless the account would then be over its limit.
    pub fn add(&mut self, bytes: u64) -> Result<(), Fault> {
        let MemoryAccount { used, limit } = &self.account;
        let within = |used: u64| used.checked_add(bytes).filter(|sum| sum <= limit);
        if used.fetch_update(Relaxed, Relaxed, within).is_err() {
            let allowed = text::bytes(*limit) + ", which counts all plugins' instances and outputs";
            return Err(Fault::Limit { limit: Limit::Memory, allowed });
        }
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.used.fetch_sub(self.bytes, Relaxed);
    }
}
