//! Where bytes come from.

mod file;
mod inflate;
mod memory;
mod walk;
mod zip;
mod zip_headers;

use std::io;

pub(crate) use self::zip::ZipSource;
pub use file::refuse_lfs_pointer;
pub(crate) use file::{File, Folder};
pub use memory::MemorySource;
pub(crate) use walk::Walk;

/// A tree of files that can be read in ranges, from many threads at once.
///
/// Keys are `/`-separated. The key `""` is the root, which is either a file or a folder.
pub trait ByteSource: Send + Sync {
    /// The size of a file in bytes, or `None` if the key is absent or a folder.
    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    /// What tells a file from an earlier one of its name. By default that is only its size.
    fn version(&self, key: &str) -> io::Result<Option<Version>> {
        Ok(self.size(key)?.map(|size| Version { size, written: 0, touched: 0 }))
    }

    /// Fills all of `into` with the file's bytes from `offset` on.
    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// What a folder holds, in any order. It is empty if the key is absent or a file.
    ///
    /// A source that cannot tell, as many web servers cannot, fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;
}

/// One state of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// Its bytes.
    pub size: u64,
    /// Changes when it is written to or replaced, unless its time is then set back.
    pub written: u128,
    /// Changes even then, but also with its owner, permissions or links.
    pub touched: u128,
}

/// A file or folder inside a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The last part of its key.
    pub name: String,
    /// Whether it is a folder.
    pub is_folder: bool,
}
