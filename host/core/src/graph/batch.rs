//! Steps on several days, stacked.

use std::sync::Arc;

use super::neighbours::Neighbours;
use super::plan::{Plan, Subgraph, check_sizes, indexes, number_subgraphs};
use super::{GraphData, Induced, Named, Purpose, Topology};
use crate::{Device, Error, Result, Tensor};

/// The names that a batch has, and a step has not.
const TAKEN: [&str; 3] = ["day", "edge_index", "is_seed"];

enum Nodes {
    /// The same on every day.
    All(Arc<Subgraph>),
    Drawn {
        size: u32,
        fold: i64,
        neighbours: Option<Neighbours>,
    },
}

/// Makes the batch for any list of days. A day's part depends only on the seed and the epoch.
pub struct Batcher<D: Device> {
    graph: Arc<GraphData<D>>,
    nodes: Nodes,
}

/// The nodes of a fold, or all, in stored order.
fn whole(Topology { folds, sources, targets }: &Topology, fold: Option<i64>) -> Subgraph {
    let is_inside = |node: &u32| fold.is_none_or(|it| it == folds[*node as usize]);
    let (nodes, mut places) =
        (Vec::from_iter((0..folds.len() as u32).filter(is_inside)), vec![0; folds.len()]);
    (0..).zip(&nodes).for_each(|(place, &node)| places[node as usize] = place);
    let ends = (0..).zip(sources.iter().zip(targets));
    let edges =
        Vec::from_iter(ends.filter(|(_, it)| is_inside(it.0) && is_inside(it.1)).map(|it| it.0));
    let [sources, targets] = [sources, targets]
        .map(|ends| edges.iter().map(|&edge: &u32| places[ends[edge as usize] as usize]).collect());
    Subgraph { nodes, induced: Induced { edges, sources, targets }, is_seed: None }
}

impl<D: Device> Batcher<D> {
    /// `neighbours` has the most that a node brings in each hop, and is empty for random nodes.
    pub fn new(
        graph: Arc<GraphData<D>>,
        size: Option<u32>,
        fold: Option<i64>,
        neighbours: &[u32],
    ) -> Result<Self> {
        if let Some(it) = graph.outputs.iter().find(|it| TAKEN.contains(&it.name.as_str())) {
            let cause =
                format!("a batch has a tensor '{}' of its own; rename the recipe's", it.name);
            return Err(Error::usage(cause));
        }
        let nodes = match (size, fold) {
            (None, _) if neighbours.is_empty() => Nodes::All(whole(graph.topology(), fold).into()),
            (None, _) => return Err(Error::usage("neighbours need a size, the nodes of one day")),
            (Some(0), _) => return Err(Error::usage("the size must be at least 1")),
            (Some(_), None) => return Err(Error::usage("a size needs a fold to draw nodes from")),
            (Some(size), Some(fold)) => {
                let neighbours = Some(neighbours).filter(|it| !it.is_empty());
                let neighbours = neighbours.map(|it| Neighbours::new(graph.topology(), fold, it));
                Nodes::Drawn { size, fold, neighbours }
            }
        };
        Ok(Self { graph, nodes })
    }

    /// The graph.
    pub fn graph(&self) -> &GraphData<D> {
        &self.graph
    }

    /// About the size of one day's tensors.
    pub fn day_bytes(&self) -> usize {
        let (nodes, edges) = match &self.nodes {
            Nodes::All(it) => (it.nodes.len(), it.induced.edges.len()),
            Nodes::Drawn { size, .. } => (self.graph.topology().folds.len().min(*size as usize), 0),
        };
        self.graph.step_bytes(nodes, edges)
    }

    fn plans(&self, epoch: u64, days: &[u32]) -> Result<Vec<Plan>> {
        let graph = &self.graph;
        let plan = |&day: &u32| match &self.nodes {
            Nodes::All(subgraph) => graph.plan(day, epoch, subgraph.clone()),
            Nodes::Drawn { size, fold, neighbours: None } => {
                graph.draw_step(day, *size, *fold, epoch)
            }
            Nodes::Drawn { size, fold, neighbours: Some(neighbours) } => {
                let candidates = graph.draw(*size, *fold, epoch, day.into())?;
                let key = graph.key(Purpose::Neighbours, epoch, day.into());
                let (nodes, is_seed) = neighbours.around(&candidates, key);
                graph.plan(
                    day,
                    epoch,
                    Subgraph { is_seed: Some(is_seed), ..graph.induced(nodes)? }.into(),
                )
            }
        };
        let plans = days.iter().map(plan).collect::<Result<Vec<_>>>()?;
        check_sizes(&plans).map(|()| plans)
    }

    /// The batch of these days. Without `has_subgraphs`, it lacks the nodes and the edges.
    pub fn batch(&self, epoch: u64, days: &[u32], has_subgraphs: bool) -> Result<Named<D::Tensor>> {
        let (graph, plans, batch) = (&self.graph, self.plans(epoch, days)?, &[days.len()]);
        let mut tensors = graph.values(&plans, batch)?;
        tensors.insert("day".into(), graph.device.upload(indexes(batch, [days])?)?);
        if has_subgraphs {
            let subgraphs = Vec::from_iter(plans.iter().map(|it| &*it.subgraph));
            tensors.append(&mut graph.subgraphs(&subgraphs, batch)?);
        }
        graph.device.flush().map(|()| tensors)
    }

    /// Like [`batch`](Self::batch), for whoever has the graph's tables and gathers by itself.
    pub fn plan(&self, epoch: u64, days: &[u32], has_subgraphs: bool) -> Result<Named<Tensor>> {
        let (plans, batch) = (self.plans(epoch, days)?, &[days.len()]);
        let mut tensors = self.graph.index_plans(&plans, batch)?;
        tensors.insert("day".into(), indexes(batch, [days])?);
        if has_subgraphs {
            let subgraphs = Vec::from_iter(plans.iter().map(|it| &*it.subgraph));
            tensors.append(&mut number_subgraphs(&subgraphs, batch)?);
        }
        Ok(tensors)
    }

    /// The nodes and the edges of any batch of `days` days, unless they are drawn.
    pub fn subgraphs(&self, days: usize) -> Result<Named<D::Tensor>> {
        let (Nodes::All(subgraph), 1..) = (&self.nodes, days) else { return Ok(Named::new()) };
        let tensors = self.graph.subgraphs(&vec![&**subgraph; days], &[days])?;
        self.graph.device.flush().map(|()| tensors)
    }
}
