//! One memory budget, shared out among the sources.

use std::sync::Arc;

use super::Source;
use crate::component::Component;
use crate::recipe::{Recipe, TransformSpec};
use crate::sharing::{Placement, SharedCache};
use crate::spares::Spares;
use crate::video::FrameStore;
use crate::{Bound, Environment, Observer, Result, Role, Tensor, Work, Workers};

/// The mixture's environment as one source has it.
pub struct Portion<'a> {
    whole: &'a dyn Environment,
    /// Its share of the budget, which is its share of the frames.
    pub share: f64,
    budget: u64,
    /// The threads for work that is bound by the processor, and by the network.
    workers: [Arc<dyn Workers>; 2],
}

impl<'a> Portion<'a> {
    pub fn of_each(
        sources: &[Source],
        batch_bytes: usize,
        whole: &'a dyn Environment,
    ) -> Vec<Self> {
        let frames: f64 = sources.iter().map(|it| it.dataset.frames() as f64).sum();
        let (budget, workers) = (
            whole.memory_budget(batch_bytes),
            [Bound::Processor, Bound::Network].map(|it| whole.workers(it)),
        );
        let portion = |source: &Source| {
            let share = source.dataset.frames() as f64 / frames.max(1.0);
            Self { whole, share, budget: (budget as f64 * share) as u64, workers: workers.clone() }
        };
        sources.iter().map(portion).collect()
    }
}

impl Environment for Portion<'_> {
    fn step_file(&self, recipe: &Recipe, path: &str) -> Result<Vec<u8>> {
        self.whole.step_file(recipe, path)
    }

    fn memory_budget(&self, _batch_bytes: usize) -> u64 {
        self.budget
    }

    fn workers(&self, bound: Bound) -> Arc<dyn Workers> {
        self.workers[usize::from(bound == Bound::Network)].clone()
    }

    fn ranks(&self) -> u64 {
        self.whole.ranks()
    }

    fn place_field(&self, key: Option<u128>, bytes: u64) -> Placement {
        self.whole.place_field(key, bytes)
    }

    fn shared_cache(&self) -> Option<Arc<dyn SharedCache>> {
        self.whole.shared_cache()
    }

    fn progress(&self, task: &str, done: u64, total: u64) -> Result<()> {
        self.whole.progress(task, done, total)
    }

    /// A source's batch is dropped as soon as it has been copied, so the allocator serves as well,
    /// and keeps one such batch for all sources.
    fn spares(&self) -> Arc<Spares> {
        Arc::new(Spares::keeping_none())
    }

    fn component(&self, role: Role) -> Result<Arc<dyn Component>> {
        self.whole.component(role)
    }

    fn plugin(&self, recipe: &Recipe, step: &TransformSpec) -> Result<Arc<dyn Component>> {
        self.whole.plugin(recipe, step)
    }

    fn observer(&self) -> &dyn Observer {
        self.whole.observer()
    }

    fn is_strict(&self) -> bool {
        self.whole.is_strict()
    }

    fn read_ahead(
        &self,
        count: usize,
        piece_bytes: usize,
        bound: Bound,
        work: Work,
    ) -> Box<dyn Iterator<Item = Result<Tensor>>> {
        self.whole.read_ahead(count, piece_bytes, bound, work)
    }

    fn memory_gauge(&self) -> fn() -> bool {
        self.whole.memory_gauge()
    }

    fn frame_store(
        &self,
        form: &str,
        frame_bytes: usize,
        files: &[u128],
    ) -> Result<Option<Arc<dyn FrameStore>>> {
        self.whole.frame_store(form, frame_bytes, files)
    }
}
