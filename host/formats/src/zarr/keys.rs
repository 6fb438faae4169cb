//! Tells chunk files from the other files in an array's folder.

use std::collections::HashMap;
use std::io;

use anyhow::{Context, Result};
use zarrs::array::{ArraySubset, ChunkKeyEncoding};

use crate::parallel;
use crate::source::{Folder, Version};

/// Each probe costs a request to a server. This is enough for episode ends, which must be whole.
const MOST_PROBES: u64 = 64;
/// Where many are asked at once, and reading a chunk would take the same request.
const MOST_PARALLEL_PROBES: u64 = 10_000;

/// The positions in this grid that have a file in an array's folder, unless that costs too much.
pub(super) fn stored(
    array: &Folder,
    keys: &ChunkKeyEncoding,
    grid: &[u64],
) -> Result<Option<Vec<Vec<u64>>>> {
    let is_unsupported = |error: &io::Error| error.kind() == io::ErrorKind::Unsupported;
    match listed(array, keys, grid) {
        Err(error) if error.downcast_ref().is_some_and(is_unsupported) => {}
        listed => return listed.map(Some),
    }
    let most = if array.has_server() { MOST_PARALLEL_PROBES } else { MOST_PROBES };
    if grid.iter().product::<u64>() > most {
        return Ok(None);
    }
    let all = ArraySubset::new_with_shape(grid.into()).indices().into_iter();
    let all = Vec::from_iter(all.map(|it| (keys.encode(&it).as_str().to_owned(), it.to_vec())));
    let probe =
        |(path, position): &(String, Vec<u64>)| Ok(array.file(path)?.map(|_| position.clone()));
    parallel::request(&all, probe)
        .into_iter()
        .filter_map(Result::transpose)
        .collect::<Result<_>>()
        .map(Some)
}

/// The version of each chunk's file, by its path.
pub(super) fn versions(
    array: &Folder,
    keys: &ChunkKeyEncoding,
    grid: &[u64],
) -> Result<HashMap<String, Version>> {
    let positions = listed(array, keys, grid)?;
    let paths = Vec::from_iter(positions.iter().map(|it| keys.encode(it).as_str().to_owned()));
    // A link that leads nowhere is not listed, so a file that is not found has just been removed.
    let versions =
        parallel::map(&paths, parallel::SMALL_ITEMS, |path| Ok(array.required(path)?.version()));
    let versions = paths.into_iter().zip(versions).map(|(path, version): (_, Result<_>)| {
        let version = version.with_context(|| array.key_of(&path))?;
        Ok((path, version))
    });
    versions.collect()
}

fn listed(array: &Folder, keys: &ChunkKeyEncoding, grid: &[u64]) -> Result<Vec<Vec<u64>>> {
    let mut stored = Vec::new();
    let mut folders = vec![array.clone()];
    while let Some(folder) = folders.pop() {
        for entry in folder.list()? {
            let key = folder.key_of(&entry.name);
            let path = array.path_to(&key);
            let Some(position) = first_position_at(path, grid) else { continue };
            let chunk = keys.encode(&position);
            if !entry.is_folder {
                stored.extend((chunk.as_str() == path).then_some(position));
            } else if chunk.as_str().starts_with(&format!("{path}/")) {
                folders.push(folder.folder(&entry.name));
            }
        }
    }
    Ok(stored)
}

/// The first position in the grid with the indexes that a path such as `3.0` or `c/3` gives.
pub(super) fn first_position_at(path: &str, grid: &[u64]) -> Option<Vec<u64>> {
    let mut indexes = path.split(['.', '/']).skip_while(|&part| part == "c");
    let index = |&len| indexes.next().unwrap_or("0").parse().ok().filter(|&index| index < len);
    grid.iter().map(index).collect()
}
