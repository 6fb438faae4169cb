//! What a frozen recipe knows of the data that it was fitted on.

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
}

impl Provenance {
    /// `recipe` lists every field, and `fps` is set if its windows were in seconds.
    pub(super) fn new(dataset: &Dataset, recipe: &Recipe, fps: Option<f64>) -> Option<Self> {
        let chooses = recipe.episodes.is_some()
            || recipe.validation > 0.0
            || recipe.edits.iter().any(Edit::names_episodes);
        (chooses || fps.is_some()).then(|| Self { data: hash(dataset, recipe), fps })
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
