//! HDF5, through the `hdf5-reader` crate: files of demos, and files that are an episode each.

mod array;
mod attributes;
mod catalog;
mod demo;
mod handles;
mod lzf;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tensormill_core::Metadata;

use crate::recognize::{Arrays, Described};
use crate::source::File;
use attributes::Attributes;
use demo::Demo;
use handles::{Handle, Handles};

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
const MANISKILL: &str = "maniskill";

/// A dataset's episodes, and the files that they are in.
struct Demos {
    handles: Handles,
    all: Vec<Demo>,
    /// Whether an array may have a further row, for what was seen after the last action.
    has_final_observations: bool,
}

/// HDF5's signature is at the start, or after a user block of 512 bytes, 1,024 and so on.
pub(crate) fn is_hdf5(file: &File) -> Result<bool> {
    let (starts, length) = ([0].into_iter().chain((9..63).map(|it| 1 << it)), MAGIC.len() as u64);
    for start in starts.take_while(|start| start + length <= file.size()) {
        if file.read(start, length)? == MAGIC {
            return Ok(true);
        }
    }
    file.signature().map(|_| false)
}

/// The path of the group whose members are demos, and their names.
fn find_demos(handle: &Handle) -> Result<Option<(&'static str, Vec<String>)>> {
    let (on_top, _) = handle.root.member_names()?;
    let is_numbered = |name: &String| name.ends_with(|c: char| c.is_ascii_digit());
    let linked_on_top = handle.linked_file().is_some();
    let (path, mut names) = match on_top.iter().any(|name| name == "data") {
        true => ("data", handle.group("data")?.member_names()?.0),
        false => ("", Vec::from_iter(on_top.into_iter().filter(|it| it.starts_with("traj_")))),
    };
    names.retain(is_numbered);
    let may_be_a_demo = if path.is_empty() { !names.is_empty() } else { !linked_on_top };
    if let (Some(file), true) = (handle.linked_file(), may_be_a_demo) {
        bail!("it has a link to a demo in {file}, and links to other files are not followed");
    }
    names.sort_by_cached_key(|name| by_number(name));
    Ok((!names.is_empty()).then_some((path, names)))
}

/// Opens a file of demos, or one that is a single episode.
pub(crate) fn open_file(file: File) -> Result<Described> {
    let handles = Handles::new(vec![file]);
    let Some((path, names)) = handles.with(0, find_demos)? else {
        let demo = Demo::read(&handles, 0, String::new(), String::new())?;
        let whole = handles.with(0, |handle| Ok(Attributes::of(&handle.root)))?;
        return described(handles, vec![demo], &whole, "hdf5");
    };
    let (whole, masks) = handles.with(0, |handle| {
        Ok((Attributes::of(&handle.group(path)?), attributes::masks(&handle.root)))
    })?;
    let handles = handles.for_demos(names.len());
    let read = |name: String| {
        Demo::read(&handles, 0, format!("{path}/{name}"), name.clone()).context(name)
    };
    let demos = names.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    let format = match (path, whole.get("env_info")) {
        ("", _) => MANISKILL,
        (_, Some(_)) => "robosuite",
        (_, None) => "robomimic",
    };
    let numbers = BTreeMap::from_iter(demos.iter().map(|demo| &demo.name).zip(0..));
    let splits = masks.iter().map(|(split, names)| {
        let episodes = BTreeSet::from_iter(names.iter().filter_map(|it| numbers.get(it).copied()));
        (split.clone(), Vec::from_iter(episodes))
    });
    let (splits, claims) = (splits.collect(), catalog::Claims::new(&demos, &masks));
    let mut described = described(handles, demos, &whole, format)?;
    described.metadata.splits = splits;
    described.metadata.catalog = Some(Arc::new(claims));
    Ok(described)
}

/// Opens files that are an episode each. They come with their paths.
pub(crate) fn open_episodes(mut files: Vec<(String, File)>) -> Result<Described> {
    files.sort_by_cached_key(|(path, _)| by_number(path));
    let (paths, files): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    let (handles, mut demos) = (Handles::new(files), Vec::new());
    for (file, path) in paths.into_iter().enumerate() {
        let has_demos = handles.with(file, find_demos).is_ok_and(|demos| demos.is_some());
        ensure!(!has_demos, "{path} holds demos of its own; open that file");
        let demo = Demo::read(&handles, file, String::new(), path.clone());
        demos.push(demo.unwrap_or_else(|cause| Demo::damaged(path, &cause)));
    }
    let Some(sound) = demos.iter().position(|demo| demo.damage.is_none()) else {
        let first = demos.first().context("it holds no episodes")?;
        bail!("{}: {}", first.name, first.damage.as_deref().unwrap_or_default());
    };
    let whole = handles.with(sound, |handle| Ok(Attributes::of(&handle.root)))?;
    described(handles, demos, &whole, "hdf5")
}

/// A key by which `demo_10` comes after `demo_9`.
fn by_number(name: &str) -> Vec<(Option<u128>, String)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(String::from_utf8_lossy).map(|run| (run.parse().ok(), run.into_owned())).collect()
}

/// `whole` has the attributes that apply to all demos.
fn described(
    handles: Handles,
    all: Vec<Demo>,
    whole: &Attributes,
    format: &str,
) -> Result<Described> {
    let demos = Arc::new(Demos { handles, all, has_final_observations: format == MANISKILL });
    let keys = BTreeSet::from_iter(demos.all.iter().flat_map(|demo| demo.members.keys()));
    ensure!(!keys.is_empty(), "it holds no arrays");
    let (mut arrays, mut metadata) = (Arrays::new(), Metadata::default());
    for &key in &keys {
        let array = array::open(&demos, key).and_then(|array| {
            array.map_err(|cause| {
                metadata.passed_over.insert(key.clone());
                anyhow!(cause)
            })
        });
        arrays.insert(key.clone(), array);
    }
    let is_aloha = format == "hdf5" && arrays.contains_key("observations/qpos");
    metadata.format = Some(if is_aloha { "aloha" } else { format }.into());
    metadata.fps = whole.fps();
    let (common, demos) = (whole.task(), &demos.all);
    let tasks = demos.iter().map(|demo| demo.task.clone().or(common.clone()));
    metadata.tasks = tasks.map(Vec::from_iter).collect();
    metadata.tasks.truncate(if metadata.tasks.iter().all(Vec::is_empty) { 0 } else { usize::MAX });
    metadata.episode_names =
        demos.iter().map(|it| it.name.clone()).filter(|it| !it.is_empty()).collect();
    let damage =
        |(at, demo): (u64, &Demo)| Some((at, format!("{}: {}", demo.name, demo.damage.as_ref()?)));
    metadata.damaged = (0..).zip(demos).filter_map(damage).collect();
    let lengths = demos.iter().map(|demo| demo.length).collect();
    Ok(Described { arrays, lengths, metadata, recordings: Vec::new() })
}
