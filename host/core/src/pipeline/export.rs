//! The statistics that training uses, for a file of another tool's.

use serde_json::json;

use super::build::{Builder, for_fitting, narrowed};
use super::{Chain, Share};
use crate::component::Request;
use crate::recipe::{Episodes, Recipe};
use crate::{Cpu, Dataset, Environment, FieldSchema, Result, Role, Summary, quantile_name};

/// A field as it reaches normalization, and its statistics there.
pub(crate) type Reached = (FieldSchema, Summary);

/// The fields that `is_wanted` accepts, with their statistics as they reach normalization, and the
/// episodes that those are fitted on. `is_wanted` is told whether a field is normalized, and
/// whether a step has changed it.
pub(crate) fn at_normalization(
    dataset: &Dataset,
    resolved: &Recipe,
    levels: &[f64],
    is_wanted: &dyn Fn(&FieldSchema, bool, bool) -> bool,
    environment: &dyn Environment,
) -> Result<(Vec<Reached>, Episodes)> {
    let (dataset, recipe) = narrowed(dataset, for_fitting(resolved.clone()), environment)?;
    let mut builder = Builder::new(&dataset, recipe, Share::default(), Cpu, environment)?;
    builder.fit_until(|spec| spec.plugin == Role::Normalize.name())?;
    let mut reached = Vec::new();
    let schema = builder.pipeline.schema.clone();
    for field in schema.iter() {
        let Some(spec) = builder.pipeline.recipe.fields.get(&field.name) else { continue };
        let is_normalized = builder.modes().contains_key(field.name.as_str());
        let is_changed = builder.pipeline.chain.steps().iter().any(|it| it.replaces(&field.name));
        if !is_wanted(field, is_normalized, is_changed) {
            continue;
        }
        // A file that the recipe names gives the quantiles that it has.
        let stored = builder.stored_statistics(&field.name, spec)?;
        let has = |level: &&f64| {
            stored.as_ref().is_none_or(|all| {
                all.of(&field.name).is_some_and(|own| own.contains_key(&quantile_name(**level)))
            })
        };
        let config = json!({ "quantiles": Vec::from_iter(levels.iter().filter(has)) }).to_string();
        let summary = builder.summarize(field, &Request { field: field.name.clone(), config })?;
        reached.push((field.clone(), summary));
    }
    Ok((reached, builder.pipeline.outline().episodes.clone().into()))
}

impl Chain {
    /// The statistics that its normalization was fitted with.
    pub(crate) fn at_normalization(&self) -> Vec<Reached> {
        let steps =
            self.steps().iter().filter(|it| it.component().name() == Role::Normalize.name());
        let all = steps.flat_map(|step| {
            let field = |name| crate::schema::find(step.inputs(), name).cloned();
            step.statistics().filter_map(move |(name, it)| Some((field(name)?, it.clone())))
        });
        all.collect()
    }
}
