//! From the mixer's plans to tickets of the sources' pipelines.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Draws, Mixer, MixerComponent, Mixture};
use crate::pipeline::pool::Pool;
use crate::pipeline::{Pipeline, SAMPLES_FETCHED_AHEAD, Share, Ticket};
use crate::recipe::{Part, Recipe};
use crate::{Error, Result};

/// Small batches are made many at a time, so that they share each source's fixed cost.
const BLOCK_BYTES: usize = 4 << 20;
const MOST_BLOCK_SAMPLES: usize = 1 << 16;
/// Where a cache must choose which frames to keep, about this many samples are planned ahead.
const SAMPLES_FORESEEN: usize = 1 << 14;

/// One rank's stretch of every epoch.
pub struct Order {
    component: Arc<dyn MixerComponent>,
    config: Value,
    sources: Vec<(u64, f64)>,
    idle: Pool<Box<dyn Mixer>>,
    positions: Range<u64>,
    batches: u64,
    batch_size: u64,
}

impl Order {
    pub fn new(
        component: Arc<dyn MixerComponent>,
        recipe: &Recipe,
        Share { part, rank, world_size }: Share,
        samples: &[u64],
        weights: &[f64],
    ) -> Result<Self> {
        if rank >= world_size || recipe.batch_size == 0 {
            let cause = format!(
                "rank {rank} is not below the world size {world_size}, or batches are empty"
            );
            return Err(Error::usage(cause));
        }
        let (all, batch_size) = (samples.iter().sum::<u64>(), u64::from(recipe.batch_size));
        // No draw is skipped: an epoch is cut to what the ranks share evenly, and the next goes on.
        let positions = match (recipe.drop_last, part) {
            (true, _) => all - all % world_size.saturating_mul(batch_size),
            (false, Part::Train) => all - all % world_size,
            (false, _) => all,
        };
        if positions < world_size {
            return Err(Error::usage(format!(
                "{all} samples make no batch for each of {world_size} ranks"
            )));
        }
        let bound =
            |rank: u64| (u128::from(positions) * u128::from(rank) / u128::from(world_size)) as u64;
        let own = bound(rank)..bound(rank + 1);
        let batches = positions.div_ceil(world_size).div_ceil(batch_size).min(own.end - own.start);

        let largest = weights.iter().copied().fold(0.0, f64::max);
        let sum: f64 = weights.iter().map(|weight| weight / largest).sum();
        let sources = Vec::from_iter(
            samples.iter().zip(weights).map(|(&it, weight)| (it, weight / largest / sum)),
        );
        let config = json!({
            "seed": recipe.seed,
            "shuffle": recipe.shuffle,
            "positions": positions,
            "batch_size": batch_size,
            "world_size": world_size,
        });
        let idle = Pool::new(component.mixer(&config.to_string(), &sources)?);
        Ok(Self { component, config, sources, idle, positions: own, batches, batch_size })
    }

    pub fn samples(&self) -> u64 {
        self.positions.end - self.positions.start
    }

    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// All that decides the order, except the rank.
    pub fn identity(&self) -> Value {
        json!([self.component.identity(), self.config, self.sources])
    }

    /// A batch's positions. A rank with a sample fewer than another still takes as many batches.
    fn positions_of(&self, batch: u64) -> Range<u64> {
        let start =
            |batch: u64| (batch * self.batch_size).min(self.samples() - (self.batches - batch));
        self.positions.start + start(batch)..self.positions.start + start(batch + 1)
    }

    fn draws(&self, epoch: u64, positions: Range<u64>) -> Result<Draws> {
        let Self { component, config, sources, idle, .. } = self;
        let count = positions.end - positions.start;
        let mut mixer = idle.take(|| component.mixer(&config.to_string(), sources))?;
        let plan = mixer.plan_epoch(epoch, positions.start, count as u32)?;
        if [plan.sources.len(), plan.draws.len()] != [count as usize; 2] {
            return Err(
                component.breach(format!("its plan does not have {count} sources and draws"))
            );
        }
        if let Some(source) = plan.sources.iter().find(|&&it| it as usize >= sources.len()) {
            return Err(component.breach(format!("it names source {source} of {}", sources.len())));
        }
        idle.give_back(mixer);
        Ok(plan)
    }
}

/// Some batches that are made together.
#[derive(Default)]
pub struct Block {
    pub(super) sizes: Vec<usize>,
    /// Tickets of sources, each with the batch and the place in it that every sample goes to.
    pub(super) parts: Vec<(usize, Ticket, Vec<[u32; 2]>)>,
}

impl Mixture {
    pub(super) fn batches_per_block(&self) -> usize {
        let samples = self.recipe.batch_size as usize;
        (BLOCK_BYTES / self.layout.bytes(samples).max(1)).min(MOST_BLOCK_SAMPLES / samples).max(1)
    }

    /// Plans every `stride`th batch of an epoch, from one of them on.
    pub fn plan_epoch(self: &Arc<Self>, epoch: u64, first_batch: u64, stride: u64) -> Blocks {
        let batches =
            (first_batch..self.batches()).step_by(stride.try_into().unwrap_or(usize::MAX));
        Blocks {
            mixture: self.clone(),
            epoch,
            batches,
            planned: VecDeque::new(),
            blocks_planned: 0,
        }
    }

    /// Plans one batch of the windows at these indexes, which are counted through the sources.
    pub fn plan_samples(&self, epoch: u64, indexes: &[u64]) -> Result<Block> {
        let ends = Vec::from_iter(self.pipelines.iter().scan(0, |end, pipeline| {
            *end += pipeline.outline().windows;
            Some(*end)
        }));
        let mut of_source = BTreeMap::<usize, (Vec<u64>, Vec<[u32; 2]>)>::new();
        for (place, &index) in (0..).zip(indexes) {
            let source = ends.partition_point(|&end| end <= index);
            let missing = || {
                Error::usage(format!("there is no sample {index} among {}", self.outline.windows))
            };
            let windows = self.pipelines.get(source).ok_or_else(missing)?.outline().windows;
            let (own, places) = of_source.entry(source).or_default();
            own.push(index + windows - ends[source]);
            places.push([0, place]);
        }
        let parts = of_source.into_iter().map(|(source, (own, places))| {
            Ok((source, self.pipelines[source].plan_samples(epoch, &own)?, places))
        });
        Ok(Block { sizes: vec![indexes.len()], parts: parts.collect::<Result<_>>()? })
    }

    fn plan_block(&self, epoch: u64, batches: &[u64]) -> Result<Block> {
        let (mut block, mut of_source) = (Block::default(), vec![Vec::new(); self.pipelines.len()]);
        for neighbours in batches.chunk_by(|a, b| a + 1 == *b) {
            let each = Vec::from_iter(neighbours.iter().map(|&it| self.order.positions_of(it)));
            let plan = self.order.draws(epoch, each[0].start..each[each.len() - 1].end)?;
            let mut draws = plan.sources.into_iter().zip(plan.draws);
            for size in each.into_iter().map(|it| (it.end - it.start) as usize) {
                for (place, (source, draw)) in (0..).zip(draws.by_ref().take(size)) {
                    of_source[source as usize].push((draw, [block.sizes.len() as u32, place]));
                }
                block.sizes.push(size);
            }
        }
        for (source, (draws, pipeline)) in of_source.iter().zip(&self.pipelines).enumerate() {
            let samples = pipeline.outline().samples;
            let is_next = |a: &(u64, _), b: &(u64, _)| {
                a.0.checked_add(1) == Some(b.0) && !b.0.is_multiple_of(samples)
            };
            for run in draws.chunk_by(is_next) {
                let ticket =
                    pipeline.plan_run(run[0].0 / samples, run[0].0 % samples, run.len())?;
                block.parts.push((source, ticket, run.iter().map(|&(_, place)| place).collect()));
            }
        }
        Ok(block)
    }
}

/// The blocks of an epoch, in order.
pub struct Blocks {
    mixture: Arc<Mixture>,
    epoch: u64,
    batches: std::iter::StepBy<Range<u64>>,
    planned: VecDeque<Result<Block>>,
    blocks_planned: usize,
}

impl Blocks {
    fn plan_ahead(&mut self) {
        let Self { mixture, epoch, batches, planned, blocks_planned } = self;
        let per_block = mixture.batches_per_block();
        let foresees = mixture.pipelines.iter().any(|it| !it.foreseen_windows().is_empty());
        let blocks_of = |samples: usize| samples / per_block / mixture.recipe.batch_size as usize;
        let ahead = if mixture.pipelines.iter().any(Pipeline::has_remote_video) {
            // As in a `Scout`, the first batch must not wait behind the downloads for many.
            blocks_of(SAMPLES_FETCHED_AHEAD).min(*blocks_planned)
        } else if foresees {
            blocks_of(SAMPLES_FORESEEN)
        } else {
            0
        };
        while planned.len() <= ahead && !matches!(planned.back(), Some(Err(_))) {
            let batches = Vec::from_iter(batches.by_ref().take(per_block));
            if batches.is_empty() {
                break;
            }
            *blocks_planned += 1;
            planned.push_back(mixture.plan_block(*epoch, &batches));
        }
        let mut of_source = Vec::from_iter(mixture.pipelines.iter().map(|_| Vec::new()));
        for (source, ticket, _) in planned.iter_mut().flatten().flat_map(|block| &mut block.parts) {
            of_source[*source].push(ticket);
        }
        mixture.pipelines.iter().zip(of_source).for_each(|(it, tickets)| it.foresee(tickets));
    }
}

impl Iterator for Blocks {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        if self.planned.is_empty() {
            self.plan_ahead();
        }
        self.planned.pop_front()
    }
}
