//! Cutting plans into batches.

use std::ops::Range;
use std::sync::Arc;

use super::forecast::Forecast;
use super::sampling::Sampling;
use crate::Result;
use crate::component::Planner;
use crate::plan::{Plan, Runs};

/// One batch's part of a plan that has been checked.
#[derive(Clone, Debug)]
pub struct Ticket {
    plan: Arc<Plan>,
    samples: Range<usize>,
    epoch: u64,
    /// The forecast, and this batch's number in it.
    forecast: Option<(Arc<Forecast>, u32)>,
}

impl Ticket {
    pub(super) fn new(plan: Arc<Plan>, epoch: u64) -> Self {
        Self { samples: 0..plan.ids.len(), plan, epoch, forecast: None }
    }

    /// A ticket that only names the samples of a batch that has been made.
    pub(crate) fn of_ids(ids: Vec<u64>) -> Self {
        Self::new(Arc::new(Plan { ids, fields: Vec::new() }), 0)
    }

    pub(super) fn with_forecast(self, forecast: Option<(Arc<Forecast>, u32)>) -> Self {
        Self { forecast, ..self }
    }

    pub(super) fn forecast(&self) -> Option<(&Forecast, u32)> {
        self.forecast.as_ref().map(|(forecast, batch)| (&**forecast, *batch))
    }

    /// Each sample's id.
    pub fn ids(&self) -> &[u64] {
        &self.plan.ids[self.samples.clone()]
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn runs(&self, window: usize) -> Runs<'_> {
        self.plan.fields[window].runs(&self.plan.ids, self.samples.clone())
    }
}

/// The tickets of an epoch, in order. An error is the last item.
pub struct Tickets {
    sampling: Arc<Sampling>,
    /// The sampler's instance. It is kept for the whole epoch, since it holds that epoch's order.
    planner: Option<Box<dyn Planner>>,
    epoch: u64,
    /// The samples of the epoch that are not planned yet.
    unplanned: Range<u64>,
    /// What is planned, but not handed out yet.
    rest: Option<Ticket>,
    /// The samples to pass over after each ticket.
    gap: u64,
    /// Set if a last batch of one sample is still to come.
    batches_before_lone: Option<u64>,
    /// The windows whose frames need a forecast.
    foreseen: Vec<usize>,
    /// The forecast, and the next batch's number in it.
    forecast: Option<(Arc<Forecast>, u32)>,
}

impl Tickets {
    pub(super) fn new(
        sampling: Arc<Sampling>,
        epoch: u64,
        first_batch: u64,
        foreseen: Vec<usize>,
    ) -> Self {
        let has_lone_sample = sampling.has_lone_sample();
        let end = sampling.outline().samples - u64::from(has_lone_sample);
        let unplanned = first_batch.saturating_mul(sampling.batch_size())..end;
        let batches_before_lone = (sampling.batches().saturating_sub(1))
            .checked_sub(first_batch)
            .filter(|_| has_lone_sample);
        Self {
            sampling,
            planner: None,
            epoch,
            unplanned,
            rest: None,
            gap: 0,
            batches_before_lone,
            foreseen,
            forecast: None,
        }
    }

    /// Hands out the next ticket, and then only every `stride`th.
    pub fn every(mut self, stride: u64) -> Self {
        self.batches_before_lone.take_if(|batches| *batches % stride.max(1) != 0);
        self.gap = stride.saturating_sub(1).saturating_mul(self.sampling.batch_size());
        self
    }

    fn next_forecast(&mut self) -> (Arc<Forecast>, u32) {
        let current = self.forecast.take().filter(|(forecast, batch)| *batch < forecast.batches());
        let (forecast, batch) = current.unwrap_or_else(|| {
            let mut scout = Self::new(self.sampling.clone(), self.epoch, 0, Vec::new());
            (scout.unplanned, scout.rest) = (self.unplanned.clone(), self.rest.clone());
            scout.batches_before_lone = self.batches_before_lone;
            // The planner is lent, since it holds the epoch's order.
            (scout.gap, scout.planner) = (self.gap, self.planner.take());
            let forecast = Forecast::new(&mut scout, &self.foreseen, self.sampling.selection());
            self.planner = scout.planner.take();
            (Arc::new(forecast), 0)
        });
        self.forecast = Some((forecast.clone(), batch + 1));
        (forecast, batch)
    }

    fn plan_ahead(&mut self) -> Result<Ticket> {
        let Range { start, end } = std::mem::take(&mut self.unplanned);
        let count = (end - start).min(self.sampling.samples_per_plan());
        let mut planner = self.planner.take().map_or_else(|| self.sampling.planner(), Ok)?;
        let plan = planner.plan_epoch(self.epoch, start, count as u32);
        let plan = self.sampling.checked(plan, count as usize)?;
        (self.planner, self.unplanned) = (Some(planner), start + count..end);
        Ok(Ticket::new(plan, self.epoch))
    }
}

impl Iterator for Tickets {
    type Item = Result<Ticket>;

    fn next(&mut self) -> Option<Result<Ticket>> {
        let forecast = (!self.foreseen.is_empty()).then(|| self.next_forecast());
        let planned = match self.rest.take() {
            Some(rest) => Ok(rest),
            None if self.unplanned.is_empty() => {
                self.batches_before_lone.take()?;
                let samples = self.sampling.outline().samples;
                self.unplanned = samples - 1..samples;
                self.plan_ahead()
            }
            None => self.plan_ahead(),
        };
        Some(planned.map(|mut ticket| {
            let cut = ticket.samples.start.saturating_add(self.sampling.batch_size() as usize);
            let (next, end) = (self.gap.saturating_add(cut as u64), ticket.samples.end);
            match next.checked_sub(end as u64) {
                Some(beyond) => self.unplanned.start = self.unplanned.start.saturating_add(beyond),
                None => self.rest = Some(Ticket { samples: next as usize..end, ..ticket.clone() }),
            }
            ticket.samples.end = cut.min(end);
            ticket.with_forecast(forecast)
        }))
    }
}

impl Drop for Tickets {
    fn drop(&mut self) {
        if let Some(planner) = self.planner.take() {
            self.sampling.give_back(planner);
        }
    }
}
