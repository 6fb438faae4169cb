//! One open graph, and all that a worker can ask of it.

mod sampler;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use tensormill_core::graph::{GraphData, Group, TableOutline};
use tensormill_core::recipe::Mode;
use tensormill_core::{Cpu, Dataset, Digest, Environment, Error, Interface, Result, Tensor};
use wasm_bindgen::prelude::*;

use crate::environment::{Browser, Host};
use crate::source::Source;
use crate::{Floats, message, reply};

/// A graph's folder. It is loaded when it is first asked for.
#[wasm_bindgen]
pub struct GraphSession {
    name: String,
    source: Source,
    browser: Rc<Browser>,
    loaded: Option<Loaded>,
}

struct Loaded {
    graph: GraphData<Cpu>,
    positions: Option<Tensor>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Info<'a> {
    days: u32,
    window: u32,
    nodes: usize,
    folds: Vec<f64>,
    /// Each edge's source, and then each edge's target.
    edges: Floats,
    positions: Option<Floats>,
    groups: Vec<(&'a str, Vec<Channel>)>,
    resident_bytes: u64,
}

#[derive(Serialize)]
struct Channel {
    name: String,
    normalize: Mode,
}

#[derive(Serialize)]
struct Step {
    nodes: Floats,
    /// The edges as in `Info`, but with each end given by its position in `nodes`.
    edges: Floats,
    /// The masks by name, each of the shape `[days, nodes]`.
    masks: Vec<(String, Floats)>,
}

#[derive(Serialize)]
struct Epoch {
    steps: usize,
    digest: String,
}

fn floats(tensor: &Tensor) -> Floats {
    tensor.to_f64()[..].into()
}

/// Each channel by its array, and by its place there.
fn channels_of(graph: &GraphData<Cpu>, group: &Group) -> Vec<Channel> {
    let tables = graph.tables().filter(|table| table.tensor == group.name);
    let of_source = |(source, table): (&tensormill_core::graph::Source, TableOutline)| {
        let count: usize = table.shape.iter().product();
        let chosen = source.channels.as_ref().and_then(|it| it.to_vec().ok());
        let name = |at: usize| match chosen.as_ref().filter(|it| it.len() == count) {
            Some(chosen) => format!("{}[{}]", source.array, chosen[at]),
            None if count == 1 => source.array.clone(),
            None => format!("{}[{at}]", source.array),
        };
        Vec::from_iter((0..count).map(|at| Channel { name: name(at), normalize: source.normalize }))
    };
    group.sources.iter().zip(tables).flat_map(of_source).collect()
}

#[wasm_bindgen]
impl GraphSession {
    /// Reads nothing yet.
    #[wasm_bindgen(constructor)]
    pub fn new(name: String, source: Source, host: &Host) -> Self {
        Self { name, source, browser: host.0.clone(), loaded: None }
    }

    /// The graph's sizes, edges and groups.
    pub fn info(&mut self) -> Result<JsValue, String> {
        let (Loaded { graph, positions }, _) = self.loaded()?;
        let topology = graph.topology();
        let ends = topology.sources.iter().chain(&topology.targets);
        reply(Ok(Info {
            days: graph.days(),
            window: graph.recipe().window,
            nodes: topology.folds.len(),
            folds: BTreeSet::from_iter(&topology.folds)
                .into_iter()
                .map(|&fold| fold as f64)
                .collect(),
            edges: Vec::from_iter(ends.copied().map(f64::from))[..].into(),
            positions: positions.as_ref().map(floats),
            groups: graph
                .channels()
                .map(|(group, _)| (group.name.as_str(), channels_of(graph, group)))
                .collect(),
            resident_bytes: graph.resident_bytes(),
        }))
    }

    /// One channel of a group on one day, for every node. A gap is NaN, even if the recipe fills it.
    pub fn channel(&mut self, group: &str, channel: usize, day: u32) -> Result<Vec<f64>, String> {
        let graph = &self.loaded()?.0.graph;
        let nodes = Vec::from_iter(0..graph.topology().folds.len() as u32);
        let mut values = graph.group(group, day, &nodes).map_err(message)?.to_f64();
        let observed = graph.group(&format!("observed/{group}"), day, &nodes).ok();
        let cells = values.iter_mut().zip(observed.iter().flat_map(Tensor::to_f64));
        cells.filter(|(_, is_observed)| *is_observed == 0.0).for_each(|(it, _)| *it = f64::NAN);
        Ok(values
            .iter()
            .skip(channel)
            .step_by((values.len() / nodes.len()).max(1))
            .copied()
            .collect())
    }

    /// The period that has a step on this day, if any has.
    pub fn period(&mut self, fold: f64, day: u32) -> Result<Option<u32>, String> {
        let graph = &self.loaded()?.0.graph;
        for period in 0..=graph.recipe().split_days.len() as u32 {
            if graph.target_days(fold as i64, Some(period)).map_err(message)?.contains(&day) {
                return Ok(Some(period));
            }
        }
        Ok(None)
    }

    /// The subgraph and the masks of a day's step.
    pub fn step(&mut self, size: u32, fold: f64, epoch: u32, day: u32) -> Result<JsValue, String> {
        reply(self.loaded()?.0.graph.step(day, size, fold as i64, epoch.into()).map(|step| {
            let masks = step
                .iter()
                .filter_map(|(name, it)| Some((name.strip_prefix("mask/")?.into(), floats(it))));
            Step {
                nodes: floats(&step["nodes"]),
                edges: floats(&step["ei"]),
                masks: masks.collect(),
            }
        }))
    }

    /// Runs an epoch, as `tensormill graph batches` does.
    pub fn epoch(&mut self, size: u32, fold: f64, epoch: u32) -> Result<JsValue, String> {
        let (Loaded { graph, .. }, browser) = self.loaded()?;
        let run = || {
            let (days, mut digest) =
                (graph.epoch(epoch.into(), fold as i64, Some(0))?, Digest::new());
            for (done, &day) in (1..).zip(&days) {
                let step = graph.step(day, size, fold as i64, epoch.into())?;
                step.iter().for_each(|(name, tensor)| digest.update_field(name, tensor));
                browser.progress("steps", done, days.len() as u64)?;
            }
            Ok(Epoch { steps: days.len(), digest: digest.hex() })
        };
        reply(run())
    }
}

impl GraphSession {
    fn loaded(&mut self) -> Result<(&Loaded, &Browser), String> {
        let loaded = self.loaded.take().map_or_else(|| self.load(), Ok).map_err(message)?;
        Ok((self.loaded.insert(loaded), &self.browser))
    }

    fn load(&self) -> Result<Loaded> {
        let (name, source) = (&self.name, Arc::new(self.source.clone()));
        self.browser.prepare(&Default::default())?;
        let sampler = self.browser.builtin(Interface::GraphSampler.name())?;
        let recipe = tensormill_formats::graph_recipe(name, source.clone())?;
        let recipe = recipe.ok_or_else(|| Error::file(name, "it is no graph"))?;
        let arrays = tensormill_formats::open_arrays(name, source)?;
        let graph = GraphData::load(&arrays, &recipe, sampler, Cpu, &*self.browser)?;
        let positions =
            recipe.positions.map(|it| positions(&arrays, &it, graph.topology().folds.len()));
        Ok(Loaded { positions: positions.transpose()?, graph })
    }
}

fn positions(arrays: &Dataset, name: &str, nodes: usize) -> Result<Tensor> {
    let field = arrays.field(name)?;
    match (field.frames() == nodes as u64, field.shape()) {
        (true, [2]) => field.read_all(),
        _ => Err(field.error(format!("it must have the shape [{nodes}, 2], to be the positions"))),
    }
}
