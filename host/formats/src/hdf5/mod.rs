//! HDF5, through the `hdf5-pure` crate: robomimic's and robosuite's demos, and ALOHA's episodes.

mod array;
mod attributes;
mod catalog;
mod demo;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use hdf5_pure::{
    ChunkCacheConfig, FileAccessProperties, FormatError, Group, MetadataCacheConfig, Source,
};
use tensormill_core::Metadata;

use crate::array::guarded;
use crate::recognize::{Arrays, Described};
use crate::source::File;
use demo::Demo;

pub(crate) const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";
/// What the open files of a dataset may keep of their metadata, between them.
const METADATA_BYTES: usize = 32 << 20;

impl Source for File {
    fn len(&self) -> u64 {
        self.size()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<(), FormatError> {
        File::read_at(self, offset, into).map_err(|error| FormatError::Source(error.to_string()))
    }
}

fn root_of(file: File, among: usize) -> Result<Group> {
    ensure!(file.signature()?.starts_with(MAGIC), "it is not an HDF5 file");
    // Decoded chunks are kept by the field, and would here be kept for every demo.
    let options = FileAccessProperties::default()
        .with_chunk_cache(ChunkCacheConfig::disabled())
        .with_metadata_cache(MetadataCacheConfig::new(METADATA_BYTES / among));
    let opened = hdf5_pure::File::from_source_with_options(file, options);
    Ok(opened.map_err(|cause| anyhow!("truncated or damaged: {cause}"))?.root())
}

/// Opens a file of demos, or one that is a single episode.
pub(crate) fn open_file(file: File) -> Result<Described> {
    guarded(|| {
        let root = root_of(file, 1)?;
        let data = root.iter_groups()?.find(|(name, _)| name == "data").map(|(_, group)| group);
        let groups = data.as_ref().map(Group::iter_groups).transpose()?.into_iter().flatten();
        let mut groups =
            Vec::from_iter(groups.filter(|it| it.0.ends_with(|c: char| c.is_ascii_digit())));
        let (Some(data), false) = (data, groups.is_empty()) else {
            return described(vec![Demo::new(String::new(), root.clone())?], &root, "hdf5");
        };
        groups.sort_by_cached_key(|(name, _)| by_number(name));
        let demos = groups.into_iter().map(|(name, it)| Demo::new(name.clone(), it).context(name));
        let is_robosuite = data.attrs().is_ok_and(|it| it.contains_key("env_info"));
        let format = if is_robosuite { "robosuite" } else { "robomimic" };
        let demos = demos.collect::<Result<Vec<_>>>()?;
        let lengths =
            demos.iter().map(|it| (it.name.clone(), it.group.clone(), it.length)).collect();
        let mut described = described(demos, &data, format)?;
        described.metadata.catalog = Some(Arc::new(catalog::Demos { root: root.clone(), lengths }));
        described.metadata.splits = attributes::splits(&root, &described.metadata.episode_names);
        Ok(described)
    })
}

/// Opens files that are an episode each. They come with their paths.
pub(crate) fn open_episodes(mut files: Vec<(String, File)>) -> Result<Described> {
    files.sort_by_cached_key(|(path, _)| by_number(path));
    let count = files.len();
    let demos = files.into_iter().map(|(path, file)| {
        let demo = guarded(|| Demo::new(path.clone(), root_of(file, count)?)).context(path)?;
        let has_demos = demo.members.keys().any(|key| key.starts_with("data/demo"));
        ensure!(!has_demos, "{} holds demos of its own; open that file", demo.name);
        Ok(demo)
    });
    let demos = demos.collect::<Result<Vec<_>>>()?;
    let first = demos.first().context("it holds no episodes")?.group.clone();
    guarded(|| described(demos, &first, "hdf5"))
}

/// A key by which `demo_10` comes after `demo_9`.
fn by_number(name: &str) -> Vec<(Option<u128>, String)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(String::from_utf8_lossy).map(|run| (run.parse().ok(), run.into_owned())).collect()
}

/// `whole` is the group whose attributes speak for all demos.
fn described(demos: Vec<Demo>, whole: &Group, format: &str) -> Result<Described> {
    let demos: Arc<[Demo]> = demos.into();
    let keys = BTreeSet::from_iter(demos.iter().flat_map(|demo| demo.members.keys()));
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
    metadata.fps = attributes::fps(whole);
    let common = attributes::task(whole);
    let tasks = demos.iter().map(|demo| attributes::task(&demo.group).or(common.clone()));
    metadata.tasks = tasks.map(Vec::from_iter).collect();
    metadata.tasks.truncate(if metadata.tasks.iter().all(Vec::is_empty) { 0 } else { usize::MAX });
    metadata.episode_names =
        demos.iter().map(|it| it.name.clone()).filter(|it| !it.is_empty()).collect();
    let lengths = demos.iter().map(|demo| demo.length).collect();
    Ok(Described { arrays, lengths, metadata, recordings: Vec::new() })
}
