//! Keeping the frame cache's folder within its limit, and its disk from filling up.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use tensormill_core::{Observer, text};

const ENDING: &str = ".frames";
/// The file that is locked while segments are made or removed, and holds the sum of their sizes.
const LEDGER: &str = "tensormill-frames.lock";
/// A twentieth of the disk stays free, or this much if that is less.
const MOST_LEFT_FREE_BYTES: u64 = 10_000_000_000;

pub fn segment_name(family: u128, clip: u64, segment: u64) -> String {
    format!("{family:032x}-{clip:016x}-{segment}{ENDING}")
}

/// Only a file with such a name is counted or removed, whatever else the folder holds.
fn family_of(name: &str) -> Option<u128> {
    let (family, _) = name.strip_suffix(ENDING)?.split_once('-').filter(|it| it.0.len() == 32)?;
    u128::from_str_radix(family, 16).ok()
}

/// One process's view of the folder.
pub struct CacheFolder {
    folder: PathBuf,
    limit_bytes: u64,
    /// This mutex is locked only under the ledger, and never waited for, since a fork could leave
    /// it locked.
    known: Mutex<Known>,
    /// Once the folder is full, nothing more is written until the next loader is made.
    is_full: AtomicBool,
    observer: OnceLock<Arc<dyn Observer>>,
}

#[derive(Default)]
struct Known {
    /// The families that this host's loaders read.
    in_use: BTreeSet<u128>,
    /// The segments of other families, with the one that was used longest ago last.
    removable: Vec<(SystemTime, PathBuf)>,
}

impl CacheFolder {
    pub fn new(folder: &Path, limit_bytes: u64) -> Self {
        // Absolute, so that it stays where it is if the program changes its folder. An address
        // stays one, and is refused on first use.
        let is_path = tensormill_files::scheme_of(folder).is_none();
        let folder = std::path::absolute(folder).ok().filter(|_| is_path).unwrap_or(folder.into());
        let (known, is_full, observer) = Default::default();
        Self { folder, limit_bytes, known, is_full, observer }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Counts the segments anew, and marks those of some families as in use.
    pub fn join(&self, families: BTreeSet<u128>, observer: Arc<dyn Observer>) -> io::Result<()> {
        self.observer.get_or_init(|| observer);
        self.is_full.store(false, Relaxed);
        fs::create_dir_all(&self.folder)?;
        self.with_ledger(|total, known| {
            (*total, known.removable) = Default::default();
            known.in_use.extend(families);
            for entry in fs::read_dir(&self.folder)? {
                let entry = entry?;
                let Some(family) = entry.file_name().to_str().and_then(family_of) else { continue };
                let Ok(file) = entry.metadata() else { continue };
                *total += file.len();
                if known.in_use.contains(&family) {
                    // Other runs remove what has been left alone for the longest.
                    let touch = |file: File| file.set_modified(SystemTime::now());
                    let _ = File::options().write(true).open(entry.path()).and_then(touch);
                } else {
                    known.removable.push((file.modified()?, entry.path()));
                }
            }
            known.removable.sort_by(|a, b| b.cmp(a));
            while *total > self.limit_bytes && known.remove_one(total) {}
            Ok(())
        })
    }

    /// Whether a segment can be written to. It is made if need be, and if there is room.
    pub fn ensure_segment(&self, name: &str, bytes: u64) -> bool {
        let path = self.folder.join(name);
        let make = |total: &mut u64, known: &mut Known| {
            while !path.exists() {
                let lack = match *total + bytes > self.limit_bytes {
                    true => Some(format!(
                        "it has reached its limit of {}",
                        text::bytes(self.limit_bytes)
                    )),
                    false => self.disk_shortage(bytes)?,
                };
                match lack {
                    Some(lack) if !known.remove_one(total) => return Err(io::Error::other(lack)),
                    Some(_) => {}
                    None => {
                        *total += bytes;
                        File::create_new(&path)?.set_len(bytes)?;
                    }
                }
            }
            Ok(())
        };
        // A segment takes up the disk only as it is written, so each frame asks again.
        let has_disk = || self.disk_shortage(bytes).is_ok_and(|lack| lack.is_none());
        match path.exists() {
            true => has_disk(),
            false => !self.is_full.load(Relaxed) && self.check_write(self.with_ledger(make)),
        }
    }

    /// Whether a write has worked. The first that has not gets a warning.
    pub fn check_write(&self, written: io::Result<()>) -> bool {
        if let (Err(cause), Some(observer)) = (&written, self.observer.get())
            && cause.kind() != ErrorKind::NotFound
            && !self.is_full.swap(true, Relaxed)
        {
            let folder = self.folder.display();
            observer
                .warn(&format!("{folder}: the frame cache takes no more frames, since {cause}"));
        }
        written.is_ok()
    }

    fn disk_shortage(&self, bytes: u64) -> io::Result<Option<String>> {
        let disk = fs4::statvfs(&self.folder)?;
        let left_free = (disk.total_space() / 20).min(MOST_LEFT_FREE_BYTES);
        let is_lacking = disk.available_space() < left_free + bytes;
        Ok(is_lacking.then(|| format!("it leaves {} of its disk free", text::bytes(left_free))))
    }

    fn with_ledger(
        &self,
        work: impl FnOnce(&mut u64, &mut Known) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut options = File::options();
        let mut ledger =
            options.read(true).write(true).create(true).open(self.folder.join(LEDGER))?;
        ledger.lock()?;
        let mut total = [0; 8];
        let mut total = ledger.read_exact(&mut total).map_or(0, |()| u64::from_le_bytes(total));
        let result = match self.known.try_lock() {
            Ok(mut known) => work(&mut total, &mut known),
            Err(_) => work(&mut total, &mut Known::default()),
        };
        let written = ledger.rewind().and_then(|()| ledger.write_all(&total.to_le_bytes()));
        // Closing would not unlock it, if a fork has copied the handle meanwhile.
        ledger.unlock().and(written).and(result)
    }
}

impl Known {
    /// Removes the segment that was used longest ago, unless all have been used since they were
    /// listed. Returns whether it did.
    fn remove_one(&mut self, total: &mut u64) -> bool {
        while let Some((listed, path)) = self.removable.pop() {
            if let Ok(file) = fs::metadata(&path)
                && file.modified().is_ok_and(|modified| modified == listed)
                && fs::remove_file(&path).is_ok()
            {
                *total = total.saturating_sub(file.len());
                return true;
            }
        }
        false
    }
}
