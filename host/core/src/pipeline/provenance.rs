//! What a frozen recipe knows of the data that it was fitted on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::recipe::Recipe;
use crate::{Dataset, Edit, Error, Result};

/// The data that a recipe was fitted on. Kept if the recipe would mean something else on other
/// data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// A hash of the episodes' ends and of a few frames.
    data: String,
    /// The frame rate by which windows in seconds became frames.
    fps: Option<f64>,
    /// The names of each field's dimensions after the edits, if those rearrange any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    names: BTreeMap<String, Vec<String>>,
}

impl Provenance {
    /// `recipe` lists every field, and `fps` is set if its windows were in seconds.
    pub(super) fn new(dataset: &Dataset, recipe: &Recipe, fps: Option<f64>) -> Option<Self> {
        let chooses = recipe.episodes.is_some()
            || recipe.validation > 0.0
            || recipe.edits.iter().any(Edit::names_episodes);
        let rearranges = |it: &Edit| matches!(it, Edit::Slice { .. } | Edit::Join { .. });
        let mut names = dataset.metadata().names.clone();
        names.retain(|it, _| recipe.fields.contains_key(it) && recipe.edits.iter().any(rearranges));
        (chooses || fps.is_some() || !names.is_empty()).then(|| Self {
            fps,
            names,
            ..Self::of_data(dataset, recipe)
        })
    }

    pub(crate) fn of_data(dataset: &Dataset, recipe: &Recipe) -> Self {
        Self { data: hash(dataset, recipe), fps: None, names: BTreeMap::new() }
    }

    /// Refuses a dataset to which the edits give other dimensions, as to one that has had them.
    pub fn check_names(&self, dataset: &Dataset, recipe: &Recipe) -> Result<()> {
        let edits = recipe.edits.iter().filter(|it| !it.names_episodes() && !self.names.is_empty());
        let edited = dataset.edited(&Vec::from_iter(edits.cloned()))?;
        self.names.iter().try_for_each(|(field, then)| match edited.metadata().names.get(field) {
            Some(now) if now != then => Err(Error::usage(format!(
                "{}: after the frozen recipe's edits, '{field}' has the dimensions {now:?}, and not \
                 {then:?}; give the dataset as it was before those edits",
                dataset.origin()
            ))),
            _ => Ok(()),
        })
    }

    pub(super) fn fps(&self) -> Option<f64> {
        self.fps
    }

    /// Whether this is the data that `recipe` was fitted on.
    pub fn matches_data(&self, dataset: &Dataset, recipe: &Recipe) -> bool {
        dataset.edited(&recipe.edits).is_ok_and(|dataset| self.data == hash(&dataset, recipe))
    }

    /// Refuses a dataset in which the same frames would span other seconds.
    pub fn check_rate(&self, dataset: &Dataset, fps: Option<f64>) -> Result<()> {
        match self.fps.zip(fps) {
            Some((then, now)) if (then - now).abs() > 1e-6 * then => Err(Error::usage(format!(
                "{}: it has {now} fps, and the frozen recipe's windows in seconds were cut at \
                 {then} fps; to take the same numbers of frames, set fps = {then}",
                dataset.origin()
            ))),
            _ => Ok(()),
        }
    }
}

/// Frozen recipes store this hash, so its inputs are part of their format. Videos are left out.
fn hash(dataset: &Dataset, recipe: &Recipe) -> String {
    let (mut hash, ends) = (XxHash3_128::new(), dataset.episode_ends());
    ends.iter().for_each(|end| hash.write(&end.to_le_bytes()));
    // Only chosen episodes are read, since the others may be missing.
    let chosen =
        recipe.episodes.as_ref().map(|episodes| episodes.list(dataset).unwrap_or_default());
    let chosen = chosen.unwrap_or_else(|| (0..ends.len() as u64).collect());
    let fields = recipe.fields.keys().flat_map(|name| dataset.field(name));
    for field in fields.filter(|field| !field.is_on_request()) {
        for end in chosen.first().into_iter().chain(chosen.last()).map(|&it| ends[it as usize]) {
            field.read(end.saturating_sub(1)..end).iter().for_each(|it| hash.write(it.bytes()));
        }
    }
    format!("{:032x}", hash.finish_128())
}
