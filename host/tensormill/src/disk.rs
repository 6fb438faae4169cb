//! A folder or file on disk, as a source of bytes.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use tensormill_core::Result;
use tensormill_core::sharing::hash;
use tensormill_files::At;
use tensormill_formats::{ByteSource, Entry, Medium, Version};

pub(crate) fn source(path: &Path) -> Result<Arc<dyn ByteSource>> {
    // Absolute, so that fields can still be read after the program has changed its folder.
    let root = fs::metadata(path).and_then(|_| std::path::absolute(path)).at(path)?;
    Ok(Arc::new(Disk { root, seen: AtomicU64::new(0) }))
}

/// No file stays open, so threads and forked processes share no offset.
struct Disk {
    root: PathBuf,
    /// The sum of a hash of each version that has been asked for.
    seen: AtomicU64,
}

impl Disk {
    fn path(&self, key: &str) -> PathBuf {
        if key.is_empty() { self.root.clone() } else { self.root.join(key) }
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn nanoseconds(time: io::Result<SystemTime>) -> u128 {
    time.ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok()).map_or(0, |it| it.as_nanos())
}

#[cfg(unix)]
fn version_of(file: &fs::Metadata) -> Version {
    use std::os::unix::fs::MetadataExt;
    let touched = file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec()) as u64;
    let access = [file.mode().into(), file.uid().into(), file.gid().into(), file.nlink()];
    Version {
        size: file.len(),
        written: u128::from(file.ino()) << 64 ^ nanoseconds(file.modified()),
        touched: touched.into(),
        access: access.iter().fold(0, |all: u64, part| all.rotate_left(16) ^ part),
    }
}

#[cfg(not(unix))]
fn version_of(file: &fs::Metadata) -> Version {
    let [written, touched] = [file.modified(), file.created()].map(nanoseconds);
    Version { size: file.len(), written, touched, access: 0 }
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek, SeekFrom};
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(into)
}

impl ByteSource for Disk {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        let metadata = unless_absent(fs::metadata(self.path(key)))?;
        Ok(metadata.filter(fs::Metadata::is_file).map(|file| file.len()))
    }

    fn version(&self, key: &str) -> io::Result<Option<Version>> {
        let metadata = unless_absent(fs::metadata(self.path(key)))?;
        let version = metadata.filter(fs::Metadata::is_file).as_ref().map(version_of);
        if let Some(Version { size, written, touched, .. }) = version {
            let numbers = [size.into(), written, touched].map(u128::to_le_bytes);
            self.seen.fetch_add(hash(&[key.as_bytes(), numbers.as_flattened()]) as u64, Relaxed);
        }
        Ok(version)
    }

    fn identity(&self) -> Option<u128> {
        Some(hash(&[
            self.root.as_os_str().as_encoded_bytes(),
            &self.seen.load(Relaxed).to_le_bytes(),
        ]))
    }

    fn medium(&self) -> Medium {
        Medium::Disk
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        read_at(&File::open(self.path(key))?, offset, into)
    }

    fn read_unchanged(
        &self,
        key: &str,
        opened: &Version,
        offset: u64,
        into: &mut [u8],
    ) -> io::Result<()> {
        let Some(file) = unless_absent(File::open(self.path(key)))? else {
            return opened.check(None);
        };
        let read = read_at(&file, offset, into);
        // After the read, so that a write during it is noticed.
        opened.check(Some(version_of(&file.metadata()?))).and(read)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in unless_absent(fs::read_dir(self.path(folder)))?.into_iter().flatten() {
            let entry = entry?;
            let kind = entry.file_type()?;
            // A link that leads nowhere is an absent file, as in an unfetched git-annex checkout.
            if !kind.is_symlink() || entry.path().exists() {
                let is_folder = kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
                entries.push(Entry { name: entry.file_name().to_string_lossy().into(), is_folder });
            }
        }
        Ok(entries)
    }
}
