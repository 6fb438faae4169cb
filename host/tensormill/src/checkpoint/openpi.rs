//! openpi's `norm_stats.json`, both ways.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use tensormill_core::recipe::{Channels, Fit, Mode, Preset};
use tensormill_core::{
    ACTION_NAMES, DType, Error, FieldSchema, Measures, Result, STATE_NAMES, StoredStatistics, json,
};
use tensormill_files::read_settings;

use super::Files;
use super::assembly::{Assembly, Relative};
use super::outline::Outline;
use crate::{FrozenRecipe, Host};

const FILE: &str = "norm_stats.json";
const STATE: &str = "state";
const ACTIONS: &str = "actions";
/// Under this key, an export keeps what the file does not otherwise say. openpi passes it over.
const NOTE: &str = "tensormill";
/// The widths of openpi's models, to which it has padded statistics with zeros.
const PADDED_WIDTHS: [usize; 2] = [24, 32];
/// openpi fits every picture into this size, between black borders.
const PICTURE_SIZE: [usize; 2] = [224, 224];
/// A checkpoint keeps the file in `assets/<owner>/<dataset>`.
const DEEPEST_FOLDER: usize = 3;

/// What openpi has in a model's configuration, and not in its `norm_stats.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenPiOptions {
    /// `MeanStd` for π0, and `Quantile` for π0-FAST and π0.5.
    pub normalize: Option<Mode>,
    /// The mask of its `DeltaActions`, if it has those: which dimensions are relative to the state.
    pub relative: Option<Vec<bool>>,
}

/// Reads the options from JSON.
impl FromStr for OpenPiOptions {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|error| Error::usage(format!("openpi's options: {error}")))
    }
}

fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let own = Some(folder.join(FILE)).filter(|file| file.exists());
    let inner = fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| depth > 0);
    own.map_or_else(
        || inner.flat_map(|it| files_in(&it.path(), depth - 1)).collect(),
        |it| vec![it],
    )
}

pub fn find_file(path: &Path) -> Result<PathBuf> {
    let is_given = path.is_file() && path.to_string_lossy().ends_with(FILE);
    let mut files = if is_given { vec![path.into()] } else { files_in(path, DEEPEST_FOLDER) };
    files.sort();
    let cause = match &files[..] {
        [file] => return Ok(file.clone()),
        [] => format!("it is no folder with LeRobot's policy_preprocessor.json or openpi's {FILE}"),
        [one, other, ..] => {
            format!(
                "it has several {FILE}, such as {} and {}; name one",
                one.display(),
                other.display()
            )
        }
    };
    Err(Error::file(path.display(), cause))
}

/// The robot's own dimensions.
fn width(measures: &Measures) -> usize {
    let all = measures.get("mean").map_or(0, Vec::len);
    let is_used = |at: &usize| {
        let is_blank =
            |name: &str, value: f64| value.abs() < 1e-6 || (name == "std" && value == 1.0);
        measures.iter().any(|(name, values)| values.get(*at).is_some_and(|&it| !is_blank(name, it)))
    };
    let last_used = (0..all).rfind(is_used).filter(|_| PADDED_WIDTHS.contains(&all));
    last_used.map_or(all, |last| last + 1)
}

pub fn import(file: &Path, given: &OpenPiOptions, host: &Host) -> Result<FrozenRecipe> {
    let origin = file.display().to_string();
    let parsed = json::parse(&read_settings(file)?).map_err(|cause| Error::file(&origin, cause))?;
    let statistics = StoredStatistics::from_json(&origin, &parsed)?;
    let noted = Option::<OpenPiOptions>::deserialize(&parsed[NOTE]);
    let noted = noted.map_err(|error| Error::file(&origin, error))?.unwrap_or_default();
    let mode = given.normalize.or(noted.normalize);
    if mode.is_none() {
        host.warn_or_refuse(Error::file(
            &origin,
            "it does not say how the model normalizes, so mean-std is taken, as for π0; set \
             `normalize` (quantile for π0-FAST and π0.5), and `relative` if it has delta actions",
        ))?;
    }
    let mode = mode.unwrap_or(Mode::MeanStd);
    if !matches!(mode, Mode::MeanStd | Mode::Quantile) {
        return Err(Error::usage(format!("openpi normalizes by mean-std or quantile, not {mode}")));
    }
    let shapes = statistics.fields.iter().map(|(name, it)| (name.clone(), vec![width(it)]));
    let shapes = BTreeMap::from_iter(shapes);
    if shapes.is_empty() {
        return Err(Error::file(&origin, "it has no statistics"));
    }
    let modes = shapes.keys().map(|name| (name.clone(), mode)).collect();
    let mask = given.relative.clone().or(noted.relative).filter(|mask| mask.contains(&true));
    let relative = mask.map(|mut mask| {
        // The state need not have the dimensions that follow the last relative one.
        while mask.pop_if(|is_relative| !*is_relative).is_some() {}
        Relative { state: STATE.into(), action: ACTIONS.into(), mask }
    });
    let (cameras, aliases) = Default::default();
    Assembly { preset: Preset::OpenPi, statistics, shapes, cameras, modes, relative, aliases }
        .finish(host)
}

/// openpi prepares pictures by itself, and in one way.
fn check_camera(outline: &Outline<'_>, stored: &FieldSchema, output: &FieldSchema) -> Result<()> {
    let name = &stored.name;
    let fit = outline.chain.framings().get(name).map(|framing| framing.fit);
    let has_its_values = output.dtype == DType::UInt8
        || (outline.has_unit_floats(name) && outline.spans_two(name)?);
    let cause = match outline.new_size(stored) {
        Some(size) if (size, fit) != (PICTURE_SIZE, Some(Fit::Pad)) => {
            "is resized otherwise than to 224 by 224 with the fit \"pad\""
        }
        _ if !has_its_values => "is neither uint8 nor floats from -1 to 1",
        _ if output.channels() != Channels::Last => "has its channels first",
        _ => return Ok(()),
    };
    Err(Error::usage(format!("field '{name}' {cause}")))
}

pub fn export(outline: &Outline<'_>) -> Result<Files> {
    let (mut entries, mut note) = (Map::new(), OpenPiOptions::default());
    for (stored, output) in outline.chain.inputs().iter().zip(outline.chain.outputs()) {
        let (name, mode) = (stored.name.as_str(), outline.mode(&stored.name));
        let refuse = |cause: String| Err(Error::usage(format!("field '{name}' {cause}")));
        if stored.shape.len() >= 3 {
            check_camera(outline, stored, output)?;
            continue;
        }
        let Some((measures, _)) = outline.measures(name, Preset::OpenPi)? else { continue };
        let key = match stored.shape.len() {
            1 if STATE_NAMES.contains(&name) => STATE,
            1 if ACTION_NAMES.contains(&name) => ACTIONS,
            _ => {
                return refuse("is normalized, and is no vector of the state or the action".into());
            }
        };
        if !matches!(mode, Mode::MeanStd | Mode::Quantile)
            || *note.normalize.get_or_insert(mode) != mode
        {
            return refuse(format!(
                "has the mode {mode}, and all must have mean-std or all quantile"
            ));
        }
        if !(measures.contains_key("mean") && measures.contains_key("std")) {
            return refuse("has no mean or no std, which openpi's file must hold".into());
        }
        let entry = ["mean", "std", "q01", "q99"].map(|it| (it.into(), json!(measures.get(it))));
        entries.insert(key.into(), Map::from_iter(entry).into());
    }
    if entries.is_empty() {
        return Err(Error::usage("it normalizes neither a state nor an action"));
    }
    if let Some((Relative { state, action, mask }, _)) = outline.relative() {
        if !STATE_NAMES.contains(&&*state) || !ACTION_NAMES.contains(&&*action) || entries.len() < 2
        {
            return Err(Error::usage("step 'delta-actions' needs a normalized state and action"));
        }
        note.relative = Some(mask);
    }
    let file = json!({ "norm_stats": entries, NOTE: note });
    Ok(vec![(FILE.into(), format!("{file:#}\n").into())])
}
