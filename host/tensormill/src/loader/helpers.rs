//! Threads that share the work inside one batch.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Scope};

use tensormill_core::{Error, Job, Observer, Result, Workers};
use tensormill_process::go_on;

/// Runs a batch's jobs on the caller's thread, with as many helpers as there are threads not at
/// work.
///
/// Helpers end with their batch, so there is none for a fork to lose.
pub struct HelperThreads {
    threads: u32,
    /// The process's id in the high 32 bits, and the number of its threads at work in the low ones.
    busy: AtomicU64,
    observer: Arc<dyn Observer>,
}

/// Counts one thread as at work until it is dropped.
struct Permit<'a>(&'a AtomicU64);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// The jobs of one batch, which threads take in turn.
struct JobQueue<'a> {
    helpers: &'a HelperThreads,
    job: &'a Job<'a>,
    count: usize,
    next: AtomicUsize,
    first_error: Mutex<Option<(usize, Error)>>,
}

impl HelperThreads {
    /// Starts no helper while `threads` are at work, and stops when `observer` says.
    pub fn new(threads: usize, observer: Arc<dyn Observer>) -> Self {
        Self { threads: threads as u32, busy: AtomicU64::new(0), observer }
    }

    /// A permit, if fewer than `most` are taken. Those of a fork's parent do not count.
    fn try_permit(&self, most: u32) -> Option<Permit<'_>> {
        let process = u64::from(std::process::id()) << 32;
        let take = |busy: u64| {
            let taken = if busy >> 32 << 32 == process { busy as u32 } else { 0 };
            (taken < most).then(|| process + u64::from(taken) + 1)
        };
        self.busy.fetch_update(Relaxed, Relaxed, take).ok().map(|_| Permit(&self.busy))
    }
}

impl JobQueue<'_> {
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        loop {
            let at = self.next.fetch_add(1, Relaxed);
            if at >= self.count {
                return;
            }
            // Asked before each job, since another batch may have ended and freed a permit.
            if let Some(permit) = (at + 1 < self.count)
                .then(|| self.helpers.try_permit(self.helpers.threads))
                .flatten()
            {
                let help = move || (self.work(scope), drop(permit));
                // Without a helper, this thread does the rest.
                let _ =
                    thread::Builder::new().name("tensormill-crew".into()).spawn_scoped(scope, help);
            }
            if let Err(error) = go_on(&*self.helpers.observer).and_then(|()| (self.job)(at)) {
                self.next.store(self.count, Relaxed);
                let mut first = self.first_error.lock().unwrap_or_else(PoisonError::into_inner);
                first.take_if(|(other, _)| *other > at);
                first.get_or_insert((at, error));
            }
        }
    }
}

impl Workers for HelperThreads {
    fn run(&self, count: usize, job: &Job<'_>) -> Result<()> {
        let _permit = self.try_permit(u32::MAX);
        let (next, first_error) = Default::default();
        let queue = JobQueue { helpers: self, job, count, next, first_error };
        thread::scope(|scope| queue.work(scope));
        let first = queue.first_error.into_inner().unwrap_or_else(PoisonError::into_inner);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    struct Silent;

    impl Observer for Silent {}

    #[test]
    fn jobs_run_side_by_side_on_no_more_threads_than_allowed() {
        let (all_three, threads) = (Barrier::new(3), Mutex::new(std::collections::HashSet::new()));
        let job = |_| {
            threads.lock().unwrap().insert(thread::current().id());
            all_three.wait();
            Ok(())
        };
        HelperThreads::new(3, Arc::new(Silent)).run(30, &job).unwrap();
        assert_eq!(threads.into_inner().unwrap().len(), 3);
    }

    #[test]
    fn the_error_is_that_of_the_earliest_job() {
        let both = Barrier::new(2);
        let job = |at: usize| {
            both.wait();
            thread::sleep(std::time::Duration::from_millis(20 - 20 * at as u64));
            Err(Error::usage(at))
        };
        assert_eq!(
            HelperThreads::new(2, Arc::new(Silent)).run(2, &job).unwrap_err().to_string(),
            "0"
        );
    }
}
