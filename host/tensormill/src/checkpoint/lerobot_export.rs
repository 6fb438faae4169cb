//! LeRobot's processors for a frozen recipe.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use tensormill_core::recipe::{Channels, Mode, Preset};
use tensormill_core::{ACTION_NAMES, Error, FieldSchema, Result, STATE_NAMES};

use super::lerobot_files::*;
use super::outline::Outline;
use super::{Files, lerobot_import};

/// A field's name and type in LeRobot, whose processors touch only observations and the action.
fn name_and_kind(FieldSchema { name, shape, .. }: &FieldSchema) -> Option<(String, &'static str)> {
    let last = name.rsplit('/').next().unwrap_or(name);
    let is_observation = name.starts_with("observation.");
    Some(match name.as_str() {
        name if name.ends_with("_is_pad") => return None,
        name if STATE_NAMES.contains(&name) => (STATE.into(), "STATE"),
        name if ACTION_NAMES.contains(&name) => (ACTION.into(), "ACTION"),
        "observation.environment_state" => (name.clone(), "ENV"),
        _ if is_observation => (name.clone(), if shape.len() == 3 { "VISUAL" } else { "STATE" }),
        _ if shape.len() == 3 => (format!("observation.images.{last}"), "VISUAL"),
        name if name.starts_with("obs") => (format!("observation.{last}"), "STATE"),
        _ => return None,
    })
}

/// LeRobot's processors take a camera at its own size, and colours as floats from 0 to 1.
fn check_camera(outline: &Outline<'_>, stored: &FieldSchema, output: &FieldSchema) -> Result<()> {
    let name = &stored.name;
    let cause = if let Some([height, width]) = outline.new_size(stored) {
        format!("is resized to {height} by {width}, which its processors do not do")
    } else if output.channels() != Channels::First {
        "has its channels last; give its image the channels \"first\"".into()
    } else if output.shape[0] == 3 && !outline.has_unit_floats(name) {
        "is not floats from 0 to 1; give its image the dtype \"float32\"".into()
    } else if output.shape[0] != 3 && outline.is_rescaled(name) {
        "is rescaled, and LeRobot takes depths as they are".into()
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("field '{name}' {cause}")))
}

#[derive(Default)]
struct Features {
    features: BTreeMap<String, Feature>,
    /// For each type of feature, its mode and a field that has it.
    modes: BTreeMap<&'static str, (Mode, String)>,
    statistics: BTreeMap<String, (Vec<usize>, Vec<f64>)>,
}

impl Features {
    fn of(outline: &Outline<'_>) -> Result<Self> {
        let mut all = Self::default();
        for (stored, output) in outline.chain.inputs().iter().zip(outline.chain.outputs()) {
            let (own, mode) = (&stored.name, outline.mode(&stored.name));
            let Some((name, kind)) = name_and_kind(output) else {
                if mode == Mode::None {
                    continue;
                }
                let cause = format!("field '{own}' is normalized, and is no observation or action");
                return Err(Error::usage(cause));
            };
            if kind == "VISUAL" {
                check_camera(outline, stored, output)?;
            }
            // A feature without statistics stays as it is, whatever the mode of its type.
            if let Some((measures, shape)) = outline.measures(own, Preset::LeRobot)? {
                let (usual, other) = all.modes.entry(kind).or_insert((mode, own.clone()));
                if *usual != mode {
                    return Err(Error::usage(format!(
                        "field '{own}' has the mode {mode} and '{other}' has {usual}, and LeRobot \
                         has one for all of the type {kind}"
                    )));
                }
                let shape = if shape.is_empty() { vec![1] } else { shape };
                let keyed = |(key, values)| (format!("{name}.{key}"), (shape.clone(), values));
                all.statistics.extend(measures.into_iter().map(keyed));
            }
            let shape = if output.shape.is_empty() { vec![1] } else { output.shape.clone() };
            if all.features.insert(name.clone(), Feature { kind: kind.into(), shape }).is_some() {
                return Err(Error::usage(format!("'{own}' and another field would be '{name}'")));
            }
        }
        match all.features.is_empty() {
            true => Err(Error::usage("no field is named as an observation or an action is")),
            false => Ok(all),
        }
    }

    /// The settings for the features whose types `is_wanted` accepts.
    fn normalizer(&self, is_wanted: fn(&str) -> bool) -> Normalizer {
        let norm_map = self.features.values().filter_map(|Feature { kind, .. }| {
            let mode = self.modes.get(kind.as_str()).map_or(Mode::None, |(mode, _)| *mode);
            Some((kind.clone(), MODES.iter().find(|(_, it)| *it == mode)?.0.into()))
        });
        let mut features = self.features.clone();
        features.retain(|_, feature| is_wanted(&feature.kind));
        let norm_map = norm_map.collect();
        Normalizer { eps: EPSILON, features, norm_map, normalize_observation_keys: None }
    }
}

fn to_relative(outline: &Outline<'_>, features: &Features) -> Result<Option<ToRelative>> {
    let Some((relative, present)) = outline.relative() else { return Ok(None) };
    let width = |name| features.features.get(name).map(|feature| feature.shape[0]);
    let is_usual =
        STATE_NAMES.contains(&&*relative.state) && ACTION_NAMES.contains(&&*relative.action);
    if !is_usual || present != 0 || width(STATE) < width(ACTION) {
        return Err(Error::usage(
            "step 'delta-actions' must take the action relative to the first step of the state, \
             and that must be at least as wide",
        ));
    }
    // LeRobot leaves out dimensions by their names.
    let name =
        |(at, &is_relative)| format!("{}_{at}", if is_relative { "relative" } else { "absolute" });
    let action_names = Some(relative.mask.iter().enumerate().map(name).collect());
    Ok(Some(ToRelative { enabled: true, exclude_joints: vec!["absolute".into()], action_names }))
}

fn step(name: &str, config: impl Serialize) -> Processor {
    let config = json!(config).as_object().cloned().unwrap_or_default();
    Processor { registry_name: name.into(), config, ..Processor::default() }
}

/// The device of the processors that the folder has. They must have no step or feature that would
/// be lost.
fn device_in(folder: &Path, Features { features, .. }: &Features) -> Result<Value> {
    if !folder.join(format!("{BEFORE}.json")).exists() {
        return Ok("cpu".into());
    }
    let read = lerobot_import::read_after(folder).and(lerobot_import::read_before(folder));
    let [.., normalize] = read
        .map_err(|error| Error::usage(format!("the policy's processors would be lost: {error}")))?;
    let theirs = normalize.map(|step| step.settings::<Normalizer>()).transpose()?;
    let mut names = theirs.into_iter().flat_map(|it| it.features.into_keys());
    if let Some(name) = names.find(|name| !features.contains_key(name)) {
        return Err(Error::usage(format!("the folder's policy takes '{name}', which it lacks")));
    }
    let step =
        Processors::read(folder, BEFORE)?.into_iter().find(|it| it.registry_name == TO_DEVICE);
    Ok(step.and_then(|mut step| step.config.remove("device")).unwrap_or("cpu".into()))
}

pub fn export(outline: &Outline<'_>, folder: &Path) -> Result<Files> {
    let features = Features::of(outline)?;
    let to_relative = to_relative(outline, &features)?;
    let to_device = |device| step(TO_DEVICE, json!({ "device": device, "float_dtype": null }));

    let mut after = vec![step(UNNORMALIZE, features.normalizer(|kind| kind == "ACTION"))];
    after.extend(to_relative.iter().map(|_| step(TO_ABSOLUTE, json!({ "enabled": true }))));
    after.push(to_device(json!("cpu")));
    let rename = step(RENAME, json!({ "rename_map": outline.chain.aliases }));
    let mut before = vec![rename, step(TO_BATCH, ()), to_device(device_in(folder, &features)?)];
    before.extend(to_relative.map(|config| step(TO_RELATIVE, config)));
    before.push(step(NORMALIZE, features.normalizer(|_| true)));

    let (mut files, state) = (Files::new(), state_file(&features.statistics)?);
    for (name, mut steps) in [(BEFORE, before), (AFTER, after)] {
        for (at, step) in steps.iter_mut().enumerate() {
            if [NORMALIZE, UNNORMALIZE].contains(&&*step.registry_name) {
                let file = format!("{name}_step_{at}_{}.safetensors", step.registry_name);
                files.push((step.state_file.insert(file).clone(), state.clone()));
            }
        }
        let list = json!(Processors { name: name.into(), steps });
        files.push((format!("{name}.json"), format!("{list:#}\n").into()));
    }
    Ok(files)
}
