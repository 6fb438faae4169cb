//! Where bytes come from.

mod file;
mod inflate;
mod memory;
mod walk;
mod zip;
mod zip_headers;

use std::io;
use std::ops::Range;

pub(crate) use self::zip::ZipSource;
pub use file::refuse_lfs_pointer;
pub(crate) use file::{File, Folder};
pub use memory::{MemorySource, list_keys};
pub(crate) use walk::Walk;

/// A tree of files that can be read in ranges, from many threads at once.
///
/// Keys are `/`-separated. The key `""` is the root, which is either a file or a folder.
pub trait ByteSource: Send + Sync {
    /// The size of a file in bytes, or `None` if the key is absent or a folder.
    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    /// What tells a file from an earlier one of its name. By default that is only its size.
    fn version(&self, key: &str) -> io::Result<Option<Version>> {
        Ok(self.size(key)?.map(|size| Version { size, ..Version::default() }))
    }

    /// Where the files are.
    fn medium(&self) -> Medium {
        Medium::Fixed
    }

    /// What stands for all the files that have been looked at, as they were, in every process.
    fn identity(&self) -> Option<u128> {
        None
    }

    /// The way to make many requests at once, if the source has one.
    fn server(&self) -> Option<&dyn Server> {
        None
    }

    /// Fills all of `into` with the file's bytes from `offset` on.
    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// Like [`read_at`](Self::read_at), but fails if the file has changed since it was `opened`.
    fn read_unchanged(
        &self,
        key: &str,
        opened: &Version,
        offset: u64,
        into: &mut [u8],
    ) -> io::Result<()> {
        let read = self.read_at(key, offset, into);
        opened.check(self.version(key)?).and(read)
    }

    /// What a folder holds, in any order. It is empty if the key is absent or a file.
    ///
    /// A source that cannot tell, as many web servers cannot, fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported).
    fn list(&self, folder: &str) -> io::Result<Vec<Entry>>;
}

/// Work whose failure is of no account.
pub type BackgroundJob = Box<dyn FnOnce() + Send>;

/// A remote source that keeps what it has fetched, and that many threads may wait for at once.
pub trait Server {
    /// Whether every file's version is known without a request.
    fn has_listing(&self) -> bool;

    /// Has one of the source's own threads do a job, after those that were given earlier.
    fn in_background(&self, job: BackgroundJob);

    /// Fetches a range, so that reading it will not have to wait.
    fn fetch(&self, key: &str, range: Range<u64>) -> io::Result<()>;
}

/// Where a source's files are, which decides how much is learned of them on opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// At hand, and none can change on its own, as in memory or in an archive.
    Fixed,
    /// At hand, and each can change at any time.
    Disk,
    /// Far enough that a request for each file would take too long.
    Remote,
}

/// One state of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version {
    /// The file's size in bytes.
    pub size: u64,
    /// Changes when the file is written to or replaced, unless its time is then set back.
    pub written: u128,
    /// Changes even if the time is set back, but also with the file's owner, permissions or links.
    pub touched: u128,
    /// Changes with the file's owner, permissions or links.
    pub access: u64,
}

impl Version {
    /// Fails unless the file still has the bytes that it had in this version.
    pub fn check(&self, now: Option<Self>) -> io::Result<()> {
        let is_same = |now: Self| {
            let is_touch_explained = now.touched == self.touched || now.access != self.access;
            (now.size, now.written) == (self.size, self.written) && is_touch_explained
        };
        Err(io::Error::other(match now {
            Some(now) if is_same(now) => return Ok(()),
            Some(_) => "the file has changed since it was opened; open the dataset again",
            None => "the file has been removed since it was opened",
        }))
    }
}

/// A file or folder inside a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The last part of its key.
    pub name: String,
    /// Whether it is a folder.
    pub is_folder: bool,
}
