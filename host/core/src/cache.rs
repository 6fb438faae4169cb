//! The values that were used last, weighed in bytes and shared among threads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

/// About what the bookkeeping of one entry takes.
const ENTRY_BYTES: u64 = 160;

/// Drops the values that were used longest ago to stay within its capacity.
pub struct Cache<K, V> {
    capacity: u64,
    entries: Mutex<Entries<K, V>>,
    released: Condvar,
    process: u32,
    /// A fork's child starts anew, since it has none of the threads that may have held the lock.
    after_fork: OnceLock<Box<Self>>,
}

struct Entries<K, V> {
    by_key: BTreeMap<K, Entry<V>>,
    by_use: BTreeMap<u64, K>,
    claimed: BTreeSet<K>,
    bytes: u64,
    tick: u64,
}

struct Entry<V> {
    value: Arc<V>,
    bytes: u64,
    used: u64,
}

/// The right to make a key's value, so that no two threads do the same work.
pub struct Claim<'a, K: Ord + Copy, V> {
    cache: &'a Cache<K, V>,
    key: K,
}

/// What a value of this size counts for in a [`Cache`].
pub fn weight(bytes: usize) -> u64 {
    (bytes as u64).saturating_add(ENTRY_BYTES)
}

impl<K: Ord + Copy, V> Cache<K, V> {
    /// A cache of `capacity` bytes. It keeps its latest value even if that is larger.
    pub fn new(capacity: u64) -> Self {
        let (by_key, by_use, claimed, released, after_fork) = Default::default();
        let entries = Mutex::new(Entries { by_key, by_use, claimed, bytes: 0, tick: 0 });
        Self { capacity, entries, released, process: process(), after_fork }
    }

    /// The most bytes that it holds.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The cache that this process is to use.
    pub fn here(&self) -> &Self {
        if self.process == process() {
            return self;
        }
        self.after_fork.get_or_init(|| Box::new(Self::new(self.capacity))).here()
    }

    /// Whether a key has a value. Asking does not count as a use.
    pub fn holds(&self, key: K) -> bool {
        self.lock().by_key.contains_key(&key)
    }

    /// How many values of this size it can take before it pushes any out.
    pub fn room_for(&self, bytes: usize) -> u64 {
        self.capacity.saturating_sub(self.lock().bytes) / weight(bytes)
    }

    /// A key's value.
    pub fn get(&self, key: K) -> Option<Arc<V>> {
        let Entries { by_key, by_use, tick, .. } = &mut *self.lock();
        let entry = by_key.get_mut(&key)?;
        *tick += 1;
        by_use.remove(&std::mem::replace(&mut entry.used, *tick));
        by_use.insert(*tick, key);
        Some(entry.value.clone())
    }

    /// Drops values until one of this size fits. Returns one of them, whose memory can be reused.
    pub fn make_room(&self, bytes: usize) -> Option<V> {
        let dropped = self.lock().shrink_to(self.capacity.saturating_sub(weight(bytes)));
        dropped.and_then(Arc::into_inner)
    }

    /// Keeps a value of this size.
    pub fn insert(&self, key: K, value: Arc<V>, bytes: usize) {
        let (mut entries, bytes) = (self.lock(), weight(bytes));
        entries.remove(key);
        entries.shrink_to(self.capacity.saturating_sub(bytes));
        entries.tick += 1;
        entries.bytes += bytes;
        let used = entries.tick;
        entries.by_use.insert(used, key);
        entries.by_key.insert(key, Entry { value, bytes, used });
    }

    /// Claims a key. Unless `waits`, one that another thread has claimed gives `None`.
    pub fn claim(&self, key: K, waits: bool) -> Option<Claim<'_, K, V>> {
        let mut entries = self.lock();
        while !entries.claimed.insert(key) {
            if !waits {
                return None;
            }
            entries = self.released.wait(entries).unwrap_or_else(PoisonError::into_inner);
        }
        Some(Claim { cache: self, key })
    }

    fn lock(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Ord + Copy, V> Entries<K, V> {
    fn remove(&mut self, key: K) -> Option<Arc<V>> {
        let entry = self.by_key.remove(&key)?;
        self.by_use.remove(&entry.used);
        self.bytes -= entry.bytes;
        Some(entry.value)
    }

    fn shrink_to(&mut self, bytes: u64) -> Option<Arc<V>> {
        let mut dropped = None;
        while self.bytes > bytes
            && let Some((_, &oldest)) = self.by_use.first_key_value()
        {
            dropped = self.remove(oldest);
        }
        dropped
    }
}

impl<K: Ord + Copy, V> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        self.cache.lock().claimed.remove(&self.key);
        self.cache.released.notify_all();
    }
}

fn process() -> u32 {
    if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_that_was_used_longest_ago_makes_room() {
        let (cache, mut made) = (Cache::new(2 * weight(10)), Vec::new());
        for key in [1, 2, 1, 3, 1, 2] {
            if cache.get(key).is_none() {
                made.push(key);
                cache.insert(key, Arc::new(key), 10);
            }
        }
        assert_eq!(made, [1, 2, 3, 2]);
    }

    #[test]
    fn a_large_value_pushes_out_several_small_ones() {
        let cache = Cache::new(3 * weight(1000));
        (0..3).for_each(|key| cache.insert(key, Arc::new(key), 1000));
        assert_eq!(cache.room_for(0), 0);
        assert_eq!(cache.make_room(1001), Some(1));
        assert_eq!([0, 1, 2].map(|key| cache.holds(key)), [false, false, true]);
    }

    #[test]
    fn a_key_has_one_claim_at_a_time() {
        let cache = Cache::<u8, ()>::new(0);
        let claim = cache.claim(1, false);
        assert!(claim.is_some() && cache.claim(1, false).is_none());
        assert!(cache.claim(2, false).is_some());
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| cache.claim(1, true).is_some());
            drop(claim);
            assert!(waiter.join().unwrap());
        });
    }
}
