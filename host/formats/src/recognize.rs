//! Tells what a source holds by its content, and finds the arrays in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tensormill_core::Metadata;

use crate::array::Array;
use crate::episodes::ENDS_PATHS;
use crate::source::{ByteSource, File, Folder, Walk, ZipSource};
use crate::{Recording, hdf5, lerobot, npy, zarr};

const SUPPORTED: &str = "the supported formats are LeRobot, HDF5 (robomimic, robosuite, ManiSkill or \
                         a folder of ALOHA episodes), Zarr, npz, npy and a folder of npy files";

/// Arrays by their path in a store. One that does not open keeps the reason.
pub(crate) type Arrays = BTreeMap<String, Result<Box<dyn Array>>>;

pub(crate) enum Store {
    /// One array with no name of its own.
    Single(Result<Box<dyn Array>>),
    Group(Arrays),
    Described(Box<Described>),
}

/// The arrays of a format that says itself where its episodes end.
pub(crate) struct Described {
    pub arrays: Arrays,
    /// The frames of each episode.
    pub lengths: Vec<u64>,
    pub metadata: Metadata,
    /// The cameras that are videos. They lack their times.
    pub recordings: Vec<Recording>,
}

pub(crate) fn recognize(origin: &str, source: Arc<dyn ByteSource>) -> Result<Store> {
    let root = Folder::root(source);
    match root.file("")? {
        Some(file) => recognize_file(origin, file),
        None => recognize_folder(origin, &root),
    }
}

pub(crate) fn recognize_file(origin: &str, file: File) -> Result<Store> {
    match &file.signature()?[..] {
        [] => bail!("the file is empty"),
        [b'P', b'K', ..] => {
            recognize_folder(origin, &Folder::root(Arc::new(ZipSource::open(file)?)))
        }
        start if start.starts_with(npy::MAGIC) => Ok(Store::Single(npy::open(file))),
        [b'P', b'A', b'R', b'1', ..] => bail!(
            "it is a Parquet file; if it is part of a LeRobot dataset, open the folder that has {}",
            lerobot::INFO
        ),
        [0x80, 2..=5, ..] => bail!("it is a pickle, which is never loaded; {SUPPORTED}"),
        _ if hdf5::is_hdf5(&file)? => Ok(Store::Described(hdf5::open_file(file)?.into())),
        [b'{', ..] => bail!("it is JSON; if it describes a dataset, open that dataset's folder"),
        _ => bail!("the format is not recognized; {SUPPORTED}"),
    }
}

fn recognize_folder(origin: &str, root: &Folder) -> Result<Store> {
    let mut found = FoundStores::default();
    found.search(root, &mut Walk::default())?;
    match &found.lerobot[..] {
        [] => {}
        [only] => return Ok(Store::Described(lerobot::open(origin, only)?.into())),
        [first, second, ..] => bail!(several_stores_message("LeRobot datasets", first, second)),
    }
    if !found.hdf5_keys.is_empty() && found.zarr_stores.is_empty() {
        return hdf5_store(root, &found.hdf5_keys)
            .map(|described| Store::Described(described.into()));
    }
    let has_npy_on_top = found.npy_keys.iter().any(|key| !key.contains('/'));
    match &found.zarr_stores[..] {
        _ if has_npy_on_top => Ok(npy_store(root, &found.npy_keys)),
        [] if found.npy_keys.is_empty() => bail!("it holds no arrays; {SUPPORTED}"),
        [] => Ok(npy_store(root, &found.npy_keys)),
        [store] => zarr::open(store),
        [first, second, ..] => bail!(several_stores_message("Zarr stores", first, second)),
    }
}

fn several_stores_message(what: &str, first: &Folder, second: &Folder) -> String {
    format!(
        "it holds several {what}, such as {} and {}; open one of them",
        first.key(),
        second.key()
    )
}

fn hdf5_store(root: &Folder, keys: &[String]) -> Result<Described> {
    let file = |key: &String| root.required(key).with_context(|| key.clone());
    match keys {
        [only] => hdf5::open_file(file(only)?).with_context(|| only.clone()),
        _ => hdf5::open_episodes(
            keys.iter().map(|key| Ok((key.clone(), file(key)?))).collect::<Result<_>>()?,
        ),
    }
}

/// The outermost stores below a folder, and the npy and HDF5 files outside them.
#[derive(Default)]
struct FoundStores {
    lerobot: Vec<Folder>,
    zarr_stores: Vec<Folder>,
    hdf5_keys: Vec<String>,
    npy_keys: Vec<String>,
}

impl FoundStores {
    fn search(&mut self, folder: &Folder, walk: &mut Walk) -> Result<()> {
        // A server may refuse to say that a file is absent, so one that is there decides.
        let is_lerobot = folder.file(lerobot::INFO).with_context(|| folder.key_of(lerobot::INFO));
        match (is_lerobot.map(|it| it.is_some()), zarr::metadata_file(folder)) {
            (_, Ok(Some(_))) => self.zarr_stores.push(folder.clone()),
            (Ok(true), _) => self.lerobot.push(folder.clone()),
            (Err(error), _) | (_, Err(error)) => return Err(error),
            _ => self.search_below(folder, walk)?,
        }
        Ok(())
    }

    fn search_below(&mut self, folder: &Folder, walk: &mut Walk) -> Result<()> {
        for entry in walk.list(folder)? {
            if entry.is_folder {
                self.search(&folder.folder(&entry.name), walk)?;
            } else if entry.name.ends_with(".npy") {
                self.npy_keys.push(folder.key_of(&entry.name));
            } else if [".hdf5", ".h5"].iter().any(|it| entry.name.to_lowercase().ends_with(it)) {
                self.hdf5_keys.push(folder.key_of(&entry.name));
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
