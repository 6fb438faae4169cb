//! Looking ahead through the coming batches, so that their videos are downloaded before their turn.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Pipeline, Ticket};
use crate::{Device, Result};

pub const SAMPLES_FETCHED_AHEAD: usize = 4096;

/// Passes tickets on. It looks only as far ahead as it has come, so a first batch costs little.
pub struct Scout<D: Device, Tickets> {
    pipeline: Arc<Pipeline<D>>,
    tickets: Tickets,
    waiting: VecDeque<Result<Ticket>>,
    passed: usize,
    most_ahead: usize,
}

impl<D: Device, Tickets> Scout<D, Tickets> {
    /// Scouts for a pipeline's own tickets.
    pub fn new(pipeline: Arc<Pipeline<D>>, tickets: Tickets) -> Self {
        let batches = (SAMPLES_FETCHED_AHEAD / pipeline.recipe.batch_size as usize).max(2);
        let most_ahead = if pipeline.has_remote_video() { batches } else { 0 };
        Self { pipeline, tickets, waiting: VecDeque::new(), passed: 0, most_ahead }
    }
}

impl<D: Device, Tickets: Iterator<Item = Result<Ticket>>> Iterator for Scout<D, Tickets> {
    type Item = Result<Ticket>;

    fn next(&mut self) -> Option<Result<Ticket>> {
        if self.most_ahead == 0 {
            return self.tickets.next();
        }
        self.passed += 1;
        let (ahead, known) = (self.passed.min(self.most_ahead), self.waiting.len());
        // Many at a time, since their ranges can then be joined.
        if known <= ahead / 2 {
            self.waiting.extend(self.tickets.by_ref().take(ahead - known));
            self.pipeline.fetch_ahead(&Vec::from_iter(self.waiting.range(known..).flatten()));
        }
        self.waiting.pop_front()
    }
}
