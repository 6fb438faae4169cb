//! A zip archive as a folder, with ranged reads of its members.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use flate2::Crc;
use zip::{CompressionMethod, ZipArchive};

use super::inflate::Inflater;
use super::memory::list_keys;
use super::zip_headers::{Listing, LocalHeader, check_count};
use super::{ByteSource, Entry, File, Medium, Version};
use crate::recent::Recent;

/// Enough bookmarks for many fields, threads or Fortran columns to be read side by side.
const MAX_BOOKMARKS: usize = 256;
/// The most that deflate can expand a byte to.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// Each name that is checked on opening costs a read, which may be a request to a server.
const MAX_NAMES_CHECKED: usize = 256;
const DAMAGED: &str = "the zip archive is truncated or damaged";

pub(crate) struct ZipSource {
    archive: File,
    members: BTreeMap<String, Member>,
    /// Where earlier reads of deflated members stopped, by the member's `header_start`.
    bookmarks: Recent<(u64, Inflater)>,
}

struct Member {
    header_start: u64,
    listing_start: u64,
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
        let directory =
            ZipArchive::new(BufReader::new(archive.cursor())).context(DAMAGED)?.metadata();
        let (mut members, mut last_listing) = (BTreeMap::new(), None);
        for index in 0..directory.len() {
            let entry = directory.entry(index)?;
            last_listing = last_listing.max(Some(entry.central_header_start()));
            if entry.is_dir() {
                continue;
            }
            let member = Member {
                header_start: entry.header_start(),
                listing_start: entry.central_header_start(),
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
        last_listing.map_or(Ok(()), |last| check_count(&archive, last)).context(DAMAGED)?;
        let zip = Self { archive, members, bookmarks: Recent::new(MAX_BOOKMARKS) };
        zip.check_names().context(DAMAGED)?;
        Ok(zip)
    }

    /// A renamed member may never be read. Zarr's chunks are left out, since absent ones are counted.
    fn check_names(&self) -> Result<()> {
        let is_chunk =
            |key: &str| key.rsplit(['/', '.']).take(1).all(|it| it.parse::<u64>().is_ok());
        let others = || self.members.iter().filter(|(key, _)| !is_chunk(key));
        if others().count() > MAX_NAMES_CHECKED {
            return Ok(());
        }
        others().try_for_each(|(key, member)| {
            // A header that is lost hinders only its own member.
            let header = LocalHeader::read(&self.archive, member.header_start);
            header.map_or(Ok(()), |header| member.check_name(&self.archive, key, &header))
        })
    }

    fn read(&self, key: &str, member: &Member, offset: u64, into: &mut [u8]) -> Result<()> {
        ensure!(offset.saturating_add(into.len() as u64) <= member.size, "read past the end");
        let data_start = member.locate(&self.archive, key)?;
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
    fn locate(&self, archive: &File, key: &str) -> Result<u64> {
        if let Some(&start) = self.data_start.get() {
            return Ok(start);
        }
        let header = LocalHeader::read(archive, self.header_start)?;
        self.check_name(archive, key, &header)?;
        archive.check_range(header.data_start, self.stored_size)?;
        Ok(*self.data_start.get_or_init(|| header.data_start))
    }

    fn check_name(&self, archive: &File, key: &str, header: &LocalHeader) -> Result<()> {
        let own = key_for(&String::from_utf8_lossy(&header.name));
        // A key may have been decoded from another character set than UTF-8.
        let is_same = own == key || Listing::read(archive, self.listing_start)?.name == header.name;
        ensure!(is_same, "the zip member {key:?} has another name in its own header");
        Ok(())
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

    fn version(&self, key: &str) -> io::Result<Option<Version>> {
        Ok(self.size(key)?.map(|size| Version { size, ..self.archive.version() }))
    }

    fn medium(&self) -> Medium {
        if self.archive.medium() == Medium::Remote { Medium::Remote } else { Medium::Fixed }
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let member = self.members.get(key).ok_or(io::ErrorKind::NotFound)?;
        self.read(key, member, offset, into).map_err(io::Error::other)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        Ok(list_keys(&self.members, folder))
    }
}
