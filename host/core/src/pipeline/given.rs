//! Batches in an order that the caller gives, as another tool's sampler does.

use std::sync::Arc;

use super::Ticket;
use super::forecast::Forecast;
use super::sampling::Sampling;
use crate::Result;

/// A ticket for each of some lists of windows' indexes.
pub struct GivenTickets {
    sampling: Arc<Sampling>,
    epoch: u64,
    batches: std::vec::IntoIter<Vec<u64>>,
    /// The windows whose frames need a forecast.
    foreseen: Vec<usize>,
    /// The forecast, and the next batch's number in it.
    forecast: Option<(Arc<Forecast>, u32)>,
}

impl GivenTickets {
    pub(super) fn new(
        sampling: Arc<Sampling>,
        epoch: u64,
        batches: Vec<Vec<u64>>,
        foreseen: Vec<usize>,
    ) -> Self {
        Self { sampling, epoch, batches: batches.into_iter(), foreseen, forecast: None }
    }

    fn next_forecast(&mut self) -> (Arc<Forecast>, u32) {
        let current = self.forecast.take().filter(|(forecast, batch)| *batch < forecast.batches());
        let (forecast, batch) = current.unwrap_or_else(|| {
            let coming = self.batches.as_slice().iter();
            let tickets = coming.map(|indexes| self.sampling.plan_samples(self.epoch, indexes));
            (Arc::new(Forecast::new(tickets, &self.foreseen, self.sampling.selection())), 0)
        });
        self.forecast = Some((forecast.clone(), batch + 1));
        (forecast, batch)
    }
}

impl Iterator for GivenTickets {
    type Item = Result<Ticket>;

    fn next(&mut self) -> Option<Result<Ticket>> {
        let forecast = (!self.foreseen.is_empty()).then(|| self.next_forecast());
        let ticket = self.sampling.plan_samples(self.epoch, &self.batches.next()?);
        Some(ticket.map(|ticket| ticket.with_forecast(forecast)))
    }
}
