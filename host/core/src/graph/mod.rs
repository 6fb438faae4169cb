//! Data of the shape `[days, nodes, channels]` over a graph: subgraphs, time windows and masks.
//!
//! Each array is kept on the device as a table of rows. The sampler chooses nodes, edges and days,
//! and the host turns those into the rows to gather.

mod atmos;
mod load;
mod masking;
mod recipe;
mod reconstruction;
mod rows;
mod sampler;
mod table;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use masking::{MaskRates, Masker, masks_by_channel};
pub use recipe::{GraphRecipe, Group, Kind, Place, Source, Targets, Values};
pub use sampler::{Days, GraphComponent, GraphSampler, Induced, Topology};

use crate::pipeline::mix;
use crate::{Device, Error, Result, Summary, Tensor};
use sampler::Checked;
use table::Table;

/// Tensors by their names. `docs/graphs.md` lists those of a step.
pub type Named<T> = BTreeMap<String, T>;

/// A graph's arrays on a device, ready to give steps. Threads may share it.
pub struct GraphData<D: Device> {
    device: D,
    origin: String,
    recipe: GraphRecipe,
    days: u32,
    sampler: Arc<Checked>,
    /// Each day's index into the yearly arrays.
    years: Vec<u32>,
    /// `groups[g][s]` is the table for source `s` of group `g`.
    groups: Vec<Vec<Table<D>>>,
    edge_attributes: Named<Table<D>>,
    /// The values, and their mask with a last row of zeros.
    targets: Option<[Table<D>; 2]>,
    /// For each fold, whether some node of it has a target on each day.
    has_target: BTreeMap<i64, Vec<bool>>,
    statistics: Named<Summary>,
}

/// What a key is for, so that the draws of one step are unrelated.
#[derive(Clone, Copy)]
enum Purpose {
    Order,
    Nodes,
    Masks,
}

impl<D: Device> GraphData<D> {
    /// The device that tensors land on.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// Its recipe.
    pub fn recipe(&self) -> &GraphRecipe {
        &self.recipe
    }

    /// The number of days.
    pub fn days(&self) -> u32 {
        self.days
    }

    /// The graph's edges, and the fold of each node.
    pub fn topology(&self) -> &Topology {
        self.sampler.topology()
    }

    /// The bytes that its arrays take on the device.
    pub fn resident_bytes(&self) -> u64 {
        let groups = self.groups.iter().flatten();
        let tables =
            groups.chain(self.edge_attributes.values()).chain(self.targets.iter().flatten());
        tables.map(|table| table.bytes).sum()
    }

    /// Each group's name and its channels.
    pub fn channels(&self) -> impl Iterator<Item = (&Group, usize)> {
        let channels = |tables: &Vec<Table<D>>| tables.iter().map(Table::channels).sum();
        self.recipe.groups.iter().zip(self.groups.iter().map(channels))
    }

    /// The statistics that an array is normalized with.
    pub fn statistics(&self, array: &str) -> Option<&Summary> {
        self.statistics.get(array)
    }

    fn key(&self, purpose: Purpose, epoch: u64, number: u64) -> u64 {
        [self.recipe.seed, purpose as u64, epoch, number].into_iter().fold(0, mix)
    }

    /// The days with a full window on which a node of the fold has a target, in order.
    /// With a `period`, only those whose targets lie in it.
    pub fn target_days(&self, fold: i64, period: Option<u32>) -> Result<Vec<u32>> {
        self.sampler.target_days(self.has_target(fold)?, period, None)
    }

    /// The [`target_days`](Self::target_days), in an epoch's order.
    pub fn epoch(&self, epoch: u64, fold: i64, period: Option<u32>) -> Result<Vec<u32>> {
        let key = self.key(Purpose::Order, epoch, 0);
        let days = self.sampler.target_days(self.has_target(fold)?, period, Some(key))?;
        if days.is_empty() {
            let cause = "no day has both a full window and a target in that fold and period";
            return Err(Error::file(&self.origin, cause));
        }
        Ok(days)
    }

    fn has_target(&self, fold: i64) -> Result<&[bool]> {
        self.has_target.get(&fold).map(Vec::as_slice).ok_or_else(|| {
            let folds = Vec::from_iter(self.has_target.keys().take(12).map(i64::to_string));
            Error::usage(format!("no node is in fold {fold}; choose from {}", folds.join(", ")))
        })
    }

    /// Draws up to `size` nodes of a fold. The result depends on the seed, `epoch` and `number`.
    pub fn draw(&self, size: u32, fold: i64, epoch: u64, number: u64) -> Result<Vec<u32>> {
        self.has_target(fold)?;
        self.sampler.draw(fold, size, self.key(Purpose::Nodes, epoch, number))
    }

    /// The edges among some nodes, in the file's order: `nodes`, `ei` and each edge attribute.
    pub fn subgraph(&self, nodes: &[u32]) -> Result<Named<D::Tensor>> {
        let Induced { edges, sources, targets } = self.sampler.induce(nodes)?;
        let indexes = |shape: &[usize], parts: &[&[u32]]| {
            let values = Vec::from_iter(parts.iter().copied().flatten().map(|&it| i64::from(it)));
            self.device.upload(Tensor::from_slice(shape, &values)?)
        };
        let mut tensors = Named::from([
            ("nodes".into(), indexes(&[nodes.len()], &[nodes])?),
            ("ei".into(), indexes(&[2, edges.len()], &[&sources, &targets])?),
        ]);
        let rows = Vec::from_iter(edges.iter().copied().map(u64::from));
        for (name, table) in &self.edge_attributes {
            tensors.insert(name.clone(), table.gather(&self.device, &rows, &[rows.len()])?);
        }
        self.device.flush().map(|()| tensors)
    }

    /// What draws masks with this graph's sampler.
    pub fn masker(&self) -> Masker {
        Masker(self.sampler.clone())
    }

    /// A whole training step for one day: subgraph, window, masks and reconstruction.
    pub fn step(&self, day: u32, size: u32, fold: i64, epoch: u64) -> Result<Named<D::Tensor>> {
        let nodes = self.draw(size, fold, epoch, day.into())?;
        let mut tensors = self.window(day, &nodes, self.recipe.horizons)?;
        tensors.append(&mut self.subgraph(&nodes)?);
        if self.recipe.reconstructs() {
            let steps = self.recipe.window as usize;
            let mut made = self.reconstruction(&tensors, steps, nodes.len())?;
            tensors.append(&mut made);
        }
        let key = self.key(Purpose::Masks, epoch, day.into());
        tensors.append(&mut self.masks(key, nodes.len())?);
        self.device.flush().map(|()| tensors)
    }
}
