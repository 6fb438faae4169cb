//! Statistics, computed as another tool's file holds them.

use serde_json::{Map, Value, json};

use super::{Pooling, StatisticsFormat, quantile_name};
use crate::dataset::{ACTION_NAMES, STATE_NAMES};
use crate::pipeline::export::{Reached, at_normalization};
use crate::pipeline::{Chain, StatisticsOptions, complete_fields};
use crate::recipe::{Preset, Recipe};
use crate::{DType, Dataset, Environment, Error, Field, FieldSchema, Result, json};

const LEROBOT_LEVELS: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];
const OPENPI_LEVELS: [f64; 2] = [0.01, 0.99];

/// The contents of a file of statistics: those that training with the recipe uses.
///
/// LeRobot's has the recipe's other fields too, as they are stored. For openpi's, a recipe that
/// normalizes nothing is taken under the `openpi` preset.
pub fn export_statistics(
    dataset: &Dataset,
    recipe: &Recipe,
    format: StatisticsFormat,
    environment: &dyn Environment,
) -> Result<Value> {
    let (dataset, recipe) = &recipe.split_edits(dataset)?;
    let exported = match format {
        StatisticsFormat::LeRobot => for_lerobot(dataset, recipe, environment),
        StatisticsFormat::OpenPi => for_openpi(dataset, recipe, environment),
    };
    exported.map_err(|error| error.working_on(dataset.origin()))
}

/// The contents of a file of statistics for a frozen recipe's normalized fields. Nothing is fitted.
pub fn export_frozen_statistics(
    dataset: &Dataset,
    chain: &Chain,
    format: StatisticsFormat,
) -> Result<Value> {
    match (format, chain.at_normalization()) {
        (_, reached) if reached.is_empty() => {
            Err(Error::usage("the frozen recipe normalizes no field"))
        }
        (StatisticsFormat::LeRobot, reached) => Ok(lerobot_entries(dataset, &reached).into()),
        (StatisticsFormat::OpenPi, reached) => openpi_entries(dataset, &reached),
    }
}

fn for_lerobot(dataset: &Dataset, recipe: &Recipe, environment: &dyn Environment) -> Result<Value> {
    let mut recipe = recipe.clone();
    let mut cameras = Vec::new();
    if recipe.fields.is_empty() && recipe.preset.is_none() && recipe.cameras.is_none() {
        let options = StatisticsOptions { episodes: recipe.episodes.clone(), ..Default::default() };
        cameras = complete_fields(dataset, &options, environment)?;
    }
    recipe = recipe.resolved(dataset)?;
    let is_wanted = |field: &FieldSchema, is_normalized, is_changed| {
        is_normalized || (is_changed && field.shape.len() < 3)
    };
    let (reached, episodes) =
        at_normalization(dataset, &recipe, &LEROBOT_LEVELS, &is_wanted, environment)?;
    let mut entries = lerobot_entries(dataset, &reached);
    let names = recipe.fields.keys().map(String::as_str).chain(cameras);
    for name in names.filter(|name| !dataset.is_text(name)) {
        if !entries.contains_key(name) {
            let options = StatisticsOptions::new().episodes(episodes.clone());
            let entry = lerobot_entry(dataset, dataset.field(name)?, None, &options, environment)?;
            entries.insert(name.into(), entry);
        }
    }
    Ok(entries.into())
}

fn lerobot_entries(dataset: &Dataset, reached: &[Reached]) -> Map<String, Value> {
    let entries = reached.iter().map(|(field, summary)| {
        let pooling =
            dataset.field(&field.name).ok().map(|stored| Pooling::of(dataset, stored, None));
        let is_camera = pooling.as_ref().map_or(field.shape.len() >= 3, |it| it.is_camera);
        let divisor = match field.dtype {
            DType::UInt8 if is_camera => 255.0,
            _ if dataset.metadata().in_metres.contains(&field.name) => 1000.0,
            _ => 1.0,
        };
        let columns = summary.used.len();
        let shape = if is_camera { vec![columns, 1, 1] } else { summary.shape.clone() };
        let per_frame = (field.shape.iter().product::<usize>() / columns.max(1)).max(1) as u64;
        let count = summary.used.iter().max().map_or(0, |used| used.div_ceil(per_frame));
        let mut entry = json!({ "count": [count] });
        for (name, values) in summary.measures() {
            // A measure that the recipe's own source lacks is NaN.
            if values.iter().any(|value| !value.is_nan()) {
                entry[name] =
                    json::nested(&Vec::from_iter(values.iter().map(|it| it / divisor)), &shape);
            }
        }
        (field.name.clone(), entry)
    });
    entries.collect()
}

/// One field's entry in LeRobot's `stats.json`. `stored` is the length of its old mean.
pub fn lerobot_entry(
    dataset: &Dataset,
    field: &Field,
    stored: Option<usize>,
    options: &StatisticsOptions,
    environment: &dyn Environment,
) -> Result<Value> {
    let options = options.clone().quantiles(LEROBOT_LEVELS);
    let pooling = Pooling::of(dataset, field, stored);
    let summary = pooling.summarize(dataset, field, &options, environment)?;
    let Pooling { shape, divisor, .. } = pooling;
    let mut entry = json!({ "count": [options.frames(dataset)?] });
    for (name, values) in summary.measures() {
        entry[name] = json::nested(&Vec::from_iter(values.iter().map(|it| it / divisor)), &shape);
    }
    Ok(entry)
}

/// A field's name in openpi's file, if that holds it.
fn openpi_key(field: &str) -> Option<&'static str> {
    let is_state = STATE_NAMES.contains(&field).then_some("state");
    is_state.or(ACTION_NAMES.contains(&field).then_some("actions"))
}

fn for_openpi(dataset: &Dataset, recipe: &Recipe, environment: &dyn Environment) -> Result<Value> {
    let normalizes =
        recipe.normalize.is_some() || recipe.fields.values().any(|it| it.normalize.is_some());
    let preset = recipe.preset.or((!normalizes).then_some(Preset::OpenPi));
    // The file holds no camera, so one that cannot be read is no hindrance.
    let is_readable = |name: &str| dataset.field(name).is_ok();
    let recipe = Recipe { preset, ..recipe.clone() }.resolved_with(dataset, &is_readable)?;
    let is_wanted = |field: &FieldSchema, _, _| openpi_key(&field.name).is_some();
    openpi_entries(
        dataset,
        &at_normalization(dataset, &recipe, &OPENPI_LEVELS, &is_wanted, environment)?.0,
    )
}

fn openpi_entries(dataset: &Dataset, reached: &[Reached]) -> Result<Value> {
    let entries = reached.iter().filter_map(|(field, summary)| {
        let mut entry =
            json!({ "mean": summary.mean, "std": summary.std, "q01": null, "q99": null });
        for quantile in summary.quantiles.iter().filter(|it| OPENPI_LEVELS.contains(&it.level)) {
            entry[quantile_name(quantile.level)] = json!(quantile.values);
        }
        Some((openpi_key(&field.name)?.to_owned(), entry))
    });
    match Map::from_iter(entries) {
        entries if entries.is_empty() => {
            Err(Error::file(dataset.origin(), "it has no field named as a state or an action is"))
        }
        entries => Ok(json!({ "norm_stats": entries })),
    }
}
