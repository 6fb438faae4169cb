//! A service's files as a source of bytes, read through the cache.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensormill_core::sharing::hash;
use tensormill_core::text;
use tensormill_formats::{BackgroundJob, ByteSource, Entry, Medium, Server, Version, list_keys};

use crate::background::Background;
use crate::cache::{BLOCK_BYTES, Cache, SEGMENT_BLOCKS, SIZE_VARIABLE, Segment};
use crate::http::{Client, Failure};
use crate::service::{Found, Object, Part};

/// A file of up to this many blocks comes whole, since its readers want both its ends.
const SMALL_FILE_BLOCKS: u64 = 2;
/// Fetching this many blocks again costs less than another request.
const MOST_JOINED_BLOCKS: u64 = 2;
const MOST_FOLLOWED_FILES: usize = 1024;

/// The files at an address, each in the version in which it was first seen.
pub struct Remote {
    found: Found,
    client: Arc<Client>,
    cache: Cache,
    /// What is known of single files, where there is no listing.
    asked: Mutex<HashMap<String, Option<Object>>>,
    /// The blocks that a read has fetched last, by their object.
    latest: Mutex<HashMap<u128, Range<u64>>>,
    ignores_ranges: AtomicBool,
    has_warned: AtomicBool,
    failure: Mutex<Option<String>>,
    background: Background,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The blocks that hold some bytes, segment by segment.
fn blocks_of(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let (first, end) = (bytes.start / BLOCK_BYTES, bytes.end.div_ceil(BLOCK_BYTES));
    let starts = (first - first % SEGMENT_BLOCKS..end).step_by(SEGMENT_BLOCKS as usize);
    starts
        .map(move |start| start.max(first)..end.min(start + SEGMENT_BLOCKS))
        .filter(move |_| !bytes.is_empty())
}

fn bytes_of(blocks: &Range<u64>, object: &Object) -> Range<u64> {
    blocks.start * BLOCK_BYTES..object.size.min(blocks.end * BLOCK_BYTES)
}

/// Copies what two parts of one file have in common.
fn copy_common((from_start, from): (u64, &[u8]), (to_start, to): (u64, &mut [u8])) {
    let start = from_start.max(to_start);
    let len = (from_start + from.len() as u64).min(to_start + to.len() as u64).saturating_sub(start)
        as usize;
    if len > 0 {
        to[(start - to_start) as usize..][..len]
            .copy_from_slice(&from[(start - from_start) as usize..][..len]);
    }
}

impl Remote {
    pub(crate) fn new(found: Found, client: Arc<Client>, cache: Cache) -> Self {
        let (asked, latest, ignores_ranges, has_warned, failure, background) = Default::default();
        Self {
            found,
            client,
            cache,
            asked,
            latest,
            ignores_ranges,
            has_warned,
            failure,
            background,
        }
    }

    /// What another process needs to open the same versions. It holds no secret.
    pub fn pin(&self) -> &str {
        &self.found.pin
    }

    /// The first request that has failed for good. A reader that looks for what is optional could
    /// take that for an absence.
    pub fn first_failure(&self) -> Option<String> {
        locked(&self.failure).clone()
    }

    fn noted(&self, key: &str, failure: Failure) -> io::Error {
        self.background.clear();
        let place = if key.is_empty() { String::new() } else { format!("{key}: ") };
        locked(&self.failure).get_or_insert_with(|| format!("{place}{failure}"));
        failure.into()
    }

    fn object(&self, key: &str) -> io::Result<Option<Object>> {
        if let Some(listing) = &self.found.listing {
            return Ok(listing.get(key).cloned());
        }
        // A dataset's description could name any path, and the server's other files are no part of it.
        if key.split('/').any(|part| part == "..") {
            return Ok(None);
        }
        if let Some(known) = locked(&self.asked).get(key) {
            return Ok(known.clone());
        }
        match self.found.service.stat(key) {
            Ok(object) => Ok(locked(&self.asked).entry(key.into()).or_insert(object).clone()),
            // Where a bucket may not be listed, this is also its answer for what is optional.
            Err(failure) if failure.is_denial() => Err(failure.into()),
            Err(failure) => Err(self.noted(key, failure)),
        }
    }

    fn local_copy(&self, key: &str, object: &Object) -> Option<File> {
        let file = File::open(self.found.service.local_copy(key)?).ok()?;
        (file.metadata().ok()?.len() == object.size).then_some(file)
    }

    /// Waits for others who are fetching these blocks, or the whole file if only that can be had.
    fn lock(
        &self,
        object: &Object,
        segment: &Segment,
        blocks: Range<u64>,
    ) -> Result<impl Sized, Failure> {
        let observer = &*self.client.observer;
        match self.ignores_ranges.load(Relaxed) {
            true => self.cache.segment(object, 0).lock(0..SEGMENT_BLOCKS, object.size, observer),
            false => segment.lock(blocks, 0, observer),
        }
    }

    /// Fetches blocks into the cache, and shows `sink` each piece with its offset.
    fn download(
        &self,
        key: &str,
        object: &Object,
        blocks: Range<u64>,
        sink: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<(), Failure> {
        let wanted = bytes_of(&blocks, object);
        self.client.retrying(|| {
            let Part { range, mut bytes } = self.found.service.get(key, object, wanted.clone())?;
            if range != wanted {
                self.ignores_ranges.store(true, Relaxed);
                if object.size > self.cache.room.limit_bytes / 2 {
                    let size = text::bytes(object.size);
                    return Err(Failure::new(format!(
                        "the server sends only whole files, and {SIZE_VARIABLE} must be twice this one's {size}"
                    )));
                }
            }
            for blocks in blocks_of(range) {
                let Range { start, end } = bytes_of(&blocks, object);
                let mut piece = vec![0; (end - start) as usize];
                bytes.read_exact(&mut piece)?;
                sink(start, &piece);
                self.keep(object, blocks.start, &piece);
            }
            Ok(())
        })
    }

    fn keep(&self, object: &Object, first: u64, bytes: &[u8]) {
        let is_kept = self.cache.room.take(bytes.len() as u64)
            && self.cache.segment(object, first).write(first, bytes).is_ok();
        if !is_kept && !self.has_warned.swap(true, Relaxed) {
            self.client
                .observer
                .warn("the cache of downloads has no room, so bytes are fetched again and again");
        }
    }

    /// What to fetch for a read. Each one that goes on where the last has ended takes twice as much.
    fn widened(&self, object: &Object, segment: &Segment, lacking: &Range<u64>) -> Range<u64> {
        if object.size <= SMALL_FILE_BLOCKS * BLOCK_BYTES {
            return segment.blocks.clone();
        }
        let latest = locked(&self.latest).get(&object.id).cloned();
        let ahead =
            latest.filter(|it| it.end == lacking.start).map_or(0, |it| (it.end - it.start) * 2);
        lacking.start..lacking.end.max(lacking.start + ahead).min(segment.blocks.end)
    }

    fn read_blocks(
        &self,
        key: &str,
        object: &Object,
        blocks: Range<u64>,
    ) -> Result<Vec<u8>, Failure> {
        let (segment, Range { start, end }) =
            (self.cache.segment(object, blocks.start), bytes_of(&blocks, object));
        let mut buffer = vec![0; (end - start) as usize];
        let Some(lacking) = segment.read(blocks.clone(), &mut buffer) else { return Ok(buffer) };
        let wide = self.widened(object, &segment, &lacking);
        let _lock = self.lock(object, &segment, wide.clone())?;
        let Some(mut wanted) = segment.read(blocks, &mut buffer) else { return Ok(buffer) };
        let unwritten = segment.unwritten(wide);
        while wanted.start > 0 && unwritten.contains(&(wanted.start - 1)) {
            wanted.start -= 1;
        }
        while unwritten.contains(&wanted.end) {
            wanted.end += 1;
        }
        self.download(key, object, wanted.clone(), &mut |at, piece| {
            copy_common((at, piece), (start, &mut buffer))
        })?;
        let mut latest = locked(&self.latest);
        if latest.len() >= MOST_FOLLOWED_FILES {
            latest.clear();
        }
        latest.insert(object.id, wanted);
        Ok(buffer)
    }

    fn fetch_blocks(&self, key: &str, object: &Object, blocks: Range<u64>) -> Result<(), Failure> {
        let segment = self.cache.segment(object, blocks.start);
        if segment.unwritten(blocks.clone()).is_empty() {
            return Ok(());
        }
        let _lock = self.lock(object, &segment, blocks.clone())?;
        let unwritten = segment.unwritten(blocks);
        let mut runs =
            unwritten.chunk_by(|earlier, later| later - earlier <= MOST_JOINED_BLOCKS + 1);
        runs.try_for_each(|run| {
            self.download(key, object, run[0]..run[run.len() - 1] + 1, &mut |_, _| {})
        })
    }
}

impl ByteSource for Remote {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(self.object(key)?.map(|object| object.size))
    }

    fn version(&self, key: &str) -> io::Result<Option<Version>> {
        Ok(self.object(key)?.map(|it| Version {
            size: it.size,
            written: it.id,
            ..Version::default()
        }))
    }

    fn medium(&self) -> Medium {
        Medium::Remote
    }

    fn identity(&self) -> Option<u128> {
        let of_listing = |all: &crate::service::Listing| {
            all.iter().fold(0u128, |sum, (key, it)| {
                sum.wrapping_add(hash(&[key.as_bytes(), &it.id.to_le_bytes()]))
            })
        };
        Some(self.found.listing.as_ref().map_or_else(|| hash(&[self.pin()]), of_listing))
    }

    fn server(&self) -> Option<&dyn Server> {
        Some(self)
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let object = self.object(key)?.ok_or(io::ErrorKind::NotFound)?;
        let end = offset.checked_add(into.len() as u64).filter(|&end| end <= object.size);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        if let Some(mut file) = self.local_copy(key, &object) {
            return file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(into));
        }
        for blocks in blocks_of(offset..end) {
            let bytes = self.read_blocks(key, &object, blocks.clone());
            let bytes = bytes.map_err(|failure| self.noted(key, failure))?;
            copy_common((blocks.start * BLOCK_BYTES, &bytes), (offset, into));
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        if let Some(listing) = &self.found.listing {
            return Ok(list_keys(listing, folder));
        }
        let listed =
            self.found.service.list(folder).map_err(|failure| self.noted(folder, failure))?;
        listed.ok_or_else(|| {
            let cause = "nothing is there, or the server lists no folders and has no meta/info.json or consolidated Zarr metadata there";
            io::Error::new(io::ErrorKind::Unsupported, cause)
        })
    }
}

impl Server for Remote {
    fn has_listing(&self) -> bool {
        self.found.listing.is_some()
    }

    fn in_background(&self, job: BackgroundJob) {
        self.background.push(job);
    }

    fn fetch(&self, key: &str, range: Range<u64>) -> io::Result<()> {
        let object = self.object(key)?.ok_or(io::ErrorKind::NotFound)?;
        if self.local_copy(key, &object).is_some() {
            return Ok(());
        }
        let mut parts = blocks_of(range.start..range.end.min(object.size));
        parts
            .try_for_each(|blocks| self.fetch_blocks(key, &object, blocks))
            .map_err(|it| self.noted(key, it))
    }
}
