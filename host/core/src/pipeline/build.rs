//! Building a pipeline: choosing frames, and adding steps that are fitted here or were before.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::fit::{IMAGE, fit_together};
use super::frames::{Frames, check_chunks};
use super::load::load;
use super::sampling::Sampling;
use super::{Chain, Content, Pipeline, Provenance, Share, Step};
use crate::recipe::{Part, Recipe};
use crate::{
    Dataset, Device, Environment, Error, FieldSchema, Framing, Result, Role, TASK, schema, sha256,
};

impl<D: Device> Pipeline<D> {
    /// Fits a recipe to a dataset, unless `fitted` has its steps already, and loads the fields.
    pub fn new(
        dataset: &Dataset,
        recipe: &Recipe,
        fitted: Option<&Chain>,
        share: Share,
        device: D,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let build = || {
            let fps = rate_of_windows(dataset, recipe)
                .or(fitted.and_then(|it| it.provenance.as_ref()?.fps()));
            let (dataset, recipe) = resolve(dataset, recipe, fitted, environment)?;
            let start =
                |recipe, share| Builder::new(&dataset, recipe, share, device.clone(), environment);
            let mut builder = start(recipe.clone(), share)?;
            match (fitted, &recipe.fit_episodes, share.part) {
                (Some(chain), ..) => builder.reuse_fitted_steps(chain)?,
                (None, None, Part::Train) => builder.fit()?,
                (None, ..) => {
                    let training = start(for_fitting(recipe), Share::default());
                    let mut training = training.map_err(while_fitting)?;
                    training.fit()?;
                    builder.reuse_fitted_steps(&training.pipeline.chain)?;
                }
            }
            if share.part == Part::Validation {
                builder.skip_augmentation()?;
            }
            builder.pipeline.chain.provenance =
                Provenance::new(&dataset, &builder.pipeline.recipe, fps);
            builder.finish()
        };
        build().map_err(|error| error.working_on(dataset.origin()))
    }
}

impl Chain {
    /// Fits a recipe's steps on its training episodes, and loads no field that it need not.
    /// Also returns the recipe with every field spelt out.
    pub fn fit<D: Device>(
        dataset: &Dataset,
        recipe: &Recipe,
        device: D,
        environment: &dyn Environment,
    ) -> Result<(Recipe, Self)> {
        let mut fitted = Self::fit_pooled(&[(dataset, recipe)], device, environment)?;
        Ok(fitted.remove(0))
    }

    /// Like [`fit`](Self::fit) for each of some datasets, with statistics over all of them together.
    pub(crate) fn fit_pooled<D: Device>(
        pool: &[(&Dataset, &Recipe)],
        device: D,
        environment: &dyn Environment,
    ) -> Result<Vec<(Recipe, Self)>> {
        let origin = pool.first().map_or("", |(dataset, _)| dataset.origin());
        let resolved = pool.iter().map(|&(dataset, recipe)| {
            resolve(dataset, recipe, None, environment)
                .map_err(|it| it.working_on(dataset.origin()))
        });
        let resolved = resolved.collect::<Result<Vec<_>>>()?;
        let builders = resolved.iter().map(|(dataset, recipe)| {
            let training = for_fitting(recipe.clone());
            Builder::new(dataset, training, Share::default(), device.clone(), environment)
                .map_err(|error| error.working_on(dataset.origin()))
        });
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        fit_together(&mut builders, |_| false).map_err(|error| error.working_on(origin))?;
        let each = builders.into_iter().zip(&resolved).zip(pool);
        each.map(|((builder, (dataset, recipe)), (given, as_given))| {
            let mut chain = builder.pipeline.chain;
            chain.provenance = Provenance::new(dataset, recipe, rate_of_windows(given, as_given));
            chain.float16_fields()?;
            Ok((recipe.clone(), chain))
        })
        .collect()
    }
}

/// The frame rate by which a recipe's windows are cut, if some are in seconds.
fn rate_of_windows(dataset: &Dataset, recipe: &Recipe) -> Option<f64> {
    let has_seconds = recipe.fields.values().any(|spec| spec.window.is_in_seconds());
    recipe.fps.or(dataset.metadata().fps).filter(|_| has_seconds)
}

/// Narrows the dataset to the fields in use, and spells those out in the recipe.
fn resolve(
    dataset: &Dataset,
    recipe: &Recipe,
    fitted: Option<&Chain>,
    environment: &dyn Environment,
) -> Result<(Dataset, Recipe)> {
    if !dataset.sources().is_empty() {
        return Err(dataset.nothing_readable());
    }
    let dataset = &dataset.edited(&recipe.edits)?;
    if recipe.fields.is_empty() && dataset.fields().next().is_some() {
        let is_array = |(name, _): &(&str, _)| !dataset.metadata().videos.contains_key(*name);
        dataset
            .faulty_fields()
            .filter(is_array)
            .try_for_each(|(_, error)| environment.warn_or_refuse(error.clone()))?;
    }
    // A frozen recipe has the fields that it was fitted with, whatever this dataset offers.
    let was_fitted = |name: &str| fitted.is_none_or(|it| schema::find(it.inputs(), name).is_some());
    let is_default = |name: &str| match name {
        TASK => fitted.is_none_or(Chain::has_task),
        field => was_fitted(field),
    };
    let recipe = recipe.resolved_with(dataset, &is_default)?;
    narrowed(dataset, recipe, environment)
}

/// The dataset with only the fields of a recipe that is spelt out.
pub(super) fn narrowed(
    dataset: &Dataset,
    recipe: Recipe,
    environment: &dyn Environment,
) -> Result<(Dataset, Recipe)> {
    let masks = recipe.fields.values().filter_map(|spec| spec.mask.as_deref());
    let names = recipe.fields.keys().map(String::as_str).filter(|name| !dataset.is_text(name));
    let dataset = dataset.select(names.chain(masks))?;
    dataset.fields().try_for_each(|field| check_chunks(field, environment))?;
    Ok((dataset, recipe))
}

fn while_fitting(mut error: Error) -> Error {
    if let Error::Refused { cause, .. } = &mut error {
        cause.insert_str(0, "in the episodes that statistics are fitted on: ");
    }
    error
}

pub(super) fn for_fitting(mut recipe: Recipe) -> Recipe {
    if let Some(episodes) = recipe.fit_episodes.take() {
        recipe = recipe.episodes(episodes).validation(0.0);
    }
    recipe.drop_last(false)
}

pub(super) struct Builder<'a, D: Device> {
    pub dataset: &'a Dataset,
    pub environment: &'a dyn Environment,
    /// The pipeline under construction. Its fields are not loaded until they are needed.
    pub pipeline: Pipeline<D>,
    /// What is to be loaded for each window.
    pub to_load: Vec<Frames>,
    /// The fields that only frame steps have touched, whose statistics are therefore over frames.
    pub per_frame: BTreeMap<String, Frames>,
}

impl<'a, D: Device> Builder<'a, D> {
    pub(super) fn new(
        dataset: &'a Dataset,
        recipe: Recipe,
        share: Share,
        device: D,
        environment: &'a dyn Environment,
    ) -> Result<Self> {
        let sampling =
            Sampling::new(environment.component(Role::Sampler)?, dataset, &recipe, share)?;
        dataset.check_sound(sampling.selection().ranges())?;
        let (mut to_load, mut fields) = (Vec::new(), Vec::new());
        let tensors = recipe.fields.iter().filter(|(name, _)| !dataset.is_text(name));
        for (window, (name, spec)) in tensors.enumerate() {
            let stored = dataset.field(name)?;
            let offsets = spec.window.to_vec()?;
            let steps = spec.window.has_time_axis().then_some(offsets.len());
            let anchor = offsets.iter().position(|&offset| offset == 0);
            let field = FieldSchema { steps, anchor, ..stored.schema() };
            if sampling.outline().padded {
                let mask = field.pad_mask();
                if recipe.fields.contains_key(&mask.name) {
                    return Err(stored.error(format!("its padding would replace '{}'", mask.name)));
                }
                fields.push((mask, Content::PadMask(window)));
            }
            fields.push((field, Content::Values(window)));
            to_load.push(Frames::new(stored, sampling.selection()));
        }
        fields.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let schema: Vec<FieldSchema> = fields.iter().map(|(field, _)| field.clone()).collect();
        let per_frame = to_load.iter().map(|it| (it.schema().name.clone(), it.clone())).collect();
        let pipeline = Pipeline {
            device,
            chain: Chain::new(schema.clone(), &recipe),
            recipe,
            sampling: Arc::new(sampling),
            schema: schema.into(),
            held: Vec::new(),
            texts: Vec::new(),
            contents: fields.into_iter().map(|(field, content)| (field.name, content)).collect(),
            fingerprint: String::new(),
            skipped: Vec::new(),
        };
        Ok(Self { dataset, environment, pipeline, to_load, per_frame })
    }

    /// Takes over steps that were fitted on other episodes, or on another dataset.
    fn reuse_fitted_steps(&mut self, chain: &Chain) -> Result<()> {
        let ours = self.pipeline.chain.inputs();
        for field in ours.iter().chain(chain.inputs()) {
            let [found, fitted] = [ours, chain.inputs()].map(|s| schema::find(s, &field.name));
            if found != fitted {
                let [found, fitted] =
                    [found, fitted].map(|field| field.map_or("absent".into(), ToString::to_string));
                let now = if found == fitted { "at other offsets" } else { &found };
                let cause = format!("it is {now}, but was {fitted} when the recipe was fitted");
                return Err(Error::field(self.dataset.origin(), &field.name, cause));
            }
        }
        chain.framings().iter().try_for_each(|(name, &framing)| self.frame(name, framing))?;
        chain.steps().iter().for_each(|step| self.push(step.clone()));
        Ok(())
    }

    /// Leaves out the random steps that do not ask to run in validation, or has their forms for
    /// evaluation run instead.
    fn skip_augmentation(&mut self) -> Result<()> {
        let Pipeline { chain, recipe, schema, skipped, .. } = &mut self.pipeline;
        // Only these two steps are added to those that the recipe lists.
        let is_listed = |name: &str| ![Role::Normalize.name(), IMAGE].contains(&name);
        let steps =
            chain.steps().iter().enumerate().filter(|it| is_listed(it.1.component().name()));
        let specs = recipe.transforms.iter().filter(|spec| is_listed(&spec.plugin));
        for ((place, step), _) in steps
            .zip(specs)
            .filter(|((_, step), spec)| step.description().random && !spec.validation)
        {
            skipped.push(place);
            if step.for_evaluation()?.is_some() {
                continue;
            }
            let is_new = |name: &String| !step.is_given(name);
            let adds = |name: &String| is_new(name) && step.replaces(name);
            let mut later =
                chain.steps()[place + 1..].iter().flat_map(|it| &it.description().reads);
            if step.inputs().iter().any(|field| !step.outputs().contains(field))
                || step.input_layouts() != step.output_layouts()
                || later.any(adds)
            {
                return Err(Error::usage(format!(
                    "step '{}' is random, and validation cannot do without it, since it changes \
                     the fields' shapes; give it validation = true",
                    step.component().name()
                )));
            }
            *schema = schema.iter().filter(|field| !adds(&field.name)).cloned().collect();
        }
        Ok(())
    }

    /// Frames a field's pictures, which happens before every step.
    pub(super) fn frame(&mut self, name: &str, framing: Framing) -> Result<()> {
        let framed = self.pipeline.chain.frame(name, framing);
        framed.map_err(|cause| Error::field(self.dataset.origin(), name, cause))?;
        self.pipeline.schema = self.pipeline.chain.outputs().into();
        let all = self.to_load.iter_mut().chain(self.per_frame.values_mut());
        all.filter(|it| it.schema().name == name).try_for_each(|frames| frames.frame(framing))
    }

    pub(super) fn push(&mut self, step: Arc<Step>) {
        self.pipeline.schema = step.outputs().into();
        self.pipeline.chain.push(step.clone());
        if !self.pipeline.transforms_batches() {
            self.to_load.iter_mut().for_each(|frames| frames.push(&step));
        }
        if step.description().is_per_frame() {
            self.per_frame.values_mut().for_each(|frames| frames.push(&step));
        } else {
            self.per_frame.retain(|name, _| !step.replaces(name));
        }
    }

    fn finish(mut self) -> Result<Pipeline<D>> {
        let contents =
            load(&mut self.pipeline, self.dataset, &self.to_load, self.environment)?.to_string();
        let Pipeline { sampling, chain, .. } = &self.pipeline;
        let steps = chain.steps().iter().map(|step| {
            let config = serde_json::from_str(step.config()).unwrap_or(json!(step.config()));
            let mut facts = vec![json!(step.component().identity()), config];
            facts.push(json!(Vec::from_iter(step.statistics())));
            facts.extend(step.files().iter().map(|(key, bytes)| json!([key, sha256(bytes)])));
            facts
        });
        let mut identity = vec![
            sampling.identity(),
            json!(chain.inputs()),
            json!(Vec::from_iter(steps)),
            json!(contents),
        ];
        identity.extend((!chain.framings().is_empty()).then(|| json!(chain.framings())));
        // Checkpoints store the fingerprint, so its inputs are part of their format.
        let fingerprint = sha256(crate::json::canonical(identity.into()).to_string().as_bytes());
        Ok(Pipeline { fingerprint, ..self.pipeline })
    }
}
