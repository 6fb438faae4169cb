//! Keeping the cache within its limit, and its disk from filling up.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

const ENDING: &str = ".cached";
/// The file that is locked while room is taken, and that holds the sum of what has been.
const LEDGER: &str = "tensormill-data.lock";
/// A twentieth of the disk stays free, or this much if that is less.
const MOST_LEFT_FREE_BYTES: u64 = 10_000_000_000;
/// What a file takes beyond its bytes, at most.
const PAGE_BYTES: u64 = 4096;

pub fn file_name(id: u128, part: &str) -> String {
    format!("{id:032x}-{part}{ENDING}")
}

pub struct Room {
    folder: PathBuf,
    pub limit_bytes: u64,
}

#[cfg(unix)]
fn bytes_on_disk(file: &fs::Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(file) * 512
}

#[cfg(not(unix))]
fn bytes_on_disk(file: &fs::Metadata) -> u64 {
    file.len()
}

impl Room {
    pub fn open(folder: &Path, limit_bytes: u64) -> io::Result<Self> {
        let room = Self { folder: folder.into(), limit_bytes };
        room.try_take(0).map(|_| room)
    }

    /// Whether there is room for these bytes, once the files that were used longest ago are gone.
    pub fn take(&self, bytes: u64) -> bool {
        self.try_take(bytes + 2 * PAGE_BYTES).unwrap_or(false)
    }

    fn try_take(&self, bytes: u64) -> io::Result<bool> {
        let mut options = File::options();
        let mut ledger =
            options.read(true).write(true).create(true).open(self.folder.join(LEDGER))?;
        // On a file system without locks, the sum is only rough until the next count.
        let _ = ledger.lock();
        let mut total = [0; 8];
        let mut total = ledger.read_exact(&mut total).map_or(0, |()| u64::from_le_bytes(total));
        let disk = fs4::statvfs(&self.folder)?;
        let left_free = (disk.total_space() / 20).min(MOST_LEFT_FREE_BYTES);
        let limit = self
            .limit_bytes
            .min(total.saturating_add(disk.available_space()).saturating_sub(left_free));
        if total.saturating_add(bytes) > limit && total > 0 {
            // A tenth goes at once, so that the folder is seldom listed.
            total = self.remove_oldest((limit - limit / 10).saturating_sub(bytes))?;
        }
        let has_room = total + bytes <= limit;
        total += if has_room { bytes } else { 0 };
        ledger.rewind().and_then(|()| ledger.write_all(&total.to_le_bytes())).map(|()| has_room)
    }

    /// Returns what is left. Only files with the cache's own ending are counted or removed.
    fn remove_oldest(&self, most: u64) -> io::Result<u64> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        let own = entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(ENDING));
        let mut files = Vec::from_iter(own.filter_map(|entry| {
            let file = entry.metadata().ok()?;
            Some((
                file.accessed().ok().max(file.modified().ok()),
                bytes_on_disk(&file),
                entry.path(),
            ))
        }));
        files.sort_unstable();
        let mut total = files.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in files {
            if total > most && fs::remove_file(path).is_ok() {
                total -= bytes;
            }
        }
        Ok(total)
    }
}
