//! Draws subgraphs, time windows and masks. A draw costs the same however large the graph is.

mod adjacency;
mod calendar;
mod masks;

use std::collections::BTreeMap;

use tensormill_sdk::graph_sampler::{GraphSampler, Induced, Rates, Span, Topology};
use tensormill_sdk::{Result, Rng, export_graph_sampler};

use adjacency::Adjacency;
pub use calendar::Calendar;

/// The built-in sampler.
pub struct Sampler {
    calendar: Calendar,
    /// The nodes of each fold, ascending between draws.
    folds: BTreeMap<i64, Vec<u32>>,
    adjacency: Adjacency,
}

export_graph_sampler!(Sampler);

impl GraphSampler for Sampler {
    type Config = Calendar;

    fn new(calendar: Calendar, topology: Topology) -> Result<Self> {
        calendar.check()?;
        let mut folds: BTreeMap<i64, Vec<u32>> = BTreeMap::new();
        (0..)
            .zip(&topology.folds)
            .for_each(|(node, &fold)| folds.entry(fold).or_default().push(node));
        Ok(Self { calendar, folds, adjacency: Adjacency::new(&topology) })
    }

    fn target_days(
        &self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>> {
        let mut days = self.calendar.target_days(has_target, period)?;
        Ok(match key {
            Some(key) => choose(&mut days, usize::MAX, key),
            None => days,
        })
    }

    fn days(&self, day: u32, horizons: u32) -> Result<Span> {
        self.calendar.span(day, horizons)
    }

    fn draw(&mut self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>> {
        Ok(self
            .folds
            .get_mut(&fold)
            .map(|nodes| choose(nodes, size as usize, key))
            .unwrap_or_default())
    }

    fn induce(&mut self, nodes: &[u32]) -> Result<Induced> {
        self.adjacency.induce(nodes)
    }

    fn masks(
        &self,
        blackouts: &[bool],
        rates: Rates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>> {
        masks::draw(blackouts, rates, steps as usize, nodes as usize, key)
    }
}

/// The first `count` steps of Fisher and Yates's shuffle, which are then undone.
fn choose(items: &mut [u32], count: usize, key: u64) -> Vec<u32> {
    let (mut rng, len) = (Rng::new(key), items.len());
    let others =
        Vec::from_iter((0..count.min(len)).map(|at| at + rng.below((len - at) as u64) as usize));
    others.iter().enumerate().for_each(|(at, &other)| items.swap(at, other));
    let chosen = items[..others.len()].to_vec();
    others.iter().enumerate().rev().for_each(|(at, &other)| items.swap(at, other));
    chosen
}
