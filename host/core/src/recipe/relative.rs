//! What the step `delta-actions` cannot know: the dimensions' names, and which step is the present.

use serde_json::{Map, Value, json};

use super::{Preset, Recipe};
use crate::{Dataset, Error, Result};

/// The built-in that makes actions relative.
pub const RELATIVE: &str = "delta-actions";
/// A key of the step's configuration that is meant for the host.
pub(crate) const IGNORE_NAMES: &str = "ignore_names";
const GRIPPER_WORDS: [&str; 4] = ["grip", "finger", "claw", "jaw"];

type Config = Map<String, Value>;

/// The field that the step makes relative.
pub(crate) fn relative_action(config: &Config) -> &str {
    field(config, "action")
}

fn field<'a>(config: &'a Config, key: &'a str) -> &'a str {
    config.get(key).and_then(Value::as_str).unwrap_or(key)
}

impl Recipe {
    pub(super) fn fill_in_relative_actions(&mut self, dataset: &Dataset) -> Result<()> {
        let mut steps = std::mem::take(&mut self.transforms);
        for config in steps.iter_mut().filter(|it| it.plugin == RELATIVE).map(|it| &mut it.config) {
            let usual = [("state", dataset.state()), ("action", dataset.action())];
            for (key, field) in usual.into_iter().filter(|_| self.preset.is_some()) {
                field.into_iter().for_each(|it| _ = config.entry(key).or_insert(it.name().into()));
            }
            match self.preset {
                Some(Preset::OpenPi) if !config.contains_key("mask") => {
                    config.insert("mask".into(), json!(all_but_grippers(config, dataset)?));
                }
                Some(Preset::DiffusionPolicy) if !config.contains_key("present") => {
                    config.extend(
                        self.last_observed_step(config).map(|it| ("present".into(), it.into())),
                    );
                }
                _ => {}
            }
            if config.get(IGNORE_NAMES) != Some(&Value::Bool(true)) {
                check_names(config, dataset)?;
            }
        }
        self.transforms = steps;
        Ok(())
    }

    /// Diffusion Policy cuts the state as long as the action, and observes one step more than it
    /// pads. A window of another length is all observed.
    fn last_observed_step(&self, config: &Config) -> Option<u64> {
        let window = |key| self.fields.get(field(config, key)).map(|spec| &spec.window);
        let (state, usual) = (window("state")?, Preset::DiffusionPolicy.observation_window());
        let offsets = state.to_vec().ok()?;
        let is_like = |other: &super::Offsets| other.to_vec().is_ok_and(|it| it == offsets);
        let last = offsets.len().checked_sub(1)? as u64;
        match offsets.iter().position(|&offset| offset == 0) {
            // A window that looks back has its present at the anchor.
            Some(1..) => None,
            _ if is_like(&usual) || is_like(window("action")?) => {
                Some(self.pad_before.unwrap_or(1).min(last))
            }
            _ => Some(last),
        }
    }
}

fn all_but_grippers(config: &Config, dataset: &Dataset) -> Result<Vec<bool>> {
    let names = |key| dataset.metadata().names.get(field(config, key));
    let width = dataset.field(relative_action(config))?.shape().iter().product();
    let names = names("action").or(names("state").filter(|names| names.len() == width));
    let is_joint = |name: &String| !GRIPPER_WORDS.iter().any(|it| name.to_lowercase().contains(it));
    let mut mask = Vec::from_iter(names.into_iter().flatten().map(is_joint));
    if !mask.contains(&false) {
        let example = Vec::from_iter((1..=width).map(|dimension| dimension < width));
        return Err(Error::usage(format!(
            "openpi keeps grippers absolute, and no dimension of '{}' is named as one; give \
             '{RELATIVE}' a mask of the relative ones, such as {example:?}",
            relative_action(config)
        )));
    }
    // The state need not have the dimensions that follow the last relative one.
    mask.truncate(mask.iter().rposition(|&is_joint| is_joint).map_or(0, |last| last + 1));
    Ok(mask)
}

fn check_names(config: &Config, dataset: &Dataset) -> Result<()> {
    let [state, action] = ["state", "action"].map(|key| field(config, key));
    let all = &dataset.metadata().names;
    let (Some(of_state), Some(of_action)) = (all.get(state), all.get(action)) else {
        return Ok(());
    };
    let is_relative = |at: usize| {
        config
            .get("mask")
            .and_then(Value::as_array)
            .is_none_or(|it| it.get(at) == Some(&true.into()))
    };
    let mut pairs = of_state.iter().zip(of_action).enumerate();
    let Some((at, (theirs, own))) =
        pairs.find(|(at, (a, b))| is_relative(*at) && words(a) != words(b))
    else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "dimension {at} is '{own}' in '{action}' and '{theirs}' in '{state}', so '{RELATIVE}' would \
         subtract one thing from another; leave it out with a mask, or set {IGNORE_NAMES} = true"
    )))
}

/// A name's words, without those that only say which field it belongs to.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|it: char| !it.is_alphanumeric()).map(str::to_lowercase);
    words
        .filter(|it| !["", "action", "actions", "observation", "state"].contains(&it.as_str()))
        .collect()
}
