//! Tells chunk files from the other files in an array's folder.

use anyhow::Result;
use zarrs::array::ChunkKeyEncoding;

use crate::source::Folder;

/// Counts the files in an array's folder that are chunks of this grid.
pub(super) fn count_present(array: &Folder, keys: &ChunkKeyEncoding, grid: &[u64]) -> Result<u64> {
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
