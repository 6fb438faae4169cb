//! Values that are weighed in bytes and shared among threads.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;
use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

/// About what the bookkeeping of one entry takes.
const ENTRY_BYTES: u64 = 160;
/// A cache asks whether it may grow each time that it has grown by this much.
const GROWTH_STEP_BYTES: u64 = 64 << 20;

/// How much a value deserves its room. It may change while the value is kept.
pub type Worth = u64;

/// Stays within its capacity by dropping the values of the least worth, and of those the ones that
/// were used longest ago.
pub struct Cache<K, V> {
    capacity: u64,
    may_grow: fn() -> bool,
    entries: Mutex<Entries<K, V>>,
    released: Condvar,
    process: u32,
    /// A fork's child starts anew, since it has none of the threads that may have held the lock.
    after_fork: OnceLock<Box<Self>>,
}

struct Entries<K, V> {
    by_key: BTreeMap<K, Entry<V>>,
    by_worth: BTreeMap<(Worth, u64), K>,
    claimed: BTreeSet<K>,
    bytes: u64,
    /// The capacity, or less once `may_grow` has said no.
    limit: u64,
    /// The size at which to call `may_grow` again.
    next_step: u64,
    tick: u64,
}

struct Entry<V> {
    value: Arc<V>,
    bytes: u64,
    /// The value's worth, and the tick at which it was last used.
    place: (Worth, u64),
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
        Self::growing_while(capacity, || true)
    }

    /// Like [`new`](Self::new), but the cache stops growing once `may_grow` returns false.
    pub fn growing_while(capacity: u64, may_grow: fn() -> bool) -> Self {
        let (by_key, by_worth, claimed, released, after_fork) = Default::default();
        let (limit, next_step) = (capacity, GROWTH_STEP_BYTES);
        let entries = Entries { by_key, by_worth, claimed, bytes: 0, limit, next_step, tick: 0 };
        Self {
            capacity,
            may_grow,
            entries: entries.into(),
            released,
            process: process(),
            after_fork,
        }
    }

    /// The cache that this process is to use.
    pub fn for_this_process(&self) -> &Self {
        if self.process == process() {
            return self;
        }
        self.after_fork
            .get_or_init(|| Box::new(Self::growing_while(self.capacity, self.may_grow)))
            .for_this_process()
    }

    /// Whether a key has a value. Asking does not count as a use.
    pub fn holds(&self, key: K) -> bool {
        self.lock().by_key.contains_key(&key)
    }

    /// For each of `count` new values of this size, the worth of the value that it would push out:
    /// `None` while there is room, and the highest once nothing is left to push out.
    pub fn worths_to_evict(&self, bytes: usize, count: usize) -> Vec<Option<Worth>> {
        let entries = self.lock();
        let room = entries.limit.saturating_sub(entries.bytes) / weight(bytes);
        let worths = entries.by_worth.keys().map(|(worth, _)| *worth).chain(repeat(Worth::MAX));
        (0..room).map(|_| None).chain(worths.map(Some)).take(count).collect()
    }

    /// A key's value.
    pub fn get(&self, key: K) -> Option<Arc<V>> {
        self.lock().touch(key, None)
    }

    /// Changes the worth of a key's value, if it has one.
    pub fn set_worth(&self, key: K, worth: Worth) {
        self.lock().touch(key, Some(worth));
    }

    /// The keys in a range that have values.
    pub fn keys(&self, range: RangeInclusive<K>) -> Vec<K> {
        self.lock().by_key.range(range).map(|(key, _)| *key).collect()
    }

    /// Drops values until one of this size fits. Returns one of them, whose memory can be reused.
    pub fn make_room(&self, bytes: usize) -> Option<V> {
        self.lock().make_room(weight(bytes)).and_then(Arc::into_inner)
    }

    /// Keeps a value of this size, at the highest worth.
    pub fn insert(&self, key: K, value: Arc<V>, bytes: usize) {
        self.insert_at(Worth::MAX, key, value, bytes);
    }

    /// Keeps a value of this size and worth.
    pub fn insert_at(&self, worth: Worth, key: K, value: Arc<V>, bytes: usize) {
        let (mut entries, bytes) = (self.lock(), weight(bytes));
        entries.remove(key);
        entries.make_room(bytes);
        entries.tick += 1;
        entries.bytes += bytes;
        let place = (worth, entries.tick);
        entries.by_worth.insert(place, key);
        entries.by_key.insert(key, Entry { value, bytes, place });
        if entries.bytes >= entries.next_step {
            entries.next_step = entries.bytes + GROWTH_STEP_BYTES;
            entries.limit = if (self.may_grow)() { entries.limit } else { entries.bytes };
        }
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
    fn touch(&mut self, key: K, worth: Option<Worth>) -> Option<Arc<V>> {
        let entry = self.by_key.get_mut(&key)?;
        self.tick += 1;
        self.by_worth.remove(&entry.place);
        entry.place = (worth.unwrap_or(entry.place.0), self.tick);
        self.by_worth.insert(entry.place, key);
        Some(entry.value.clone())
    }

    fn remove(&mut self, key: K) -> Option<Arc<V>> {
        let entry = self.by_key.remove(&key)?;
        self.by_worth.remove(&entry.place);
        self.bytes -= entry.bytes;
        Some(entry.value)
    }

    fn make_room(&mut self, bytes: u64) -> Option<Arc<V>> {
        let mut dropped = None;
        while self.bytes + bytes > self.limit
            && let Some((_, &least)) = self.by_worth.first_key_value()
        {
            dropped = self.remove(least);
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
        assert_eq!(cache.make_room(1001), Some(1));
        assert_eq!([0, 1, 2].map(|key| cache.holds(key)), [false, false, true]);
    }

    #[test]
    fn worth_counts_before_use() {
        let cache = Cache::new(3 * weight(10));
        [5, 1].into_iter().for_each(|worth| cache.insert_at(worth, worth, Arc::new(()), 10));
        assert_eq!(cache.worths_to_evict(10, 4), [None, Some(1), Some(5), Some(Worth::MAX)]);
        [9, 7].into_iter().for_each(|worth| cache.insert_at(worth, worth, Arc::new(()), 10));
        cache.set_worth(9, 0);
        cache.make_room(10);
        assert_eq!(cache.keys(0..=9), [5, 7]);
    }

    #[test]
    fn it_stops_growing_when_it_is_told_to() {
        for (may_grow, kept) in [((|| true) as fn() -> bool, 100), (|| false, 4)] {
            let cache = Cache::growing_while(u64::MAX, may_grow);
            (0..100)
                .for_each(|key| cache.insert(key, Arc::new(()), GROWTH_STEP_BYTES as usize / 4));
            assert_eq!(cache.keys(0..=99).len(), kept);
        }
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
