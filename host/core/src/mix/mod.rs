//! Mixtures, which stand above one pipeline for each source.
//!
//! ```text
//! mixer* ─ draws ─ each source's sampler* ─ tickets ─ each source's batch ─ layout ─ batch
//! * a component
//! ```

mod budget;
mod fit;
mod layout;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use crate::component::{Component, Outline};
use crate::pipeline::{Chain, Pipeline, Share};
use crate::recipe::{Part, Recipe};
use crate::video::Decoding;
use crate::{Batch, Cpu, Dataset, Environment, Error, FieldSchema, Result, sha256};
use budget::Portion;
pub use fit::fit;
pub use layout::{Layout, SOURCE};
use order::Order;
pub use order::{Block, Blocks};

/// One dataset of a mixture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// Its frames. To rename its fields, give a view.
    pub dataset: Dataset,
    /// Its share of the samples, beside the others' weights. Without any, each has its natural one.
    pub weight: Option<f64>,
    /// What messages and frozen recipes call it. If unset, that is its number.
    pub name: Option<String>,
    /// Sources that name the same robot are normalized by their pooled statistics.
    pub robot: Option<String>,
}

impl Source {
    /// A source with its natural share and its own statistics.
    pub fn new(dataset: Dataset) -> Self {
        Self { dataset, weight: None, name: None, robot: None }
    }

    /// Sets [`weight`](field@Self::weight).
    pub fn weight(self, weight: f64) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Sets [`name`](field@Self::name).
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets [`robot`](field@Self::robot).
    pub fn robot(self, robot: &str) -> Self {
        Self { robot: Some(robot.into()), ..self }
    }

    /// Its name, given its number in the mixture.
    pub fn name_at(&self, number: usize) -> String {
        self.name.clone().unwrap_or_else(|| number.to_string())
    }
}

pub(crate) fn check_sources(sources: &[Source]) -> Result<()> {
    let mut names = BTreeSet::new();
    for (at, source) in sources.iter().enumerate() {
        let name = source.name_at(at);
        let cause = match source.weight {
            _ if !source.dataset.sources().is_empty() => "is a mixture itself; list its sources",
            _ if !names.insert(name.clone()) => "is named twice",
            Some(weight) if !(weight.is_normal() && weight > 0.0) => "needs a weight above 0",
            weight if weight.is_some() != sources[0].weight.is_some() => {
                "differs from the first in having a weight; give all a weight, or none"
            }
            _ => continue,
        };
        return Err(Error::usage(format!("source '{name}' {cause}")));
    }
    if sources.is_empty() { Err(Error::usage("a mixture needs a source")) } else { Ok(()) }
}

/// Each source is split by itself, so two views of one recording could disagree about an episode.
fn check_split(sources: &[Source], pipelines: &[Pipeline<Cpu>]) -> Result<()> {
    let each = || sources.iter().zip(pipelines).enumerate();
    for (at, (source, pipeline)) in each() {
        let (dataset, own) = (&source.dataset, &pipeline.outline().episodes);
        let others = (0..dataset.episode_count()).filter(|it| own.binary_search(it).is_err());
        let others = Vec::from_iter(others);
        for (place, (other, theirs)) in each().filter(|(place, _)| *place != at) {
            if let Some(episode) =
                dataset.common_episode(&others, &other.dataset, &theirs.outline().episodes)
            {
                let [own, other] = [source.name_at(at), other.name_at(place)];
                return Err(Error::usage(format!(
                    "episode {episode} of source '{own}' is in source '{other}' too, and would be both \
                     trained on and held out; give each episode to one source"
                )));
            }
        }
    }
    Ok(())
}

/// A component that can play the mixer, as `wit/mixer.wit` describes it.
pub trait MixerComponent: Component {
    /// Starts an instance over some sources, each with its samples and its share.
    fn mixer(&self, config: &str, sources: &[(u64, f64)]) -> Result<Box<dyn Mixer>>;
}

/// An instance of a mixer. What it returns is not trusted.
pub trait Mixer: Send {
    /// Plans `count` positions of an epoch, from `first` on.
    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Draws>;
}

/// Where some positions of an epoch lead.
pub struct Draws {
    /// Each position's source.
    pub sources: Vec<u32>,
    /// Each position's draw from that source.
    pub draws: Vec<u64>,
}

/// One source's recipe with every field spelt out, and its fitted steps.
#[derive(Clone)]
pub struct Fitted {
    /// The source's name.
    pub name: String,
    /// Its recipe.
    pub recipe: Recipe,
    /// Its steps.
    pub chain: Chain,
}

/// A recipe fitted to each source of a mixture, with the fields in host memory.
pub struct Mixture {
    recipe: Recipe,
    fitted: Vec<Fitted>,
    pipelines: Vec<Pipeline<Cpu>>,
    layout: Layout,
    order: Order,
    outline: Outline,
    fingerprint: String,
}

impl Mixture {
    /// Loads the sources, within one budget. `fitted` has an entry for each, as from [`fit`].
    pub fn new(
        mixture: &Dataset,
        recipe: &Recipe,
        fitted: Vec<Fitted>,
        share: Share,
        mixer: Arc<dyn MixerComponent>,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let sources = mixture.sources();
        let outputs = fitted.iter().map(|it| (it.name.as_str(), it.chain.outputs()));
        let batch_bytes = Layout::new(outputs.collect(), recipe)?.bytes(recipe.batch_size as usize);
        let portions = Portion::of_each(sources, batch_bytes, environment);
        let mut pipelines = Vec::new();
        for (at, ((source, own), portion)) in sources.iter().zip(&fitted).zip(&portions).enumerate()
        {
            let recipe = fit::for_sampling(&own.recipe, recipe, at, portion.share);
            let whole = Share { part: share.part, ..Share::default() };
            pipelines.push(Pipeline::new(
                &source.dataset,
                &recipe,
                Some(&own.chain),
                whole,
                Cpu,
                portion,
            )?);
        }
        if recipe.validation > 0.0 {
            check_split(sources, &pipelines)?;
        }
        let schemas =
            fitted.iter().zip(&pipelines).map(|(own, it)| (own.name.as_str(), it.schema()));
        let layout = Layout::new(schemas.collect(), recipe)?;

        let samples = Vec::from_iter(pipelines.iter().map(|it| it.outline().samples));
        // Validation takes each of its samples once.
        let weights = sources.iter().map(|it| it.weight.filter(|_| share.part == Part::Train));
        let weights =
            weights.zip(&samples).map(|(weight, &samples)| weight.unwrap_or(samples as f64));
        let order = Order::new(mixer, recipe, share, &samples, &Vec::from_iter(weights))?;

        let mut outline = Outline { samples: order.samples(), ..pipelines[0].outline().clone() };
        let mut earlier_episodes = 0;
        for (source, pipeline) in sources.iter().zip(pipelines.iter().skip(1)) {
            let Outline { episodes, short_episodes, windows, .. } = pipeline.outline();
            earlier_episodes += source.dataset.episode_count();
            outline.episodes.extend(episodes.iter().map(|episode| episode + earlier_episodes));
            outline.short_episodes += short_episodes;
            outline.windows += windows;
        }
        // Checkpoints store the fingerprint, so its inputs are part of their format.
        let each = Vec::from_iter(pipelines.iter().map(Pipeline::fingerprint));
        let identity = crate::json::canonical(json!([each, order.identity(), layout.schema()]));
        let fingerprint = sha256(identity.to_string().as_bytes());
        Ok(Self { recipe: recipe.clone(), fitted, pipelines, layout, order, outline, fingerprint })
    }

    /// The recipe as it was given.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Each source's recipe and steps.
    pub fn fitted(&self) -> &[Fitted] {
        &self.fitted
    }

    /// What every epoch looks like. Episodes and windows are counted through the sources.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// The fields of a batch, in name order.
    pub fn schema(&self) -> &[FieldSchema] {
        self.layout.schema()
    }

    /// The names of a batch's texts, in order.
    pub fn texts(&self) -> BTreeSet<&str> {
        self.pipelines.iter().flat_map(|it| it.chain().texts()).collect()
    }

    /// A hash of the data and all that decides an epoch's batches, except the rank.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The number of batches in an epoch.
    pub fn batches(&self) -> u64 {
        self.order.batches()
    }

    /// The size of a full [`Block`]'s batches.
    pub fn block_bytes(&self) -> usize {
        self.layout.bytes(self.recipe.batch_size as usize).saturating_mul(self.batches_per_block())
    }

    /// For each camera, a decoder of it and what all its decoders have done so far.
    pub fn decoding(&self) -> BTreeMap<String, Decoding> {
        let mut all = BTreeMap::<String, Decoding>::new();
        for (name, Decoding { decoder, frames, seeks }) in
            self.pipelines.iter().flat_map(Pipeline::decoding)
        {
            let sum = all.entry(name).or_default();
            *sum = Decoding { decoder, frames: sum.frames + frames, seeks: sum.seeks + seeks };
        }
        all
    }

    /// Makes a block's batches. Any thread may.
    pub fn execute(&self, block: Block) -> Result<Vec<Batch>> {
        let mut assembly = self.layout.start(&block.sizes, self.texts())?;
        for (source, ticket, places) in block.parts {
            assembly.add(source, self.pipelines[source].execute(ticket)?, &places)?;
        }
        assembly.finish()
    }
}
