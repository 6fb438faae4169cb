//! What is wrong without reading a frame.

use std::collections::BTreeSet;

use tensormill_core::{Dataset, Discrepancy, Error};

use crate::finding::Finding;

pub fn check(dataset: &Dataset) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (&episode, cause) in &dataset.metadata().damaged {
        findings.push(Finding::error("unreadable", cause).in_episode(episode));
    }
    findings.extend(crate::videos::not_downloaded(dataset));
    if let Some(catalog) = &dataset.metadata().catalog {
        for Discrepancy { field, episode, is_harmless, message } in catalog.discrepancies() {
            let finding = Finding::error("metadata", message).warning_unless(!is_harmless);
            findings.push(Finding { field, episode, ..finding });
        }
    }
    findings.extend(dataset.faulty_fields().map(|(_, error)| unreadable_field(error)));
    for field in dataset.fields() {
        let found = crate::chunks::check(dataset, field);
        findings.extend(found.unwrap_or_else(|error| Some(Finding::of("unreadable", &error))));
    }
    findings.extend(names(dataset));
    findings
}

/// If none of a camera's videos opens, the message starts with an episode's number.
fn unreadable_field(error: &Error) -> Finding {
    let finding = Finding::of("unreadable", error);
    let number =
        finding.message.strip_prefix("episode ").and_then(|it| it.split([':', ' ']).next());
    Finding { episode: number.and_then(|it| it.parse().ok()), ..finding }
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
    Some(Finding::error("names-disagree", message).warning_unless(is_reordered).in_field(action))
}
