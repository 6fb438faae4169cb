//! A graph's batches, epoch by epoch. A loader of episodes deals the days out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tensormill_core::graph::{Batcher, GraphData, Named};
use tensormill_core::recipe::Recipe;
use tensormill_core::{Batch, Cpu, Dataset, Device, Error, Result, Tensor, sha256};

use crate::loader::{Pass, Prefetch};
use crate::{Checkpoint, FrozenRecipe, Host, Loader};

const DAY: &str = "day";
/// Below this size, handing a batch to another thread costs more than making it.
const WORTH_PREFETCHING_BYTES: usize = 1 << 18;

/// Which days and nodes a [`GraphLoader`] takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GraphOptions {
    /// The nodes that are drawn for each day. If unset, all of the fold's in stored order.
    pub size: Option<u32>,
    /// The days of a batch.
    pub batch_size: u32,
    /// This process's number, from 0.
    pub rank: u64,
    /// The number of processes, which share the days.
    pub world_size: u64,
    /// The period that targets lie in. If unset, any.
    pub period: Option<u32>,
    /// The fold that nodes come from. If unset, any.
    pub fold: Option<i64>,
    /// Draws neighbourhoods: for each hop, the most neighbours that one node brings.
    pub neighbours: Vec<u32>,
    /// Whether each epoch has an order of its own. If unset, only period 0 has.
    pub shuffle: Option<bool>,
    /// Whether a last batch that is not full is left out.
    pub drop_last: bool,
}

impl Default for GraphOptions {
    fn default() -> Self {
        let (size, rank, neighbours, shuffle, drop_last) = Default::default();
        let (batch_size, world_size, period, fold) = (1, 1, Some(0), Some(0));
        Self { size, batch_size, rank, world_size, period, fold, neighbours, shuffle, drop_last }
    }
}

/// The batches of one epoch on a graph.
pub type GraphBatches<D = Cpu> = Pass<Named<<D as Device>::Tensor>>;

/// A graph's batches. Each tensor has the days on its first axis. Threads may share it.
pub struct GraphLoader<D: Device = Cpu> {
    batcher: Arc<Batcher<D>>,
    days: Loader,
    fingerprint: String,
    batch_bytes: usize,
    host: Host,
}

impl<D: Device> GraphLoader<D> {
    /// Several loaders may share one graph, through an [`Arc`].
    pub fn new(
        graph: impl Into<Arc<GraphData<D>>>,
        options: &GraphOptions,
        host: &Host,
    ) -> Result<Self> {
        let GraphOptions { size, batch_size, rank, world_size, period, fold, .. } = *options;
        let graph = graph.into();
        let days = graph.days_to_load(fold, period)?;
        let (batcher, count) =
            (Batcher::new(graph.clone(), size, fold, &options.neighbours)?, days.len());
        if (count as u64) < world_size {
            return Err(Error::usage(format!("{world_size} ranks cannot share {count} days")));
        }
        let dataset = Dataset::from_tensors([(DAY, Tensor::from_slice(&[count], &days)?)], None)?;
        let shuffle = options.shuffle.unwrap_or(period.is_none_or(|it| it == 0));
        let recipe = Recipe::new().window(DAY, 0).batch_size(batch_size).shuffle(shuffle);
        let recipe = recipe.seed(graph.recipe().seed).drop_last(options.drop_last);
        // The list of days stays in memory, however small the graph's budget is.
        let roomy = host.clone().memory_bytes(u64::MAX / 2);
        let days =
            Loader::builder(&dataset, &recipe).host(&roomy).rank(rank, world_size).build()?;
        let parts = serde_json::json!([
            days.fingerprint(),
            format!("{:x}", graph.hash()),
            size,
            fold,
            options.neighbours
        ]);
        Ok(Self {
            batch_bytes: batcher.day_bytes().saturating_mul(count.min(batch_size as usize)),
            batcher: Arc::new(batcher),
            days,
            fingerprint: sha256(parts.to_string().as_bytes())[..32].into(),
            host: host.sharing_for(&dataset, world_size),
        })
    }

    /// The batches of one epoch.
    pub fn epoch(&self, epoch: u64) -> GraphBatches<D> {
        let days = self.days.epoch(epoch);
        self.pass(days, |batcher, epoch, days| batcher.batch(epoch, days, true))
    }

    /// The rest of the epoch in which a checkpoint was taken, on any rank.
    pub fn resume(&self, checkpoint: &Checkpoint) -> Result<GraphBatches<D>> {
        self.resume_with(checkpoint, |batcher, epoch, days| batcher.batch(epoch, days, true))
    }

    /// Like [`resume`](Self::resume), with what `make` makes of each batch's epoch and days.
    #[doc(hidden)]
    pub fn resume_with<T: Send + 'static>(
        &self,
        checkpoint: &Checkpoint,
        make: impl Fn(&Batcher<D>, u64, &[u32]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Pass<T>> {
        checkpoint.check(&self.fingerprint, self.batches())?;
        let own = Checkpoint { fingerprint: self.days.fingerprint().into(), ..*checkpoint };
        Ok(self.pass(self.days.resume(&own)?, make))
    }

    fn pass<T: Send + 'static>(
        &self,
        days: crate::Batches,
        make: impl Fn(&Batcher<D>, u64, &[u32]) -> Result<T> + Send + Sync + 'static,
    ) -> Pass<T> {
        let Self { host, batch_bytes, .. } = self;
        let start = Checkpoint { fingerprint: self.fingerprint.clone(), ..days.checkpoint() };
        let (batcher, epoch) = (self.batcher.clone(), start.epoch);
        let work = move |days: Result<Batch>| make(&batcher, epoch, days?[DAY].as_slice()?);
        let is_worth_it = *batch_bytes >= WORTH_PREFETCHING_BYTES || self.graph().streams();
        let (threads, (ahead, _)) =
            (if is_worth_it { host.threads } else { 1 }, host.budgets(*batch_bytes));
        let made = Prefetch::new(days, Arc::new(work), threads, *batch_bytes, ahead);
        Pass::new(Box::new(made.observer(host.policy.observer.clone())), start, 1, self.batches())
    }

    /// The number of batches that each rank gets in an epoch.
    pub fn batches(&self) -> u64 {
        self.days.batches()
    }

    /// The number of days that each rank gets in an epoch.
    pub fn samples(&self) -> u64 {
        self.days.outline().samples
    }

    /// A hash of the data and all that decides the batches, except the rank.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The graph.
    pub fn graph(&self) -> &GraphData<D> {
        self.batcher.graph()
    }

    /// The graph's normalization, to save or to use without the dataset.
    pub fn freeze(&self) -> FrozenRecipe {
        FrozenRecipe::of_graph(self.graph())
    }

    /// The nodes and the edges of any batch of `days` days, unless they are drawn.
    #[doc(hidden)]
    pub fn subgraphs(&self, days: usize) -> Result<Named<D::Tensor>> {
        self.batcher.subgraphs(days)
    }
}
