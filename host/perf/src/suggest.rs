//! The calls whose measuring would help most.

use std::collections::{BTreeMap, BTreeSet};

use libm::{exp, log};
use serde::Serialize;
use tensormill_core::{Error, Result};

use crate::{Call, Estimate, Lookup, Origin, Planned, Source, Table};

/// More candidates than this are thinned out, since each is compared with each.
const MOST_CANDIDATES: usize = 4000;
/// The measured rows that candidates are compared with, at most.
const MOST_ROWS: usize = 20_000;
/// This share of an axis, at either end, counts as that end.
const END_SHARE: f64 = 0.02;
/// An axis with no more values than this lists its choices, as heads and devices do.
const MOST_CHOICES: usize = 4;
const CHOICES: [&str; 5] = ["heads", "kv_heads", "head_dim", "devices", "topk"];

/// A call that is worth measuring.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// Its place among the calls that it was chosen from.
    #[serde(skip)]
    pub place: usize,
    /// What to measure.
    pub call: Call,
    /// What the source says of it today, if anything.
    #[serde(flatten)]
    pub estimate: Option<Estimate>,
}

/// For a model or a trace, whose calls come with their counts: first those that have no price, and
/// then those that add most to the width of the total's interval.
pub fn suggest_for_work(
    source: &dyn Lookup,
    work: &[(Call, f64)],
    count: usize,
) -> Result<Vec<Suggestion>> {
    let mut distinct = BTreeMap::new();
    for (place, (call, times)) in work.iter().enumerate() {
        distinct.entry(format!("{call:?}")).or_insert((place, 0.0)).1 += times;
    }
    let calls = Vec::from_iter(distinct.values().map(|&(place, _)| work[place].0.clone()));
    let answers = source.lookup_many(&calls)?;
    let open = distinct
        .into_values()
        .zip(calls)
        .zip(answers)
        .filter(|(_, answer)| answer.estimate.is_none_or(|it| it.source != Origin::Measured));
    let mut scored = Vec::from_iter(open.map(|(((place, times), call), answer)| {
        let elements =
            call.inputs.iter().map(|it| it.shape.iter().map(|&it| it as f64).product::<f64>());
        let width = answer.estimate.map_or(elements.sum(), |it| it.high_us - it.low_us);
        (times * width, Suggestion { place, call, estimate: answer.estimate })
    }));
    scored.sort_by(|a, b| {
        a.1.estimate.is_some().cmp(&b.1.estimate.is_some()).then(b.0.total_cmp(&a.0))
    });
    Ok(scored.into_iter().take(count).map(|(_, it)| it).collect())
}

/// Like [`suggest_for_work`], with each call as the row of a table.
pub fn suggest_for_plan(
    source: &dyn Lookup,
    plan: &[Planned],
    count: usize,
) -> Result<Vec<Suggestion>> {
    let work = Vec::from_iter(plan.iter().map(|it| (it.call.clone(), it.count as f64)));
    let mut seen = BTreeSet::new();
    let rows = suggest_for_work(source, &work, usize::MAX)?.into_iter();
    let rows = rows.map(|it| Suggestion { call: plan[it.place].row.clone(), ..it });
    Ok(rows.filter(|it| seen.insert(format!("{:?}", it.call))).take(count).collect())
}

/// New points within the ranges of the tables with these keys, of these operators or else of all.
pub fn suggest_for_tables(
    source: &Source,
    operators: &[String],
    keys: &[(String, String)],
    count: usize,
) -> Result<Vec<Suggestion>> {
    let (tables, mut candidates) = (source.tables()?, Vec::new());
    let places = Vec::from_iter(tables.iter().enumerate().filter(|(_, table)| {
        (operators.is_empty() || operators.contains(&table.operator))
            && keys.iter().all(|(name, value)| table.has_key(name, value))
    }));
    if places.is_empty() {
        let known = Vec::from_iter(BTreeSet::from_iter(tables.iter().map(|it| &*it.operator)));
        return Err(Error::usage(match known.is_empty() {
            true => "the source has no table yet, so name a model or some shapes".into(),
            false => format!("no table fits; the source has {}", known.join(", ")),
        }));
    }
    for &(place, table) in &places {
        let points = new_points(table, (MOST_CANDIDATES / places.len()).max(16));
        let estimates = source.estimate(place, &points.concat())?;
        let is_within = |it: &Estimate| it.source == Origin::Interpolated;
        let has_room = estimates.iter().filter(|it| is_within(it)).count()
            >= count.min(points.len() / 8).max(1);
        let usable = points.iter().zip(estimates).filter(|(_, it)| is_within(it) || !has_room);
        candidates.extend(usable.map(|(point, estimate)| (table.call(point), Some(estimate))));
    }
    Ok(spread(&tables, candidates, count))
}

/// Those of these calls whose measuring would most lower the relative error on them all.
pub fn suggest_among(source: &Source, calls: &[Call], count: usize) -> Result<Vec<Suggestion>> {
    let estimates = source.lookup_many(calls)?.into_iter().map(|answer| answer.estimate);
    Ok(spread(&source.tables()?, calls.iter().cloned().zip(estimates).collect(), count))
}

struct Candidate {
    place: usize,
    /// Only candidates of one table say anything of each other.
    group: usize,
    position: Vec<f64>,
    /// It grows with the width of its interval, and with its gap.
    doubt: f64,
    /// The distance from the nearest row that is measured or chosen.
    gap: f64,
    /// A bit for each end of an axis at which it lies, and which no such row reaches.
    ends: u64,
}

/// Chooses one by one the candidate that removes most doubt from all. A measurement is taken to
/// remove a candidate's doubt in the measure in which it comes nearer than the nearest row. The
/// ends of the axes come first, since estimates beyond the rows are the worst.
fn spread(tables: &[Table], calls: Vec<(Call, Option<Estimate>)>, count: usize) -> Vec<Suggestion> {
    let mut open = candidates(tables, &calls, MOST_CANDIDATES.max(2 * count.min(calls.len())));
    let left = |of: &Candidate, by: &Candidate| match of.group == by.group {
        true => (distance(&of.position, &by.position) / of.gap).min(1.0),
        false => 1.0,
    };
    let mut chosen = Vec::new();
    // Gains only fall, so an earlier gain bounds the present one.
    let mut bounds = vec![f64::INFINITY; open.len()];
    let mut fresh = vec![false; open.len()];
    while chosen.len() < count.min(open.len()) {
        let rank = |at: usize| (open[at].ends != 0, bounds[at]);
        let best = (0..open.len()).fold(0, |a, b| if rank(b) > rank(a) { b } else { a });
        if !fresh[best] {
            let gain: f64 = open.iter().map(|it| it.doubt * (1.0 - left(it, &open[best]))).sum();
            bounds[best] = gain * open[best].gap;
            fresh[best] = true;
            continue;
        }
        let shares = Vec::from_iter(open.iter().map(|it| left(it, &open[best])));
        let Candidate { group, ends, .. } = open[best];
        for (candidate, share) in open.iter_mut().zip(shares) {
            candidate.ends &= if candidate.group == group { !ends } else { u64::MAX };
            (candidate.doubt, candidate.gap) =
                (candidate.doubt * share, (candidate.gap * share).max(1e-9));
        }
        bounds[best] = -1.0;
        fresh.fill(false);
        let (call, estimate) = calls[open[best].place].clone();
        chosen.push(Suggestion { place: open[best].place, call, estimate });
    }
    chosen
}

fn candidates(tables: &[Table], calls: &[(Call, Option<Estimate>)], most: usize) -> Vec<Candidate> {
    let mut seen = BTreeSet::new();
    let mut open = Vec::from_iter(calls.iter().enumerate().filter(|(_, (call, estimate))| {
        estimate.is_none_or(|it| it.source != Origin::Measured) && seen.insert(format!("{call:?}"))
    }));
    open.sort_by_key(|(place, _)| scramble(*place as u64));
    open.truncate(most);
    let mut groups = BTreeMap::new();
    let mut all = Vec::from_iter(open.into_iter().map(|(place, (call, estimate))| {
        let (axes, point): (Vec<_>, Vec<_>) = call.axes.iter().map(|it| (&it.0, it.1)).unzip();
        let (ranks, next) =
            (Vec::from_iter(call.inputs.iter().map(|it| it.shape.len())), groups.len());
        let (group, rows) = groups
            .entry((&call.operator, &call.keys, axes, ranks))
            .or_insert_with(|| (next, measured_positions(tables, call)));
        let lengths = call.inputs.iter().flat_map(|it| &it.shape).map(|&length| length as f64);
        let position = Vec::from_iter(point.into_iter().chain(lengths).map(coordinate));
        let gap = rows.iter().map(|row| distance(row, &position)).fold(f64::MAX, f64::min);
        let (gap, width) =
            (gap.clamp(1e-9, 10.0), estimate.map(|it| log(it.high_us / it.latency_us)));
        let doubt = (width.unwrap_or(1.0).min(1.0) * gap).sqrt();
        Candidate { place, group: *group, position, doubt, gap, ends: 0 }
    }));
    for (group, rows) in groups.values() {
        mark_ends(&mut Vec::from_iter(all.iter_mut().filter(|it| it.group == *group)), rows);
    }
    all
}

fn mark_ends(candidates: &mut [&mut Candidate], rows: &[Vec<f64>]) {
    let axes = candidates.first().map_or(0, |it| it.position.len()).min(32);
    for (bit, (axis, sign)) in (0..axes).flat_map(|axis| [(axis, 1.0), (axis, -1.0)]).enumerate() {
        let values = || candidates.iter().map(|it| sign * it.position[axis]);
        let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        let end = most - END_SHARE * (most - least);
        if least < most && rows.iter().all(|row| sign * row[axis] < end) {
            let at_end = candidates.iter_mut().filter(|it| sign * it.position[axis] >= end);
            at_end.for_each(|it| it.ends |= 1 << bit);
        }
    }
}

/// The rows of the tables that a call by axes could belong to, on that call's axes.
fn measured_positions(tables: &[Table], call: &Call) -> Vec<Vec<f64>> {
    let agrees = |table: &Table, (name, value): &(String, String)| {
        table.text(name).is_none() || table.has_key(name, value)
    };
    let own = tables.iter().filter(|table| {
        call.inputs.is_empty()
            && table.operator == call.operator
            && call.keys.iter().all(|key| agrees(table, key))
    });
    let positions = own.filter_map(|table| {
        let place = |(name, _): &(String, f64)| table.axes.iter().position(|axis| axis == name);
        let places: Vec<_> = call.axes.iter().map(place).collect::<Option<_>>()?;
        let rows = table.rows().step_by(table.latencies_us.len().div_ceil(MOST_ROWS).max(1));
        Some(rows.map(move |(row, _)| places.iter().map(|&at| coordinate(row[at])).collect()))
    });
    positions.flatten().collect()
}

/// Points near a table's rows that keep to its habits: its choices, and the multiples of its sizes.
fn new_points(table: &Table, count: usize) -> Vec<Vec<f64>> {
    let rows = Vec::from_iter(table.rows().map(|(point, _)| point));
    let axes = Vec::from_iter(table.axes.iter().enumerate().map(|(at, name)| {
        let mut values = Vec::from_iter(rows.iter().map(|row| row[at]));
        values.sort_by(f64::total_cmp);
        values.dedup();
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        let steps = [64.0, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0];
        let step = steps.into_iter().find(|step| values.iter().all(|it| it % step == 0.0));
        let is_size = crate::import::is_size(name) && !CHOICES.contains(&name.as_str());
        let is_free = is_whole
            && values.first() > Some(&0.0)
            && (is_size || values.len() > MOST_CHOICES && !CHOICES.contains(&name.as_str()));
        (values, step.filter(|_| is_free))
    }));
    let mut draws = (0..).map(|at| (scramble(at) >> 11) as f64 / (1u64 << 53) as f64);
    let mut draw = || draws.next().unwrap_or(0.5);
    let mut points = Vec::from_iter((0..count).filter_map(|_| {
        let row = rows.get((draw() * rows.len() as f64) as usize)?;
        Some(Vec::from_iter(row.iter().zip(&axes).map(|(&own, (values, step))| {
            let Some(step) = step.filter(|_| values.len() > 1 || rows.len() == 1) else {
                return own;
            };
            // Anywhere between the measured values on either side of its own.
            let at = values.partition_point(|&value| value < own);
            let (below, above) = match values.len() {
                1 => (own / 4.0, own * 4.0),
                count => (values[at.saturating_sub(1)], values[(at + 1).min(count - 1)]),
            };
            ((below * exp(draw() * log(above / below)) / step).round().max(1.0) * step).min(1e18)
        })))
    }));
    points.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    points.dedup();
    points
}

fn coordinate(value: f64) -> f64 {
    log(1.0 + value.abs()).copysign(value)
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
}

/// SplitMix64's output function.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
