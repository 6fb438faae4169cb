//! The library's handles on a dataset's files.
//!
//! A handle keeps every header that it has read, and has locks that a fork could leave locked. So
//! one thread has it at a time, and it is dropped once it has seen enough.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow, ensure};
use hdf5_reader::error::Error;
use hdf5_reader::group::Group;
use hdf5_reader::{
    BlockCacheStorage, ExternalLinkResolver, FilterRegistry, Hdf5File, OpenOptions, Storage,
    StorageBuffer,
};

use super::{is_hdf5, lzf};
use crate::array::guarded;
use crate::source::File;

const KEPT_HANDLES: usize = 8;
const FEWEST_USES: usize = 256;
const BLOCK_BYTES: usize = 4096;
const KEPT_BLOCKS: usize = 64;
const MOST_CHUNK_BYTES: usize = i32::MAX as usize;

pub(super) struct Handles {
    files: Vec<File>,
    /// How often a handle is used before it is dropped. A new handle lists the demos again, so this
    /// grows with their number.
    most_uses: usize,
    idle: Mutex<Vec<Handle>>,
}

pub(super) struct Handle {
    file: usize,
    uses: usize,
    pub root: Group,
    links: Arc<ExternalLinks>,
}

/// Notes the first file that a link leads to, and follows none.
#[derive(Default)]
struct ExternalLinks(OnceLock<String>);

impl ExternalLinkResolver for ExternalLinks {
    fn resolve_external_link(&self, file: &str) -> Result<Option<Hdf5File>, Error> {
        self.0.get_or_init(|| file.into());
        Ok(None)
    }
}

impl Storage for File {
    fn len(&self) -> u64 {
        self.size()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, Error> {
        let bytes = self.read(offset, len as u64).map_err(io::Error::other)?;
        Ok(StorageBuffer::from_vec(bytes))
    }
}

/// The library reads headers a few bytes at a time, so those come from a cache.
struct Buffered {
    file: File,
    blocks: BlockCacheStorage,
}

impl Storage for Buffered {
    fn len(&self) -> u64 {
        self.file.size()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, Error> {
        self.file.check_range(offset, len as u64)?;
        if len < BLOCK_BYTES {
            self.blocks.read_range(offset, len)
        } else {
            self.file.read_range(offset, len)
        }
    }
}

impl Handles {
    pub fn new(files: Vec<File>) -> Self {
        Self { files, most_uses: FEWEST_USES, idle: Mutex::default() }
    }

    pub fn for_demos(self, count: usize) -> Self {
        Self { most_uses: FEWEST_USES.max(count / 8), ..self }
    }

    /// Lends out a handle on one of the files.
    pub fn with<T>(&self, file: usize, work: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        let outcome = guarded(|| {
            let mut handle = self.take(file).map_or_else(|| self.open(file), Ok)?;
            let outcome = work(&handle);
            handle.uses += 1;
            if let (true, Ok(mut idle)) = (handle.uses < self.most_uses, self.idle.try_lock()) {
                idle.insert(0, handle);
                idle.truncate(KEPT_HANDLES);
            }
            outcome
        });
        self.files[file].check_unchanged()?;
        outcome
    }

    fn take(&self, file: usize) -> Option<Handle> {
        let mut idle = self.idle.try_lock().ok()?;
        let at = idle.iter().position(|handle| handle.file == file)?;
        Some(idle.remove(at))
    }

    fn open(&self, file: usize) -> Result<Handle> {
        let bytes = self.files[file].clone();
        ensure!(is_hdf5(&bytes)?, "it is not an HDF5 file");
        let (mut filters, links) = (FilterRegistry::new(), Arc::<ExternalLinks>::default());
        filters.register(lzf::FILTER, Box::new(lzf::filter));
        // Decoded chunks are kept by the field.
        let options = OpenOptions::default()
            .with_chunk_cache_bytes(0)
            .with_chunk_cache_slots(1)
            .with_max_chunk_bytes(MOST_CHUNK_BYTES)
            .with_max_read_bytes(MOST_CHUNK_BYTES)
            .with_filter_registry(filters)
            .with_external_link_resolver(links.clone());
        let size = bytes.size();
        let blocks = BlockCacheStorage::new(Arc::new(bytes.clone()), BLOCK_BYTES, KEPT_BLOCKS);
        let opened = Hdf5File::from_storage_with_options(
            Arc::new(Buffered { file: bytes, blocks }),
            options,
        );
        let opened = opened.map_err(|cause| anyhow!("truncated or damaged: {cause}"))?;
        let end = opened.superblock().eof_address;
        ensure!(end <= size, "truncated or damaged: the file has {size} bytes, and needs {end}");
        Ok(Handle { file, uses: 0, root: opened.root_group()?, links })
    }
}

impl Handle {
    /// The group at a path, which is empty for the root.
    pub fn group(&self, path: &str) -> Result<Group> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        Ok(names.try_fold(self.root.clone(), |group, name| group.group(name))?)
    }

    /// A file that a link leads to, if any such link has been met.
    pub fn linked_file(&self) -> Option<&str> {
        self.links.0.get().map(String::as_str)
    }
}
