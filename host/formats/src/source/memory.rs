//! Files in memory.

use std::collections::BTreeMap;
use std::io;

use super::{ByteSource, Entry};

/// A source over bytes in memory: one file, or a folder collected from `(key, bytes)` pairs.
#[derive(Clone, Default)]
pub struct MemorySource {
    files: BTreeMap<String, Vec<u8>>,
}

impl MemorySource {
    /// An empty folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// A source whose root is this one file.
    pub fn file(bytes: impl Into<Vec<u8>>) -> Self {
        Self::from_iter([("", bytes)])
    }

    /// Adds or replaces a file.
    pub fn insert(&mut self, key: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.files.insert(key.into(), bytes.into());
    }
}

impl<K: Into<String>, B: Into<Vec<u8>>> FromIterator<(K, B)> for MemorySource {
    fn from_iter<I: IntoIterator<Item = (K, B)>>(files: I) -> Self {
        Self { files: files.into_iter().map(|(key, bytes)| (key.into(), bytes.into())).collect() }
    }
}

impl ByteSource for MemorySource {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(self.files.get(key).map(|bytes| bytes.len() as u64))
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let file = self.files.get(key).ok_or(io::ErrorKind::NotFound)?;
        let bytes = usize::try_from(offset).ok().and_then(|at| file.get(at..)?.get(..into.len()));
        into.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        Ok(list_keys(&self.files, folder))
    }
}

/// Lists a folder of the tree that a map's keys spell out.
pub fn list_keys<V>(files: &BTreeMap<String, V>, folder: &str) -> Vec<Entry> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let mut entries: Vec<(&str, bool)> = (files.range(prefix.clone()..))
        .map_while(|(key, _)| key.strip_prefix(&prefix))
        .map(|path| path.split_once('/').map_or((path, false), |(name, _)| (name, true)))
        .filter(|(name, _)| !name.is_empty())
        .collect();
    entries.dedup();
    entries.into_iter().map(|(name, is_folder)| Entry { name: name.into(), is_folder }).collect()
}
