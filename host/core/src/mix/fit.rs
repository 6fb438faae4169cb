//! Fitting one recipe to every source of a mixture.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fitted, Layout, Source};
use crate::pipeline::{Chain, Provenance, mix};
use crate::recipe::Recipe;
use crate::{Cpu, Dataset, Environment, Error, Field, Result};

/// Fits each source on its own training episodes, or on those of all sources of its robot.
pub fn fit(
    mixture: &Dataset,
    recipe: &Recipe,
    environment: &dyn Environment,
) -> Result<Vec<Fitted>> {
    if recipe.episodes.is_some() || recipe.fit_episodes.is_some() || !recipe.edits.is_empty() {
        return Err(Error::usage(
            "a mixture's recipe can have no episodes and no edits; give those to each source",
        ));
    }
    let sources = mixture.sources();
    let cameras = sources.iter().flat_map(|it| it.dataset.fields()).filter(|it| it.is_image());
    let (cameras, common) =
        (cameras.map(Field::name).collect(), with_common_fields(recipe, sources)?);
    let recipes = (0..sources.len()).map(|at| for_source(&common, &sources[at], at, &cameras));
    let recipes = recipes.collect::<Result<Vec<_>>>()?;

    let mut pools = BTreeMap::<_, Vec<usize>>::new();
    for (at, source) in sources.iter().enumerate() {
        pools.entry(source.robot.as_ref().ok_or(at)).or_default().push(at);
    }
    let mut fitted = BTreeMap::new();
    for pool in pools.into_values() {
        check_names(sources, &pool, &recipes)?;
        let members = Vec::from_iter(pool.iter().map(|&at| (&sources[at].dataset, &recipes[at])));
        for (at, (recipe, mut chain)) in
            pool.into_iter().zip(Chain::fit_pooled(&members, Cpu, environment)?)
        {
            chain
                .provenance
                .get_or_insert_with(|| Provenance::of_data(&sources[at].dataset, &recipe));
            fitted.insert(at, Fitted { name: sources[at].name_at(at), recipe, chain });
        }
    }
    Layout::new(
        fitted.values().map(|it| (it.name.as_str(), it.chain.outputs())).collect(),
        recipe,
    )?;
    Ok(fitted.into_values().collect())
}

/// A recipe that lists nothing takes the fields that every source has.
fn with_common_fields(recipe: &Recipe, sources: &[Source]) -> Result<Recipe> {
    let mut recipe = recipe.clone();
    if recipe.fields.is_empty() && recipe.preset.is_none() {
        let is_usual = |field: &Field| {
            !(field.is_on_request() || field.is_image() && recipe.cameras.is_some())
        };
        let is_common =
            |name: &&str| sources.iter().all(|it| it.dataset.field(name).is_ok_and(is_usual));
        let names = Vec::from_iter(sources[0].dataset.fields().map(Field::name).filter(is_common));
        if names.is_empty() {
            return Err(Error::usage("the sources have no field in common; rename some"));
        }
        recipe.fields.extend(names.into_iter().map(|name| (name.into(), Default::default())));
    }
    Ok(recipe)
}

/// The recipe without the cameras that a source lacks, if it allows that.
fn for_source(
    recipe: &Recipe,
    source: &Source,
    at: usize,
    cameras: &BTreeSet<&str>,
) -> Result<Recipe> {
    let (dataset, mut own) = (&source.dataset, recipe.clone());
    let is_absent = |name: &String| {
        let is_listed = dataset.all_fields().contains_key(name);
        cameras.contains(name.as_str())
            && (!is_listed || dataset.metadata().without_videos.contains(name))
    };
    let mut named = recipe.fields.keys().chain(recipe.cameras.iter().flatten());
    if let Some(camera) = named.find(|it| is_absent(it) && recipe.absent_cameras.is_none()) {
        return Err(super::layout::lacks_camera(&source.name_at(at), camera));
    }
    own.fields.retain(|name, _| !is_absent(name));
    own.images.retain(|name, _| !is_absent(name));
    own.cameras.iter_mut().for_each(|names| names.retain(|name| !is_absent(name)));
    let has_pictures = |name: &String| dataset.field(name).is_ok_and(Field::is_image);
    let takes_pictures = own.fields.keys().any(has_pictures)
        || (own.preset.is_some() && dataset.all_fields().keys().any(has_pictures));
    // A form for all cameras is no fault in a source that has none.
    if !takes_pictures && !cameras.is_empty() && own.image.is_some() {
        own.cameras.get_or_insert_default();
    }
    Ok(own)
}

/// Pooling would otherwise mix one joint's values with another's.
fn check_names(sources: &[Source], pool: &[usize], recipes: &[Recipe]) -> Result<()> {
    let mut known = BTreeMap::<String, (usize, &Vec<String>)>::new();
    for &at in pool.iter().filter(|_| pool.len() > 1) {
        let dataset = &sources[at].dataset;
        for field in recipes[at].resolved(dataset)?.fields.into_keys() {
            let Some(names) = dataset.metadata().names.get(&field) else { continue };
            let (first, theirs) = *known.entry(field.clone()).or_insert((at, names));
            if let Some((place, (a, b))) =
                theirs.iter().zip(names).enumerate().find(|(_, (a, b))| a != b)
            {
                let [first, own] = [first, at].map(|at| sources[at].name_at(at));
                return Err(Error::usage(format!(
                    "dimension {place} of '{field}' is '{a}' in source '{first}' and '{b}' in source \
                     '{own}', so they cannot be pooled as one robot"
                )));
            }
        }
    }
    Ok(())
}

/// A source's fitted recipe, with the mixture's way of sampling. `share` is its part of a batch.
pub(super) fn for_sampling(fitted: &Recipe, mixture: &Recipe, at: usize, share: f64) -> Recipe {
    let Recipe { shuffle, shuffle_block, shuffle_pool, validation, split_seed, .. } = *mixture;
    Recipe {
        // Sources that are alike must not get the same order or the same augmentation.
        seed: mixture.seed.wrapping_add(if at == 0 { 0 } else { mix(0, at as u64) }),
        batch_size: (f64::from(mixture.batch_size) * share).ceil().max(1.0) as u32,
        drop_last: false,
        is_settled: true,
        shuffle,
        shuffle_block,
        shuffle_pool,
        validation,
        split_seed,
        ..fitted.clone()
    }
}
