//! The pieces of a field that were used last, shared among threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, TryLockError};

use crate::{Result, Tensor};

/// It is locked while its piece is being read, so that no two threads read the same.
type Slot = Mutex<Option<Arc<Tensor>>>;

pub struct Cache {
    capacity: usize,
    slots: Mutex<Slots>,
    process: u32,
    /// A fork's child starts anew, since it has none of the threads that may have held the locks.
    after_fork: OnceLock<Box<Cache>>,
}

#[derive(Default)]
struct Slots {
    /// Each piece's slot, and the tick at which it was last used.
    by_piece: BTreeMap<usize, (Arc<Slot>, u64)>,
    by_use: BTreeMap<u64, usize>,
    tick: u64,
}

impl Cache {
    /// A cache with room for this many pieces.
    pub fn new(capacity: usize) -> Self {
        let (slots, after_fork) = Default::default();
        Self { capacity: capacity.max(1), slots, process: process(), after_fork }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The cache that this process is to use.
    pub fn here(&self) -> &Self {
        if self.process == process() {
            return self;
        }
        self.after_fork.get_or_init(|| Box::new(Self::new(self.capacity))).here()
    }

    pub fn holds(&self, piece: usize) -> bool {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner).by_piece.contains_key(&piece)
    }

    /// A piece, which is read if need be. Unless `waits`, one that another thread is reading
    /// is `None`.
    pub fn get(
        &self,
        piece: usize,
        waits: bool,
        read: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Option<Arc<Tensor>>> {
        let slot = self.slot(piece);
        let mut held = match slot.try_lock() {
            Ok(held) => held,
            Err(TryLockError::WouldBlock) if !waits => return Ok(None),
            Err(TryLockError::WouldBlock) => slot.lock().unwrap_or_else(PoisonError::into_inner),
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        };
        if held.is_none() {
            *held = Some(Arc::new(read()?));
        }
        Ok(held.clone())
    }

    /// Room is made before a piece is read, so that the cache never holds more than its capacity.
    fn slot(&self, piece: usize) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let Slots { by_piece, by_use, tick } = &mut *slots;
        *tick += 1;
        let (slot, used) = by_piece.entry(piece).or_default();
        by_use.remove(&std::mem::replace(used, *tick));
        by_use.insert(*tick, piece);
        let slot = slot.clone();
        if by_use.len() > self.capacity
            && let Some((_, oldest)) = by_use.pop_first()
        {
            by_piece.remove(&oldest);
        }
        slot
    }
}

fn process() -> u32 {
    if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_piece_that_was_used_longest_ago_makes_room() {
        let (cache, mut reads) = (Cache::new(2), Vec::new());
        for piece in [1, 2, 1, 3, 1, 2] {
            let read = || {
                reads.push(piece);
                Tensor::from_slice(&[1], &[piece as u8])
            };
            assert_eq!(cache.get(piece, true, read).unwrap().unwrap().bytes(), [piece as u8]);
        }
        assert_eq!(reads, [1, 2, 3, 2]);
    }
}
