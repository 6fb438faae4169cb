//! Where one streamed field keeps its values: in this process's cache, or in the one that it shares.

use std::sync::Arc;

use crate::cache::{Cache, Claim};
use crate::sharing::{SharedCache, key};
use crate::{DType, Result, Tensor};

pub type OwnCache = Cache<(usize, u64), Tensor>;

#[derive(Clone, Copy)]
pub enum Shelf<'a> {
    /// With the field's window.
    Own(&'a OwnCache, usize),
    /// With what stands for the field's values in every process.
    Shared(&'a dyn SharedCache, u128),
}

/// The right to make some values, until it is dropped.
pub enum Claimed<'a> {
    Own(#[allow(dead_code)] Claim<'a, (usize, u64), Tensor>),
    Shared(&'a dyn SharedCache, u128, u64),
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        if let Self::Shared(cache, key, claim) = self {
            cache.release(*key, *claim);
        }
    }
}

impl<'a> Shelf<'a> {
    pub fn holds(self, index: u64) -> bool {
        match self {
            Self::Own(cache, window) => cache.holds((window, index)),
            Self::Shared(cache, family) => cache.holds(key(family, index)),
        }
    }

    /// Shows `read` a value, if there is one.
    pub fn with<T>(
        self,
        index: u64,
        buffer: &mut Vec<u8>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        match self {
            Self::Own(cache, window) => cache.get((window, index)).map(|it| read(it.bytes())),
            Self::Shared(cache, family) => cache.get(key(family, index), buffer).map(read),
        }
    }

    pub fn put(self, index: u64, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Own(cache, window) => {
                let value = Tensor::from_bytes(DType::UInt8, vec![bytes.len()], bytes.into())?;
                cache.insert((window, index), Arc::new(value), bytes.len());
            }
            Self::Shared(cache, family) => cache.put(key(family, index), bytes),
        }
        Ok(())
    }

    /// Unless `waits`, what another thread or process has claimed gives `None`.
    pub fn claim(self, index: u64, waits: bool) -> Option<Claimed<'a>> {
        match self {
            Self::Own(cache, window) => cache.claim((window, index), waits).map(Claimed::Own),
            Self::Shared(cache, family) => {
                let key = key(family, index);
                cache.claim(key, waits).map(|claim| Claimed::Shared(cache, key, claim))
            }
        }
    }
}
