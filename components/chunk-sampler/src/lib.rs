//! Windows of frames that never cross an episode, in a seeded order, shared among ranks.

mod config;
mod episodes;
mod locator;
mod order;
mod pools;
mod runs;
mod windows;

use tensormill_sdk::sampler::{Outline, Plan, Sampler, Window};
use tensormill_sdk::{Error, Result, Rng, export_sampler};

pub use config::{Config, Pad, Part};
use order::Order;
use pools::Pools;
use runs::Pattern;
use windows::{Reach, Windows};

/// The built-in sampler.
pub struct ChunkSampler {
    config: Config,
    outline: Outline,
    windows: Windows,
    patterns: Vec<Pattern>,
    /// The order of the epoch that was planned last.
    order: Option<(u64, Order)>,
}

export_sampler!(ChunkSampler);

impl Sampler for ChunkSampler {
    type Config = Config;

    fn new(config: Config, episode_ends: &[u64], fields: &[Window]) -> Result<Self> {
        config.check()?;
        let episodes = episodes::choose(&config, episode_ends.len() as u64)?;
        let lengths = episodes::lengths(&episodes, episode_ends);
        let reach = Reach::new(&config, fields)?;
        let windows = Windows::new(&lengths, reach);
        if lengths.iter().all(|&length| length == 0) {
            return Err(Error::new("no windows: the chosen episodes have no frames"));
        }
        if windows.len() == 0 {
            let (needed, longest) = (reach.shortest_episode(), lengths.iter().max().unwrap_or(&0));
            return Err(Error::new(format!(
                "no windows: one needs an episode of {needed} frames, and the longest of the {} \
                 chosen has {longest}; shorten the window or use edge padding",
                lengths.len()
            )));
        }
        let outline = Outline {
            short_episodes: (episodes.len() - windows.id_ranges().len()) as u64,
            episodes,
            windows: windows.len(),
            samples: config.samples_per_rank(windows.len())?,
            padded: config.pad == Pad::Edge,
        };
        let patterns = fields.iter().map(|field| Pattern::new(&field.offsets)).collect();
        Ok(Self { config, outline, windows, patterns, order: None })
    }

    fn outline(&self) -> Outline {
        self.outline.clone()
    }

    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        let samples = self.outline.samples;
        if first.saturating_add(count.into()) > samples {
            return Err(Error::new(format!("an epoch has only {samples} samples")));
        }
        let Config { seed, shuffle, shuffle_block, shuffle_pool, rank, world_size, .. } =
            self.config;
        // Dropped first, so that two orders never take up memory at once.
        self.order.take_if(|(planned, _)| *planned != epoch);
        let (_, order) = self.order.get_or_insert_with(|| {
            let rng = shuffle.then(|| Rng::new(seed).fork(epoch));
            let order = match (rng, shuffle_block) {
                (Some(rng), Some(frames)) => {
                    let blocks = self.windows.blocks(frames, self.config.shuffle_blocks.as_deref());
                    Order::Pooled(Pools::new(blocks, shuffle_pool.unwrap_or(8), rng))
                }
                (rng, _) => Order::new(&self.windows, rng),
            };
            (epoch, order)
        });
        let (first, stride) = match order {
            // Ranks that took turns would each read every block.
            Order::Pooled(_) => {
                let further = self.config.further_samples(self.outline.windows).min(rank);
                (rank * (self.outline.windows / world_size) + further + first, 1)
            }
            _ => (rank + first * world_size, world_size),
        };
        let ids = order.ids(&self.windows, first, stride, count as usize);
        Ok(self.plan(ids))
    }

    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan> {
        let windows = self.windows.len();
        match indexes.iter().find(|&&index| index >= windows) {
            Some(index) => Err(Error::new(format!("there is no sample {index} among {windows}"))),
            None => Ok(self.plan(self.windows.ids(indexes))),
        }
    }
}

impl ChunkSampler {
    fn plan(&self, ids: Vec<u64>) -> Plan {
        let fields = if self.outline.padded {
            let (windows, mut anchors) = (&self.windows, None);
            let runs = |it: &Pattern| match windows.has_plain_ids && it.starts_at_anchor() {
                true => it.runs_to_ends(&ids, windows),
                false => it.padded_runs(anchors.get_or_insert_with(|| windows.anchors(&ids))),
            };
            self.patterns.iter().map(runs).collect()
        } else {
            self.patterns.iter().map(|pattern| pattern.runs(&ids)).collect()
        };
        Plan { ids, fields }
    }
}
