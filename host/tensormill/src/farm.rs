//! Having a cluster do the jobs of statistics, checks and saving. Its scheduler is a front's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tensormill_core::pipeline::{STATISTICS_JOB, do_statistics_job};
use tensormill_core::{Answers, Dataset, Error, Farm, Field, Result};

use crate::Host;
use crate::resolve::HostEnvironment;

/// One job, as it travels.
#[derive(Serialize, Deserialize)]
pub struct Task {
    /// The number of the mixture's source that it is about, or 0.
    source: usize,
    kind: String,
    job: Value,
}

/// Has [`Host::do_task`] called elsewhere, on a copy of the dataset.
pub trait Runner: Send + Sync {
    /// How many tasks would keep it busy.
    fn width(&self) -> usize;

    /// Each task's answer in order, or else the message of the error that `do_task` has returned.
    fn run(
        &self,
        tasks: &[Task],
        common: &[u8],
    ) -> Box<dyn Iterator<Item = Result<Result<Vec<u8>, String>>>>;
}

/// The farm for one dataset, or one source of a mixture.
pub(crate) struct SourceFarm {
    pub dataset: Dataset,
    source: usize,
    runner: Arc<dyn Runner>,
    /// The host as it was without a farm.
    host: Host,
    has_warned: AtomicBool,
}

impl Farm for SourceFarm {
    fn width(&self) -> usize {
        self.runner.width().max(1)
    }

    fn run(&self, kind: &'static str, jobs: Vec<Value>, common: Vec<u8>) -> Answers<'_> {
        let tasks = Vec::from_iter(jobs.into_iter().map(|job| Task {
            source: self.source,
            kind: kind.into(),
            job,
        }));
        let mut answers = self.runner.run(&tasks, &common);
        // A job that has failed is done here. So its error is that of one process, and a worker that
        // lacks a file or a decoder costs only time.
        Box::new(tasks.into_iter().map(move |task| {
            let answer =
                answers.next().ok_or_else(|| Error::usage("the cluster has lost a job"))??;
            answer.or_else(|cause| {
                let answer = self.host.do_job(&self.dataset, &task, &common)?;
                if !self.has_warned.swap(true, Relaxed) {
                    self.host
                        .policy
                        .observer
                        .warn(&format!("this process does what the workers cannot: {cause}"));
                }
                Ok(answer)
            })
        }))
    }
}

fn sources_of(dataset: &Dataset) -> Vec<&Dataset> {
    match dataset.sources() {
        [] => vec![dataset],
        sources => sources.iter().map(|source| &source.dataset).collect(),
    }
}

impl Host {
    /// Has the work on this dataset's fields done by a runner. The results have the same bits.
    #[doc(hidden)]
    pub fn farm(mut self, dataset: &Dataset, runner: Arc<dyn Runner>) -> Self {
        let farms =
            sources_of(dataset).into_iter().enumerate().map(|(source, dataset)| SourceFarm {
                dataset: dataset.clone(),
                source,
                runner: runner.clone(),
                host: self.clone(),
                has_warned: false.into(),
            });
        self.farms = farms.collect();
        self
    }

    pub(crate) fn farm_for(&self, field: &Field) -> Option<&dyn Farm> {
        let has_it =
            |farm: &&SourceFarm| farm.dataset.field(field.name()).is_ok_and(|it| it.is_same(field));
        self.farms.iter().find(has_it).map(|farm| farm as _)
    }

    /// Does a task that a [`Runner`] was given for this dataset.
    #[doc(hidden)]
    pub fn do_task(&self, dataset: &Dataset, task: &Task, common: &[u8]) -> Result<Vec<u8>> {
        let source = sources_of(dataset).get(task.source).copied();
        self.do_job(
            source.ok_or_else(|| Error::usage("the mixture has no such source"))?,
            task,
            common,
        )
    }

    fn do_job(
        &self,
        dataset: &Dataset,
        Task { kind, job, .. }: &Task,
        common: &[u8],
    ) -> Result<Vec<u8>> {
        match kind.as_str() {
            STATISTICS_JOB => do_statistics_job(dataset, job, common, &HostEnvironment::new(self)),
            #[cfg(feature = "datasets")]
            tensormill_check::GLANCES_JOB => tensormill_check::do_glances_job(dataset, job),
            #[cfg(feature = "video")]
            crate::save::jobs::KIND => crate::save::jobs::do_job(dataset, job, self),
            other => Err(Error::usage(format!("this release knows no job '{other}'"))),
        }
    }
}
