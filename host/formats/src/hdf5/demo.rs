//! The arrays of one episode.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use hdf5_reader::Dataset;

use super::attributes::Attributes;
use super::handles::{Handle, Handles};
use super::rows::{self, Cell};

/// Bounds on the search for arrays, which links can make very long.
const MOST_DEPTH: usize = 16;
const MOST_GROUPS: usize = 10_000;
/// The first of these that an episode has, as an array or a group of them, gives its length.
const LENGTH_KEYS: [&str; 3] = ["actions", "action", "terminated"];

#[derive(Default)]
pub(super) struct Demo {
    /// The episode's name, which is empty if its file is the whole dataset.
    pub name: String,
    file: usize,
    /// Its group's path in that file.
    path: String,
    /// Its arrays, by their paths.
    pub members: BTreeMap<String, Member>,
    pub length: u64,
    pub task: Option<String>,
    /// The length that an attribute claims.
    pub samples: Option<f64>,
    /// Whether its pictures have red and blue swapped.
    pub is_bgr: bool,
    /// Why its file cannot be read.
    pub damage: Option<String>,
}

pub(super) struct Member {
    pub shape: Vec<u64>,
    pub cell: Result<Cell, String>,
}

impl Demo {
    pub fn read(handles: &Handles, file: usize, path: String, name: String) -> Result<Self> {
        let (members, attributes) = handles.with(file, |handle| {
            Ok((members(handle, &path)?, Attributes::of(&handle.group(&path)?)))
        })?;
        let rows = |member: &Member| member.shape.first().copied();
        let of_action = LENGTH_KEYS.iter().find_map(|&key| {
            let own = members.iter().filter(|(path, _)| path.split('/').next() == Some(key));
            own.filter_map(|(_, member)| rows(member)).max()
        });
        let length = of_action.or_else(|| members.values().filter_map(rows).max()).unwrap_or(0);
        // Mobile ALOHA hands RGB to OpenCV's encoder, which takes it for BGR.
        let is_bgr = attributes.is_compressed() || members.contains_key("compress_len");
        let (task, samples) = (attributes.task(), attributes.samples());
        Ok(Self { name, file, path, members, length, task, samples, is_bgr, damage: None })
    }

    /// An episode whose file cannot be read. It has one frame, so that no read of a field skips it.
    pub fn damaged(name: String, cause: &anyhow::Error) -> Self {
        Self { name, length: 1, damage: Some(format!("{cause:#}")), ..Self::default() }
    }

    /// Lends out one of its arrays.
    pub fn with_array<T>(
        &self,
        handles: &Handles,
        key: &str,
        work: impl FnOnce(&Dataset) -> Result<T>,
    ) -> Result<T> {
        let (folder, name) = key.rsplit_once('/').unwrap_or(("", key));
        let path = format!("{}/{folder}", self.path);
        handles.with(self.file, |handle| {
            let group = handle.group(&path)?;
            let array = group.dataset(name)?;
            rows::refuse_spare_columns(&group, &array)?;
            work(&array)
        })
    }

    /// Its name in a message.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { "the episode" } else { &self.name }
    }
}

fn members(handle: &Handle, path: &str) -> Result<BTreeMap<String, Member>> {
    let top = handle.group(path)?;
    let above = vec![handle.root.address(), top.address()];
    let (mut members, mut pending, mut searched) =
        (BTreeMap::new(), vec![(String::new(), top, above)], 0);
    while let Some((prefix, group, above)) = pending.pop() {
        searched += 1;
        let is_sane = searched <= MOST_GROUPS && prefix.matches('/').count() <= MOST_DEPTH;
        ensure!(is_sane, "it has over {MOST_GROUPS} groups, or they are over {MOST_DEPTH} deep");
        let (groups, arrays) = group.member_names()?;
        for name in arrays {
            let array = group.dataset(&name).map_err(anyhow::Error::from);
            let shape = array.as_ref().map_or(Vec::new(), |it| it.shape().to_vec());
            let cell = array.and_then(|it| Cell::of(it.dtype())).map_err(|it| format!("{it:#}"));
            members.insert(format!("{prefix}{name}"), Member { shape, cell });
        }
        for name in groups {
            let inner = group.group(&name)?;
            // A link back to a group above holds nothing new.
            if !above.contains(&inner.address()) {
                let above = [&above[..], &[inner.address()]].concat();
                pending.push((format!("{prefix}{name}/"), inner, above));
            }
        }
    }
    Ok(members)
}
