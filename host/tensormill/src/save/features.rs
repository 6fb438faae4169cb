//! What each field becomes in a LeRobot dataset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tensormill_core::recipe::Channels;
use tensormill_core::{DType, Dataset, Error, Field, Result, TASK, is_bookkeeping};

use super::videos::SavedVideos;
use super::{Pictures, SaveOptions};
use crate::Host;

/// LeRobot's tables have no arrays of more axes.
const MOST_AXES: usize = 5;
/// The notes that say what a depth map's values mean.
const DEPTH_NOTES: [&str; 5] =
    ["depth_unit", "video.depth_min", "video.depth_max", "video.shift", "video.use_log"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Numbers,
    Text,
    Embedded,
    Video,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Feature {
    /// Its name in the sources.
    pub field: String,
    /// Its name in what is saved.
    pub name: String,
    pub kind: Kind,
    pub dtype: DType,
    /// A frame's shape. A picture has its channels last.
    pub shape: Vec<usize>,
    names: Option<Vec<String>>,
    pub notes: Map<String, Value>,
    /// Whether it is one of GR00T's annotations, which are numbers of tasks.
    pub is_annotation: bool,
}

pub struct Features {
    /// All but those that number and time the frames, which are made anew.
    pub all: Vec<Feature>,
    pub modality: Option<Value>,
}

impl Feature {
    fn plain(field: &str, kind: Kind, dtype: DType, shape: Vec<usize>) -> Self {
        // LeRobot's statistics nest at each slash.
        let (name, field) = (field.replace('/', "."), field.into());
        Self {
            field,
            name,
            kind,
            dtype,
            shape,
            names: None,
            notes: Map::new(),
            is_annotation: false,
        }
    }

    fn of(field: &Field, dataset: &Dataset, options: &SaveOptions) -> Result<Self> {
        let (name, metadata, mut shape) =
            (field.name(), dataset.metadata(), field.shape().to_vec());
        dataset.check_length(field)?;
        if shape.len() > MOST_AXES || shape.contains(&0) {
            return Err(field.error(format!(
                "LeRobot cannot hold frames of the shape {shape:?}; leave it out"
            )));
        }
        if shape.len() == 3 && field.channels() == Channels::First {
            shape.rotate_left(1);
        }
        let has_colours = matches!(shape[..], [height, width, 3] if height.min(width) > 4)
            && matches!(field.dtype(), DType::UInt8 | DType::Float32 | DType::Float64);
        // LeRobot declares its cameras, so another array of its with three axes is none.
        let is_guessed = has_colours && metadata.episode_numbers.is_empty();
        let kind = match options.pictures {
            _ if field.video().is_some() => Kind::Video,
            _ if metadata.cameras.contains(name) && !metadata.episode_numbers.is_empty() => {
                Kind::Embedded
            }
            Pictures::Video if is_guessed => Kind::Video,
            Pictures::Embed if is_guessed => Kind::Embedded,
            _ => {
                let is_narrow = matches!(field.dtype(), DType::Float16 | DType::BFloat16);
                let shape = if field.shape() == [1] { Vec::new() } else { field.shape().into() };
                let plain = Self::plain(
                    name,
                    Kind::Numbers,
                    if is_narrow { DType::Float32 } else { field.dtype() },
                    shape,
                );
                return Ok(Self { names: metadata.names.get(name).cloned(), ..plain });
            }
        };
        let mut notes =
            metadata.camera_notes.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
        if kind == Kind::Embedded && metadata.in_metres.contains(name) {
            notes.insert("depth_unit".into(), "mm".into());
        }
        Ok(Self {
            notes,
            ..Self::plain(name, kind, if is_guessed { DType::UInt8 } else { field.dtype() }, shape)
        })
    }

    /// How it differs from another source's, if it does.
    fn difference(&self, other: &Self) -> Option<String> {
        let describe =
            |it: &Self| format!("{} {:?} ({:?})", it.dtype, it.shape, it.kind).to_lowercase();
        let note = DEPTH_NOTES.into_iter().find(|&key| self.notes.get(key) != other.notes.get(key));
        match (self.names.as_ref().zip(other.names.as_ref()), note) {
            _ if describe(self) != describe(other) => {
                Some(format!("is {} there and {} here", describe(self), describe(other)))
            }
            (Some((own, theirs)), _) if own != theirs => {
                Some(format!("has the dimensions {own:?} there and {theirs:?} here"))
            }
            (_, note) => note.map(|key| format!("has another {key} here")),
        }
    }
}

fn of_dataset(
    dataset: &Dataset,
    options: &SaveOptions,
    host: &Host,
) -> Result<BTreeMap<String, Feature>> {
    let metadata = dataset.metadata();
    let texts = metadata.texts.keys().filter(|name| *name != TASK);
    let mut all = Vec::from_iter(
        texts.map(|name| Feature::plain(name, Kind::Text, DType::UInt8, Vec::new())),
    );
    for (name, error) in
        dataset.unreadable_fields().filter(|(name, _)| !metadata.texts.contains_key(*name))
    {
        let cause = match error {
            _ if metadata.without_videos.contains(name) => "none of its videos is there",
            Error::Data { cause, .. } if metadata.passed_over.contains(name) => cause,
            _ => {
                let advice = "to save the rest, leave it out with `without`";
                return Err(Error::usage(format!("{error}; {advice}")));
            }
        };
        let message = format!("{cause}, so it is left out");
        host.warn_or_refuse(Error::field(dataset.origin(), name, message))?;
    }
    host.survey_fields(dataset)?;
    let modality = metadata.catalog.as_ref().map_or(Ok(None), |it| it.modality())?;
    let annotations = modality.as_ref().and_then(|it| it["annotation"].as_object());
    let is_annotation = |name: &str| {
        name.starts_with("annotation.")
            || annotations.is_some_and(|all| all.values().any(|it| it["original_key"] == name))
    };
    for field in dataset.fields() {
        if is_bookkeeping(field.name()) {
            // LeRobot's own field of this name takes its place.
            if metadata.episode_numbers.is_empty() || field.frame_bytes() > field.dtype().size() {
                let name = format!("original.{}", field.name());
                all.push(Feature { name, ..Feature::of(field, dataset, options)? });
            }
            continue;
        }
        field
            .video()
            .map_or(Ok(()), |it| it.check_files(std::slice::from_ref(&(0..dataset.frames()))))?;
        all.push(Feature {
            is_annotation: is_annotation(field.name()),
            ..Feature::of(field, dataset, options)?
        });
    }
    let mut by_name = BTreeMap::new();
    for feature in all {
        let (field, name) = (feature.field.clone(), feature.name.clone());
        // A camera's name is that of a folder, and a part of a path's template.
        let is_unfit =
            name == TASK || name.trim_matches('.').is_empty() || name.contains(['\\', '\0']);
        if is_unfit || by_name.insert(name.clone(), feature).is_some() {
            return Err(Error::usage(format!(
                "field '{field}' cannot be saved as '{name}'; rename it"
            )));
        }
    }
    if by_name.is_empty() { Err(dataset.nothing_readable()) } else { Ok(by_name) }
}

impl Features {
    /// The features of some datasets, which must agree.
    pub fn of(sources: &[&Dataset], options: &SaveOptions, host: &Host) -> Result<Self> {
        let modality = |dataset: &Dataset| {
            dataset.metadata().catalog.as_ref().map_or(Ok(None), |it| it.modality())
        };
        let (mut all, mut common) = (of_dataset(sources[0], options, host)?, modality(sources[0])?);
        for dataset in &sources[1..] {
            let mut own = of_dataset(dataset, options, host)?;
            let lacking = all
                .keys()
                .chain(own.keys())
                .find(|it| !(all.contains_key(*it) && own.contains_key(*it)));
            let lacking = lacking.map(|name| (name, "is in only one of them".into()));
            let differing = || {
                all.iter().find_map(|(name, it)| {
                    let other = &own[name];
                    Some((
                        name,
                        (it.field != other.field)
                            .then(|| "has another name here".into())
                            .or(it.difference(other))?,
                    ))
                })
            };
            if let Some((name, how)) = lacking.or_else(differing) {
                let (origin, first) = (dataset.origin(), sources[0].origin());
                return Err(Error::usage(format!(
                    "{origin} cannot be merged with {first}: field '{name}' {how}"
                )));
            }
            for (name, feature) in &mut all {
                feature.names = feature.names.take().or(own.remove(name).and_then(|it| it.names));
            }
            common = modality(dataset)?.filter(|own| Some(own) == common.as_ref());
        }
        Ok(Self { all: all.into_values().collect(), modality: common })
    }

    pub fn videos(&self) -> impl Iterator<Item = &Feature> {
        self.all.iter().filter(|feature| feature.kind == Kind::Video)
    }

    /// The features of `info.json`.
    pub fn described(&self, videos: &[SavedVideos]) -> Value {
        let number = |dtype| json!({ "dtype": dtype, "shape": [1], "names": null });
        let indexes = ["episode_index", "frame_index", "index", "task_index"];
        let mut all = Map::from_iter(indexes.map(|name| (name.into(), number("int64"))));
        all.insert("timestamp".into(), number("float32"));
        for Feature { name, kind, dtype, shape, names, notes, .. } in &self.all {
            let notes = videos.iter().find(|it| it.name == *name).map_or(notes, |it| &it.notes);
            let camera = |dtype| json!({ "dtype": dtype, "shape": shape, "names": ["height", "width", "channels"], "info": notes });
            all.insert(
                name.clone(),
                match kind {
                    Kind::Text => number("string"),
                    Kind::Numbers if shape.is_empty() => {
                        json!({ "dtype": dtype.name(), "shape": [1], "names": names })
                    }
                    Kind::Numbers => {
                        json!({ "dtype": dtype.name(), "shape": shape, "names": names })
                    }
                    Kind::Embedded => camera("image"),
                    Kind::Video => camera("video"),
                },
            );
        }
        all.into()
    }
}
