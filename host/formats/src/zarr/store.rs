//! An array's folder, as the storage that zarrs reads.

use std::collections::HashMap;
use std::io;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::{Bytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};

use crate::source::{File, Folder, Version, refuse_lfs_pointer};

pub(super) struct Store {
    pub folder: Folder,
    /// The chunks that were there on opening, by their paths, where they could change.
    pub opened: OnceLock<HashMap<String, Version>>,
    /// A longer read is refused before anything is allocated for it.
    pub max_read_bytes: u64,
}

impl Store {
    fn file(&self, key: &StoreKey) -> io::Result<Option<File>> {
        let (folder, path) = (&self.folder, key.as_str());
        let Some(opened) = self.opened.get() else { return folder.file(path) };
        Ok(opened.get(path).map(|&version| folder.file_as_of(path, version)))
    }

    fn read(&self, file: &File, range: ByteRange) -> Result<Bytes> {
        // The methods of `ByteRange` overflow on a range that lies outside the file.
        let (offset, len) = match range {
            ByteRange::FromStart(offset, Some(len)) => (offset, len),
            ByteRange::FromStart(offset, None) => (offset, file.size().saturating_sub(offset)),
            ByteRange::Suffix(len) => (file.size().saturating_sub(len), len),
        };
        let most = self.max_read_bytes;
        ensure!(len <= most, "it stores {len} bytes, and its shape calls for at most {most}");
        let bytes = file.read(offset, len)?;
        refuse_lfs_pointer(&bytes)?;
        Ok(bytes.into())
    }
}

impl ReadableStorageTraits for Store {
    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some(file) = self.file(key)? else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| {
            self.read(&file, range).map_err(|cause| StorageError::Other(format!("{cause:#}")))
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.file(key)?.map(|file| file.size()))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
