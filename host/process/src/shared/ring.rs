//! A cache that processes share without a lock: a circular log, in which the oldest entry goes first.
//!
//! An entry has a checksum that is seeded with its key. So one that has been overwritten, or that a
//! killed process has left half written, reads as absent. Entries go through `pread` and `pwrite`,
//! which cost no address space and do not count as each process's own memory.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use memmap2::{MmapOptions, MmapRaw};
use twox_hash::XxHash3_128;

/// Places in the log are counted in units of this size.
const UNIT_BYTES: u64 = 32;
/// An entry starts with its key, its length and its checksum.
const HEADER_BYTES: usize = 32;
/// A slot of the index has some bits of a key above these, which hold its entry's place.
const PLACE_MASK: u64 = (1 << 48) - 1;
const SLOTS_PER_BUCKET: usize = 8;
const BYTES_PER_SLOT: u64 = 1024;
const MOST_SLOTS: u64 = 1 << 25;
const CLAIMS: usize = 4096;
/// A claim lapses after this, in case its process has died. Work that is done twice costs only time.
const CLAIM_LIFETIME: Duration = Duration::from_secs(5);
const GROWTH_STEP_BYTES: u64 = 64 << 20;

/// The shared words: the units written so far, the log's size in bytes, the most of it that has been
/// touched, the claims, and then the index.
const HEAD: usize = 0;
const SIZE: usize = 8;
const TOUCHED: usize = 9;
const FIRST_CLAIM: usize = 16;
const FIRST_SLOT: usize = FIRST_CLAIM + CLAIMS;

/// One process's handle on the cache.
pub struct Ring {
    file: File,
    map: MmapRaw,
    may_grow: fn() -> bool,
}

fn table_bytes(budget: u64) -> u64 {
    let slots = (budget / BYTES_PER_SLOT).clamp(1024, MOST_SLOTS);
    ((FIRST_SLOT as u64 + slots) * 8).next_multiple_of(1 << 16)
}

fn milliseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_millis() as u64)
}

fn header(key: u128, bytes: &[u8]) -> [u8; HEADER_BYTES] {
    let (mut header, seed) = ([0; HEADER_BYTES], (key ^ key >> 64) as u64);
    header[..16].copy_from_slice(&key.to_le_bytes());
    header[16..24].copy_from_slice(&(bytes.len() as u64).to_le_bytes());
    header[24..].copy_from_slice(&XxHash3_128::oneshot_with_seed(seed, bytes).to_le_bytes()[..8]);
    header
}

impl Ring {
    /// The last entry before the log starts over may reach beyond its end.
    pub(super) fn file_bytes(budget: u64) -> u64 {
        table_bytes(budget).saturating_add(budget.saturating_mul(2))
    }

    pub(super) fn new(file: File, budget: u64, may_grow: fn() -> bool) -> io::Result<Self> {
        let map = MmapOptions::new().len(table_bytes(budget) as usize).map_raw(&file)?;
        Ok(Self { file, map, may_grow })
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned to a page, its file cannot shrink, and every process uses
        // these bytes as atomics only.
        #[allow(unsafe_code)]
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8)
        }
    }

    /// Changes the log's size, and frees what lies beyond.
    pub(super) fn resize(&self, bytes: u64) {
        self.words()[SIZE].store(bytes, SeqCst);
        if self.words()[TOUCHED].fetch_min(bytes, SeqCst) > bytes + bytes / 4 {
            let (mode, start) =
                (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, self.offset(bytes) as i64);
            // SAFETY: the descriptor is open, and the range lies beyond the mapping.
            #[allow(unsafe_code)]
            unsafe {
                libc::fallocate(self.file.as_raw_fd(), mode, start, i64::MAX / 2)
            };
        }
    }

    /// The bytes that it can hold.
    pub fn capacity(&self) -> u64 {
        self.words()[SIZE].load(SeqCst)
    }

    fn offset(&self, in_log: u64) -> u64 {
        self.map.len() as u64 + in_log
    }

    /// The slots that may hold a key, and the bits by which one shows it.
    fn bucket(&self, key: u128) -> (&[AtomicU64], u64) {
        let buckets = self.words()[FIRST_SLOT..].as_chunks::<SLOTS_PER_BUCKET>().0;
        (&buckets[key as usize % buckets.len()], (key >> 64) as u64 & !PLACE_MASK | 1 << 63)
    }

    /// The bytes that have been written since a slot's entry.
    fn age(&self, slot: u64) -> u64 {
        match slot {
            0 => u64::MAX,
            _ => (self.words()[HEAD].load(SeqCst).wrapping_sub(slot) & PLACE_MASK) * UNIT_BYTES,
        }
    }

    /// Where a key's entry probably lies.
    fn find(&self, key: u128) -> Option<u64> {
        let ((slots, tag), size) = (self.bucket(key), self.capacity());
        let slot = slots.iter().map(|it| it.load(SeqCst)).find(|it| it & !PLACE_MASK == tag)?;
        let in_log = ((slot & PLACE_MASK) * UNIT_BYTES).checked_rem(size)?;
        (self.age(slot) <= size).then(|| self.offset(in_log))
    }

    /// Whether a key probably has a value.
    pub fn holds(&self, key: u128) -> bool {
        self.find(key).is_some()
    }

    /// Reads a key's value into `buffer`.
    pub fn get<'a>(&self, key: u128, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let (offset, mut stored) = (self.find(key)?, [0; HEADER_BYTES]);
        self.file.read_exact_at(&mut stored, offset).ok()?;
        let len = u64::from_le_bytes(*stored[16..].first_chunk()?);
        if stored[..16] != key.to_le_bytes() || len > self.capacity() {
            return None;
        }
        buffer.resize(len as usize, 0);
        self.file.read_exact_at(buffer, offset + HEADER_BYTES as u64).ok()?;
        (stored == header(key, buffer)).then_some(buffer)
    }

    /// Keeps a value in the place of the oldest, unless it would take much of the whole cache.
    pub fn put(&self, key: u128, bytes: &[u8]) {
        let (words, size) = (self.words(), self.capacity());
        let units = ((HEADER_BYTES + bytes.len()) as u64).div_ceil(UNIT_BYTES);
        if units * UNIT_BYTES > size / 4 {
            return;
        }
        let place = words[HEAD].fetch_add(units, SeqCst) & PLACE_MASK;
        let in_log = place * UNIT_BYTES % size;
        let touched = words[TOUCHED].fetch_max(in_log, SeqCst);
        if in_log / GROWTH_STEP_BYTES > touched / GROWTH_STEP_BYTES && !(self.may_grow)() {
            self.resize(in_log);
            return;
        }
        let offset = self.offset(in_log);
        let written = self.file.write_all_at(&header(key, bytes), offset);
        if written.and(self.file.write_all_at(bytes, offset + HEADER_BYTES as u64)).is_ok() {
            let (slots, tag) = self.bucket(key);
            let slot = slots.iter().max_by_key(|slot| {
                let slot = slot.load(SeqCst);
                (slot & !PLACE_MASK == tag, self.age(slot))
            });
            slot.iter().for_each(|slot| slot.store(tag | place, SeqCst));
        }
    }

    fn claim_word(&self, key: u128) -> &AtomicU64 {
        &self.words()[FIRST_CLAIM + key as usize % CLAIMS]
    }

    /// Claims the making of a key's value. Unless `waits`, another's claim gives `None`.
    pub fn claim(&self, key: u128, waits: bool) -> Option<u64> {
        loop {
            let now = milliseconds();
            let has_lapsed = |since: u64| now.abs_diff(since) > CLAIM_LIFETIME.as_millis() as u64;
            let take = |since| has_lapsed(since).then_some(now);
            match self.claim_word(key).fetch_update(SeqCst, SeqCst, take) {
                Ok(_) => return Some(now),
                Err(_) if waits => std::thread::sleep(Duration::from_micros(500)),
                Err(_) => return None,
            }
        }
    }

    /// Ends a claim, unless it has lapsed and been taken.
    pub fn release(&self, key: u128, claim: u64) {
        let _ = self.claim_word(key).compare_exchange(claim, 0, SeqCst, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::Group;

    fn key(number: u64) -> u128 {
        XxHash3_128::oneshot(&number.to_le_bytes())
    }

    fn two_handles(budget: u64) -> [Ring; 2] {
        let group = Group(crate::unique());
        [(); 2].map(|()| group.ring(budget, || true).unwrap())
    }

    #[test]
    fn the_latest_entries_stay_and_the_memory_does_not_grow() {
        use std::os::unix::fs::MetadataExt;
        let ([writer, reader], mut buffer) = (two_handles(1 << 20), Vec::new());
        (0..1000).for_each(|it| writer.put(key(it), &[it as u8; 10_000]));
        let kept = (0..1000).filter(|&it| {
            reader
                .get(key(it), &mut buffer)
                .inspect(|got| assert_eq!(*got, [it as u8; 10_000]))
                .is_some()
        });
        // 104 entries of 10,048 bytes fit into 1 MiB.
        assert!(kept.eq(896..1000));
        assert!(writer.file.metadata().unwrap().blocks() * 512 < 1_150_000);
    }

    #[test]
    fn an_entry_that_a_late_writer_has_spoilt_is_absent() {
        let [ring, _] = two_handles(1 << 20);
        ring.put(key(0), &[7; 100]);
        ring.file.write_all_at(&[8], ring.offset(90)).unwrap();
        assert_eq!(ring.get(key(0), &mut Vec::new()), None);
    }

    #[test]
    fn a_key_has_one_claim_among_all_handles() {
        let [first, second] = two_handles(1 << 20);
        let claim = first.claim(key(0), false).unwrap();
        assert_eq!(second.claim(key(0), false), None);
        first.release(key(0), claim);
        assert!(second.claim(key(0), false).is_some());
    }

    #[test]
    fn fields_and_the_cache_draw_on_one_budget() {
        let group = Group(crate::unique());
        let field = |key, bytes| group.field(key, bytes, 1_000_000).unwrap();
        let first = field(1, 600_000);
        assert!(first.is_some() && field(1, 600_000).is_some() && field(2, 600_000).is_none());
        assert_eq!(group.ring(1_000_000, || true).unwrap().capacity(), 400_000);
        drop(first);
        assert!(field(2, 600_000).is_some());
    }
}
