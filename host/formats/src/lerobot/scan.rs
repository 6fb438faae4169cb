//! What a file of frames says of its own rows.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};

use crate::array::ends_of;
use crate::parquet::{Footer, Schemas, Table};
use crate::source::{Folder, Version};

pub(super) struct Scanned {
    pub version: Version,
    pub footer: Arc<Footer>,
    /// The file's fragments, or `None` if it has no `episode_index`.
    pub fragments: Option<Vec<Fragment>>,
    starts: OnceLock<Vec<u64>>,
}

impl Scanned {
    /// The rows at which `frame_index` starts to count from 0, as far as it can be read.
    pub fn starts(&self, root: &Folder, path: &str) -> &[u64] {
        self.starts.get_or_init(|| {
            let table = Table::reopen(root.file_as_of(path, self.version), self.footer.clone());
            let runs = table.and_then(|it| it.runs("frame_index", 1)).unwrap_or_default();
            let ends = ends_of(runs.iter().map(|(_, len)| *len));
            let starts = runs.iter().zip(ends).filter(|((first, len), _)| *first == 0 && *len > 1);
            starts.map(|((_, len), end)| end - len).collect()
        })
    }
}

/// Rows of one episode whose `index` counts up by one.
#[derive(Clone)]
pub(super) struct Fragment {
    pub episode: u64,
    pub rows: Range<u64>,
    /// The first row's `index`, if the file has that column.
    pub index: Option<i64>,
}

impl Fragment {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// The `index` that would follow.
    pub fn next_index(&self) -> Option<i64> {
        Some(self.index?.saturating_add(self.len() as i64))
    }
}

/// Reads how a file numbers its rows. Returns `None` if the file is missing.
pub(super) fn scan(root: &Folder, path: &str, schemas: &Schemas) -> Result<Option<Scanned>> {
    let Some(file) = root.file(path)? else { return Ok(None) };
    let (version, table) = (file.version(), Table::open_among(file, schemas)?);
    let fragments = table.has("episode_index").then(|| fragments(&table)).transpose()?;
    Ok(Some(Scanned { version, footer: table.footer, fragments, starts: OnceLock::new() }))
}

fn fragments(table: &Table) -> Result<Vec<Fragment>> {
    // Without an `index` that can be read, rows are in the order of storage.
    let indexes = table.has("index").then(|| table.runs("index", 1).ok()).flatten();
    let mut indexes = indexes.map(Vec::into_iter);
    let (mut fragments, mut row, (mut index, mut left)) = (Vec::new(), 0, (None, 0));
    for (episode, len) in table.runs("episode_index", 0)? {
        ensure!(episode >= 0, "row {row} has the episode_index {episode}");
        let end = row + len;
        while row < end {
            if left == 0 {
                (index, left) = match &mut indexes {
                    Some(runs) => {
                        runs.next().map(|it| (Some(it.0), it.1)).context("it is damaged")?
                    }
                    None => (None, u64::MAX),
                };
            }
            let fragment =
                Fragment { episode: episode as u64, rows: row..row + left.min(end - row), index };
            (row, index, left) = (fragment.rows.end, fragment.next_index(), left - fragment.len());
            fragments.push(fragment);
        }
    }
    Ok(fragments)
}
