//! What makes a loader's batches, and the threads that do so ahead of their use.

use std::sync::Arc;

use tensormill_core::mix::{Block, Mixture};
use tensormill_core::pipeline::{Pipeline, Scout, Ticket};
use tensormill_core::{Batch, Device, Error, Result};

use super::{Loader, Prefetch};

#[derive(Clone)]
pub enum Maker<D: Device> {
    One(Arc<Pipeline<D>>),
    /// A mixture makes its batches in host memory, and then moves them to the device.
    Mixed(Arc<Mixture>, D),
}

/// Batches in order. Nothing is to be taken after an error.
pub type Made<D> = Box<dyn Iterator<Item = Result<Batch<<D as Device>::Tensor>>> + Send>;

fn execute<D: Device>(
    mixture: &Mixture,
    device: &D,
    block: Block,
) -> Result<Vec<Batch<D::Tensor>>> {
    let upload = |batch: Batch| batch.try_map(|tensor| device.upload(tensor));
    let batches = mixture.execute(block)?.into_iter().map(upload).collect::<Result<_>>()?;
    device.flush().map(|()| batches)
}

impl<D: Device> Maker<D> {
    pub fn take(&self, epoch: u64, indexes: &[u64]) -> Result<Batch<D::Tensor>> {
        match self {
            Self::One(pipeline) => pipeline.execute(pipeline.plan_samples(epoch, indexes)?),
            Self::Mixed(mixture, device) => {
                let mut batches = execute(mixture, device, mixture.plan_samples(epoch, indexes)?)?;
                batches.pop().ok_or_else(|| Error::usage("no batch was made"))
            }
        }
    }
}

impl<D: Device> Loader<D> {
    /// Every `stride`th batch of an epoch, from one of them on.
    pub(super) fn planned(&self, epoch: u64, batch: u64, stride: u64) -> Made<D> {
        match &self.maker {
            Maker::One(it) => {
                self.of_tickets(it.clone(), it.plan_epoch(epoch, batch).every(stride), stride)
            }
            Maker::Mixed(it, device) => self.of_blocks(
                it.clone(),
                device.clone(),
                it.plan_epoch(epoch, batch, stride),
                stride,
            ),
        }
    }

    /// A batch for each list of indexes.
    pub(super) fn listed(&self, epoch: u64, batches: Vec<Vec<u64>>) -> Made<D> {
        match self.maker.clone() {
            Maker::One(it) => self.of_tickets(it.clone(), it.plan_each(epoch, batches), 1),
            Maker::Mixed(it, device) => {
                let mixture = it.clone();
                let blocks =
                    batches.into_iter().map(move |indexes| it.plan_samples(epoch, &indexes));
                self.of_blocks(mixture, device, blocks, 1)
            }
        }
    }

    fn of_tickets(
        &self,
        pipeline: Arc<Pipeline<D>>,
        tickets: impl Iterator<Item = Result<Ticket>> + Send + 'static,
        workers: u64,
    ) -> Made<D> {
        let tickets = Scout::new(pipeline.clone(), tickets);
        Box::new(self.prefetched(tickets, workers, move |ticket| pipeline.execute(ticket?)))
    }

    fn of_blocks(
        &self,
        mixture: Arc<Mixture>,
        device: D,
        blocks: impl Iterator<Item = Result<Block>> + Send + 'static,
        workers: u64,
    ) -> Made<D> {
        let made =
            self.prefetched(blocks, workers, move |block| execute(&mixture, &device, block?));
        Box::new(made.flat_map(|batches| match batches {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    pub(super) fn prefetched<Jobs: Iterator<Item: Send + 'static>, T: Send + 'static>(
        &self,
        jobs: Jobs,
        workers: u64,
        work: impl Fn(Jobs::Item) -> Result<T> + Send + Sync + 'static,
    ) -> Prefetch<Jobs, T> {
        let bytes = (self.prefetch_bytes as u64).min(self.most_ahead / workers) as usize;
        Prefetch::new(jobs, Arc::new(work), self.threads, self.job_bytes, bytes)
            .observer(self.observer.clone())
    }
}
