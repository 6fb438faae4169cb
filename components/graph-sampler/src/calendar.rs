//! Which days make a step.

use std::ops::Range;

use serde::Deserialize;
use tensormill_sdk::graph_sampler::Span;
use tensormill_sdk::{Error, Result};

/// The days, and how they are cut into windows and periods.
#[derive(Clone, Debug, Deserialize)]
pub struct Calendar {
    /// How many there are.
    pub days: u32,
    /// The days of input, up to and including the step's own.
    pub window: u32,
    /// How many days after the step's own the first target is.
    pub horizon_offset: u32,
    /// The days on which the second and later periods start.
    pub split_days: Vec<u32>,
}

impl Calendar {
    fn bounds(&self) -> impl Iterator<Item = u32> + Clone {
        [0].into_iter().chain(self.split_days.iter().copied()).chain([self.days])
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.split_days.is_empty() || self.bounds().is_sorted_by(|a, b| a < b) {
            return Ok(());
        }
        Err(Error::new(format!(
            "split_days must rise, and lie between 0 and the {} days",
            self.days
        )))
    }

    fn period(&self, period: Option<u32>) -> Result<Range<u32>> {
        let Some(period) = period else { return Ok(0..self.days) };
        let mut bounds = self.bounds().skip(period as usize);
        let periods = self.split_days.len() + 1;
        let absent =
            || Error::new(format!("there is no period {period} among {periods}; see split_days"));
        bounds.next().zip(bounds.next()).map(|(start, end)| start..end).ok_or_else(absent)
    }

    pub(crate) fn target_days(&self, has_target: &[bool], period: Option<u32>) -> Result<Vec<u32>> {
        let targets =
            self.period(period)?.filter(|&day| has_target.get(day as usize) == Some(&true));
        let days = targets.filter_map(|target| target.checked_sub(self.horizon_offset));
        Ok(days.filter(|day| day + 1 >= self.window).collect())
    }

    pub(crate) fn span(&self, day: u32, horizons: u32) -> Result<Span> {
        let Self { days, window, .. } = *self;
        if day >= days {
            return Err(Error::new(format!("there is no day {day} among {days}")));
        }
        let Some(first) = (day + 1).checked_sub(window) else {
            let earliest = window - 1;
            return Err(Error::new(format!(
                "day {day} is before day {earliest}, the first with a full window"
            )));
        };
        let first_target = day.saturating_add(self.horizon_offset);
        let end = self.bounds().find(|&bound| bound > first_target).unwrap_or(days);
        Ok(Span {
            inputs: (first..=day).collect(),
            // A masked target repeats the last that counts, so that the next period never shows.
            targets: (0..horizons).map(|it| first_target.saturating_add(it).min(end - 1)).collect(),
            valid_targets: end.saturating_sub(first_target).min(horizons),
        })
    }
}
