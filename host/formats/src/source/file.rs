//! Handles on a source's files and folders.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tensormill_core::{json, text};

use super::{ByteSource, Entry, Medium, Version};
use crate::array::reserve;

const MOST_JSON_BYTES: u64 = 16_000_000;

/// A clone made without Git LFS leaves a few lines of text in place of each large file.
pub fn refuse_lfs_pointer(bytes: &[u8]) -> Result<()> {
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        "it is a Git LFS pointer and not the data; run `git lfs pull` to fetch that"
    );
    Ok(())
}

/// A folder in a source, which need not exist.
#[derive(Clone)]
pub(crate) struct Folder {
    source: Arc<dyn ByteSource>,
    key: String,
}

impl Folder {
    pub fn root(source: Arc<dyn ByteSource>) -> Self {
        Self { source, key: String::new() }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn source(&self) -> Arc<dyn ByteSource> {
        self.source.clone()
    }

    pub fn medium(&self) -> Medium {
        self.source.medium()
    }

    /// Whether many files can be asked for at once.
    pub fn has_server(&self) -> bool {
        self.source.server().is_some()
    }

    /// The key of something below this folder.
    pub fn key_of(&self, path: &str) -> String {
        if self.key.is_empty() { path.into() } else { [&self.key, path].join("/") }
    }

    /// The path from this folder to a key at or below it.
    pub fn path_to<'a>(&self, key: &'a str) -> &'a str {
        key.strip_prefix(&self.key).unwrap_or(key).trim_start_matches('/')
    }

    pub fn folder(&self, path: &str) -> Self {
        Self { source: self.source.clone(), key: self.key_of(path) }
    }

    pub fn file(&self, path: &str) -> io::Result<Option<File>> {
        let key = self.key_of(path);
        Ok(self.source.version(&key)?.map(|version| File { source: self.source(), key, version }))
    }

    /// A file as it was found earlier.
    pub fn file_as_of(&self, path: &str, version: Version) -> File {
        File { source: self.source(), key: self.key_of(path), version }
    }

    /// A file that must be there.
    pub fn required(&self, path: &str) -> Result<File> {
        self.file(path)?.context("the file is missing")
    }

    /// The entries in name order, without what editors and archivers leave behind.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let listed = self.source.list(&self.key);
        let mut entries = listed.with_context(|| format!("cannot list {}/", self.key))?;
        entries.retain(|entry| !entry.name.starts_with('.') && entry.name != "__MACOSX");
        entries.sort_unstable();
        Ok(entries)
    }
}

/// A file as it was when it was found. Once it has changed, every read fails.
#[derive(Clone)]
pub(crate) struct File {
    source: Arc<dyn ByteSource>,
    key: String,
    version: Version,
}

impl File {
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn size(&self) -> u64 {
        self.version.size
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn medium(&self) -> Medium {
        self.source.medium()
    }

    /// Fails if the file has changed. A decoder may report that as damage, or not at all.
    pub fn check_unchanged(&self) -> io::Result<()> {
        self.version.check(self.source.version(&self.key)?)
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.check_range(offset, into.len() as u64)?;
        self.source.read_unchanged(&self.key, &self.version, offset, into)
    }

    /// Appends a range of the file to `out`.
    pub fn append(&self, offset: u64, len: u64, out: &mut Vec<u8>) -> Result<()> {
        // The file is read in parts, so that the memory zeroed for a read is still in the cache
        // when it is filled.
        const READ_BYTES: u64 = 4 << 20;
        self.check_range(offset, len)?;
        reserve(out, usize::try_from(len).unwrap_or(usize::MAX))?;
        for done in (0..len).step_by(READ_BYTES as usize) {
            let start = out.len();
            out.resize(start + READ_BYTES.min(len - done) as usize, 0);
            self.read_at(offset + done, &mut out[start..])?;
        }
        Ok(())
    }

    pub fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(offset, len, &mut bytes)?;
        Ok(bytes)
    }

    /// The whole file, which holds metadata and so must be small.
    pub fn metadata(&self, most_bytes: u64) -> Result<Vec<u8>> {
        let (size, limit) = (text::bytes(self.size()), text::bytes(most_bytes));
        ensure!(self.size() <= most_bytes, "it has {size}, and the limit for metadata is {limit}");
        let bytes = self.read(0, self.size())?;
        refuse_lfs_pointer(&bytes).map(|()| bytes)
    }

    pub fn json(&self) -> Result<Value> {
        json::parse(&self.metadata(MOST_JSON_BYTES)?).map_err(anyhow::Error::msg)
    }

    /// The first few bytes, which tell what kind of file this is.
    pub fn signature(&self) -> Result<Vec<u8>> {
        let bytes = self.read(0, self.size().min(32))?;
        refuse_lfs_pointer(&bytes)?;
        Ok(bytes)
    }

    pub fn cursor(&self) -> impl Read + Seek {
        Cursor { file: self, position: 0 }
    }

    pub fn check_range(&self, offset: u64, len: u64) -> io::Result<()> {
        let (size, end) = (self.size(), offset.saturating_add(len));
        if end <= size {
            return Ok(());
        }
        Err(io::Error::other(format!("truncated: the file has {size} bytes, and needs {end}")))
    }
}

struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.file.size().saturating_sub(self.position).min(into.len() as u64);
        if len > 0 {
            self.file.read_at(self.position, &mut into[..len as usize])?;
            self.position += len;
        }
        Ok(len as usize)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => self.file.size().checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
