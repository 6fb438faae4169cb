//! A graph's folder: its arrays, those in its npz files among them, and its recipe.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result as AnyResult};
use tensormill_core::graph::GraphRecipe;
use tensormill_core::{Dataset, Error, Result};

use crate::array;
use crate::recognize::{Arrays, Store, recognize, recognize_file};
use crate::source::{ByteSource, Folder};

const MOST_RECIPE_BYTES: u64 = 16_000_000;
/// The file by which the preset's layout is known.
const ATMOS_MARKER_FILE: &str = "groupA.npy";

/// Whether a source is a folder that [`graph_recipe`] finds a recipe for.
pub fn is_graph(source: &dyn ByteSource) -> bool {
    let has = |key| source.size(key).is_ok_and(|size| size.is_some());
    !has("") && (has(GraphRecipe::FILE) || has(ATMOS_MARKER_FILE))
}

/// The recipe of a folder that is a graph: its own, or else the preset that its files call for.
pub fn graph_recipe(origin: &str, source: Arc<dyn ByteSource>) -> Result<Option<GraphRecipe>> {
    let (root, name) = (Folder::root(source), format!("{origin}/{}", GraphRecipe::FILE));
    let file = |path| root.file(path).map_err(|cause| Error::file(origin, cause));
    match file(GraphRecipe::FILE)? {
        Some(own) => {
            let bytes = own
                .metadata(MOST_RECIPE_BYTES)
                .map_err(|it| Error::file(&name, format!("{it:#}")))?;
            GraphRecipe::parse(&name, &bytes).map(Some)
        }
        None => file(ATMOS_MARKER_FILE)?.map(|_| GraphRecipe::atmos()).transpose(),
    }
}

/// Every array of a store, whatever its length. A member of an npz in it is `file/member`.
pub fn open_arrays(origin: &str, source: Arc<dyn ByteSource>) -> Result<Dataset> {
    let arrays =
        arrays(origin, source).map_err(|cause| Error::file(origin, format!("{cause:#}")))?;
    let fields =
        arrays.into_iter().map(|(name, it)| (name.clone(), array::field(origin, &name, it)));
    Dataset::new(origin, BTreeMap::from_iter(fields), None)
}

fn arrays(origin: &str, source: Arc<dyn ByteSource>) -> AnyResult<Arrays> {
    let members = |store| match store {
        Store::Group(arrays) => Ok(arrays),
        _ => anyhow::bail!("a graph is a folder of npy files, an npz or a Zarr group"),
    };
    let (root, mut arrays) = (Folder::root(source.clone()), members(recognize(origin, source)?)?);
    let is_unsupported = |error: &std::io::Error| error.kind() == std::io::ErrorKind::Unsupported;
    let entries = match root.list() {
        Err(error) if error.downcast_ref().is_some_and(is_unsupported) => Vec::new(),
        entries => entries?,
    };
    for entry in entries {
        let Some(stem) = entry.name.strip_suffix(".npz") else { continue };
        let store = root.required(&entry.name).and_then(|file| recognize_file(origin, file));
        let own = store.and_then(members).with_context(|| entry.name.clone())?;
        arrays.extend(own.into_iter().map(|(name, array)| (format!("{stem}/{name}"), array)));
    }
    Ok(arrays)
}
