//! A zip archive as a folder, with ranged reads of its members.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use flate2::Crc;
use zip::{CompressionMethod, ZipArchive};

use super::inflate::Inflater;
use super::memory::list_keys;
use super::{ByteSource, Entry, File};
use crate::recent::Recent;

/// Enough bookmarks for many fields, threads or Fortran columns to be read side by side.
const MAX_BOOKMARKS: usize = 256;
/// The most that deflate can expand a byte to.
const MAX_DEFLATE_RATIO: u64 = 1032;

pub(crate) struct ZipSource {
    archive: File,
    members: BTreeMap<String, Member>,
    /// Where earlier reads of deflated members stopped, by the member's `header_start`.
    bookmarks: Recent<(u64, Inflater)>,
}

struct Member {
    header_start: u64,
    data_start: OnceLock<u64>,
    stored_size: u64,
    size: u64,
    method: CompressionMethod,
    is_encrypted: bool,
    crc: u32,
    /// The length and checksum of the longest prefix that has been read so far.
    seen: Mutex<(u64, Crc)>,
}

impl ZipSource {
    pub fn open(archive: File) -> Result<Self> {
        let directory = ZipArchive::new(BufReader::new(archive.cursor()))
            .context("the zip archive is truncated or damaged")?
            .metadata();
        let mut members = BTreeMap::new();
        for index in 0..directory.len() {
            let entry = directory.entry(index)?;
            if entry.is_dir() {
                continue;
            }
            let member = Member {
                header_start: entry.header_start(),
                data_start: OnceLock::new(),
                stored_size: entry.compressed_size(),
                size: entry.size(),
                method: entry.compression(),
                is_encrypted: entry.encrypted(),
                crc: entry.crc32(),
                seen: Mutex::default(),
            };
            members.insert(key_for(&entry.name()?), member);
        }
        Ok(Self { archive, members, bookmarks: Recent::new(MAX_BOOKMARKS) })
    }

    fn read(&self, member: &Member, offset: u64, into: &mut [u8]) -> Result<()> {
        ensure!(offset.saturating_add(into.len() as u64) <= member.size, "read past the end");
        let data_start = member.locate(&self.archive)?;
        if member.method == CompressionMethod::Stored {
            self.archive.read_at(data_start + offset, into)?;
            return member.verify(offset, into);
        }
        let mut inflater = match self.nearest_bookmark(member, offset) {
            Some(bookmark) => bookmark.1.clone(),
            None => Inflater::new(data_start..data_start + member.stored_size),
        };
        let mut skipped = vec![0; (offset - inflater.position()).min(1 << 18) as usize];
        while inflater.position() < offset {
            let position = inflater.position();
            skipped.truncate(usize::try_from(offset - position).unwrap_or(usize::MAX));
            inflater.read(&self.archive, &mut skipped)?;
            member.verify(position, &skipped)?;
        }
        inflater.read(&self.archive, into)?;
        if inflater.position() < member.size {
            self.bookmarks.insert((member.header_start, inflater));
        }
        member.verify(offset, into)
    }

    fn nearest_bookmark(&self, member: &Member, offset: u64) -> Option<Arc<(u64, Inflater)>> {
        self.bookmarks.best(|(owner, inflater)| {
            Some(inflater.position()).filter(|&at| *owner == member.header_start && at <= offset)
        })
    }
}

/// Archivers disagree on separators and on a leading `./`.
fn key_for(name: &str) -> String {
    let parts = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    parts.collect::<Vec<_>>().join("/")
}

impl Member {
    /// The size once unpacked, which readers allocate for, so it must be one that can be true.
    fn checked_size(&self, archive: &File) -> Result<u64> {
        let (size, stored_size) = (self.size, self.stored_size);
        ensure!(!self.is_encrypted, "encrypted zip members are not supported");
        archive.check_range(self.header_start, stored_size)?;
        let is_possible = match self.method {
            CompressionMethod::Stored => size == stored_size,
            CompressionMethod::Deflated => size / MAX_DEFLATE_RATIO <= stored_size,
            other => bail!("zip compression {other:?} is not supported; use stored or deflate"),
        };
        ensure!(is_possible, "the zip member claims {size} bytes, but stores {stored_size}");
        Ok(size)
    }

    /// Where the data starts. Only the member's own header tells, so that is read on first use.
    fn locate(&self, archive: &File) -> Result<u64> {
        if let Some(&start) = self.data_start.get() {
            return Ok(start);
        }
        let mut header = [0; 30];
        archive.read_at(self.header_start, &mut header)?;
        ensure!(header.starts_with(b"PK\x03\x04"), "the zip member's header is damaged");
        let [.., name_low, name_high, extra_low, extra_high] = header;
        let start = self.header_start
            + header.len() as u64
            + u64::from(u16::from_le_bytes([name_low, name_high]))
            + u64::from(u16::from_le_bytes([extra_low, extra_high]));
        archive.check_range(start, self.stored_size)?;
        Ok(*self.data_start.get_or_init(|| start))
    }

    /// Extends the checksum over bytes just read, and fails once it is complete and wrong.
    fn verify(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (len, crc) = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if (offset..offset + bytes.len() as u64).contains(len) {
            crc.update(&bytes[(*len - offset) as usize..]);
            *len = offset + bytes.len() as u64;
        }
        ensure!(*len < self.size || crc.sum() == self.crc, "the zip member fails its checksum");
        Ok(())
    }
}

impl ByteSource for ZipSource {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        let size = self.members.get(key).map(|member| member.checked_size(&self.archive));
        size.transpose().map_err(io::Error::other)
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let member = self.members.get(key).ok_or(io::ErrorKind::NotFound)?;
        self.read(member, offset, into).map_err(io::Error::other)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        Ok(list_keys(&self.members, folder))
    }
}
