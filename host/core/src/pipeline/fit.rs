//! Fitting a recipe's steps: their configurations, and where their statistics come from.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::build::Builder;
use super::frames::Frames;
use super::load::stream_all;
use super::statistics::{self, Feed};
use super::{Pipeline, Step, take_files};
use crate::component::Request;
use crate::recipe::{
    FieldSpec, IGNORE_NAMES, ImageSpec, Mode, Pixels, Preset, RELATIVE, TransformSpec,
    relative_action,
};
use crate::stored::Units;
use crate::{
    DType, Device, Error, FieldSchema, Framing, Result, Role, StoredStatistics, Summary,
    is_index_or_time, schema, text,
};

/// The built-in that converts images.
pub const IMAGE: &str = "image";

/// Each step has an instance of its own.
pub(crate) const MOST_STEPS: usize = 256;

/// Adds the steps before the first that `stops` accepts to builders whose recipes have the same.
/// Statistics that are fitted are over all of them together.
pub(super) fn fit_together<D: Device>(
    pool: &mut [Builder<'_, D>],
    stops: impl Fn(&TransformSpec) -> bool,
) -> Result<()> {
    let mut lists = Vec::new();
    for builder in pool.iter_mut() {
        for (name, framing) in builder.framings()? {
            builder.frame(&name, framing)?;
        }
        let mut specs = builder.pipeline.recipe.transforms.clone();
        if specs.len() > MOST_STEPS {
            return Err(Error::usage(format!("a recipe may have {MOST_STEPS} steps")));
        }
        for (name, place) in [(Role::Normalize.name(), specs.len()), (IMAGE, 0)] {
            if !specs.iter().any(|spec| spec.plugin == name) {
                specs.insert(place, TransformSpec::new(name));
            }
        }
        lists.push(Vec::from_iter(specs.into_iter().take_while(|spec| !stops(spec))));
    }
    for place in 0..lists.first().map_or(0, Vec::len) {
        let (mut steps, mut pooled) = (Vec::new(), BTreeMap::new());
        for (at, spec) in lists.iter().map(|specs| &specs[place]).enumerate() {
            let Some(mut config) = pool[at].config_for(spec) else { continue };
            let (environment, Pipeline { recipe, chain, .. }) =
                (pool[at].environment, &pool[at].pipeline);
            let component = environment.plugin(recipe, spec)?;
            let read = |path: &str| environment.step_file(recipe, path);
            let files = take_files(&*component, &mut config, recipe.origin.as_deref(), read)?;
            let setup = chain.setup(Value::from(config).to_string(), files);
            let fit = |field: &FieldSchema, request: &Request| {
                if pool.len() == 1 || !pool[at].is_fitted(&field.name)? {
                    return pool[at].summarize(field, request);
                }
                let key = (field.name.clone(), request.config.clone());
                pooled.entry(key).or_insert_with(|| fitted(pool, field, request)).clone()
            };
            steps.push((at, Step::new(component, setup, fit)?));
        }
        steps.into_iter().for_each(|(at, step)| pool[at].push(Arc::new(step)));
    }
    Ok(())
}

/// A field's statistics over all the builders that have it.
fn fitted<D: Device>(
    pool: &mut [Builder<'_, D>],
    field: &FieldSchema,
    request: &Request,
) -> Result<Summary> {
    let (environment, mut feeds) = (pool[0].environment, Vec::new());
    if let [only] = pool
        && let Some((frames, mask)) = only.counted_frames(field)?
    {
        return statistics::over_frames(frames, mask.as_ref(), &request.config, environment);
    }
    for builder in pool {
        let Some(own) = schema::find(&builder.pipeline.schema, &field.name).cloned() else {
            continue;
        };
        if (own.dtype, &own.shape) != (field.dtype, &field.shape) {
            let cause = format!("it is {own} here and {field} in another source of the same robot");
            return Err(Error::field(builder.dataset.origin(), &field.name, cause));
        }
        feeds.push(builder.feed(own)?);
    }
    statistics::over_all(&feeds, field, &request.config, environment)
}

impl<D: Device> Builder<'_, D> {
    /// Adds the steps: conversion of images first and normalization last, unless they are listed.
    pub fn fit(&mut self) -> Result<()> {
        self.fit_until(|_| false)?;
        self.pipeline.chain.float16_fields().map(drop)
    }

    /// Adds the steps before the first that `stops` accepts.
    pub fn fit_until(&mut self, stops: impl Fn(&TransformSpec) -> bool) -> Result<()> {
        fit_together(std::slice::from_mut(self), stops)
    }

    /// Videos and resized pictures are framed by the host. Other pictures are left to the step.
    fn framings(&self) -> Result<Vec<(String, Framing)>> {
        let recipe = &self.pipeline.recipe;
        // Where `image` is listed, the steps before it expect the channels as they are stored.
        let moves_channels = recipe.transforms.iter().all(|step| step.plugin != IMAGE);
        let mut framings = Vec::new();
        for (name, spec) in &recipe.fields {
            let Some(image) = &spec.image else { continue };
            let (field, size) = (self.dataset.field(name)?, image.size);
            if size.is_none() && image.fit.is_some() {
                return Err(Error::usage(format!("field '{name}': its image's fit needs a size")));
            }
            let stored = field.channels();
            let channels = image.channels.filter(|_| moves_channels).unwrap_or(stored);
            if size.is_some() || (field.is_on_request() && channels != stored) {
                let (fit, [black, _]) =
                    (image.fit.unwrap_or_default(), image.range.unwrap_or([0.0; 2]));
                framings.push((name.clone(), Framing { stored, channels, size, fit, black }));
            }
        }
        Ok(framings)
    }

    /// What is left of a field's `image` for the step to do. Fingerprints hold these very keys.
    fn conversion(&self, name: &str) -> Option<Value> {
        let image = self.pipeline.recipe.fields.get(name)?.image.as_ref()?;
        let ImageSpec { dtype, mut channels, range, .. } = *image;
        if let Some(framing) = self.pipeline.chain.framings().get(name) {
            channels.take_if(|channels| *channels == framing.channels);
            let is_bytes = self.dataset.field(name).ok()?.dtype() == DType::UInt8;
            let keeps_values = dtype.is_none_or(|it| it == Pixels::UInt8 && is_bytes);
            if keeps_values && channels.is_none() && range.is_none() {
                return None;
            }
        }
        Some(json!({ "dtype": dtype, "channels": channels, "range": range }))
    }

    /// A step's configuration, unless it has nothing to do.
    fn config_for(&self, spec: &TransformSpec) -> Option<Map<String, Value>> {
        let (recipe, mut config) = (&self.pipeline.recipe, spec.config.clone());
        let is_normalize = spec.plugin == Role::Normalize.name();
        if config.is_empty() && is_normalize {
            config.insert("modes".into(), json!(Some(self.modes()).filter(|it| !it.is_empty())?));
        } else if is_normalize && !self.modes().is_empty() {
            config.entry("modes").or_insert(json!(self.modes()));
        } else if spec.plugin == RELATIVE {
            config.remove(IGNORE_NAMES);
        } else if config.is_empty() && spec.plugin == IMAGE {
            let images = recipe.fields.keys().filter_map(|it| Some((it, self.conversion(it)?)));
            let images = Some(BTreeMap::from_iter(images)).filter(|it| !it.is_empty())?;
            config.insert("fields".into(), json!(images));
        }
        if let (Some(preset), true) = (recipe.preset, is_normalize) {
            config.entry("formulas").or_insert(preset.name().into());
        }
        Some(config)
    }

    /// The mode of each field that is normalized.
    pub fn modes(&self) -> BTreeMap<&str, Mode> {
        let recipe = &self.pipeline.recipe;
        let is_mask = |name| recipe.fields.values().any(|spec| spec.mask.as_ref() == Some(name));
        let modes = self.pipeline.schema.iter().filter_map(|field| {
            let spec = recipe.fields.get(&field.name)?;
            let is_exempt = field.dtype == DType::Bool
                || is_index_or_time(&field.name, field.dtype)
                || is_mask(&field.name)
                || pixels(spec) == Some(Pixels::UInt8);
            let mode = spec.normalize.or(recipe.normalize.filter(|_| !is_exempt))?;
            (mode != Mode::None).then_some((field.name.as_str(), mode))
        });
        modes.collect()
    }

    pub fn summarize(&mut self, field: &FieldSchema, request: &Request) -> Result<Summary> {
        let spec = self.pipeline.recipe.fields.get(&field.name).cloned().unwrap_or_default();
        let Some(stored) = self.stored_statistics(&field.name, &spec)? else {
            return fitted(std::slice::from_mut(self), field, request);
        };
        let summary =
            stored.summary(field, &request.quantiles(), self.units(&field.name, &spec))?;
        if self.is_relative(&field.name)
            && self.describes_absolute_values(&summary, field, request)?
        {
            return Err(Error::usage(format!(
                "{}: its statistics of '{}' are those of absolute actions, and '{RELATIVE}' makes \
                 them relative; set that field's statistics to \"fitted\"",
                stored.origin, field.name
            )));
        }
        Ok(summary)
    }

    /// Whether a step so far has made a field relative.
    fn is_relative(&self, field: &str) -> bool {
        let Pipeline { recipe, chain, .. } = &self.pipeline;
        let has_run =
            chain.steps().iter().any(|it| it.component().name() == RELATIVE && it.replaces(field));
        has_run
            && recipe
                .transforms
                .iter()
                .any(|it| it.plugin == RELATIVE && relative_action(&it.config) == field)
    }

    /// Whether stored statistics seem to be of absolute values. No file says so, so they are
    /// compared with both the absolute and the relative values.
    fn describes_absolute_values(
        &mut self,
        stored: &Summary,
        field: &FieldSchema,
        request: &Request,
    ) -> Result<bool> {
        let frames =
            Frames::new(self.dataset.field(&field.name)?, self.pipeline.sampling.selection());
        let absolute = statistics::over_frames(&frames, None, &request.config, self.environment)?;
        let relative = fitted(std::slice::from_mut(self), field, request)?;
        let values = |it: &Summary| {
            let quantiles = it.quantiles.iter().map(|quantile| &quantile.values);
            Vec::from_iter([&it.mean, &it.std].into_iter().chain(quantiles).flatten().copied())
        };
        let spreads = absolute.std.iter().zip(&relative.std).map(|(a, r)| a + r).cycle();
        let all =
            values(stored).into_iter().zip(values(&absolute)).zip(values(&relative)).zip(spreads);
        let (mut to_absolute, mut to_relative) = (0.0, 0.0);
        for (((own, absolute), relative), spread) in all {
            // A dimension that the mask leaves absolute tells nothing, though padding shifts it.
            if (own / spread).is_finite() && (absolute - relative).abs() > 0.1 * spread {
                to_absolute += (own - absolute).abs() / spread;
                to_relative += (own - relative).abs() / spread;
            }
        }
        Ok(2.0 * to_absolute < to_relative)
    }

    /// Whether a field's statistics are fitted, where other sources have the same robot.
    fn is_fitted(&self, field: &str) -> Result<bool> {
        let recipe = &self.pipeline.recipe;
        let own = recipe.fields.get(field).and_then(|spec| spec.statistics.as_deref());
        match own.or(recipe.statistics.as_deref()) {
            Some("stored") => Err(Error::usage(format!(
                "stored statistics of '{field}' cannot be pooled over a robot's sources; fit them"
            ))),
            source => Ok(source.is_none_or(|it| it == "fitted")),
        }
    }

    fn mask_of(&self, field: &str) -> Option<String> {
        self.pipeline.recipe.fields.get(field)?.mask.clone()
    }

    /// A field's frames and their mask, if its statistics count each frame once.
    fn counted_frames(&self, field: &FieldSchema) -> Result<Option<(&Frames, Option<Frames>)>> {
        let counts_steps =
            self.pipeline.recipe.preset == Some(Preset::OpenPi) && field.steps.is_some();
        let Some(frames) = self.per_frame.get(&field.name).filter(|_| !counts_steps) else {
            return Ok(None);
        };
        let mask = self.mask_of(&field.name).map(|mask| self.dataset.field(&mask)).transpose()?;
        Ok(Some((frames, mask.map(|mask| Frames::new(mask, self.pipeline.sampling.selection())))))
    }

    /// What shows a field's values to an accumulator.
    fn feed(&mut self, field: FieldSchema) -> Result<Feed<'_>> {
        if self.counted_frames(&field)?.is_none() {
            stream_all(&mut self.pipeline, self.dataset, &self.to_load, self.environment)?;
        }
        match self.counted_frames(&field)? {
            Some((frames, mask)) => statistics::feed_frames(frames, mask, self.environment),
            None => {
                let mask = self.mask_of(&field.name);
                statistics::feed_samples(&self.pipeline, field, mask, self.environment)
            }
        }
    }

    /// An image's stored and delivered ranges, if they are known.
    fn units(&self, field: &str, spec: &FieldSpec) -> Option<Units> {
        let field = self.dataset.field(field).ok().filter(|field| field.is_image())?;
        let stored = match (spec.image.as_ref().and_then(|image| image.range), field.dtype()) {
            (Some(range), _) => range,
            (None, DType::UInt8) => [0.0, 255.0],
            (None, DType::UInt16) => [0.0, 65_535.0],
            (None, _) => return None,
        };
        let white = pixels(spec).map(|pixels| if pixels == Pixels::UInt8 { 255.0 } else { 1.0 });
        Some(Units { stored, delivered: white.map_or(stored, |white| [0.0, white]) })
    }

    /// The statistics that the recipe names for a field, unless they are to be fitted.
    pub fn stored_statistics(
        &self,
        field: &str,
        spec: &FieldSpec,
    ) -> Result<Option<StoredStatistics>> {
        let recipe = &self.pipeline.recipe;
        match spec.statistics.as_deref().or(recipe.statistics.as_deref()) {
            None | Some("fitted") => Ok(None),
            Some("imagenet") if self.units(field, spec).is_none() => {
                let cause = "ImageNet's statistics need an image whose range is known";
                Err(Error::field(self.dataset.origin(), field, cause))
            }
            Some("imagenet") => Ok(Some(StoredStatistics::imagenet(field))),
            Some("stored") => {
                let none = || Error::file(self.dataset.origin(), "it has no stored statistics");
                self.dataset.stored_statistics()?.ok_or_else(none).map(Some)
            }
            Some(word) if !word.ends_with(".json") => {
                let hint = text::suggest(word, ["fitted", "stored", "imagenet"]);
                // An address may hold a password.
                let word = word.split_once("://").map_or(word.into(), |it| format!("{}://…", it.0));
                let cause = format!(
                    "unknown statistics '{word}'; {hint} (a file's name must end in .json)"
                );
                Err(Error::usage(cause))
            }
            Some(path) => {
                let (origin, bytes) = self.environment.file(recipe, path)?;
                StoredStatistics::parse(&origin, &bytes).map(Some)
            }
        }
    }
}

fn pixels(spec: &FieldSpec) -> Option<Pixels> {
    spec.image.as_ref()?.dtype
}
