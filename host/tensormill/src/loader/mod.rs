//! Batches, epoch by epoch.

mod helpers;
mod maker;
mod numbered;
mod prefetch;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tensormill_core::component::Outline;
use tensormill_core::mix::{self, Mixture};
use tensormill_core::pipeline::{Pipeline, Share};
use tensormill_core::recipe::{Part, Recipe};
use tensormill_core::video::Decoding;
use tensormill_core::{
    Batch, Cpu, Dataset, Device, Error, FieldSchema, Frozen, Observer, Result, Summary,
};

pub(crate) use self::helpers::HelperThreads;
use self::maker::Maker;
pub(crate) use self::prefetch::Prefetch;
use self::prefetch::results_ahead;
use crate::resolve::HostEnvironment;
use crate::sharing::{Kinship, Sharing};
use crate::{FrozenRecipe, Host, Interface};

/// Below these sizes, handing a batch to another thread costs more than making it.
const WORTH_PREFETCHING_BYTES: usize = 1 << 20;
const WORTH_PREFETCHING_TRANSFORMED_BYTES: usize = 1 << 17;
const INSTANT_BATCH_BYTES: usize = 1 << 17;

/// Asks a pipeline or a mixture the same.
macro_rules! either {
    ($loader:expr, $it:ident => $answer:expr) => {
        match &$loader.maker {
            Maker::One($it) => $answer,
            Maker::Mixed($it, _) => $answer,
        }
    };
}

/// A recipe fitted to a dataset or a [mixture](Dataset::mix), ready to give batches. Threads may share it.
pub struct Loader<D: Device = Cpu> {
    maker: Maker<D>,
    /// The threads that are worth using, for jobs of `job_bytes`.
    threads: usize,
    job_bytes: usize,
    prefetch_bytes: usize,
    /// What all of this rank's workers together may have waiting.
    most_ahead: u64,
    observer: Arc<dyn Observer>,
}

/// Options for a [`Loader`] that are no part of its recipe.
#[derive(Clone)]
#[must_use]
pub struct LoaderBuilder<'a> {
    dataset: &'a Dataset,
    recipe: &'a Recipe,
    pub(crate) host: Option<&'a Host>,
    frozen: Option<&'a FrozenRecipe>,
    /// Whether the recipe's episodes were chosen for this dataset, even if a frozen one has the same.
    has_own_episodes: bool,
    share: Share,
    kinship: Kinship,
}

impl Loader {
    /// Fits the recipe and loads its fields into memory, with a default [`Host`].
    pub fn new(dataset: &Dataset, recipe: &Recipe) -> Result<Self> {
        Self::builder(dataset, recipe).build()
    }

    /// Starts a loader with further options.
    ///
    /// ```
    /// use tensormill::{Loader, Mode, Part, Recipe};
    ///
    /// let dataset = tensormill::demo_dataset()?;
    /// let recipe = Recipe::new().window("action", 0..16).normalize(Mode::MinMax).validation(0.1);
    /// let train = Loader::builder(&dataset, &recipe).rank(0, 2).build()?;
    /// let held_out = Loader::builder(&dataset, &recipe).part(Part::Validation).build()?;
    /// assert_eq!(held_out.statistics("action"), train.statistics("action"));
    /// # Ok::<(), tensormill::Error>(())
    /// ```
    pub fn builder<'a>(dataset: &'a Dataset, recipe: &'a Recipe) -> LoaderBuilder<'a> {
        LoaderBuilder {
            dataset,
            recipe,
            host: None,
            frozen: None,
            has_own_episodes: false,
            share: Share::default(),
            kinship: Kinship::default(),
        }
    }
}

impl<'a> LoaderBuilder<'a> {
    /// Uses this host's plugins, limits and threads.
    pub fn host(self, host: &'a Host) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Samples this side of the recipe's split. Statistics come from the training side either way.
    pub fn part(self, part: Part) -> Self {
        Self { share: Share { part, ..self.share }, ..self }
    }

    /// Takes every `world_size`th sample of each epoch's order, from the `rank`th on.
    pub fn rank(self, rank: u64, world_size: u64) -> Self {
        Self { share: Share { rank, world_size, ..self.share }, ..self }
    }

    /// Says whether the loader has workers, or is one.
    #[doc(hidden)]
    pub fn kinship(self, kinship: Kinship) -> Self {
        Self { kinship, ..self }
    }

    /// Takes the steps and statistics of a frozen recipe, and fits nothing. The loader's own recipe
    /// may differ from that in how it samples, but not in what becomes of a value. Its choice of
    /// episodes holds only on the data that it was fitted on.
    pub fn frozen(self, frozen: &'a FrozenRecipe) -> Self {
        Self { frozen: Some(frozen), ..self }
    }

    /// Like [`frozen`](Self::frozen), for a recipe that was made from [`FrozenRecipe::recipe_for`].
    /// Its episodes are taken as they are.
    pub fn frozen_as_given(self, frozen: &'a FrozenRecipe) -> Self {
        Self { has_own_episodes: true, ..self.frozen(frozen) }
    }

    /// Builds a loader whose batches are in host memory.
    pub fn build(self) -> Result<Loader> {
        self.build_on(Cpu)
    }

    /// Builds a loader whose fields and batches are on a device.
    pub fn build_on<D: Device>(self, device: D) -> Result<Loader<D>> {
        let Self { dataset, recipe, share, .. } = self;
        let mut host = self.host.cloned().unwrap_or_default();
        host.sharing = Some(Sharing::new(&host, dataset, share.world_size, self.kinship).into());
        if !dataset.sources().is_empty() || self.frozen.is_some_and(|it| it.mixture.is_some()) {
            return self.build_mixture(&host, device);
        }
        if !recipe.widths.is_empty() {
            return Err(Error::usage("widths are for a mixture; make this dataset its one source"));
        }
        let environment = &HostEnvironment::new(&host);
        let pipeline = match self.frozen {
            Some(frozen) => frozen.pipeline(
                dataset,
                recipe,
                self.has_own_episodes,
                share,
                device,
                environment,
            )?,
            None => Pipeline::new(dataset, recipe, None, share, device, environment)?,
        };
        let batch_bytes = pipeline.batch_bytes();
        let (prefetch_bytes, _) = host.budgets(batch_bytes);
        let is_worth_prefetching = match pipeline.transforms_batches() {
            _ if pipeline.streams() => true,
            true => batch_bytes >= WORTH_PREFETCHING_TRANSFORMED_BYTES,
            false => batch_bytes >= WORTH_PREFETCHING_BYTES && !D::QUEUES_WORK,
        };
        let threads = if is_worth_prefetching { host.threads } else { 1 };
        pipeline.reserve(results_ahead(threads, batch_bytes, prefetch_bytes))?;
        Ok(Loader {
            maker: Maker::One(Arc::new(pipeline)),
            threads,
            job_bytes: batch_bytes,
            prefetch_bytes,
            most_ahead: host.most_ahead(),
            observer: host.policy.observer.clone(),
        })
    }

    fn build_mixture<D: Device>(self, host: &Host, device: D) -> Result<Loader<D>> {
        let Self { dataset, recipe, share, frozen, .. } = self;
        let environment = &HostEnvironment::new(host);
        let fitted = match frozen {
            Some(frozen) => frozen.sources_for(dataset, recipe)?,
            None => mix::fit(dataset, recipe, environment)?,
        };
        let mixer = host.policy.load_mixer(&host.playing(Interface::Mixer)?)?;
        let mixture = Arc::new(Mixture::new(dataset, recipe, fitted, share, mixer, environment)?);
        let job_bytes = mixture.block_bytes();
        Ok(Loader {
            maker: Maker::Mixed(mixture, device),
            threads: host.threads,
            job_bytes,
            prefetch_bytes: host.budgets(job_bytes).0,
            most_ahead: host.most_ahead(),
            observer: host.policy.observer.clone(),
        })
    }
}

impl<D: Device> Loader<D> {
    /// The batches of one epoch.
    pub fn epoch(&self, epoch: u64) -> Batches<D> {
        self.batches_from(epoch, 0, 1)
    }

    /// The rest of the epoch in which a checkpoint was taken, on any rank.
    pub fn resume(&self, checkpoint: &Checkpoint) -> Result<Batches<D>> {
        self.resume_every(checkpoint, NonZeroU64::MIN)
    }

    /// Like [`resume`](Self::resume), but makes only every `stride`th batch, so that several
    /// processes can take turns at one rank's epoch.
    pub fn resume_every(&self, checkpoint: &Checkpoint, stride: NonZeroU64) -> Result<Batches<D>> {
        checkpoint.check(self.fingerprint(), self.batches())?;
        Ok(self.batches_from(checkpoint.epoch, checkpoint.batch, stride.get()))
    }

    /// One batch of the windows at these indexes, unshuffled. Only random steps need the epoch.
    pub fn take(&self, epoch: u64, indexes: &[u64]) -> Result<Batch<D::Tensor>> {
        self.maker.take(epoch, indexes)
    }

    /// Like [`take`](Self::take) for each list of indexes in turn, with threads working ahead.
    pub fn take_each(
        &self,
        epoch: u64,
        batches: Vec<Vec<u64>>,
    ) -> impl Iterator<Item = Result<Batch<D::Tensor>>> + use<D> {
        self.listed(epoch, batches)
    }

    /// The number of batches that this rank gets in an epoch.
    pub fn batches(&self) -> u64 {
        either!(self, it => it.batches())
    }

    /// The episodes, windows and samples of an epoch.
    pub fn outline(&self) -> &Outline {
        either!(self, it => it.outline())
    }

    /// The fields of a batch, in name order.
    pub fn schema(&self) -> &[FieldSchema] {
        either!(self, it => it.schema())
    }

    /// The names of batches' [`texts`](Batch::texts).
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        match &self.maker {
            Maker::One(pipeline) => pipeline.chain().texts().collect(),
            Maker::Mixed(mixture, _) => mixture.texts(),
        }
        .into_iter()
    }

    /// Whether batches have [`tasks`](Batch::tasks).
    pub fn has_tasks(&self) -> bool {
        self.texts().any(|name| name == crate::TASK)
    }

    /// For each camera that is a video, its decoder and what that has done so far.
    pub fn decoding(&self) -> BTreeMap<String, Decoding> {
        either!(self, it => it.decoding())
    }

    /// The statistics that a field is normalized with. A mixture's are in its
    /// [frozen sources](FrozenRecipe::source).
    pub fn statistics(&self, field: &str) -> Option<&Summary> {
        let Maker::One(pipeline) = &self.maker else { return None };
        pipeline.chain().statistics(field)
    }

    /// A hash of the data and all that decides the batches, except the rank.
    pub fn fingerprint(&self) -> &str {
        either!(self, it => it.fingerprint())
    }

    /// Whether a batch is only a small gather from memory, which takes a few microseconds.
    pub fn makes_batches_instantly(&self) -> bool {
        let Maker::One(pipeline) = &self.maker else { return false };
        !pipeline.transforms_batches()
            && !pipeline.streams()
            && self.job_bytes <= INSTANT_BATCH_BYTES
    }

    /// The device that batches land on.
    pub fn device(&self) -> &D {
        match &self.maker {
            Maker::One(pipeline) => pipeline.device(),
            Maker::Mixed(_, device) => device,
        }
    }

    /// The recipe with its fitted steps, to save or to use without the dataset.
    pub fn freeze(&self) -> FrozenRecipe {
        match &self.maker {
            Maker::One(it) => FrozenRecipe(Frozen::new(it.recipe().clone(), it.chain().clone())),
            Maker::Mixed(it, _) => {
                FrozenRecipe(Frozen::of_mixture(it.recipe(), it.fitted().into()))
            }
        }
    }

    fn batches_from(&self, epoch: u64, batch: u64, stride: u64) -> Batches<D> {
        let start = Checkpoint { epoch, batch, fingerprint: self.fingerprint().into() };
        Pass::new(self.planned(epoch, batch, stride), start, stride, self.batches())
    }
}

impl<D: Device> Clone for Loader<D> {
    fn clone(&self) -> Self {
        Self { maker: self.maker.clone(), observer: self.observer.clone(), ..*self }
    }
}

/// A place in an epoch, to store beside a model's weights.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The epoch.
    pub epoch: u64,
    /// How many of its batches have been delivered.
    pub batch: u64,
    /// The loader's [`fingerprint`](Loader::fingerprint).
    pub fingerprint: String,
}

impl Checkpoint {
    /// Refuses a checkpoint of another loader than one with this fingerprint and length.
    pub(crate) fn check(&self, own: &str, batches: u64) -> Result<()> {
        let Self { batch, fingerprint, .. } = self;
        if fingerprint != own {
            return Err(Error::usage(format!(
                "cannot resume: the data, recipe or world size has changed (the checkpoint's \
                 fingerprint is {fingerprint}, and this loader's {own})"
            )));
        }
        if *batch > batches {
            return Err(Error::usage(format!("cannot resume at batch {batch} of {batches}")));
        }
        Ok(())
    }
}

/// The batches of one epoch of a [`Loader`].
pub type Batches<D = Cpu> = Pass<Batch<<D as Device>::Tensor>>;

type Source<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// The batches of one epoch. An error is the last item.
pub struct Pass<T> {
    /// The prefetching threads, which end after an error or the last batch.
    source: Option<Source<T>>,
    position: Checkpoint,
    stride: u64,
    total: u64,
}

impl<T> Pass<T> {
    pub(crate) fn new(source: Source<T>, position: Checkpoint, stride: u64, total: u64) -> Self {
        Self { source: Some(source), position, stride, total }
    }

    /// Where [`Loader::resume`] would go on: after the last batch delivered, not prefetched.
    pub fn checkpoint(&self) -> Checkpoint {
        self.position.clone()
    }
}

impl<T> Iterator for Pass<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.source.as_mut()?.next();
        match next {
            Some(Ok(_)) => self.position.batch += self.stride.min(self.total - self.position.batch),
            _ => self.source = None,
        }
        next
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, (self.total - self.position.batch).try_into().ok())
    }
}
