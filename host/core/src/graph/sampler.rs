//! The graph sampler as the host sees it, and the checks on all that it returns.

use std::sync::Arc;

use super::MaskRates;
use crate::pipeline::pool::Pool;
use crate::{Error, Fault, Result};

/// A loaded component that plays the `graph-sampler` role, whatever engine runs it.
pub trait GraphComponent: Send + Sync {
    /// Its name in messages.
    fn name(&self) -> &str;

    /// What fingerprints know it by.
    fn identity(&self) -> &str {
        self.name()
    }

    /// Makes an instance for one graph.
    fn sampler(&self, config: &str, topology: &Topology) -> Result<Box<dyn GraphSampler>>;
}

/// An instance. `wit/graph-sampler.wit` documents each call.
#[allow(missing_docs)]
pub trait GraphSampler: Send {
    fn target_days(
        &mut self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>>;
    fn days(&mut self, day: u32, horizons: u32) -> Result<Days>;
    fn draw(&mut self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>>;
    fn induce(&mut self, nodes: &[u32]) -> Result<Induced>;
    fn masks(
        &mut self,
        blackouts: &[bool],
        rates: MaskRates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>>;
}

/// A graph without its values. Every index is in bounds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// The fold of each node.
    pub folds: Vec<i64>,
    /// The node that each edge leaves.
    pub sources: Vec<u32>,
    /// The node that each edge reaches.
    pub targets: Vec<u32>,
}

/// The days of one step.
#[derive(Clone, Debug, PartialEq)]
pub struct Days {
    /// The day of each step of the window.
    pub inputs: Vec<u32>,
    /// The day of each horizon.
    pub targets: Vec<u32>,
    /// How many of `targets` count. The others are masked.
    pub valid_targets: u32,
}

/// The edges among some nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Induced {
    /// Each edge's number in the graph.
    pub edges: Vec<u32>,
    /// The position of each edge's source among the nodes.
    pub sources: Vec<u32>,
    /// The position of each edge's target among the nodes.
    pub targets: Vec<u32>,
}

/// A sampler whose answers can be relied on to be in bounds.
pub(super) struct Checked {
    component: Arc<dyn GraphComponent>,
    config: String,
    topology: Topology,
    idle: Pool<Box<dyn GraphSampler>>,
}

fn are_below(values: &[u32], bound: usize) -> bool {
    values.iter().max().is_none_or(|&most| (most as usize) < bound)
}

impl Checked {
    pub fn new(
        component: Arc<dyn GraphComponent>,
        config: String,
        topology: Topology,
    ) -> Result<Self> {
        let idle = Pool::new(component.sampler(&config, &topology)?);
        Ok(Self { component, config, topology, idle })
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// `wanted` says in words what `is_sound` tests.
    fn ask<T>(
        &self,
        call: impl FnOnce(&mut dyn GraphSampler) -> Result<T>,
        is_sound: impl FnOnce(&T) -> bool,
        wanted: &str,
    ) -> Result<T> {
        let mut sampler =
            self.idle.take(|| self.component.sampler(&self.config, &self.topology))?;
        let answer = call(&mut *sampler);
        if let Ok(_) | Err(Error::Refused { .. }) = answer {
            self.idle.give_back(sampler);
        }
        let breach = || Fault::Contract(format!("it did not return {wanted}"));
        Some(answer?).filter(is_sound).ok_or_else(|| Error::plugin(self.component.name(), breach()))
    }

    pub fn check_nodes(&self, nodes: &[u32]) -> Result<()> {
        let count = self.topology.folds.len();
        match nodes.iter().find(|&&node| node as usize >= count) {
            Some(node) => Err(Error::usage(format!("there is no node {node} among {count}"))),
            None => Ok(()),
        }
    }

    pub fn target_days(
        &self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>> {
        let days = has_target.len();
        self.ask(
            |it| it.target_days(has_target, period, key),
            |chosen| chosen.len() <= days && are_below(chosen, days),
            "days that exist, and no more than there are",
        )
    }

    pub fn days(&self, day: u32, window: u32, horizons: u32, days: u32) -> Result<Days> {
        let is_sound = |Days { inputs, targets, valid_targets }: &Days| {
            (inputs.len(), targets.len()) == (window as usize, horizons as usize)
                && *valid_targets <= horizons
                && [inputs, targets].iter().all(|list| are_below(list, days as usize))
        };
        self.ask(
            |it| it.days(day, horizons),
            is_sound,
            "a day that exists for each step and horizon",
        )
    }

    pub fn draw(&self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>> {
        let is_sound = |nodes: &Vec<u32>| {
            nodes.len() <= size as usize && are_below(nodes, self.topology.folds.len())
        };
        self.ask(
            |it| it.draw(fold, size, key),
            is_sound,
            "nodes that exist, and no more than were asked for",
        )
    }

    pub fn induce(&self, nodes: &[u32]) -> Result<Induced> {
        self.check_nodes(nodes)?;
        let all = self.topology.sources.len();
        let is_sound = |Induced { edges, sources, targets }: &Induced| {
            edges.len() <= all
                && are_below(edges, all)
                && [sources, targets]
                    .iter()
                    .all(|it| it.len() == edges.len() && are_below(it, nodes.len()))
        };
        self.ask(
            |it| it.induce(nodes),
            is_sound,
            "edges that exist, between the nodes that it was given",
        )
    }

    pub fn masks(
        &self,
        blackouts: &[bool],
        rates: MaskRates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>> {
        let cells = (u64::from(steps) * u64::from(nodes)).saturating_mul(blackouts.len() as u64);
        self.ask(
            |it| it.masks(blackouts, rates, steps, nodes, key),
            |masks| masks.len() as u64 == cells && masks.iter().fold(0, |all, it| all | it) <= 1,
            "a 0 or 1 for each group, step and node",
        )
    }
}
