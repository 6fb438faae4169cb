//! Asking the sampler for plans, and checking them.

use std::sync::Arc;

use serde_json::json;

use super::Ticket;
use super::blocks::Blocks;
use super::pool::Pool;
use super::selection::Selection;
use crate::component::{Component, Outline, Planner, Window};
use crate::plan::Plan;
use crate::recipe::{Part, Recipe};
use crate::{Dataset, Error, Result};

/// One call plans about this many samples, so that small batches share its fixed cost.
const SAMPLES_PER_PLAN: u64 = 2048;
/// Fewer samples are planned at once where they could have more runs than this.
const STEPS_PER_PLAN: u64 = 1 << 18;
/// A sampler may repeat windows, but one that claims more than this for each frame is at fault.
const MOST_SAMPLES_PER_FRAME: u64 = 1024;

/// The part of a recipe's samples that one loader delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// The side of the split.
    pub part: Part,
    /// This process's number, from 0.
    pub rank: u64,
    /// The number of processes.
    pub world_size: u64,
}

impl Default for Share {
    fn default() -> Self {
        Self { part: Part::Train, rank: 0, world_size: 1 }
    }
}

/// A sampler set up for one dataset and recipe.
pub struct Sampling {
    component: Arc<dyn Component>,
    origin: String,
    config: serde_json::Value,
    episode_ends: Vec<u64>,
    windows: Vec<Window>,
    batch_size: u64,
    outline: Outline,
    selection: Selection,
    idle: Pool<Box<dyn Planner>>,
}

impl Sampling {
    pub fn new(
        component: Arc<dyn Component>,
        dataset: &Dataset,
        recipe: &Recipe,
        share: Share,
    ) -> Result<Self> {
        if recipe.batch_size == 0 {
            return Err(Error::usage("the batch size must be at least 1"));
        }
        if !(0.0..1.0).contains(&recipe.validation) {
            return Err(Error::usage("the validation fraction must be at least 0 and below 1"));
        }
        let (origin, episode_ends) = (dataset.origin().to_owned(), dataset.episode_ends());
        // Texts come last, so that the other windows are numbered as the fields that are held.
        let mut fields = Vec::from_iter(&recipe.fields);
        fields.sort_by_key(|(name, _)| dataset.is_text(name));
        let windows = fields.into_iter().map(|(name, spec)| {
            let offsets =
                spec.window.to_vec().map_err(|cause| Error::field(&origin, name, cause))?;
            Ok(Window { field: name.clone(), offsets })
        });
        let windows = windows.collect::<Result<Vec<_>>>()?;
        let config = json!({
            "seed": recipe.seed,
            "shuffle": recipe.shuffle,
            "shuffle_block": recipe.shuffle_block,
            "shuffle_pool": recipe.shuffle_pool,
            "batch_size": recipe.batch_size,
            "drop_last": recipe.drop_last,
            "pad": recipe.padding(),
            "pad_before": recipe.pad_before,
            "pad_after": recipe.pad_after,
            "episodes": recipe.episodes.as_ref().map(|episodes| episodes.ranges(dataset)).transpose()?,
            "validation": recipe.validation,
            "split_seed": recipe.split_seed,
            "part": share.part,
            "rank": share.rank,
            "world_size": share.world_size,
        });
        Self::start(component, origin, config, episode_ends, windows, recipe.batch_size.into())
    }

    /// This sampling, with a local shuffle that takes these blocks.
    pub fn with_blocks(&self, blocks: &Blocks) -> Result<Self> {
        let Self { component, origin, episode_ends, windows, batch_size, .. } = self;
        let mut config = self.config.clone();
        config["shuffle_blocks"] = json!(blocks.runs);
        let (component, origin, ends) = (component.clone(), origin.clone(), episode_ends.clone());
        let new = Self::start(component, origin, config, ends, windows.clone(), *batch_size)?;
        if new.outline != self.outline {
            return Err(new
                .component
                .breach("its outline changed with the shuffle's blocks".into()));
        }
        Ok(new)
    }

    fn start(
        component: Arc<dyn Component>,
        origin: String,
        config: serde_json::Value,
        episode_ends: Vec<u64>,
        windows: Vec<Window>,
        batch_size: u64,
    ) -> Result<Self> {
        let mut planner = component.planner(&config.to_string(), &episode_ends, &windows)?;
        let outline = planner.outline()?;
        let selection = check_outline(&outline, &episode_ends, &windows);
        let selection = selection.map_err(|cause| component.breach(cause))?;
        let idle = Pool::new(planner);
        Ok(Self {
            component,
            origin,
            config,
            episode_ends,
            windows,
            batch_size,
            outline,
            selection,
            idle,
        })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// The frames that plans count through.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn batch_size(&self) -> u64 {
        self.batch_size
    }

    pub fn give_back(&self, planner: Box<dyn Planner>) {
        self.idle.give_back(planner);
    }

    pub fn batches(&self) -> u64 {
        self.outline.samples.div_ceil(self.batch_size) + u64::from(self.has_lone_sample())
    }

    /// Whether this rank's last sample is a batch of its own. That is so when another rank has one
    /// sample more than its full batches hold, since every rank must take as many steps.
    pub fn has_lone_sample(&self) -> bool {
        let (Outline { windows, samples, .. }, config) = (&self.outline, &self.config);
        let world_size = config["world_size"].as_u64().unwrap_or(1).max(1);
        let is_uneven = config["part"] == json!(Part::Validation)
            && config["drop_last"] == false
            && windows % world_size > 0;
        is_uneven
            && *samples == windows / world_size
            && samples % self.batch_size == 0
            && self.batch_size > 1
    }

    /// All that decides the order. The rank is left out, so one rank's checkpoint serves them all.
    pub fn identity(&self) -> serde_json::Value {
        let mut config = self.config.clone();
        config["rank"].take();
        let offsets: Vec<_> = self.windows.iter().map(|window| &window.offsets).collect();
        json!([self.component.identity(), config, self.episode_ends, offsets])
    }

    pub fn plan_samples(&self, epoch: u64, indexes: &[u64]) -> Result<Ticket> {
        let mut planner = self.planner()?;
        let plan = self.checked(planner.plan_samples(indexes), indexes.len())?;
        self.idle.give_back(planner);
        Ok(Ticket::new(plan, epoch))
    }

    pub fn planner(&self) -> Result<Box<dyn Planner>> {
        let Self { component, config, episode_ends, windows, .. } = self;
        self.idle.take(|| component.planner(&config.to_string(), episode_ends, windows))
    }

    pub fn checked(&self, plan: Result<Plan>, samples: usize) -> Result<Arc<Plan>> {
        let plan = plan.map_err(|error| error.working_on(&self.origin))?;
        let checked = plan.check(samples, &self.windows, &self.outline, self.selection.frames());
        checked.map(|()| Arc::new(plan)).map_err(|cause| self.component.breach(cause))
    }

    pub fn samples_per_plan(&self) -> u64 {
        let steps: usize = self.windows.iter().map(|window| window.offsets.len()).sum();
        let wanted = SAMPLES_PER_PLAN.min(STEPS_PER_PLAN / steps.max(1) as u64);
        (wanted / self.batch_size).max(1) * self.batch_size
    }
}

fn check_outline(outline: &Outline, ends: &[u64], windows: &[Window]) -> Result<Selection, String> {
    let Outline { episodes, short_episodes, .. } = outline;
    let total = ends.len() as u64;
    if !episodes.is_sorted_by(|a, b| a < b) || episodes.last() >= Some(&total) {
        return Err(format!("its episodes are not ascending numbers below {total}"));
    }
    if *short_episodes > episodes.len() as u64 {
        return Err(format!("it counts {short_episodes} short episodes among {}", episodes.len()));
    }
    let selection = Selection::new(ends, episodes);
    let offsets = windows.iter().flat_map(|window| &window.offsets);
    let reach = offsets.map(|offset| offset.unsigned_abs()).max().unwrap_or(0);
    let anchors = selection.frames().saturating_add(reach.saturating_mul(2 * total));
    let claimed = outline.windows.max(outline.samples);
    if claimed > anchors.saturating_mul(MOST_SAMPLES_PER_FRAME) {
        return Err(format!("it claims {claimed} samples from {} frames", selection.frames()));
    }
    Ok(selection)
}
