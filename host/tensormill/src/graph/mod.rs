//! Subgraphs, time windows and masks, from data of the shape `[days, nodes, channels]`.
//!
//! ```no_run
//! use tensormill::{Cpu, GraphFolder, GraphLoader, GraphOptions, Host};
//!
//! let (mut folder, host) = (GraphFolder::open("stations")?, Host::new());
//! folder.recipe.split_days = vec![1096];
//! let mut options = GraphOptions::default();
//! options.batch_size = 8;
//! let loader = GraphLoader::new(folder.load(&host, Cpu)?, &options, &host)?;
//! let frozen = loader.freeze();
//! for batch in loader.epoch(0) {
//!     let real = frozen.denormalize([("y".into(), batch?["y"].clone())].into())?;
//!     println!("{:?}", real["y"].as_slice::<f32>()?);
//! }
//! # Ok::<(), tensormill::Error>(())
//! ```

mod loader;

use std::path::Path;
use std::sync::Arc;

use tensormill_core::graph::GraphComponent;
pub use tensormill_core::graph::{
    GraphData, GraphRecipe, Group, Kind, MaskRates, Named, Place, Source, Targets, Topology, Values,
};
pub use tensormill_core::graph::{Masker, masks_by_channel};
use tensormill_core::{Dataset, Device, Interface, Result};
use tensormill_files::read_settings;

pub use self::loader::{GraphBatches, GraphLoader, GraphOptions};
use crate::Host;
#[cfg(feature = "gpu")]
pub use crate::auto::AutoGraph;
#[cfg(feature = "datasets")]
use crate::opening::Files;
use crate::resolve::HostEnvironment;
use crate::sharing::{Kinship, Sharing};

/// A graph's arrays and its recipe. Nothing is read until it is loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphFolder {
    /// The arrays, each as a field.
    pub arrays: Dataset,
    /// The recipe that turns the arrays into steps.
    pub recipe: GraphRecipe,
}

impl GraphFolder {
    /// Takes arrays from anywhere, such as [`Dataset::from_tensors`].
    pub fn new(arrays: Dataset, recipe: GraphRecipe) -> Self {
        Self { arrays, recipe }
    }

    /// Opens a folder that has a `graph.toml`, or the layout of the preset `atmos`.
    #[cfg(feature = "datasets")]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_on(path.as_ref(), None, &Host::new())
    }

    /// Opens a folder of npy and npz files, an npz or a Zarr group, with a recipe from elsewhere.
    #[cfg(feature = "datasets")]
    pub fn with_recipe(path: impl AsRef<Path>, recipe: GraphRecipe) -> Result<Self> {
        Self::open_on(path.as_ref(), Some(recipe), &Host::new())
    }

    /// Like either of those. This host's observer may stop the downloads.
    #[cfg(feature = "datasets")]
    #[doc(hidden)]
    pub fn open_on(path: &Path, recipe: Option<GraphRecipe>, host: &Host) -> Result<Self> {
        let files = Files::find(path, None, host)?;
        let own = || {
            tensormill_formats::graph_recipe(&files.origin, files.source.clone())?.ok_or_else(
                || {
                    let file = GraphRecipe::FILE;
                    crate::Error::file(
                        &files.origin,
                        format!("it has neither a {file} nor the preset's groupA.npy"),
                    )
                },
            )
        };
        let recipe = recipe.map_or_else(own, Ok)?;
        Ok(Self { arrays: files.open(tensormill_formats::open_arrays)?, recipe })
    }

    /// Checks the arrays, and puts them on a device. In host memory, daily arrays beyond the host's
    /// budget are read as steps need them.
    pub fn load<D: Device>(&self, host: &Host, device: D) -> Result<GraphData<D>> {
        let host = &host.sharing_for(&self.arrays, 1);
        self.load_within(host.budgets(0).1 / host.ranks(), host, device)
    }

    /// Like [`load`](Self::load), with `budget` bytes of host memory for the arrays.
    #[doc(hidden)]
    pub fn load_within<D: Device>(
        &self,
        budget: u64,
        host: &Host,
        device: D,
    ) -> Result<GraphData<D>> {
        let (Self { arrays, recipe }, environment) = (self, &HostEnvironment::new(host));
        GraphData::load_within(budget, arrays, recipe, host.graph_sampler()?, device, environment)
    }
}

/// Reads a graph's recipe from a TOML file.
pub fn read_recipe(path: impl AsRef<Path>) -> Result<GraphRecipe> {
    let path = path.as_ref();
    GraphRecipe::parse(&path.display().to_string(), &read_settings(path)?)
}

impl Host {
    /// This host with the part of its budget that is one rank's.
    fn sharing_for(&self, dataset: &Dataset, world_size: u64) -> Self {
        let mut host = self.clone();
        host.sharing = Some(Sharing::new(self, dataset, world_size, Kinship::Alone).into());
        host
    }

    /// Draws masks for inputs that came from no graph of this host's.
    pub fn masker(&self) -> Result<Masker> {
        Masker::new(self.graph_sampler()?)
    }

    fn graph_sampler(&self) -> Result<Arc<dyn GraphComponent>> {
        self.policy.load_graph_sampler(&self.playing(Interface::GraphSampler)?)
    }
}
