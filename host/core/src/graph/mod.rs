//! Data of the shape `[days, nodes, channels]` over a graph: subgraphs, time windows and masks.
//!
//! Each array is kept on the device as a table of rows. The sampler chooses nodes, edges and days,
//! and the host turns those into the rows to gather.

mod atmos;
mod batch;
mod copying;
mod export;
mod frozen;
mod gather;
mod load;
mod masking;
mod neighbours;
mod plan;
mod prepared;
mod recipe;
mod reconstruction;
mod rows;
mod sampler;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use batch::Batcher;
#[doc(hidden)]
pub use export::TableOutline;
pub use frozen::{Fitted, FrozenGraph};
pub use masking::{MaskRates, Masker, masks_by_channel};
pub use recipe::{GraphRecipe, Group, Kind, Place, Source, Targets, Values};
pub use sampler::{Days, GraphComponent, GraphSampler, Induced, Topology};

use crate::pipeline::mix;
use crate::spares::Spares;
use crate::{Device, Error, Result, Summary};
use gather::{Axes, Output, Pick};
use plan::Plan;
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
    /// The tensors of a step that are gathered from tables.
    outputs: Vec<Output<D>>,
    /// For each fold, whether some node of it has a target on each day.
    has_target: BTreeMap<i64, Vec<bool>>,
    frozen: Arc<FrozenGraph>,
    hash: u128,
    /// For `recon_target`, `recon_observed` and `recon_mask`.
    spares: [Arc<Spares>; 3],
}

/// What a key is for, so that the draws of one step are unrelated.
#[derive(Clone, Copy)]
enum Purpose {
    Order,
    Nodes,
    Masks,
    Neighbours,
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

    /// The bytes that its arrays take on the device, without those that are streamed.
    pub fn resident_bytes(&self) -> u64 {
        self.all_tables().filter(|it| !it.is_streamed()).map(Table::bytes).sum()
    }

    /// Whether some arrays exceed the memory budget, and are read by days as steps need them.
    pub fn streams(&self) -> bool {
        self.all_tables().any(Table::is_streamed)
    }

    fn all_tables(&self) -> impl Iterator<Item = &Table<D>> {
        self.outputs.iter().flat_map(|output| &output.tables)
    }

    fn output(&self, name: &str) -> Option<&Output<D>> {
        self.outputs.iter().find(|output| output.name == name)
    }

    /// Each group's name and its channels.
    pub fn channels(&self) -> impl Iterator<Item = (&Group, usize)> {
        self.recipe.groups.iter().filter_map(|it| Some((it, self.output(&it.name)?.channels())))
    }

    /// About the size of a step with this many nodes and edges.
    fn step_bytes(&self, nodes: usize, edges: usize) -> usize {
        let GraphRecipe { window, horizons, .. } = self.recipe;
        let [inputs, targets] = [window, horizons].map(|it| nodes.saturating_mul(it as usize));
        let gathered = self.outputs.iter().map(|output| {
            let rows = match output.axes {
                Axes::Window => inputs,
                Axes::LastDay => nodes,
                Axes::Targets | Axes::TargetMask => targets,
                Axes::Edges => edges,
            };
            rows.saturating_mul(output.channels() * output.dtype().size())
        });
        let made = self.reconstructed().map(|(_, _, width)| inputs.saturating_mul(12 * width + 4));
        gathered.chain(made).fold(8 * nodes + 16 * edges, usize::saturating_add)
    }

    /// A hash of the values, and of all that decides the steps.
    #[doc(hidden)]
    pub fn hash(&self) -> u128 {
        self.hash
    }

    /// The fitted normalization.
    #[doc(hidden)]
    pub fn frozen(&self) -> &Arc<FrozenGraph> {
        &self.frozen
    }

    /// The statistics that an array is normalized with.
    pub fn statistics(&self, array: &str) -> Option<&Summary> {
        self.frozen.statistics(array)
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
        self.unless_empty(days)
    }

    /// The target days of a fold, or of any fold, which must not be none.
    #[doc(hidden)]
    pub fn days_to_load(&self, fold: Option<i64>, period: Option<u32>) -> Result<Vec<u32>> {
        let of_any = |day| self.has_target.values().any(|days| days[day]);
        let has_target = match fold {
            Some(fold) => self.has_target(fold)?.to_vec(),
            None => (0..self.days as usize).map(of_any).collect(),
        };
        self.unless_empty(self.sampler.target_days(&has_target, period, None)?)
    }

    fn unless_empty(&self, days: Vec<u32>) -> Result<Vec<u32>> {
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
        let tensors = self.subgraphs(&[&self.induced(nodes.into())?], &[])?;
        self.device.flush().map(|()| tensors)
    }

    /// Each group over the window that ends on `day`, and the targets `y` with their mask `m`.
    pub fn window(&self, day: u32, nodes: &[u32], horizons: u32) -> Result<Named<D::Tensor>> {
        self.sampler.check_nodes(nodes)?;
        let tensors = self.windows(&[(&self.days_of(day, horizons)?, nodes)], &[])?;
        self.device.flush().map(|()| tensors)
    }

    /// One group on one day, of the shape `[nodes, ..]`.
    pub fn group(&self, name: &str, day: u32, nodes: &[u32]) -> Result<D::Tensor> {
        self.sampler.check_nodes(nodes)?;
        match self.output(name).filter(|it| matches!(it.axes, Axes::Window | Axes::LastDay)) {
            Some(it) if day < self.days => {
                self.gather(it, &[Pick { days: &[day], nodes }], &[nodes.len()])
            }
            _ => Err(Error::usage(format!("there is no group '{name}' on day {day}"))),
        }
    }

    /// What draws masks with this graph's sampler.
    pub fn masker(&self) -> Masker {
        Masker(self.sampler.clone())
    }

    /// A whole training step for one day: subgraph, window, masks and reconstruction.
    pub fn step(&self, day: u32, size: u32, fold: i64, epoch: u64) -> Result<Named<D::Tensor>> {
        let plans = [self.draw_step(day, size, fold, epoch)?];
        let mut tensors = self.values(&plans, &[])?;
        tensors.append(&mut self.subgraphs(&[&plans[0].subgraph], &[])?);
        self.device.flush().map(|()| tensors)
    }

    fn draw_step(&self, day: u32, size: u32, fold: i64, epoch: u64) -> Result<Plan> {
        self.plan(day, epoch, self.induced(self.draw(size, fold, epoch, day.into())?)?.into())
    }
}
