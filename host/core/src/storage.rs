//! Where a dataset's bytes are, and what tells them from all others.

use std::path::PathBuf;
use std::sync::Arc;

/// How many requests to a server are under way at once.
pub const REMOTE_CONNECTIONS: usize = 32;

/// What a front knows of the files that it has opened. Views keep it.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// The file or folder with links followed, or the address.
    pub location: Option<PathBuf>,
    /// The same in every process that has opened the same versions of the files, and made the same
    /// view of them.
    pub identity: Option<u128>,
    /// What another process needs to open the same versions, if they are on a server.
    pub pin: Option<String>,
    /// Tells the views of a dataset in memory from those of another.
    pub token: Arc<()>,
}

impl Storage {
    /// Whether two datasets are views of the same files or arrays.
    pub fn is_same_recording(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.token, &other.token)
            || (self.location.is_some() && self.location == other.location)
    }
}
