//! Tells what a source holds by its content, and finds the arrays in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::array::Array;
use crate::episodes::ENDS_PATHS;
use crate::source::{ByteSource, File, Folder, Walk, ZipSource};
use crate::{npy, zarr};

const SUPPORTED: &str = "the supported formats are Zarr v2 and v3 (a folder or a zip), npz, npy \
                         and a folder of npy files";

/// Arrays by their path in a store. One that does not open keeps the reason.
pub(crate) type Arrays = BTreeMap<String, Result<Box<dyn Array>>>;

pub(crate) enum Store {
    /// One array with no name of its own.
    Single(Result<Box<dyn Array>>),
    Group(Arrays),
}

pub(crate) fn recognize(source: Arc<dyn ByteSource>) -> Result<Store> {
    let root = Folder::root(source);
    match root.file("")? {
        Some(file) => recognize_file(file),
        None => recognize_folder(&root),
    }
}

fn recognize_file(file: File) -> Result<Store> {
    match &file.signature()?[..] {
        [] => bail!("the file is empty"),
        [b'P', b'K', ..] => recognize_folder(&Folder::root(Arc::new(ZipSource::open(file)?))),
        start if start.starts_with(npy::MAGIC) => Ok(Store::Single(npy::open(file))),
        [0x89, b'H', b'D', b'F', ..] => bail!("it is an HDF5 file; {SUPPORTED}"),
        [b'P', b'A', b'R', b'1', ..] => bail!("it is a Parquet file; {SUPPORTED}"),
        [0x80, 2..=5, ..] => bail!("it is a pickle, which is never loaded; {SUPPORTED}"),
        _ => bail!("the format is not recognized; {SUPPORTED}"),
    }
}

fn recognize_folder(root: &Folder) -> Result<Store> {
    let mut found = Found::default();
    found.search(root, &mut Walk::default())?;
    let has_npy_on_top = found.npy_keys.iter().any(|key| !key.contains('/'));
    match &found.zarr_stores[..] {
        _ if has_npy_on_top => Ok(npy_store(root, &found.npy_keys)),
        [] if found.npy_keys.is_empty() => bail!("it holds no arrays; {SUPPORTED}"),
        [] => Ok(npy_store(root, &found.npy_keys)),
        [store] => zarr::open(store),
        [first, second, ..] => bail!(
            "it holds several Zarr stores, such as {} and {}; open one of them",
            first.key(),
            second.key()
        ),
    }
}

/// The outermost Zarr stores below a folder, and the npy files outside them.
#[derive(Default)]
struct Found {
    zarr_stores: Vec<Folder>,
    npy_keys: Vec<String>,
}

impl Found {
    fn search(&mut self, folder: &Folder, walk: &mut Walk) -> Result<()> {
        if zarr::metadata_file(folder)?.is_some() {
            self.zarr_stores.push(folder.clone());
            return Ok(());
        }
        for entry in walk.list(folder)? {
            if entry.is_folder {
                self.search(&folder.folder(&entry.name), walk)?;
            } else if entry.name.ends_with(".npy") {
                self.npy_keys.push(folder.key_of(&entry.name));
            }
        }
        Ok(())
    }
}

fn npy_store(root: &Folder, keys: &[String]) -> Store {
    let wrapper = wrapper_of(keys).unwrap_or("");
    let arrays = keys.iter().map(|key| {
        let file = root.file(key).with_context(|| key.clone());
        let array =
            file.and_then(|file| npy::open(file.with_context(|| format!("{key} is gone"))?));
        (key[wrapper.len()..key.len() - ".npy".len()].to_owned(), array)
    });
    Store::Group(arrays.collect())
}

/// The folder that wraps a store of npy files. Only episode ends tell it from part of a name,
/// since the arrays in an npz may well be called `obs/image` and `obs/state`.
fn wrapper_of(keys: &[String]) -> Option<&str> {
    let candidates = ENDS_PATHS.iter().flat_map(|path| {
        keys.iter().filter_map(move |key| key.strip_suffix(".npy")?.strip_suffix(path))
    });
    candidates
        .filter(|folder| folder.is_empty() || folder.ends_with('/'))
        .find(|folder| keys.iter().all(|key| key.starts_with(folder)))
}
