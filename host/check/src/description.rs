//! What is wrong without reading a frame.

use std::collections::BTreeSet;

use tensormill_core::text::grouped;
use tensormill_core::{AbsentChunks, Dataset, Discrepancy, Field, Result};

use crate::finding::{Finding, Place};

pub fn check(dataset: &Dataset) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(catalog) = &dataset.metadata().catalog {
        findings.extend(catalog.absent_files().iter().map(|it| Finding::of("unreadable", it)));
        for Discrepancy { field, episode, is_harmless, message } in catalog.discrepancies() {
            let finding = Finding::error("metadata", message).only_if(!is_harmless);
            findings.push(Finding { field, episode, ..finding });
        }
    }
    findings.extend(dataset.faulty_fields().map(|(_, error)| Finding::of("unreadable", error)));
    for field in dataset.fields() {
        let found = absent_chunks(dataset, field);
        findings.extend(found.unwrap_or_else(|error| Some(Finding::of("unreadable", &error))));
    }
    findings.extend(names(dataset));
    findings
}

fn absent_chunks(dataset: &Dataset, field: &Field) -> Result<Option<Finding>> {
    let Some(AbsentChunks { absent, total }) = field.reader().absent_chunks()? else {
        return Ok(None);
    };
    let (absent, total) = (grouped(absent), grouped(total));
    let message = format!("{absent} of {total} chunks are absent, and read as the fill value");
    let first = field.reader().first_absent_frame()?;
    let place = first.and_then(|frame| Place::of(&dataset.episode_ends(), frame));
    // zarr-python leaves out a chunk of nothing but the fill value, as one of rewards may well be.
    let matters =
        !field.shape().iter().all(|&axis| axis == 1) || crate::scan::is_motion(dataset, field);
    Ok(Some(
        Finding::error("absent-chunks", message).only_if(matters).in_field(field.name()).at(place),
    ))
}

fn names(dataset: &Dataset) -> Option<Finding> {
    let (state, action) = (dataset.state()?.name(), dataset.action()?.name());
    let all = &dataset.metadata().names;
    let (of_state, of_action) = (all.get(state)?, all.get(action)?);
    let pairs = of_state.iter().zip(of_action).enumerate();
    let (at, (theirs, own)) = pairs.into_iter().find(|(_, (theirs, own))| theirs != own)?;
    let is_reordered = BTreeSet::from_iter(of_state) == BTreeSet::from_iter(of_action);
    // An action in other terms than the state's, such as an end effector's, is ordinary.
    if of_state.len() != of_action.len() && !of_state.contains(own) {
        return None;
    }
    let how = if is_reordered { "are in another order than" } else { "differ from" };
    let message = format!(
        "its names {how} those of '{state}': dimension {at} is '{own}' here and '{theirs}' there"
    );
    Some(Finding::error("names-disagree", message).only_if(is_reordered).in_field(action))
}
