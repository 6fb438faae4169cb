//! Statistics, computed as another tool's file holds them.

use serde_json::{Map, Value, json};

use super::{Pooling, StatisticsFormat, quantile_name};
use crate::pipeline::{Chain, StatisticsOptions, check_chunks, complete_fields};
use crate::recipe::{Mode, Preset, Recipe};
use crate::{Cpu, Dataset, Environment, Error, Field, Result, json};

const LEROBOT_LEVELS: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];

/// The contents of a file of statistics, over the recipe's episodes.
///
/// LeRobot's are of the recipe's fields as they are stored. openpi's are of the state and the
/// action as they reach normalization, under the `openpi` preset unless the recipe has another.
pub fn export_statistics(
    dataset: &Dataset,
    recipe: &Recipe,
    format: StatisticsFormat,
    environment: &dyn Environment,
) -> Result<Value> {
    if format == StatisticsFormat::OpenPi {
        return for_openpi(dataset, recipe, environment);
    }
    let options = StatisticsOptions { episodes: recipe.episodes.clone(), ..Default::default() };
    let chosen = match recipe.fields.is_empty() {
        true => dataset.select(complete_fields(dataset, &options, environment)?)?,
        false => dataset
            .select(recipe.fields.keys().map(|it| &it[..]).filter(|it| !dataset.is_text(it)))?,
    };
    chosen.fields().try_for_each(|field| check_chunks(field, environment))?;
    let entries = chosen.fields().map(|field| {
        Ok((field.name().into(), lerobot_entry(dataset, field, None, &options, environment)?))
    });
    entries.collect::<Result<Map<_, _>>>().map(Value::Object)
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

fn for_openpi(dataset: &Dataset, recipe: &Recipe, environment: &dyn Environment) -> Result<Value> {
    let wanted = [("state", dataset.state()), ("actions", dataset.action())];
    let wanted = wanted.into_iter().filter_map(|(key, field)| Some((key, field?.name())));
    let recipe = Recipe { preset: recipe.preset.or(Some(Preset::OpenPi)), ..recipe.clone() };
    // The file holds no camera, so one that cannot be read is no hindrance.
    let is_readable = |name: &str| dataset.field(name).is_ok();
    let mut recipe = recipe.spelt_out_with(dataset, &is_readable)?.normalize(Mode::None);
    recipe.cameras = Some(Vec::new());
    recipe.statistics = None;
    for (name, spec) in &mut recipe.fields {
        // This mode asks for all that the file holds.
        spec.normalize = wanted.clone().any(|(_, it)| it == name).then_some(Mode::Quantile);
        spec.statistics = None;
    }
    let (_, chain) = Chain::fit(dataset, &recipe, Cpu, environment)?;
    let entries = wanted.filter_map(|(key, name)| {
        let summary = chain.statistics(name)?;
        let mut entry = json!({ "mean": summary.mean, "std": summary.std });
        for quantile in &summary.quantiles {
            entry[quantile_name(quantile.level)] = json!(quantile.values);
        }
        Some((key.to_owned(), entry))
    });
    match Map::from_iter(entries) {
        entries if entries.is_empty() => {
            Err(Error::file(dataset.origin(), "it has no field named as a state or an action is"))
        }
        entries => Ok(json!({ "norm_stats": entries })),
    }
}
