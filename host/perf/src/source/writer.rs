//! Writing a saved source, whole or at its end.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tensormill_core::{Error, Result};
use tensormill_files::{At, write_atomically};

use crate::saved::{self, Extent, SEAL_BYTES};
use crate::{Measurement, Profile};

/// The sole right to write a saved source, among threads and processes, until it is dropped.
pub struct Writer {
    path: PathBuf,
    /// Saving replaces the source's own file, so the lock is on one beside it.
    _lock: File,
}

/// How much of a file has been read. The checksums at both ends tell whether it is still that file.
#[derive(Clone)]
pub struct Bookmark {
    extent: Extent,
    seals: Vec<u8>,
}

impl Writer {
    pub fn lock(path: &Path) -> Result<Self> {
        // A link must stay one, and all that lead to a file must share its lock.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let mut start = Vec::new();
        match File::open(&path).and_then(|file| file.take(8).read_to_end(&mut start)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => drop(read.at(&path)?),
        }
        if !start.is_empty() && !saved::is_saved(&start) {
            let cause = "it is not a saved source, so it is not written to; import it into one";
            return Err(Error::file(path.display(), cause));
        }
        let name = format!(".{}.lock", path.file_name().unwrap_or_default().display());
        let lock = File::options().append(true).create(true).open(path.with_file_name(name));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).at(&path)?;
        Ok(Self { path, _lock: lock })
    }

    /// What the file holds now. If there is none, it is first written from `fallback`.
    pub fn read_or_start(&self, fallback: impl FnOnce() -> Profile) -> Result<(Profile, Bookmark)> {
        if fs::metadata(&self.path).map_or(true, |it| it.len() == 0) {
            self.write(&fallback())?;
        }
        let bytes = fs::read(&self.path).at(&self.path)?;
        let (profile, extent) = saved::read(&self.path.display().to_string(), &bytes)?;
        let seals = seals(&mut io::Cursor::new(bytes), extent).at(&self.path)?;
        Ok((profile, Bookmark { extent, seals }))
    }

    /// What others have stored after a bookmark, which moves past it. `None` if the file is another.
    pub fn read_on(&self, bookmark: &mut Bookmark) -> Result<Option<Vec<Measurement>>> {
        let Ok(mut file) = File::open(&self.path) else { return Ok(None) };
        if seals(&mut file, bookmark.extent).ok().as_ref() != Some(&bookmark.seals) {
            return Ok(None);
        }
        let mut rest = Vec::new();
        file.read_to_end(&mut rest).at(&self.path)?;
        let (added, length) = saved::read_additions(&rest)
            .map_err(|cause| Error::file(self.path.display(), cause))?;
        bookmark.advance(&rest[..length]);
        Ok(Some(added))
    }

    /// Writes at a bookmark that is at the file's end, or before what a crash has left of a line.
    pub fn append(&self, bookmark: &mut Bookmark, added: &[Measurement]) -> Result<()> {
        let (line, end) = (saved::addition(added)?, bookmark.extent.whole as u64);
        let mut file = File::options().append(true).open(&self.path).at(&self.path)?;
        let written = file.set_len(end).and_then(|()| file.write_all(&line));
        let written = written.and_then(|()| file.sync_data());
        written.inspect_err(|_| drop(file.set_len(end))).at(&self.path)?;
        bookmark.advance(&line);
        Ok(())
    }

    pub fn write(&self, profile: &Profile) -> Result<()> {
        let (bytes, earlier) = (profile.to_saved()?, fs::metadata(&self.path));
        write_atomically(&self.path, |out| {
            earlier.map_or(Ok(()), |it| out.get_ref().0.set_permissions(it.permissions()))?;
            out.write_all(&bytes)
        })
    }
}

impl Bookmark {
    fn advance(&mut self, lines: &[u8]) {
        if let Some(seal) = lines.last_chunk::<SEAL_BYTES>() {
            self.extent.whole += lines.len();
            self.seals[SEAL_BYTES..].copy_from_slice(seal);
        }
    }
}

/// Leaves the file at the end of the extent.
fn seals(file: &mut (impl Read + Seek), extent: Extent) -> io::Result<Vec<u8>> {
    let mut seals = vec![0; 2 * SEAL_BYTES];
    for (end, seal) in [extent.fitted, extent.whole].into_iter().zip(seals.chunks_mut(SEAL_BYTES)) {
        file.seek(SeekFrom::Start((end - SEAL_BYTES) as u64))?;
        file.read_exact(seal)?;
    }
    Ok(seals)
}
