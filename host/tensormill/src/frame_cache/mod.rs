//! Decoded frames on disk, shared by every process that names the same folder.
//!
//! A segment is a file with slots for some frames of one episode. A slot has a checksum, a length
//! and the frame. So one that was never written, or only in part by a killed process, reads as
//! absent, and writers need no lock: two that race write the same bytes.

mod room;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use tensormill_core::video::{Address, FrameStore};
use tensormill_core::{Observer, Result};
use tensormill_files::At;
use twox_hash::XxHash3_128;

use crate::Host;
use room::CacheFolder;

/// A segment has about this many bytes, and is the unit that is counted and removed.
const SEGMENT_BYTES: u64 = 4_000_000;
const HEADER_BYTES: usize = 24;
const DEFAULT_LIMIT_BYTES: u64 = 100_000_000_000;

/// A host's settings for the frame cache.
#[derive(Clone, Default)]
pub(crate) struct FrameCache {
    room: Option<Arc<CacheFolder>>,
    limit_bytes: Option<u64>,
}

impl Host {
    /// Keeps the decoded frames of videos in a folder, for later epochs, other ranks and later runs.
    pub fn frame_cache(mut self, folder: impl AsRef<Path>) -> Self {
        let limit_bytes = self.frame_cache.limit_bytes.unwrap_or(DEFAULT_LIMIT_BYTES);
        self.frame_cache.room = Some(Arc::new(CacheFolder::new(folder.as_ref(), limit_bytes)));
        self
    }

    /// Sets the most that the [frame cache](Self::frame_cache) may hold. By default it is 100 GB.
    pub fn frame_cache_bytes(mut self, frame_cache_bytes: u64) -> Self {
        self.frame_cache.limit_bytes = Some(frame_cache_bytes);
        match self.frame_cache.room.clone() {
            Some(room) => self.frame_cache(room.folder()),
            None => self,
        }
    }

    pub(crate) fn frame_store(
        &self,
        form: &str,
        frame_bytes: usize,
        files: &[u128],
    ) -> Result<Option<Arc<dyn FrameStore>>> {
        let Some(room) = &self.frame_cache.room else { return Ok(None) };
        tensormill_files::refuse_address(room.folder())?;
        let observer = self.policy.observer.clone();
        Ok(Some(Arc::new(Segments::open(room, form, frame_bytes, files, observer)?)))
    }
}

/// One camera's frames in one form.
struct Segments {
    room: Arc<CacheFolder>,
    /// A hash of the form in which frames are kept.
    seed: u64,
    slot_bytes: u64,
}

struct Slot {
    name: String,
    segment_bytes: u64,
    offset: u64,
    /// Ties the checksum to this place.
    seed: u64,
}

impl Segments {
    fn open(
        room: &Arc<CacheFolder>,
        form: &str,
        frame_bytes: usize,
        files: &[u128],
        observer: Arc<dyn Observer>,
    ) -> Result<Self> {
        let seed = XxHash3_128::oneshot_with_seed(frame_bytes as u64, form.as_bytes()) as u64;
        let segments =
            Self { room: room.clone(), seed, slot_bytes: (frame_bytes + HEADER_BYTES) as u64 };
        let in_use = BTreeSet::from_iter(files.iter().map(|&file| segments.family(file)));
        room.join(in_use, observer).at(room.folder())?;
        Ok(segments)
    }

    /// What the names of all segments of a file start with.
    fn family(&self, file: u128) -> u128 {
        XxHash3_128::oneshot_with_seed(self.seed, &file.to_le_bytes())
    }

    fn slot(&self, Address { file, clip, frame, frames }: Address) -> Slot {
        let slots = (SEGMENT_BYTES / self.slot_bytes).max(1);
        let (segment, place) = (frame / slots, frame % slots);
        let name = room::segment_name(self.family(file), clip as u64, segment);
        Slot {
            seed: XxHash3_128::oneshot_with_seed(place, name.as_bytes()) as u64,
            name,
            segment_bytes: slots.min(frames - segment * slots) * self.slot_bytes,
            offset: place * self.slot_bytes,
        }
    }

    fn open_at(&self, slot: &Slot, writes: bool) -> io::Result<File> {
        let path: &Path = &self.room.folder().join(&slot.name);
        let mut file = File::options().read(true).write(writes).open(path)?;
        file.seek(SeekFrom::Start(slot.offset)).map(|_| file)
    }
}

fn header(seed: u64, frame: &[u8]) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&(frame.len() as u64).to_le_bytes());
    header[8..].copy_from_slice(&XxHash3_128::oneshot_with_seed(seed, frame).to_le_bytes());
    header
}

impl FrameStore for Segments {
    fn get<'a>(&self, address: Address, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let (slot, mut stored) = (self.slot(address), [0; HEADER_BYTES]);
        let mut file = self.open_at(&slot, false).ok()?;
        file.read_exact(&mut stored).ok()?;
        let len = u64::from_le_bytes(*stored.first_chunk()?);
        if !(1..=self.slot_bytes - HEADER_BYTES as u64).contains(&len) {
            return None;
        }
        buffer.resize(len as usize, 0);
        file.read_exact(buffer).ok()?;
        (stored == header(slot.seed, buffer)).then_some(buffer)
    }

    fn has_room(&self, address: Address) -> bool {
        let slot = self.slot(address);
        self.room.ensure_segment(&slot.name, slot.segment_bytes)
    }

    fn put(&self, address: Address, frame: &[u8]) -> bool {
        let slot = self.slot(address);
        let write = || {
            let mut file = self.open_at(&slot, true)?;
            file.write_all(&header(slot.seed, frame))?;
            file.write_all(frame)
        };
        (frame.len() + HEADER_BYTES) as u64 <= self.slot_bytes && self.room.check_write(write())
    }
}
