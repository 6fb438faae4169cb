//! Finding Parquet files as LeRobot does: by listing their folders.

use std::io;

use anyhow::Result;

use crate::source::{Folder, Walk};

/// The paths of the files that lie `depth` folders below one, in order. None if the source cannot
/// list.
pub(super) fn parquet_files(root: &Folder, top: &str, depth: usize) -> Result<Option<Vec<String>>> {
    let (mut paths, mut walk) = (vec![top.to_owned()], Walk::default());
    for level in (0..=depth).rev() {
        for folder in std::mem::take(&mut paths) {
            let is_unsupported = |error: &io::Error| error.kind() == io::ErrorKind::Unsupported;
            let entries = match walk.list(&root.folder(&folder)) {
                Err(error) if error.downcast_ref().is_some_and(is_unsupported) => return Ok(None),
                entries => entries?,
            };
            let wanted = entries.into_iter().filter(|entry| match level {
                0 => !entry.is_folder && entry.name.ends_with(".parquet"),
                _ => entry.is_folder,
            });
            paths.extend(wanted.map(|entry| format!("{folder}/{}", entry.name)));
        }
    }
    Ok(Some(paths))
}
