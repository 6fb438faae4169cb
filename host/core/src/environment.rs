//! What a front provides to the pipeline.

use std::sync::Arc;

use crate::component::Component;
use crate::named_enum;
use crate::recipe::{Recipe, TransformSpec};
use crate::sharing::{Placement, SharedCache};
use crate::spares::Spares;
use crate::video::FrameStore;
use crate::workers::Alone;
use crate::{Error, Farm, Field, Result, Tensor, Workers};

named_enum! {
    /// A job that one component does for every recipe, and that another can take over.
    pub enum Role("role") {
        /// Plans the samples.
        Sampler = "sampler",
        /// Fits statistics.
        Statistics = "statistics",
        /// Applies a recipe's `normalize` modes.
        Normalize = "normalize",
    }
}

impl Role {
    /// The name of the built-in that plays this role.
    pub fn builtin(self) -> &'static str {
        if self == Self::Sampler { "chunk-sampler" } else { "normalize" }
    }
}

/// Hears how work is going, and may stop it. Calls come from any thread.
pub trait Observer: Send + Sync {
    /// `done` of `total` units of a task are finished.
    fn progress(&self, _task: &str, _done: u64, _total: u64) {}

    /// Something is legal, but probably not what the user meant.
    fn warn(&self, _message: &str) {}

    /// A component has something to say. Its text is not to be trusted.
    fn log(&self, _plugin: &str, _message: &str) {}

    /// Something takes long that has no measure of progress, such as compiling a large plugin.
    fn notice(&self, _message: &str) {}

    /// Whether to give up with [`Error::Cancelled`]. It is asked often.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Produces the piece of a field with a given index.
pub type Work = Arc<dyn Fn(usize) -> Result<Tensor> + Send + Sync>;

/// What some work spends its time on, which decides how many threads it gains from.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    /// Reading a disk, and decoding.
    Processor,
    /// Waiting for a server.
    Network,
}

/// The engine, threads and user behind a pipeline.
pub trait Environment {
    /// The component that plays a role.
    fn component(&self, role: Role) -> Result<Arc<dyn Component>>;

    /// The component that a recipe names as one of its steps.
    fn plugin(&self, recipe: &Recipe, step: &TransformSpec) -> Result<Arc<dyn Component>>;

    /// Who hears of progress and warnings.
    fn observer(&self) -> &dyn Observer;

    /// Whether what would be a warning is an error.
    fn is_strict(&self) -> bool;

    /// The name and the bytes of a file that a recipe names by a path relative to its own.
    fn file(&self, _recipe: &Recipe, path: &str) -> Result<(String, Vec<u8>)> {
        Err(Error::file(path, "there are no files here"))
    }

    /// The bytes of a file that a step is given, by a path relative to the recipe's.
    fn step_file(&self, recipe: &Recipe, path: &str) -> Result<Vec<u8>>;

    /// The bytes that a pipeline's fields may take beside its batches, which have `batch_bytes`.
    /// Larger fields are read as they are needed.
    fn memory_budget(&self, batch_bytes: usize) -> u64;

    /// Yields `work` of each index below `count`, in order. It may work ahead on other threads.
    /// No piece is larger than `piece_bytes`.
    fn read_ahead(
        &self,
        count: usize,
        _piece_bytes: usize,
        _bound: Bound,
        work: Work,
    ) -> Box<dyn Iterator<Item = Result<Tensor>>> {
        Box::new((0..count).map(move |index| work(index)))
    }

    /// A function that tells whether a cache may go on filling the memory budget.
    fn memory_gauge(&self) -> fn() -> bool {
        || true
    }

    /// How many ranks on this machine draw on the memory budget.
    fn ranks(&self) -> u64 {
        1
    }

    /// Sets room aside for a resident field. `key` stands for its bytes in every process.
    fn place_field(&self, _key: Option<u128>, _bytes: u64) -> Placement {
        Placement::Private
    }

    /// The cache that ranks and workers use in the place of their own.
    fn shared_cache(&self) -> Option<Arc<dyn SharedCache>> {
        None
    }

    /// Who else could work on a field.
    fn farm(&self, _field: &Field) -> Option<&dyn Farm> {
        None
    }

    /// The threads that share the work inside one batch.
    fn workers(&self, _bound: Bound) -> Arc<dyn Workers> {
        Arc::new(Alone)
    }

    /// Where a field keeps the memory of dropped batches.
    #[doc(hidden)]
    fn spares(&self) -> Arc<Spares> {
        Arc::default()
    }

    /// Where the decoded frames of some video files are kept, if the user has named a place.
    /// `form` tells one way of keeping them from another, and each has up to `frame_bytes`.
    fn frame_store(
        &self,
        _form: &str,
        _frame_bytes: usize,
        _files: &[u128],
    ) -> Result<Option<Arc<dyn FrameStore>>> {
        Ok(None)
    }

    /// Warns of a likely fault in the input, or returns it as an error if strict.
    fn warn_or_refuse(&self, fault: Error) -> Result<()> {
        if self.is_strict() {
            return Err(fault);
        }
        self.observer().warn(&fault.to_string());
        Ok(())
    }

    /// Reports progress, and fails if the user has asked to stop.
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<()> {
        self.observer().progress(task, done, total);
        if self.observer().is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
