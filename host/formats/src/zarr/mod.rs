//! Zarr v2 and v3: finds the arrays in a hierarchy.

mod array;
mod chunks;
mod gaps;
mod keys;
mod metadata;
mod store;
mod threadless;
mod v2;
mod v3;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use crate::array::Array;
use crate::recognize::{Arrays, Store};
use crate::source::{Entry, File, Folder, Walk};
use array::ZarrArray;
use metadata::Metadata;

/// The file that makes a folder an array or a group.
pub(crate) fn metadata_file(folder: &Folder) -> Result<Option<File>> {
    for name in ["zarr.json", ".zarray", ".zgroup"] {
        if let Some(file) = folder.file(name).with_context(|| folder.key_of(name))? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

pub(crate) fn open(root: &Folder) -> Result<Store> {
    Ok(match Node::read(root)? {
        Node::Array(array) => Store::Single(array),
        Node::Group => {
            let mut arrays = Arrays::new();
            collect(root, root, &mut Walk::default(), &mut arrays)?;
            Store::Group(arrays)
        }
    })
}

enum Node {
    Array(Result<Box<dyn Array>>),
    Group,
}

impl Node {
    fn read(folder: &Folder) -> Result<Self> {
        let file = metadata_file(folder)?
            .ok_or_else(|| anyhow!("{} has no .zarray or zarr.json", folder.key()))?;
        let in_file = || file.key().to_owned();
        let json = file.json().with_context(in_file)?;
        let parse: fn(Value) -> Result<Metadata> = match folder.path_to(file.key()) {
            ".zgroup" => return Ok(Self::Group),
            ".zarray" => v2::parse,
            _ if json["node_type"] == "group" => return Ok(Self::Group),
            _ if json["node_type"] == "array" => v3::parse,
            _ => bail!("{}: node_type is neither array nor group", file.key()),
        };
        let array = parse(json).and_then(|metadata| ZarrArray::new(folder, metadata));
        Ok(Self::Array(array.map(|array| Box::new(array) as _).with_context(in_file)))
    }
}

/// Adds the arrays below a group, under their paths from the store's root.
fn collect(group: &Folder, root: &Folder, walk: &mut Walk, arrays: &mut Arrays) -> Result<()> {
    for entry in walk.list(group)?.iter().filter(|entry| entry.is_folder) {
        let child = group.folder(&entry.name);
        let path = root.path_to(child.key()).to_owned();
        match Node::read(&child) {
            Ok(Node::Array(array)) => arrays.insert(path, array),
            // An array that has lost its metadata must not vanish: it may be the episode ends.
            Err(cause) if !looks_like_group(&child) => arrays.insert(path, Err(cause)),
            _ => {
                collect(&child, root, walk, arrays)?;
                continue;
            }
        };
    }
    Ok(())
}

/// Some writers give groups no metadata. A subfolder that is not named like a chunk shows one.
fn looks_like_group(folder: &Folder) -> bool {
    let is_member =
        |entry: &Entry| entry.is_folder && entry.name != "c" && entry.name.parse::<u64>().is_err();
    folder.list().is_ok_and(|entries| entries.iter().any(is_member))
}
