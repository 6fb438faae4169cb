//! A dataset: fields that share a time axis, cut into episodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::mix::{Source, check_sources};
use crate::task::{TextRuns, TextSource};
use crate::{Error, Field, Metadata, Result, Storage, StoredStatistics, TASK, Tensor, text};

/// What the formats call the robot's state.
pub const STATE_NAMES: [&str; 3] = ["observation.state", "state", "observations/qpos"];
/// What the formats call the robot's action.
pub const ACTION_NAMES: [&str; 2] = ["action", "actions"];

/// Named fields over the same frames, cut into episodes. Cloning is cheap and reads nothing.
#[derive(Clone, Debug)]
pub struct Dataset {
    origin: String,
    /// A field that cannot be read keeps its error, so that it hinders only those who ask for it.
    fields: BTreeMap<String, Result<Field>>,
    episode_ends: Option<Vec<u64>>,
    metadata: Arc<Metadata>,
    texts: BTreeMap<String, TextSource>,
    /// A mixture has these, and no fields of its own.
    sources: Arc<[Source]>,
}

impl Dataset {
    /// Assembles a dataset. `origin` names it in messages. Without `episode_ends` (exclusive,
    /// never falling) it is one episode.
    pub fn new(
        origin: &str,
        fields: BTreeMap<String, Result<Field>>,
        episode_ends: Option<Vec<u64>>,
    ) -> Result<Self> {
        let (metadata, texts, sources) = Default::default();
        let dataset =
            Self { origin: origin.into(), fields, episode_ends, metadata, texts, sources };
        dataset.check_episode_ends()?;
        Ok(dataset)
    }

    /// A dataset over tensors in memory, each with frames on its first axis.
    pub fn from_tensors<N: Into<String>>(
        tensors: impl IntoIterator<Item = (N, Tensor)>,
        episode_ends: Option<Vec<u64>>,
    ) -> Result<Self> {
        const ORIGIN: &str = "dataset in memory";
        let fields = tensors.into_iter().map(|(name, tensor)| {
            let name = name.into();
            let field = Field::from_tensor(ORIGIN, &name, tensor);
            (name, field)
        });
        Self::new(ORIGIN, fields.collect(), episode_ends)
    }

    /// A mixture of datasets, for a loader. `origin` names it in messages.
    pub fn mix(origin: &str, sources: Vec<Source>) -> Result<Self> {
        check_sources(&sources)?;
        let (mut ends, mut metadata) = (Vec::<u64>::new(), Metadata::default());
        for Source { dataset, .. } in &sources {
            let start = ends.last().copied().unwrap_or(0);
            ends.extend(dataset.episode_ends().into_iter().map(|end| start.saturating_add(end)));
            metadata.tasks.extend_from_slice(&dataset.metadata.tasks);
            metadata.tasks.resize(ends.len(), Vec::new());
        }
        metadata.format = Some("mixture".into());
        let empty = Self::new(origin, BTreeMap::new(), Some(ends))?;
        Ok(Self { sources: sources.into(), metadata: Arc::new(metadata), ..empty })
    }

    /// The sources, if this is a mixture.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The same dataset, with a description.
    #[doc(hidden)]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        let columns = metadata.texts.iter();
        let mut texts = BTreeMap::from_iter(
            columns.map(|(name, column)| (name.clone(), TextSource::Column(column.clone()))),
        );
        let tasks = TextSource::of_tasks(self.field("task_index").ok(), &metadata);
        texts.extend(tasks.filter(|_| self.field(TASK).is_err()).map(|it| (TASK.into(), it)));
        Self { metadata: Arc::new(metadata), texts, ..self }
    }

    /// The same dataset, with what is known of its files.
    #[doc(hidden)]
    pub fn with_storage(mut self, storage: Storage) -> Self {
        self.fields.values_mut().flatten().for_each(|field| field.set_storage(&storage));
        Arc::make_mut(&mut self.metadata).storage = storage;
        self
    }

    /// One of some episodes that is also among `theirs` of another view of the same recording.
    #[doc(hidden)]
    pub fn common_episode(&self, own: &[u64], other: &Self, theirs: &[u64]) -> Option<u64> {
        if !self.metadata.storage.is_same_recording(&other.metadata.storage) {
            return None;
        }
        let theirs =
            BTreeSet::from_iter(theirs.iter().map(|&it| other.metadata.stored_episode(it)));
        own.iter().copied().find(|&it| theirs.contains(&self.metadata.stored_episode(it)))
    }

    /// Whether a recipe's `task` stands for each sample's text.
    pub fn has_tasks(&self) -> bool {
        self.is_text(TASK)
    }

    /// Whether this name stands for a text, and so for no field.
    pub(crate) fn is_text(&self, name: &str) -> bool {
        self.texts.contains_key(name)
    }

    pub(crate) fn episode_count(&self) -> u64 {
        self.episode_ends.as_ref().map_or(1, |ends| ends.len() as u64)
    }

    /// The text of this name for each frame of some whole episodes.
    pub(crate) fn read_text(&self, name: &str, frames: &[Range<u64>]) -> Result<TextRuns> {
        let source = self
            .texts
            .get(name)
            .ok_or_else(|| Error::field(&self.origin, name, "it is no text"))?;
        source.read(
            frames,
            self.episode_ends.as_deref().unwrap_or(&[self.frames()]),
            &self.metadata,
        )
    }

    /// The text of this name for an episode's frames: where each run of one text ends, and that.
    #[doc(hidden)]
    pub fn text_runs(&self, name: &str, episode: Range<u64>) -> Result<Vec<(u64, Arc<str>)>> {
        Ok(self.read_text(name, &[episode])?.runs().into())
    }

    /// Refuses frames of an episode whose file is known to be missing or damaged.
    #[doc(hidden)]
    pub fn check_sound(&self, frames: &[Range<u64>]) -> Result<()> {
        let ends = self.episode_ends.as_deref().unwrap_or_default();
        let is_chosen = |episode: u64| {
            let last = ends.get(episode as usize).and_then(|end| end.checked_sub(1));
            last.is_some_and(|last| frames.iter().any(|frames| frames.contains(&last)))
        };
        match self.metadata.damaged.iter().find(|(episode, _)| is_chosen(**episode)) {
            Some((episode, cause)) => Err(Error::file(
                &self.origin,
                format!("{cause}; mend that, or leave episode {episode} out with `episodes`"),
            )),
            None => Ok(()),
        }
    }

    /// The dataset's frame rate, names of dimensions, tasks and videos, where the format has them.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The statistics that came with the dataset, if any did. They may well be wrong.
    pub fn stored_statistics(&self) -> Result<Option<StoredStatistics>> {
        self.metadata.catalog.as_ref().map_or(Ok(None), |catalog| catalog.statistics())
    }

    /// The robot's state, if a field has one of the usual names for that.
    pub fn state(&self) -> Option<&Field> {
        STATE_NAMES.iter().find_map(|name| self.fields.get(*name)?.as_ref().ok())
    }

    /// The action, if a field has one of the usual names for that.
    pub fn action(&self) -> Option<&Field> {
        ACTION_NAMES.iter().find_map(|name| self.fields.get(*name)?.as_ref().ok())
    }

    fn check_episode_ends(&self) -> Result<()> {
        let Some(ends) = &self.episode_ends else { return Ok(()) };
        let refuse = |cause: String| Err(Error::field(&self.origin, "episode_ends", cause));
        if let Some(at) = ends.windows(2).position(|pair| pair[0] > pair[1]) {
            let (next, earlier, later) = (at + 1, ends[at], ends[at + 1]);
            return refuse(format!(
                "not sorted: episode {at} ends at {earlier}, and episode {next} at {later}"
            ));
        }
        let last = self.frames();
        match self.fields().map(Field::frames).max() {
            Some(longest) if last > longest => refuse(format!(
                "the last episode ends at {last}, past the data, which has {longest} frames"
            )),
            _ => Ok(()),
        }
    }

    /// The path or name that messages give for this dataset.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The number of frames: where the last episode ends, or else the longest field's length.
    pub fn frames(&self) -> u64 {
        match &self.episode_ends {
            Some(ends) => ends.last().copied(),
            None => self.fields().map(Field::frames).max(),
        }
        .unwrap_or(0)
    }

    /// Where each episode ends, exclusive.
    pub fn episode_ends(&self) -> Vec<u64> {
        self.episode_ends.clone().unwrap_or_else(|| vec![self.frames()])
    }

    /// The frames of each episode.
    pub fn episode_lengths(&self) -> Vec<u64> {
        let ends = self.episode_ends();
        ends.iter().zip([0].iter().chain(&ends)).map(|(end, start)| end - start).collect()
    }

    pub(crate) fn all_fields(&self) -> &BTreeMap<String, Result<Field>> {
        &self.fields
    }

    /// The fields that can be read, in name order.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.values().flatten()
    }

    /// The fields that cannot be read, in name order, each with the reason.
    pub fn unreadable_fields(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.fields.iter().filter_map(|(name, field)| Some((name.as_str(), field.as_ref().err()?)))
    }

    /// The unreadable fields that indicate a fault. A column of text or an absent video does not.
    #[doc(hidden)]
    pub fn faulty_fields(&self) -> impl Iterator<Item = (&str, &Error)> {
        self.unreadable_fields().filter(|(name, _)| !self.metadata.passed_over.contains(*name))
    }

    /// The error for a job on all fields, when none can be read.
    #[doc(hidden)]
    pub fn nothing_readable(&self) -> Error {
        let first = self.unreadable_fields().next().map(|(_, error)| error.clone());
        first.unwrap_or_else(|| match self.sources.is_empty() {
            true => Error::file(&self.origin, "it has no fields"),
            false => Error::file(&self.origin, "it is a mixture, and only its sources have fields"),
        })
    }

    /// One field by name.
    pub fn field(&self, name: &str) -> Result<&Field> {
        match self.fields.get(name) {
            _ if self.is_text(name) => {
                Err(Error::field(&self.origin, name, "it holds text, which only batches can hold"))
            }
            None if !self.sources.is_empty() => Err(self.nothing_readable()),
            Some(field) => field.as_ref().map_err(Error::clone),
            None => {
                let names = self.fields.keys().map(String::as_str);
                let hint = text::suggest(name, names.chain(self.has_tasks().then_some(TASK)));
                Err(Error::field(&self.origin, name, format!("no such field; {hint}")))
            }
        }
    }

    /// The dataset with only these fields, which must all have its number of frames.
    pub fn select<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut fields = BTreeMap::new();
        for name in names {
            fields.insert(name.to_owned(), Ok(self.field(name)?.clone()));
        }
        let (episode_ends, metadata) = (self.episode_ends.clone(), self.metadata.clone());
        let (origin, texts) = (self.origin.clone(), self.texts.clone());
        let selected =
            Self { origin, fields, episode_ends, metadata, texts, sources: Arc::default() };
        selected.fields().try_for_each(|field| selected.check_length(field))?;
        Ok(selected)
    }

    /// Refuses a field whose length is not the dataset's.
    #[doc(hidden)]
    pub fn check_length(&self, field: &Field) -> Result<()> {
        let frames = self.frames();
        if field.frames() == frames {
            return Ok(());
        }
        let other = match self.fields().find(|other| other.frames() == frames) {
            Some(other) => format!("field '{}' has {frames}", other.name()),
            None => format!("the last episode ends at {frames}"),
        };
        Err(field.error(format!("unequal length: it has {} frames, but {other}", field.frames())))
    }
}
