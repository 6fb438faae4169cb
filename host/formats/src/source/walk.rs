//! Limits on a search through folders, which links can make endless.

use anyhow::{Result, ensure};

use super::{Entry, Folder};

const MAX_DEPTH: usize = 32;
const MAX_FOLDERS: usize = 100_000;

/// One search through a tree of folders.
#[derive(Default)]
pub(crate) struct Walk {
    folders_listed: usize,
}

impl Walk {
    pub fn list(&mut self, folder: &Folder) -> Result<Vec<Entry>> {
        let key = folder.key();
        self.folders_listed += 1;
        ensure!(self.folders_listed <= MAX_FOLDERS, "it holds more than {MAX_FOLDERS} folders");
        ensure!(key.split('/').count() <= MAX_DEPTH, "{key} is more than {MAX_DEPTH} folders deep");
        folder.list()
    }
}
