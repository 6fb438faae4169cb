//! Zarr v2 and v3: finds the arrays in a hierarchy.

mod array;
mod codecs;
mod fill;
mod json;
mod keys;
mod shard;
mod v2;
mod v3;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use crate::array::Array;
use crate::recognize::{Arrays, Store};
use crate::source::{File, Folder, Walk};
use array::{Metadata, ZarrArray};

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
        Node::Group => Store::Group(Members::of(root, root, &mut Walk::default())?.arrays),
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
        let json = json::read(&file).with_context(in_file)?;
        let parse: fn(Value) -> Result<Metadata> = match folder.path_to(file.key()) {
            ".zgroup" => return Ok(Self::Group),
            ".zarray" => v2::parse,
            _ if json["node_type"] == "group" => return Ok(Self::Group),
            _ if json["node_type"] == "array" => v3::parse,
            _ => bail!("{}: node_type is neither array nor group", file.key()),
        };
        let metadata = parse(json).with_context(in_file);
        Ok(Self::Array(metadata.map(|metadata| Box::new(ZarrArray::new(folder, metadata)) as _)))
    }
}

/// What lies below a folder.
#[derive(Default)]
struct Members {
    arrays: Arrays,
    /// Whether any metadata was found, which shows that the folder is a group.
    has_metadata: bool,
}

impl Members {
    fn of(folder: &Folder, root: &Folder, walk: &mut Walk) -> Result<Self> {
        let mut members = Self::default();
        for entry in walk.list(folder)?.iter().filter(|entry| entry.is_folder) {
            let child = folder.folder(&entry.name);
            let path = root.path_to(child.key()).to_owned();
            let node = Node::read(&child);
            let has_metadata = !matches!(metadata_file(&child), Ok(None));
            let below = match node {
                Ok(Node::Array(_)) => Self::default(),
                _ => Self::of(&child, root, walk)?,
            };
            members.has_metadata |= has_metadata || below.has_metadata;
            match node {
                Ok(Node::Array(array)) => members.arrays.extend([(path, array)]),
                // Some writers give groups no metadata. With none below it either, this is an
                // array that has lost its own, and must not vanish: it may be the episode ends.
                Err(cause) if !below.has_metadata => members.arrays.extend([(path, Err(cause))]),
                _ => members.arrays.extend(below.arrays),
            }
        }
        Ok(members)
    }
}
