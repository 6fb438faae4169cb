//! Keeps zarrs from starting rayon's global pool, whose threads do not survive a fork.
//!
//! To open an array or make codec options, zarrs asks rayon how many threads it has. That starts
//! the global pool, unless the thread that asks belongs to another one.

use anyhow::Result;

/// Runs `job` on this thread, which for that long is the only worker of a pool.
#[cfg(not(target_arch = "wasm32"))]
pub(super) fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    if rayon_core::current_thread_index().is_some() {
        return Ok(job());
    }
    let mut workers = Vec::new();
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(1).spawn_handler(|worker| {
        workers.push(worker);
        Ok(())
    });
    let (sender, outcome) = std::sync::mpsc::channel();
    // A panic that reached the pool would abort the process.
    pool.build()?.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
    // The pool has been dropped, so its worker returns once the job is done.
    workers.into_iter().for_each(rayon_core::ThreadBuilder::run);
    Ok(outcome.try_recv()?.unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Runs `job` directly, on a target where rayon has no threads to start.
#[cfg(target_arch = "wasm32")]
pub(super) fn run<T>(job: impl FnOnce() -> T) -> Result<T> {
    Ok(job())
}
