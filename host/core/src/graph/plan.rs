//! What the sampler has chosen for a step, and the tensors that follow from that.

use std::sync::Arc;

use super::gather::{Axes, Pick};
use super::{Days, GraphData, Induced, Named, Purpose};
use crate::{DType, Device, Error, Result, Tensor, try_with_capacity};

/// Some nodes, and the edges among them.
pub(super) struct Subgraph {
    pub nodes: Vec<u32>,
    pub induced: Induced,
    /// Set if the nodes are neighbourhoods.
    pub is_seed: Option<Vec<bool>>,
}

pub(super) struct Plan {
    pub days: Days,
    pub subgraph: Arc<Subgraph>,
    /// A byte for each masked group, day and node.
    pub masks: Vec<u8>,
}

/// A tensor of the indexes in `lists`, one list after another.
pub(super) fn indexes<'a>(
    shape: &[usize],
    lists: impl IntoIterator<Item = &'a [u32]>,
) -> Result<Tensor> {
    shifted(shape, lists.into_iter().map(|list| (list, 0)))
}

/// Like [`indexes`], with a number to add to each list.
fn shifted<'a>(shape: &[usize], lists: impl Iterator<Item = (&'a [u32], usize)>) -> Result<Tensor> {
    let mut cells = try_with_capacity::<i64>(shape.iter().product())?;
    lists.for_each(|(it, shift)| cells.extend(it.iter().map(|&it| i64::from(it) + shift as i64)));
    Tensor::from_slice(shape, &cells)
}

impl<D: Device> GraphData<D> {
    pub(super) fn induced(&self, nodes: Vec<u32>) -> Result<Subgraph> {
        Ok(Subgraph { induced: self.sampler.induce(&nodes)?, nodes, is_seed: None })
    }

    pub(super) fn days_of(&self, day: u32, horizons: u32) -> Result<Days> {
        let days = self.sampler.days(day, self.recipe.window, horizons, self.days);
        days.map_err(|it| it.working_on(&self.origin))
    }

    pub(super) fn plan(&self, day: u32, epoch: u64, subgraph: Arc<Subgraph>) -> Result<Plan> {
        let (recipe, days) = (&self.recipe, self.days_of(day, self.recipe.horizons)?);
        let blackouts = Vec::from_iter(recipe.masked().map(|(group, _)| group.blackout));
        let (key, nodes) = (self.key(Purpose::Masks, epoch, day.into()), subgraph.nodes.len());
        let masks = match blackouts[..] {
            [] => Vec::new(),
            _ => {
                self.sampler.masks(&blackouts, recipe.masking, recipe.window, nodes as u32, key)?
            }
        };
        Ok(Plan { days, subgraph, masks })
    }

    /// The day of each horizon's mask. The day after the last stands for zeros.
    fn mask_days(&self, days: &Days) -> Vec<u32> {
        let mut own = days.targets.clone();
        own[days.valid_targets as usize..].fill(self.days);
        own
    }

    /// The groups and the targets of some steps. `batch` is empty for one step on its own.
    pub(super) fn windows(
        &self,
        steps: &[(&Days, &[u32])],
        batch: &[usize],
    ) -> Result<Named<D::Tensor>> {
        let &(Days { inputs, targets, .. }, nodes) = &steps[0];
        let mask_days = Vec::from_iter(steps.iter().map(|(days, _)| self.mask_days(days)));
        let mut tensors = Named::new();
        for output in &self.outputs {
            let leading = match output.axes {
                Axes::Window => vec![inputs.len(), nodes.len()],
                Axes::LastDay => vec![nodes.len()],
                Axes::Targets | Axes::TargetMask => vec![nodes.len(), targets.len()],
                Axes::Edges => continue,
            };
            let picks = steps.iter().zip(&mask_days).map(|(&(days, nodes), mask_days)| {
                let days = match output.axes {
                    Axes::Targets => &days.targets[..],
                    Axes::TargetMask => mask_days,
                    Axes::LastDay => &days.inputs[days.inputs.len() - 1..],
                    Axes::Window | Axes::Edges => &days.inputs,
                };
                Pick { days, nodes }
            });
            let tensor =
                self.gather(output, &Vec::from_iter(picks), &[batch, &leading].concat())?;
            tensors.insert(output.name.clone(), tensor);
        }
        Ok(tensors)
    }

    /// All of some steps' tensors but those of their subgraphs.
    pub(super) fn values(&self, plans: &[Plan], batch: &[usize]) -> Result<Named<D::Tensor>> {
        let steps = Vec::from_iter(plans.iter().map(|it| (&it.days, &it.subgraph.nodes[..])));
        let (mut tensors, nodes) = (self.windows(&steps, batch)?, steps[0].1.len());
        if self.recipe.reconstructs() {
            let mut made = self.reconstruct(&tensors, batch, self.recipe.window as usize, nodes)?;
            tensors.append(&mut made);
            tensors.append(&mut self.masks(plans, batch)?);
        }
        Ok(tensors)
    }

    /// The nodes, the edges and their attributes.
    pub(super) fn subgraphs(
        &self,
        subgraphs: &[&Subgraph],
        batch: &[usize],
    ) -> Result<Named<D::Tensor>> {
        let mut tensors = Named::new();
        for (name, tensor) in index_subgraphs(subgraphs, batch)? {
            tensors.insert(name, self.device.upload(tensor)?);
        }
        let edges = Vec::from_iter(subgraphs.iter().map(|it| &it.induced.edges[..])).concat();
        for output in self.outputs.iter().filter(|it| it.axes == Axes::Edges) {
            let pick = Pick { days: &[0], nodes: &edges };
            tensors.insert(output.name.clone(), self.gather(output, &[pick], &[edges.len()])?);
        }
        Ok(tensors)
    }

    /// The days of some steps, for whoever has the [tables](Self::tables) and gathers by itself.
    pub(super) fn index_days(&self, steps: &[&Days], batch: &[usize]) -> Result<Named<Tensor>> {
        let listed = |name: &str, of: &dyn Fn(&Days) -> Vec<u32>| {
            let lists = Vec::from_iter(steps.iter().map(|days| of(days)));
            let shape = [batch, &[lists[0].len()]].concat();
            Ok((name.into(), indexes(&shape, lists.iter().map(Vec::as_slice))?))
        };
        let year = |&day: &u32| self.years.get(day as usize).copied().unwrap_or(0);
        let tensors = [
            listed("inputs", &|days| days.inputs.clone()),
            listed("years", &|days| days.inputs.iter().map(year).collect()),
            listed("targets", &|days| days.targets.clone()),
            listed("mask_days", &|days| self.mask_days(days)),
        ];
        tensors.into_iter().collect()
    }

    /// Like [`index_days`](Self::index_days), with the masks.
    pub(super) fn index_plans(&self, plans: &[Plan], batch: &[usize]) -> Result<Named<Tensor>> {
        let mut tensors =
            self.index_days(&Vec::from_iter(plans.iter().map(|it| &it.days)), batch)?;
        let (window, nodes) = (self.recipe.window as usize, plans[0].subgraph.nodes.len());
        let shape = [batch, &[self.recipe.masked().count(), window, nodes]].concat();
        let masks = Vec::from_iter(plans.iter().map(|it| &it.masks[..])).concat();
        tensors.insert("masks".into(), Tensor::from_bytes(DType::UInt8, shape, masks)?);
        Ok(tensors)
    }
}

/// The nodes and the edges. A batch's subgraphs become one graph, whose nodes follow each other.
fn index_subgraphs(subgraphs: &[&Subgraph], batch: &[usize]) -> Result<Named<Tensor>> {
    let nodes = subgraphs[0].nodes.len();
    let shape = [batch, &[nodes]].concat();
    let edges = subgraphs.iter().map(|it| it.induced.edges.len()).sum();
    let each = || subgraphs.iter().enumerate().map(|(at, it)| (&it.induced, at * nodes));
    let sources = each().map(|(it, shift)| (&it.sources[..], shift));
    let ends = sources.chain(each().map(|(it, shift)| (&it.targets[..], shift)));
    let mut tensors = Named::from([
        ("nodes".into(), indexes(&shape, subgraphs.iter().map(|it| &it.nodes[..]))?),
        (if batch.is_empty() { "ei" } else { "edge_index" }.into(), shifted(&[2, edges], ends)?),
    ]);
    if subgraphs[0].is_seed.is_some() {
        let flags = subgraphs.iter().flat_map(|it| it.is_seed.iter().flatten());
        let flags = flags.map(|&is_seed| u8::from(is_seed)).collect();
        tensors.insert("is_seed".into(), Tensor::from_bytes(DType::Bool, shape, flags)?);
    }
    Ok(tensors)
}

/// Like [`index_subgraphs`], with each edge's number in the graph.
pub(super) fn number_subgraphs(subgraphs: &[&Subgraph], batch: &[usize]) -> Result<Named<Tensor>> {
    let edges = subgraphs.iter().map(|it| &it.induced.edges[..]);
    let numbers = indexes(&[edges.clone().map(<[u32]>::len).sum()], edges)?;
    let mut tensors = index_subgraphs(subgraphs, batch)?;
    tensors.insert("edges".into(), numbers);
    Ok(tensors)
}

/// Refuses steps that do not stack.
pub(super) fn check_sizes(plans: &[Plan]) -> Result<()> {
    match plans.windows(2).all(|it| it[0].subgraph.nodes.len() == it[1].subgraph.nodes.len()) {
        true if !plans.is_empty() => Ok(()),
        _ => Err(Error::usage("a batch needs days, and equally many nodes on each")),
    }
}
