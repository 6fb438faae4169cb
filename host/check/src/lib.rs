//! Finds bad data in a dataset. `docs/reference/findings.md` has each check and its thresholds.
//!
//! Every field is summarized by the statistics component, and then streamed once past the watches
//! that concern it, so memory is bounded by the number of episodes.

mod cameras;
mod chunks;
mod columns;
mod description;
mod episode_statistics;
mod episodes;
mod finding;
mod glances;
mod movement;
mod report;
mod scan;
mod soundness;
mod stored;
mod videos;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use tensormill_core::{Dataset, Environment, Field, Result};

pub use finding::{Finding, Severity};
pub use glances::{GLANCES_JOB, do_glances_job};
pub use report::Report;

/// Every kind of finding.
pub const CODES: &[&str] = &[
    "unreadable",
    "metadata",
    "absent-chunks",
    "stored-statistics",
    "non-finite",
    "narrow-range",
    "constant-dimension",
    "names-disagree",
    "timestamp-gap",
    "dead-camera",
    "stuck-state",
    "frozen-action",
    "idle-start",
    "joint-jump",
    "short-episode",
    "duplicate-episode",
];

/// The measures of one field that [`check`] finds wrong in the statistics that LeRobot reads.
pub fn wrong_measures(
    dataset: &Dataset,
    field: &Field,
    environment: &dyn Environment,
) -> Result<Vec<Finding>> {
    let (stored, mut findings) = (dataset.stored_statistics()?, Vec::new());
    let mut scan = scan::Scan::new(dataset, stored.as_ref(), None, environment);
    match field.is_on_request() {
        true => scan.video(field, &mut findings)?,
        false => scan.field(field, &mut findings)?,
    }
    findings.retain(|finding| finding.measure.is_some());
    Ok(findings)
}

/// Checks a dataset. The frames of a field of more than `most_bytes` are left unread.
pub fn check(dataset: &Dataset, most_bytes: u64, environment: &dyn Environment) -> Result<Report> {
    if !dataset.sources().is_empty() {
        return check_each_source(dataset, most_bytes, environment);
    }
    let (mut findings, mut skipped) = (description::check(dataset), Vec::new());
    let metadata = dataset.metadata();
    let other = metadata.catalog.as_ref().map_or(Ok(None), |catalog| catalog.other_statistics());
    let [stored, other] = [dataset.stored_statistics(), other].map(|read| {
        read.map_err(|error| findings.push(Finding::of("stored-statistics", &error))).ok()?
    });
    let mut scan = scan::Scan::new(dataset, stored.as_ref(), other.as_ref(), environment);
    // Cameras come last, since they are held against the robot's movement.
    let mut fields = Vec::from_iter(dataset.fields());
    fields.sort_by_key(|field| field.is_image());
    for field in fields {
        if let Err(error) = dataset.check_length(field) {
            findings.push(Finding::of("metadata", &error));
        } else if field.is_on_request() {
            scan.video(field, &mut findings)?;
        } else if field.total_bytes() > most_bytes {
            skipped.push(field.name().into());
        } else {
            scan.field(field, &mut findings)?;
        }
    }
    skipped.sort();
    findings.extend(scan.finish()?);
    let has_fault = findings.iter().any(|finding| finding.code == "stored-statistics");
    let is_cut = !metadata.first_frames.is_empty();
    if stored.is_none() && !has_fault && !is_cut && !metadata.episode_numbers.is_empty() {
        findings.push(Finding::warning("stored-statistics", "it has none, and LeRobot needs them"));
    }
    let mut findings = one_for_each_file(findings);
    for finding in &mut findings {
        finding.episode_name =
            finding.episode.and_then(|it| metadata.episode_names.get(it as usize).cloned());
    }
    let rank = |finding: &Finding| CODES.iter().position(|&code| code == finding.code);
    findings
        .sort_by_cached_key(|it| (it.severity, rank(it), it.field.clone(), it.episode, it.frame));
    Ok(Report { findings, skipped })
}

/// A damaged file would otherwise be reported once for each field and episode.
fn one_for_each_file(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut kept, mut files) = (Vec::new(), BTreeMap::new());
    for finding in findings {
        if finding.code != "unreadable" || !finding.message.contains('/') {
            kept.push(finding);
        } else {
            let (message, episode) = (finding.message.clone(), finding.episode);
            files.entry(message).or_insert((finding, BTreeSet::new())).1.extend(episode);
        }
    }
    kept.extend(files.into_values().map(|(first, mut episodes)| Finding {
        episode: episodes.pop_first(),
        other_episodes: episodes.into_iter().collect(),
        ..first
    }));
    kept
}

fn check_each_source(
    mixture: &Dataset,
    most_bytes: u64,
    environment: &dyn Environment,
) -> Result<Report> {
    let mut all = Report { findings: Vec::new(), skipped: Vec::new() };
    for (at, source) in mixture.sources().iter().enumerate() {
        let Report { findings, skipped } = check(&source.dataset, most_bytes, environment)?;
        let in_source = |it: Finding| Finding {
            message: format!("in source '{}': {}", source.name_at(at), it.message),
            ..it
        };
        all.findings.extend(findings.into_iter().map(in_source));
        all.skipped.extend(skipped);
    }
    all.findings.sort_by_key(|finding| finding.severity);
    Ok(all)
}
