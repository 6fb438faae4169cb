//! Working ahead of a consumer, in order, within a budget of bytes.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tensormill_core::{Error, Observer, Result};
use tensormill_process::{POLL_INTERVAL, fork, go_on};

/// A job that waits for a server may take minutes, and is then left to end by itself.
const PATIENCE_ON_DROP: Duration = Duration::from_secs(5);

type Work<Job, T> = Arc<dyn Fn(Job) -> Result<T> + Send + Sync>;

/// How many results a [`Prefetch`] with these settings makes ahead of its consumer.
pub fn results_ahead(threads: usize, result_bytes: usize, budget_bytes: usize) -> usize {
    let most = if threads > 1 { threads.saturating_mul(2) } else { 0 };
    most.min(budget_bytes / result_bytes.max(1))
}

/// Maps jobs to results on worker threads, and yields the results in the jobs' order.
///
/// Dropping it waits for the jobs that have begun, unless they take long.
pub struct Prefetch<Jobs: Iterator, T> {
    jobs: Jobs,
    work: Work<Jobs::Item, T>,
    /// Job `n` goes to lane `n % lanes`, so each lane's results come in the right order.
    lanes: Vec<Lane<Jobs::Item, T>>,
    most_pending: usize,
    sent: usize,
    received: usize,
    process: u32,
    observer: Option<Arc<dyn Observer>>,
}

struct Lane<Job, T> {
    jobs: Sender<Job>,
    results: Receiver<Result<T>>,
    worker: JoinHandle<()>,
    /// It is closed as the worker ends.
    end: Receiver<()>,
}

impl<Jobs: Iterator<Item: Send + 'static>, T: Send + 'static> Prefetch<Jobs, T> {
    /// Keeps at most `budget_bytes` of results waiting, given that each has `result_bytes`.
    ///
    /// With one thread, too small a budget or no thread to be had, the consumer does the work.
    pub fn new(
        jobs: Jobs,
        work: Work<Jobs::Item, T>,
        threads: usize,
        result_bytes: usize,
        budget_bytes: usize,
    ) -> Self {
        let most_pending = results_ahead(threads, result_bytes, budget_bytes);
        let workers = threads.min(most_pending);
        let lanes = (0..workers).map_while(|_| Lane::spawn(work.clone())).collect();
        let process = std::process::id();
        Self { jobs, work, lanes, most_pending, sent: 0, received: 0, process, observer: None }
    }

    /// Lets an observer cancel a wait. It is asked on the consumer's thread, which may be the only
    /// one that hears of Ctrl-C.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = Some(observer);
        self
    }
}

impl<Job: Send + 'static, T: Send + 'static> Lane<Job, T> {
    fn spawn(work: Work<Job, T>) -> Option<Self> {
        let ((jobs, inbox), (outbox, results), (alive, end)) = (channel(), channel(), channel());
        let serve = move || {
            let _alive = alive;
            let guarded = |job| fork::enter().and_then(|_busy| work(job));
            drop(inbox.into_iter().try_for_each(|job| outbox.send(guarded(job))));
        };
        let worker = thread::Builder::new().name("tensormill-prefetch".into()).spawn(serve).ok()?;
        Some(Self { jobs, results, worker, end })
    }
}

impl<Jobs: Iterator, T> Prefetch<Jobs, T> {
    fn fill(&mut self) {
        while self.sent - self.received < self.most_pending {
            let Some(job) = self.jobs.next() else { break };
            // If the worker is gone, waiting for this job's result will say so.
            let _ = self.lanes[self.sent % self.lanes.len()].jobs.send(job);
            self.sent += 1;
        }
    }

    fn wait(&self) -> Result<T> {
        let results = &self.lanes[self.received % self.lanes.len()].results;
        loop {
            self.observer.as_deref().map_or(Ok(()), go_on)?;
            match fork::idle(|| results.recv_timeout(POLL_INTERVAL)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(Error::usage("a prefetching thread has failed")),
            }
        }
    }

    fn has_forked(&self) -> bool {
        !self.lanes.is_empty() && self.process != std::process::id()
    }
}

impl<Jobs: Iterator, T> Iterator for Prefetch<Jobs, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.lanes.is_empty() {
            return self.jobs.next().map(&*self.work);
        }
        if self.has_forked() {
            return Some(Err(Error::usage(
                "an epoch cannot go on across a fork; resume it instead",
            )));
        }
        self.fill();
        if self.received == self.sent {
            return None;
        }
        let result = self.wait();
        self.received += 1;
        self.fill();
        Some(result)
    }
}

impl<Jobs: Iterator, T> Drop for Prefetch<Jobs, T> {
    fn drop(&mut self) {
        // A fork's child has none of the threads, and must not touch the locks that they held.
        if self.has_forked() {
            return std::mem::forget(std::mem::take(&mut self.lanes));
        }
        let workers = Vec::from_iter(self.lanes.drain(..).map(|lane| (lane.worker, lane.end)));
        let start = Instant::now();
        for (worker, end) in workers {
            let left = PATIENCE_ON_DROP.saturating_sub(start.elapsed());
            if fork::idle(|| end.recv_timeout(left)) == Err(RecvTimeoutError::Disconnected) {
                drop(worker.join());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn results_keep_their_order_when_early_jobs_are_slow() {
        let work = |job: u64| {
            thread::sleep(Duration::from_millis(job % 3));
            Ok(job)
        };
        let results = Prefetch::new((0..40).rev(), Arc::new(work), 4, 1, 100);
        assert!(results.map(Result::unwrap).eq((0..40).rev()));
    }

    #[test]
    fn works_ahead_only_as_far_as_the_budget_allows() {
        for (budget_bytes, ahead) in [(99, 0), (100, 1), (399, 3), (1 << 30, 8)] {
            let taken = Cell::new(0);
            let jobs = (0..100).inspect(|_| taken.set(taken.get() + 1));
            Prefetch::new(jobs, Arc::new(Ok), 4, 100, budget_bytes).next();
            assert_eq!(taken.get(), 1 + ahead);
        }
    }

    #[test]
    fn dropping_it_ends_its_threads() {
        let work: Work<u32, u32> = Arc::new(Ok);
        Prefetch::new(0..100, work.clone(), 4, 1, 100).next();
        assert_eq!(Arc::strong_count(&work), 1);
    }
}
