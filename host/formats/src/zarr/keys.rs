//! The names of chunk files.

use anyhow::{Result, bail};

use crate::source::Folder;

/// Spells a position in the chunk grid as a path, such as `3.0` or `c/3/0`.
pub(super) struct ChunkKeys {
    has_prefix: bool,
    separator: &'static str,
    /// The array's own number of axes. One with none is read as if it had one.
    axes: usize,
}

impl ChunkKeys {
    pub fn new(has_prefix: bool, separator: Option<&str>, axes: usize) -> Result<Self> {
        let separator = match separator.unwrap_or(if has_prefix { "/" } else { "." }) {
            "/" => "/",
            "." => ".",
            other => bail!("chunk key separator '{other}' is neither '.' nor '/'"),
        };
        Ok(Self { has_prefix, separator, axes })
    }

    pub fn path(&self, position: &[u64]) -> String {
        let axes = if self.has_prefix { self.axes } else { self.axes.max(1) };
        let indexes = position.iter().take(axes).map(u64::to_string);
        let prefix = self.has_prefix.then(|| "c".to_owned());
        prefix.into_iter().chain(indexes).collect::<Vec<_>>().join(self.separator)
    }

    /// Counts the files in an array's folder that are chunks of this grid.
    pub fn count_present(&self, array: &Folder, grid: &[u64]) -> Result<u64> {
        let mut present = 0;
        let mut folders = vec![array.clone()];
        while let Some(folder) = folders.pop() {
            for entry in folder.list()? {
                let key = folder.key_of(&entry.name);
                let path = array.path_to(&key);
                let Some(position) = self.first_position_at(path, grid) else { continue };
                let chunk = self.path(&position);
                if !entry.is_folder {
                    present += u64::from(chunk == path);
                } else if chunk.starts_with(&format!("{path}/")) {
                    folders.push(folder.folder(&entry.name));
                }
            }
        }
        Ok(present)
    }

    /// The first position in the grid with the indexes that a path gives.
    fn first_position_at(&self, path: &str, grid: &[u64]) -> Option<Vec<u64>> {
        let mut indexes = path.split(self.separator).skip(self.has_prefix.into());
        let index = |&len| indexes.next().unwrap_or("0").parse().ok().filter(|&index| index < len);
        grid.iter().map(index).collect()
    }
}
