//! Running one case of a suite.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tensormill::front::NamedFile;
use tensormill::front::text::{self, grouped};
use tensormill::{
    Batch, BatchWriter, Dataset, Digest, FieldSchema, Host, Interface, Loader, Plugin, Recipe,
    Residency, TASK, Tensor, Tensors, TransformSpec,
};

use crate::compare::{Tolerance, rows, same_batches, samples, trimmed};
use crate::report::Checks;
use crate::{Case, Evaluator, Suite, contract};

/// A case with its data at hand.
pub struct Trial<'a> {
    case: &'a Case,
    suite: &'a Suite,
    host: &'a Host,
    dataset: Dataset,
    recipe: Recipe,
    /// The case's, with its files' whole paths.
    config: serde_json::Map<String, serde_json::Value>,
}

/// What a case would expect of the plugin from now on.
pub struct Recording {
    pub digest: Option<String>,
    expected: Option<PathBuf>,
    schema: Vec<FieldSchema>,
    batches: Vec<Batch>,
}

impl Recording {
    pub fn of_digest(digest: String) -> Self {
        Self { digest: Some(digest), expected: None, schema: Vec::new(), batches: Vec::new() }
    }

    pub fn save_outputs(&self) -> Result<()> {
        let Some(path) = &self.expected else { return Ok(()) };
        std::fs::create_dir_all(path.parent().unwrap_or(path))
            .context(path.display().to_string())?;
        let mut writer = BatchWriter::create(path, &self.schema)?;
        self.batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.finish()?)
    }
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case, suite: &'a Suite, host: &'a Host, plugin: &Plugin) -> Result<Self> {
        let is_packed = plugin.manifest().step_interface() == Interface::PackedTransform;
        let dataset = case.dataset.as_ref().map(|path| host.open(suite.resolve(path)));
        let dataset = dataset.unwrap_or_else(tensormill::demo_dataset)?;
        let mut recipe = match &case.recipe {
            Some(path) => tensormill::read_recipe(suite.resolve(path))?,
            None if ["state", "action"].iter().all(|name| dataset.field(name).is_ok()) => {
                Recipe::new().window("state", 0).window("action", 0..16)
            }
            None => Recipe::new(),
        };
        // The plugin comes last of all, so that what reaches it is this recipe's batch.
        if !recipe.transforms.iter().any(|step| step.plugin == "normalize") {
            recipe = recipe.transform(TransformSpec::new("normalize"));
        }
        // Rounding would come between the plugin and the checks of its results.
        recipe.resident = Residency::Exact;
        recipe.fields.values_mut().for_each(|field| field.resident = None);
        let mut config = case.config.clone();
        for value in config.values_mut().filter(|_| is_packed) {
            let Some(named) = NamedFile::of(value) else { continue };
            suite.origin().map_or(Ok(()), |origin| named.check_pinned(&origin))?;
            value["file"] =
                std::path::absolute(suite.resolve(named.file.as_ref()))?.to_string_lossy().into();
        }
        let mut trial = Self { case, suite, host, dataset, recipe, config };
        if is_packed && case.recipe.is_none() {
            trial.offer_task(plugin)?;
        }
        Ok(trial)
    }

    /// Adds the task to the default recipe, if the plugin refuses to run without it.
    fn offer_task(&mut self, plugin: &Plugin) -> Result<()> {
        let refusal = self.loader(plugin, &[Interface::Transform]).err();
        let field = match refusal.as_ref().and_then(|it| it.downcast_ref()) {
            Some(tensormill::Error::Refused { field, .. }) => field.as_deref(),
            _ => None,
        };
        if field == Some(TASK) {
            self.recipe = self.recipe.clone().window(TASK, 0);
            if self.case.dataset.is_none() {
                self.dataset = demo_with_tasks()?;
            }
        }
        Ok(())
    }

    /// Returns what there is to record, if the plugin ran.
    pub fn run(
        &self,
        plugin: &Plugin,
        evaluator: &Evaluator<'_>,
        checks: &mut Checks<'_>,
    ) -> Result<Option<Recording>> {
        // Made first, so that a fault in the case itself is not held against the plugin.
        let plain = Loader::builder(&self.dataset, &self.recipe).host(self.host).build()?;
        let inputs = tensors(&self.batches(&plain)?)?;

        let (metered, roles) = (plugin.with_new_usage(), plugin.manifest().interfaces());
        let first_run = || {
            self.loader(&metered, &roles).and_then(|loader| Ok((self.batches(&loader)?, loader)))
        };
        let Some((batches, loader)) = checks.needs("runs as it declares", first_run)? else {
            return Ok(None);
        };
        let (fuel, memory) = (metered.usage().fuel(), metered.usage().peak_memory());
        let outputs = tensors(&batches)?;
        checks.check("same bits on a second run", || {
            same_batches(&self.outputs(plugin)?, &outputs, Tolerance::EXACT)?;
            let again =
                same_batches(&tensors(&self.batches(&loader)?)?, &outputs, Tolerance::EXACT);
            again.context("it keeps state between calls")
        });
        if roles.iter().any(|role| role.is_step()) {
            // The plugin gets no other role, or it could choose the very inputs that it is checked
            // on.
            match self
                .loader(plugin, &[Interface::Transform])
                .and_then(|it| Ok((self.batches(&it)?, it)))
            {
                Ok((batches, loader)) => {
                    contract::transform::check(&loader, &inputs, &tensors(&batches)?, checks)
                }
                Err(error) => checks.check("runs beside the built-ins", || Err(error)),
            }
        }

        let Case { expected, reference, .. } = self.case;
        let mut digest = Digest::new();
        batches.iter().for_each(|batch| digest.update(batch));
        let tolerance = Tolerance { absolute: self.case.atol, relative: self.case.rtol };
        let expected = expected.as_ref().map(|path| self.suite.resolve(path));
        if let Some(path) = expected.as_ref().filter(|_| !evaluator.update) {
            let stored = read_all(path).context("`--update` records expected outputs")?;
            checks.check("expected outputs", || {
                same_batches(
                    &outputs,
                    &cut_like(&stored, &outputs, &Vec::from_iter(loader.texts()))?,
                    tolerance,
                )
            });
        }
        if let Some(path) = reference {
            let reference =
                (evaluator.load)(&self.suite.resolve(path)).and_then(|it| self.outputs(&it));
            let reference = reference.context("the reference plugin failed")?;
            checks.check("agrees with the reference", || {
                same_batches(&outputs, &reference, tolerance)
            });
        }

        let wants_digest = self.case.digest.is_some() || expected.is_none() && reference.is_none();
        let digest = digest.hex();
        if let Some(wanted) = self.case.digest.as_ref().filter(|_| !evaluator.update) {
            checks.check("digest", || {
                ensure!(wanted.eq_ignore_ascii_case(&digest), "{digest}, expected {wanted}");
                Ok(())
            });
        }
        checks.budget("fuel", fuel, self.case.fuel, grouped);
        checks.budget("memory", memory, self.case.memory()?, text::bytes);
        let (digest, schema) = (wants_digest.then_some(digest), loader.schema().into());
        Ok(Some(Recording { digest, expected, schema, batches }))
    }

    /// A loader with the plugin in these roles.
    fn loader(&self, plugin: &Plugin, roles: &[Interface]) -> Result<Loader> {
        let (mut host, mut recipe) = (self.host.clone(), self.recipe.clone());
        for role in roles.iter().filter(|role| !role.is_step()) {
            host = host.component(role.name(), plugin.clone())?;
        }
        if roles.iter().any(|role| role.is_step()) {
            // The step has a name of its own, so that it takes no built-in's place by accident.
            let mut step = TransformSpec::new("the plugin under evaluation");
            step.config = self.config.clone();
            (host, recipe) = (host.plugin_as(&step.plugin, plugin.clone()), recipe.transform(step));
        }
        Ok(Loader::builder(&self.dataset, &recipe).host(&host).build()?)
    }

    fn batches(&self, loader: &Loader) -> Result<Vec<Batch>> {
        Ok(loader.epoch(0).take(self.case.batches).collect::<Result<_, _>>()?)
    }

    fn outputs(&self, plugin: &Plugin) -> Result<Vec<Tensors>> {
        tensors(&self.batches(&self.loader(plugin, &plugin.manifest().interfaces())?)?)
    }
}

/// Each batch's tensors, with its texts as a step takes them.
fn tensors(batches: &[Batch]) -> Result<Vec<Tensors>> {
    let all = |batch: &Batch| {
        let texts =
            batch.texts().iter().map(|(name, it)| Ok((name.clone(), Tensor::from_texts(it)?)));
        texts.chain(batch.clone().into_map().into_iter().map(Ok)).collect()
    };
    batches.iter().map(all).collect()
}

fn demo_with_tasks() -> Result<Dataset> {
    const TASKS: [&str; 4] = [
        "Push the block to the goal.",
        "pick up the  RED cup",
        "Stell die Tasse zurück",
        "把杯子放回去",
    ];
    let demo = tensormill::demo_dataset()?;
    let mut metadata = demo.metadata().clone();
    let tasks = TASKS.iter().cycle().take(demo.episode_ends().len());
    metadata.tasks = tasks.map(|&task| vec![task.into()]).collect();
    Ok(demo.with_metadata(metadata))
}

fn read_all(path: &Path) -> Result<Tensors> {
    let stored = tensormill::open(path)?;
    stored.unreadable_fields().try_for_each(|(_, error)| Err(error.clone()))?;
    let read = |field: &tensormill::Field| {
        stored.check_length(field)?;
        Ok((field.name().into(), field.read_all()?))
    };
    stored.fields().map(read).collect()
}

/// Stored arrays, cut into batches of the same sizes as `batches`.
fn cut_like(stored: &Tensors, batches: &[Tensors], texts: &[&str]) -> Result<Vec<Tensors>> {
    let total: usize = batches.iter().map(samples).sum();
    ensure!(samples(stored) == total, "{total} samples, expected {}", samples(stored));
    let mut end = 0;
    let next = |batch| {
        let range = end..end + samples(batch);
        end = range.end;
        trimmed(rows(stored, range)?, |name| texts.contains(&name))
    };
    batches.iter().map(next).collect()
}
