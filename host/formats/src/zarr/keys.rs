//! Tells chunk files from the other files in an array's folder.

use std::io;

use anyhow::Result;
use zarrs::array::{ArraySubset, ChunkKeyEncoding};

use crate::source::Folder;

/// Each costs a request to a server. This is enough for episode ends, which must be whole.
const MOST_PROBES: u64 = 64;

/// Counts the files in an array's folder that are chunks of this grid, unless that costs too much.
pub(super) fn count_present(
    array: &Folder,
    keys: &ChunkKeyEncoding,
    grid: &[u64],
) -> Result<Option<u64>> {
    let is_unsupported = |error: &io::Error| error.kind() == io::ErrorKind::Unsupported;
    match count_listed(array, keys, grid) {
        Err(error) if error.downcast_ref().is_some_and(is_unsupported) => {}
        listed => return listed.map(Some),
    }
    if grid.iter().product::<u64>() > MOST_PROBES {
        return Ok(None);
    }
    let positions = ArraySubset::new_with_shape(grid.into()).indices();
    positions
        .into_iter()
        .try_fold(0, |present, position| {
            Ok(present + u64::from(array.file(keys.encode(&position).as_str())?.is_some()))
        })
        .map(Some)
}

fn count_listed(array: &Folder, keys: &ChunkKeyEncoding, grid: &[u64]) -> Result<u64> {
    let mut present = 0;
    let mut folders = vec![array.clone()];
    while let Some(folder) = folders.pop() {
        for entry in folder.list()? {
            let key = folder.key_of(&entry.name);
            let path = array.path_to(&key);
            let Some(position) = first_position_at(path, grid) else { continue };
            let chunk = keys.encode(&position);
            if !entry.is_folder {
                present += u64::from(chunk.as_str() == path);
            } else if chunk.as_str().starts_with(&format!("{path}/")) {
                folders.push(folder.folder(&entry.name));
            }
        }
    }
    Ok(present)
}

/// The first position in the grid with the indexes that a path such as `3.0` or `c/3` gives.
fn first_position_at(path: &str, grid: &[u64]) -> Option<Vec<u64>> {
    let mut indexes = path.split(['.', '/']).skip_while(|&part| part == "c");
    let index = |&len| indexes.next().unwrap_or("0").parse().ok().filter(|&index| index < len);
    grid.iter().map(index).collect()
}
