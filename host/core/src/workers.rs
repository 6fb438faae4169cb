//! Spreading one batch's work over threads.

use std::sync::{Mutex, PoisonError};

use crate::Result;

/// One numbered job of many.
pub type Job<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

/// Runs jobs on the caller's thread, and on others where it has some.
pub trait Workers: Send + Sync {
    /// Runs each job below `count`. Of several errors, it returns that of the earliest job.
    fn run(&self, count: usize, job: &Job<'_>) -> Result<()>;
}

/// The caller's thread and no other.
pub struct Alone;

impl Workers for Alone {
    fn run(&self, count: usize, job: &Job<'_>) -> Result<()> {
        (0..count).try_for_each(job)
    }
}

/// Hands each item to `work`, and returns the items that `work` hands back.
pub(crate) fn spread<T: Send>(
    workers: &dyn Workers,
    items: Vec<T>,
    work: impl Fn(T) -> Result<Option<T>> + Sync,
) -> Result<Vec<T>> {
    let slots = Vec::from_iter(items.into_iter().map(|item| Mutex::new(Some(item))));
    workers.run(slots.len(), &|at| {
        let mut slot = slots[at].lock().unwrap_or_else(PoisonError::into_inner);
        *slot = slot.take().map(&work).transpose()?.flatten();
        Ok(())
    })?;
    Ok(slots.into_iter().filter_map(|slot| slot.into_inner().ok()?).collect())
}
