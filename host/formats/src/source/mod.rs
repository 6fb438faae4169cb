//! Where bytes come from.

mod file;
mod inflate;
mod memory;
mod walk;
mod zip;
mod zip_headers;

use std::io;

pub(crate) use self::zip::ZipSource;
pub(crate) use file::{File, Folder, refuse_lfs_pointer};
pub use memory::MemorySource;
pub(crate) use walk::Walk;

/// A tree of files that can be read in ranges, from many threads at once.
///
/// Keys are `/`-separated. The key `""` is the root, which is either a file or a folder.
pub trait ByteSource: Send + Sync {
    /// The size of a file in bytes, or `None` if the key is absent or a folder.
    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    /// Fills all of `into` with the file's bytes from `offset` on.
    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// What a folder holds, in any order. It is empty if the key is absent or a file.
    ///
    /// A source that cannot tell, as many web servers cannot, fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;
}

/// A file or folder inside a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The last part of its key.
    pub name: String,
    /// Whether it is a folder.
    pub is_folder: bool,
}
