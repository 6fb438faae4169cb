//! Using a GPU where that works, and the CPU otherwise.

use tensormill_core::{Cpu, Error, Result};
use tensormill_gpu::Gpu;

use crate::{GraphData, GraphFolder, Host, Loader, LoaderBuilder};

/// A loader on whichever device could take the job. Both give the same bits.
#[derive(Clone)]
pub enum AutoLoader {
    /// The fields and batches are on the GPU.
    Gpu(Loader<Gpu>),
    /// The fields and batches are in host memory, and the host's observer has been told why.
    Cpu(Loader),
}

impl LoaderBuilder<'_> {
    /// Builds on the GPU, unless there is none or it has no room for the fields and the batches
    /// under way. Then it frees what it took there, warns with the reason, and builds on the CPU.
    ///
    /// ```
    /// use tensormill::{AutoLoader, Gpu, Loader, Recipe};
    ///
    /// let (dataset, recipe) = (tensormill::demo_dataset()?, Recipe::new().window("action", 0..16));
    /// let gpu = Gpu::hardware().map(|gpu| gpu.memory_budget(4_000_000_000));
    /// match Loader::builder(&dataset, &recipe).build_auto(gpu)? {
    ///     AutoLoader::Gpu(loader) => println!("{:?}", loader.take(0, &[0])?["action"].buffer()),
    ///     AutoLoader::Cpu(loader) => println!("{:?}", loader.take(0, &[0])?["action"].bytes()),
    /// }
    /// # Ok::<(), tensormill::Error>(())
    /// ```
    pub fn build_auto(self, gpu: Result<Gpu>) -> Result<AutoLoader> {
        let host = self.host.cloned().unwrap_or_default();
        match try_on(gpu, &host, |gpu| self.clone().build_on(gpu))? {
            Some(loader) => Ok(AutoLoader::Gpu(loader)),
            None => self.build().map(AutoLoader::Cpu),
        }
    }
}

/// A graph on whichever device could take it. Both give the same bits.
pub enum AutoGraph {
    /// Its arrays and steps are on the GPU.
    Gpu(GraphData<Gpu>),
    /// The graph's arrays and steps are in host memory.
    Cpu(GraphData<Cpu>),
}

impl GraphFolder {
    /// Loads on the GPU, unless there is none or it has no room for the arrays and a step of `size`
    /// nodes. Then it warns with the reason, and loads on the CPU.
    pub fn load_auto(&self, host: &Host, gpu: Result<Gpu>, size: u32) -> Result<AutoGraph> {
        let load_and_try = |gpu| {
            let graph = self.load(host, gpu)?;
            graph.step(graph.days() - 1, size, graph.topology().folds[0], 0)?;
            Ok(graph)
        };
        match try_on(gpu, host, load_and_try)? {
            Some(graph) => Ok(AutoGraph::Gpu(graph)),
            None => self.load(host, Cpu).map(AutoGraph::Cpu),
        }
    }
}

/// Builds something on a GPU. If the GPU is the reason that this fails, frees what it took there,
/// warns, and gives `None`.
fn try_on<T>(
    gpu: Result<Gpu>,
    host: &Host,
    build: impl FnOnce(Gpu) -> Result<T>,
) -> Result<Option<T>> {
    // If freeing fails too, the device is lost, and its memory with it.
    match gpu.and_then(|gpu| build(gpu.clone()).inspect_err(|_| drop(gpu.free_unused()))) {
        Err(Error::Device(reason)) => {
            host.policy.observer.warn(&format!("using the CPU: {reason}"));
            Ok(None)
        }
        built => built.map(Some),
    }
}
