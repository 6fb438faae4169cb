//! The layout of an episode store: which arrays are fields, and which one ends the episodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tensormill_core::{DType, Dataset, Error, Field, Result};

use crate::element::Element;
use crate::recognize::{Arrays, Described, Store, recognize};
use crate::source::ByteSource;
use crate::{OpenCamera, Recording, array};

/// Where a store may keep its episode ends, in order of preference.
pub(crate) const ENDS_PATHS: [&str; 2] = ["meta/episode_ends", "episode_ends"];
const MAX_EPISODES: u64 = 1 << 26;

/// Opens a dataset in any format that `docs/datasets.md` lists.
///
/// The format is recognized by content, and only metadata and episode ends are read. `origin`
/// names the dataset in messages, and its last part names the field of a lone array.
///
/// Its videos cannot be read.
pub fn open(origin: &str, source: Arc<dyn ByteSource>) -> Result<Dataset> {
    open_with_cameras(origin, source, None)
}

/// Like [`open`], with a field for each video that `open_camera` can read.
pub fn open_with_cameras(
    origin: &str,
    source: Arc<dyn ByteSource>,
    open_camera: Option<OpenCamera>,
) -> Result<Dataset> {
    match recognize(origin, source).map_err(|cause| Error::file(origin, format!("{cause:#}")))? {
        Store::Group(arrays) => assemble(origin, arrays),
        Store::Described(described) => {
            let Described { arrays, lengths, mut metadata, recordings } = *described;
            let fields = arrays
                .into_iter()
                .map(|(name, it)| (name.clone(), array::field(origin, &name, it)));
            let mut fields = BTreeMap::from_iter(fields);
            let times = fields.get("timestamp").and_then(|times| times.clone().ok());
            let times = times.filter(|times| times.frame_bytes() == times.dtype().size());
            for recording in recordings {
                let name = recording.name.clone();
                let has_files = recording.has_files();
                metadata.without_videos.extend((!has_files).then(|| name.clone()));
                if open_camera.is_none() || !has_files {
                    metadata.passed_over.insert(name.clone());
                }
                let recording = Recording { times: times.clone(), ..recording };
                let no_decoder =
                    || Error::field(origin, &name, "it is a video, and there is no decoder here");
                let camera = open_camera.map_or_else(|| Err(no_decoder()), |open| open(recording));
                fields.insert(name, camera);
            }
            let dataset = Dataset::new(origin, fields, Some(array::ends_of(lengths)));
            dataset.map(|dataset| dataset.with_metadata(metadata))
        }
        Store::Single(array) => {
            let name = stem(origin);
            let field = array::field(origin, name, array)?;
            Dataset::new(origin, BTreeMap::from([(name.to_owned(), Ok(field))]), None)
        }
    }
}

fn stem(origin: &str) -> &str {
    let name = origin.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("");
    let extensions = [".zip", ".zarr", ".npy"];
    match extensions.iter().fold(name, |name, end| name.strip_suffix(end).unwrap_or(name)) {
        "" | "." | ".." => "array",
        stem => stem,
    }
}

fn assemble(origin: &str, mut arrays: Arrays) -> Result<Dataset> {
    let ends = ENDS_PATHS.iter().find_map(|&path| arrays.remove(path));
    let ends =
        ends.map(|ends| read_ends(&array::field(origin, "episode_ends", ends)?)).transpose()?;

    arrays.retain(|path, _| !path.starts_with("meta/"));
    if arrays.is_empty() {
        return Err(Error::file(origin, "it holds no arrays that could be fields"));
    }
    let paths: BTreeSet<String> = arrays.keys().cloned().collect();
    let fields = arrays.into_iter().map(|(path, array)| {
        let short = path.strip_prefix("data/").filter(|&short| !paths.contains(short));
        let name = short.unwrap_or(&path);
        (name.to_owned(), array::field(origin, name, array))
    });
    Dataset::new(origin, fields.collect(), ends)
}

fn read_ends(field: &Field) -> Result<Vec<u64>> {
    let (dtype, count) = (field.dtype(), field.frames());
    if dtype.is_float() || dtype == DType::Bool {
        return Err(field.error(format!("it holds {dtype}, and must hold integers")));
    }
    if field.frame_bytes() != dtype.size() {
        return Err(field.error(format!("each entry has shape {:?}, not one value", field.shape())));
    }
    if count > MAX_EPISODES {
        return Err(field.error(format!("it claims {count} episodes; the limit is {MAX_EPISODES}")));
    }
    // Read as the fill value, absent chunks would pass for empty episodes.
    if let Some(chunks) = field.reader().absent_chunks()? {
        let (absent, total) = (chunks.absent, chunks.total);
        return Err(field.error(format!("{absent} of its {total} chunks are absent")));
    }
    let ends = field.read_all()?;
    let ends = ends.bytes().chunks_exact(dtype.size()).enumerate().map(|(episode, end)| {
        let end = Element::little_endian(dtype).load(end).to_i128();
        let negative =
            |_| field.error(format!("episode {episode} ends at {end}, which is negative"));
        u64::try_from(end).map_err(negative)
    });
    ends.collect()
}
