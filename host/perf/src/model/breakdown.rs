//! What a step costs, part by part.

use serde::Serialize;
use tensormill_core::Result;

use super::Planned;
use crate::{Estimate, Lookup, Origin};

/// The price of a model's step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// The sum of all calls that have a price.
    pub latency_us: f64,
    /// The sum of their intervals' lower ends. The errors of one table do not cancel.
    pub low_us: f64,
    /// The sum of their intervals' upper ends.
    pub high_us: f64,
    /// Whether some calls have no price, so that the step takes longer than this.
    pub partial: bool,
    /// Its calls, with or without a price.
    pub entries: Vec<Entry>,
}

/// All calls of one operator and shape in one part of a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The part of the model.
    pub module: String,
    /// What it calls.
    pub operator: String,
    /// How often it does.
    pub calls: u64,
    /// What those calls take together, if that is known.
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
    /// The rule that matched, or the reason for a miss.
    pub reason: String,
    /// The same for a person to read.
    pub note: String,
}

impl Breakdown {
    /// Looks up a plan's calls, and adds them up.
    pub fn new(source: &dyn Lookup, plan: &[Planned]) -> Result<Self> {
        let answers = source.lookup_many(&Vec::from_iter(plan.iter().map(|it| it.call.clone())))?;
        let entries = Vec::from_iter(plan.iter().zip(&answers).filter_map(|(planned, answer)| {
            let (part, times) =
                (answer.missing().chain(&answer.parts).next()?, planned.count as f64);
            Some(Entry {
                module: planned.module.into(),
                operator: planned.row.operator.clone(),
                calls: planned.count,
                estimate: answer.estimate.map(|one| Estimate {
                    latency_us: times * one.latency_us,
                    low_us: times * one.low_us,
                    high_us: times * one.high_us,
                    ..one
                }),
                reason: part.rule.clone(),
                note: part.note.clone(),
            })
        }));
        let sum = |value: fn(Estimate) -> f64| {
            entries.iter().filter_map(|entry| entry.estimate).map(value).fold(0.0, |a, b| a + b)
        };
        Ok(Self {
            latency_us: sum(|it| it.latency_us),
            low_us: sum(|it| it.low_us),
            high_us: sum(|it| it.high_us),
            partial: entries
                .iter()
                .any(|it| it.estimate.is_none_or(|it| it.source == Origin::Partial)),
            entries,
        })
    }
}
