//! Threads that fetch what will soon be read. They end when there is nothing left to fetch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use tensormill_core::REMOTE_CONNECTIONS;
use tensormill_formats::BackgroundJob;
use tensormill_process::fork;

#[derive(Clone, Default)]
pub struct Background(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    process: u32,
    jobs: VecDeque<BackgroundJob>,
    threads: usize,
}

impl Background {
    /// A fork's child has none of the threads.
    fn queue(&self) -> MutexGuard<'_, Queue> {
        let (mut queue, process) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        if queue.process != process {
            *queue = Queue { process, ..Queue::default() };
        }
        queue
    }

    pub fn push(&self, job: BackgroundJob) {
        let (mut queue, own) = (self.queue(), self.clone());
        queue.jobs.push_back(job);
        if queue.threads < REMOTE_CONNECTIONS {
            let thread = thread::Builder::new().name("tensormill-fetch".into());
            queue.threads += usize::from(thread.spawn(move || own.work()).is_ok());
        }
    }

    /// Drops the jobs that have not begun.
    pub fn clear(&self) {
        let dropped = std::mem::take(&mut self.queue().jobs);
        drop(dropped);
    }

    fn work(&self) {
        while let Ok(_busy) = fork::enter() {
            let mut queue = self.queue();
            let Some(job) = queue.jobs.pop_front() else {
                queue.threads -= 1;
                return;
            };
            drop(queue);
            job();
        }
    }
}
