//! Views: a dataset in, and a dataset out that copies nothing.

mod catalog;
mod cut;
mod dimensions;
mod fields;
mod idle;
mod video;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::recipe::Episodes;
use crate::sharing::hash;
use crate::{Dataset, Error, Result};
pub use dimensions::Dimension;
pub use idle::{IDLE_SECONDS, IDLE_SHARE, USUAL_FPS};

/// One change to a dataset. Episodes are numbered as in the dataset that it is made to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Edit {
    /// Keeps these episodes, in the dataset's order.
    Select(Episodes),
    /// Leaves these episodes out.
    Drop(Episodes),
    /// Keeps, of each listed episode, the frames from a start to just before a stop. Without a
    /// stop they run to the end, and a bound below 0 counts back from there.
    Trim(#[serde(with = "by_number")] BTreeMap<u64, Vec<i64>>),
    /// If true, cuts off each idle start that `check` reports.
    TrimIdle(bool),
    /// Gives fields new names.
    Rename(BTreeMap<String, String>),
    /// Leaves these fields out.
    Without(Vec<String>),
    /// Adds or replaces a field with some dimensions of a vector.
    Slice {
        /// The new field's name.
        name: String,
        /// The vector.
        field: String,
        /// Its dimensions, in the order wanted.
        dimensions: Vec<Dimension>,
    },
    /// Adds or replaces a field with several vectors or numbers, one after another.
    Join {
        /// The new field's name.
        name: String,
        /// Its parts.
        fields: Vec<String>,
    },
    /// If true, adds the slices that GR00T's `meta/modality.json` names, such as `state.left_arm`.
    Modality(bool),
}

impl Edit {
    /// Whether it names episodes, and so means nothing in another dataset.
    pub fn names_episodes(&self) -> bool {
        matches!(self, Self::Select(_) | Self::Drop(_) | Self::Trim(_))
    }
}

impl Dataset {
    /// A view with these edits, made in order. It reads from the same files.
    ///
    /// ```
    /// use tensormill_core::Edit;
    ///
    /// let trim = Edit::Trim([(0, vec![2, 12])].into());
    /// let view = tensormill_core::demo_dataset()?.edited(&[Edit::Select(vec![4].into()), trim])?;
    /// assert_eq!(view.episode_ends(), [10]);
    /// # Ok::<(), tensormill_core::Error>(())
    /// ```
    pub fn edited(&self, edits: &[Edit]) -> Result<Self> {
        edits.iter().try_fold(self.clone(), |dataset, edit| {
            let (mut storage, written) = (dataset.metadata().storage.clone(), format!("{edit:?}"));
            storage.identity =
                storage.identity.map(|it| hash(&[&it.to_le_bytes()[..], written.as_bytes()]));
            Ok(dataset.with_edit(edit)?.with_storage(storage))
        })
    }

    fn with_edit(&self, edit: &Edit) -> Result<Self> {
        if !self.sources().is_empty() {
            return Err(Error::usage("a mixture cannot be edited as one; edit its sources"));
        }
        let lengths = self.episode_lengths();
        let whole = || (0..).zip(&lengths).map(|(episode, &length)| (episode, 0..length));
        match edit {
            Edit::Select(episodes) | Edit::Drop(episodes) => {
                let (listed, keeps) = (episodes.list(self)?, matches!(edit, Edit::Select(_)));
                self.cut(
                    whole().filter(|(it, _)| listed.binary_search(it).is_ok() == keeps).collect(),
                )
            }
            Edit::Trim(bounds) => {
                Episodes::from(Vec::from_iter(bounds.keys().copied())).list(self)?;
                let trimmed = |(episode, all): (u64, Range<u64>)| match bounds.get(&episode) {
                    Some(bounds) => Ok((episode, kept_frames(episode, bounds, all.end)?)),
                    None => Ok((episode, all)),
                };
                self.cut(whole().map(trimmed).collect::<Result<_>>()?)
            }
            Edit::TrimIdle(true) => {
                let starts = whole().zip(idle::starts(self)?);
                self.cut(starts.map(|((episode, all), start)| (episode, start..all.end)).collect())
            }
            Edit::Rename(names) => self.renamed(names),
            Edit::Without(names) => self.without(names),
            Edit::Slice { name, field, dimensions } => self.sliced(name, field, dimensions),
            Edit::Join { name, fields } => self.joined(name, fields),
            Edit::Modality(true) => self.with_modality(),
            Edit::TrimIdle(false) | Edit::Modality(false) => Ok(self.clone()),
        }
    }
}

fn kept_frames(episode: u64, bounds: &[i64], length: u64) -> Result<Range<u64>> {
    let frame = |bound: i64| u64::try_from(bound).ok().or(length.checked_add_signed(bound));
    let frames = match *bounds {
        [start] => frame(start).zip(Some(length)),
        [start, stop] => frame(start).zip(frame(stop)),
        _ => None,
    };
    let frames = frames.filter(|&(start, stop)| start < stop && stop <= length);
    frames.map(|(start, stop)| start..stop).ok_or_else(|| {
        Error::usage(format!(
            "episode {episode} has {length} frames, and {bounds:?} is no start and stop of some"
        ))
    })
}

/// TOML's keys are text.
mod by_number {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serializer, de};

    type Bounds = BTreeMap<u64, Vec<i64>>;

    pub fn serialize<S: Serializer>(bounds: &Bounds, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(bounds.iter().map(|(episode, it)| (episode.to_string(), it)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bounds, D::Error> {
        let numbered = |(key, bounds): (String, _)| match key.trim().parse() {
            Ok(episode) => Ok((episode, bounds)),
            Err(_) => Err(de::Error::custom(format!("'{key}' is no episode's number"))),
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(numbered).collect()
    }
}
