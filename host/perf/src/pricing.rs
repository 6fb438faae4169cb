//! What a whole trace would cost.

use std::collections::BTreeMap;

use crate::Timed;
use crate::{Answer, Call, Estimate, Origin};
use serde::Serialize;
use tensormill_core::Result;

use super::stack::Lookup;

/// Some calls together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// How many there are.
    pub calls: usize,
    /// The sum of their estimates.
    pub latency_us: f64,
    /// The sum of their intervals' lower ends.
    pub low_us: f64,
    /// The sum of their intervals' upper ends.
    pub high_us: f64,
    /// What the trace itself says that they took, if it does.
    pub recorded_us: Option<f64>,
}

/// Calls of a kernel that have no latency, and so are in no total.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Missed {
    /// The operator that was called.
    pub operator: String,
    /// The kernel that was looked for.
    pub kernel: String,
    /// Why the calls were missed, such as `unmapped`.
    pub reason: String,
    /// The first one's reason, for a person to read.
    pub note: String,
    /// How many there are.
    pub calls: usize,
}

/// The price of a trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bill {
    /// All calls that have an estimate.
    pub total: Total,
    /// The calls that have an estimate, by what it rests on.
    pub by_source: BTreeMap<Origin, Total>,
    /// How many calls have no estimate.
    pub missed_calls: usize,
    /// The calls without an estimate, and the parts that partial estimates lack. The commonest
    /// comes first.
    pub missed: Vec<Missed>,
}

/// Looks up every call, and adds up the answers.
pub fn price(source: &dyn Lookup, trace: &[Timed]) -> Result<Bill> {
    let answers = answers_on_one_device(source, trace)?;
    let (mut bill, mut missed) = (Bill::default(), BTreeMap::new());
    for (Timed { call, latency_us }, answer) in trace.iter().zip(&answers) {
        if let Some(estimate) = &answer.estimate {
            bill.total.add(estimate, *latency_us);
            bill.by_source.entry(estimate.source).or_default().add(estimate, *latency_us);
        }
        for part in answer.missing() {
            let first = || Missed {
                operator: call.operator.clone(),
                kernel: part.kernel.clone(),
                reason: part.rule.clone(),
                note: part.note.clone(),
                calls: 0,
            };
            missed.entry((&call.operator, &part.kernel, &part.rule)).or_insert_with(first).calls +=
                1;
        }
    }
    bill.missed_calls = trace.len() - bill.total.calls;
    bill.missed = missed.into_values().collect();
    bill.missed.sort_by_key(|missed| std::cmp::Reverse(missed.calls));
    Ok(bill)
}

/// A trace is priced on the source's device. Its own device only chooses, if the source has several.
fn answers_on_one_device(source: &dyn Lookup, trace: &[Timed]) -> Result<Vec<Answer>> {
    let as_given = Vec::from_iter(trace.iter().map(|it| it.call.clone()));
    let mut anywhere = as_given.clone();
    let traced = anywhere.iter_mut().filter(|call: &&mut Call| call.axes.is_empty());
    traced.for_each(|call| call.keys.retain(|(name, _)| name != "device"));
    let answers = source.lookup_many(&anywhere)?;
    let is_open = answers.iter().flat_map(Answer::missing).any(|part| part.rule == "ambiguous");
    if is_open && anywhere != as_given { source.lookup_many(&as_given) } else { Ok(answers) }
}

impl Total {
    fn add(&mut self, estimate: &Estimate, recorded_us: Option<f64>) {
        self.calls += 1;
        self.latency_us += estimate.latency_us;
        self.low_us += estimate.low_us;
        self.high_us += estimate.high_us;
        if let Some(recorded_us) = recorded_us {
            *self.recorded_us.get_or_insert(0.0) += recorded_us;
        }
    }
}
