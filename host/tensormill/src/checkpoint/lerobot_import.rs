//! A frozen recipe that does what a LeRobot checkpoint's processors do.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tensormill_core::recipe::{Mode, Preset};
use tensormill_core::{Error, Result, StoredStatistics, json};
use tensormill_files::read_settings;

use super::assembly::{Assembly, Relative};
use super::lerobot_files::*;
use crate::{FrozenRecipe, Host};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rename {
    #[serde(default)]
    rename_map: BTreeMap<String, String>,
}

/// The steps that change values or names. Each must be one of `known`, in that order.
pub fn read_steps<const N: usize>(
    folder: &Path,
    name: &str,
    known: [&str; N],
) -> Result<[Option<Processor>; N]> {
    let mut found = [const { None }; N];
    for step in Processors::read(folder, name)? {
        let setting = |key| step.config.get(key).unwrap_or(&Value::Null);
        let is_idle = match &*step.registry_name {
            TO_BATCH | "identity_processor" => true,
            TO_DEVICE => match setting("float_dtype").as_str() {
                None | Some("float32" | "float") => true,
                Some(other) => return Err(step.refusal(format!("converts floats to {other}"))),
            },
            TO_RELATIVE | TO_ABSOLUTE => setting("enabled") != true,
            RENAME => setting("rename_map").as_object().is_none_or(|it| it.is_empty()),
            _ => false,
        };
        match known.iter().position(|name| *name == step.registry_name) {
            _ if is_idle => {}
            None => return Err(step.refusal("changes values in a way that no built-in reproduces")),
            Some(at) if found[at..].iter().any(Option::is_some) => {
                return Err(step.refusal(format!("is out of the order {}", known.join(", "))));
            }
            Some(at) => found[at] = Some(step),
        }
    }
    Ok(found)
}

pub fn read_before(folder: &Path) -> Result<[Option<Processor>; 3]> {
    read_steps(folder, BEFORE, [RENAME, TO_RELATIVE, NORMALIZE])
}

pub fn read_after(folder: &Path) -> Result<[Option<Processor>; 2]> {
    read_steps(folder, AFTER, [UNNORMALIZE, TO_ABSOLUTE])
}

pub fn import(folder: &Path, host: &Host) -> Result<FrozenRecipe> {
    let ([rename, to_relative, normalize], [unnormalize, to_absolute]) =
        (read_before(folder)?, read_after(folder)?);
    let no_features = format!("it has no step '{NORMALIZE}', which would list the features");
    let normalize = normalize.ok_or_else(|| Error::file(folder.display(), no_features))?;
    let (normalizer, statistics) = (normalize.settings::<Normalizer>()?, normalize.statistics()?);
    let modes = modes(&normalize, &statistics)?;

    let of_action = |modes: &BTreeMap<String, Mode>, statistics: &StoredStatistics| {
        let mode = modes.get(ACTION)?;
        // Debug output makes one NaN equal another.
        Some(format!("{mode} {:?}", statistics.fields.get(ACTION)))
    };
    let undone = match &unnormalize {
        Some(step) => {
            let statistics = step.statistics()?;
            of_action(&self::modes(step, &statistics)?, &statistics)
        }
        None => None,
    };
    if undone != of_action(&modes, &statistics) || to_relative.is_some() != to_absolute.is_some() {
        let cause = format!("{AFTER}.json does not undo what {BEFORE}.json does to the action");
        return Err(Error::file(folder.display(), cause));
    }

    let (mut shapes, mut cameras) = (BTreeMap::new(), Vec::new());
    for (name, Feature { kind, mut shape }) in normalizer.features {
        if kind == "VISUAL" && shape.len() == 3 {
            // LeRobot leaves the channels last if the dataset gives that axis an unusual name.
            if shape[0] <= 4 {
                shape.rotate_left(1);
            }
            cameras.push(name.clone());
        }
        shapes.insert(name, shape);
    }
    let width = shapes.get(ACTION).and_then(|shape| shape.last()).copied();
    let relative = to_relative.map(|step| relative(&step, width)).transpose()?;
    let aliases = rename.map(|step| step.settings::<Rename>()).transpose()?;
    let mut aliases = aliases.map(|it| it.rename_map).unwrap_or_default();
    aliases.retain(|_, own| shapes.contains_key(own));
    let unsized_cameras = if is_fine_tuned(folder)? { cameras.clone() } else { Vec::new() };
    let preset = Preset::LeRobot;
    let mut frozen =
        Assembly { preset, statistics, shapes, cameras, modes, relative, aliases }.finish(host)?;
    frozen.0.chain.unsized_cameras = unsized_cameras;
    Ok(frozen)
}

/// A fine-tuned policy lists the cameras' sizes of its base, whichever it has been trained on.
fn is_fine_tuned(folder: &Path) -> Result<bool> {
    let path = folder.join("config.json");
    if !path.exists() {
        return Ok(false);
    }
    let config =
        json::parse(&read_settings(&path)?).map_err(|it| Error::file(path.display(), it))?;
    Ok(config["pretrained_path"].is_string())
}

/// The mode of each feature that the step really changes.
fn modes(step: &Processor, statistics: &StoredStatistics) -> Result<BTreeMap<String, Mode>> {
    let Normalizer { eps, features, norm_map, normalize_observation_keys: only } =
        step.settings()?;
    if eps != EPSILON {
        return Err(step.refusal(format!("has eps = {eps:e}, and only {EPSILON:e} is reproduced")));
    }
    let mut modes = BTreeMap::new();
    for (name, Feature { kind, .. }) in features {
        let is_reached = match &*kind {
            "ACTION" => name == ACTION,
            _ => {
                name.starts_with("observation") && only.as_ref().is_none_or(|it| it.contains(&name))
            }
        };
        let written = norm_map.get(&kind).map_or("IDENTITY", String::as_str);
        let unknown = || step.refusal(format!("has the unknown mode {written}"));
        let (_, mode) = MODES.into_iter().find(|(it, _)| *it == written).ok_or_else(unknown)?;
        // LeRobot passes a feature on as it is if that has no statistics.
        if is_reached && mode != Mode::None && statistics.fields.contains_key(&name) {
            modes.insert(name, mode);
        }
    }
    Ok(modes)
}

fn relative(step: &Processor, width: Option<usize>) -> Result<Relative> {
    const WIDEST_ACTION: usize = 1 << 16;
    let ToRelative { exclude_joints, action_names, .. } = step.settings()?;
    let width = width.filter(|&width| width <= WIDEST_ACTION);
    let width = width.ok_or_else(|| step.refusal("has no feature 'action' to work on"))?;
    let words = exclude_joints.iter().filter(|it| !it.is_empty()).map(|it| it.to_lowercase());
    let is_excluded = |name: &String| words.clone().any(|word| name.to_lowercase().contains(&word));
    let names = action_names.unwrap_or_default();
    let mask = (0..width).map(|at| !names.get(at).is_some_and(is_excluded)).collect();
    Ok(Relative { state: STATE.into(), action: ACTION.into(), mask })
}
