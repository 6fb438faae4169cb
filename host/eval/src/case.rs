//! Running one case of a suite.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tensormill::text::{self, grouped};
use tensormill::{
    Batch, BatchWriter, Dataset, Digest, Host, Interface, Loader, Plugin, Recipe, Tensors,
    TransformSpec,
};

use crate::compare::{Tolerance, same_batches, samples};
use crate::report::Checks;
use crate::{Case, Evaluator, Suite, contract};

/// A case with its data at hand.
pub struct Trial<'a> {
    case: &'a Case,
    suite: &'a Suite,
    host: &'a Host,
    dataset: Dataset,
    recipe: Recipe,
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case, suite: &'a Suite, host: &'a Host) -> Result<Self> {
        let dataset = case.dataset.as_ref().map(|path| tensormill::open(suite.resolve(path)));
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
        Ok(Self { case, suite, host, dataset, recipe })
    }

    /// Returns the digest to record, if the evaluator is updating and the case should have one.
    pub fn run(
        &self,
        plugin: &Plugin,
        evaluator: &Evaluator<'_>,
        checks: &mut Checks<'_>,
    ) -> Result<Option<String>> {
        // Made first, so that a fault in the case itself is not held against the plugin.
        let plain = Loader::builder(&self.dataset, &self.recipe).host(self.host).build()?;
        let inputs = tensors(&self.batches(&plain)?);

        let (metered, roles) = (plugin.with_new_usage(), plugin.manifest().interfaces());
        let first_run = || {
            self.loader(&metered, &roles).and_then(|loader| Ok((self.batches(&loader)?, loader)))
        };
        let Some((batches, loader)) = checks.needs("runs as it declares", first_run)? else {
            return Ok(None);
        };
        let (fuel, memory) = (metered.usage().fuel(), metered.usage().peak_memory());
        let outputs = tensors(&batches);
        checks.check("same bits on a second run", || {
            same_batches(&self.outputs(plugin)?, &outputs, Tolerance::EXACT)?;
            let again = same_batches(&tensors(&self.batches(&loader)?), &outputs, Tolerance::EXACT);
            again.context("it keeps state between calls")
        });
        if roles.contains(&Interface::Transform) {
            // In no other role, or it could choose the very inputs that it is checked on.
            match self
                .loader(plugin, &[Interface::Transform])
                .and_then(|it| Ok((self.batches(&it)?, it)))
            {
                Ok((batches, loader)) => {
                    contract::transform::check(&loader, &inputs, &tensors(&batches), checks)
                }
                Err(error) => checks.check("runs beside the built-ins", || Err(error)),
            }
        }

        let Case { expected, reference, .. } = self.case;
        let mut digest = Digest::new();
        batches.iter().for_each(|batch| digest.update(batch));
        let is_recording = evaluator.update && checks.have_passed();
        let tolerance = Tolerance { absolute: self.case.atol, relative: self.case.rtol };
        match expected.as_ref().map(|path| self.suite.resolve(path)) {
            Some(path) if is_recording => {
                save(&path, &loader, &batches)?;
                checks.note("expected outputs", "recorded".into());
            }
            Some(path) => {
                let stored =
                    tensormill::open(&path).context("`--update` records expected outputs")?;
                checks.check("expected outputs", || {
                    same_batches(&outputs, &cut_like(&stored, &outputs)?, tolerance)
                });
            }
            None => {}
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
        match (&self.case.digest, digest.hex()) {
            (_, actual) if is_recording && wants_digest => {
                checks.note("digest", format!("recorded {actual}"))
            }
            (Some(wanted), actual) => checks.check("digest", || {
                ensure!(wanted.eq_ignore_ascii_case(&actual), "{actual}, expected {wanted}");
                Ok(())
            }),
            (None, _) => {}
        }
        checks.budget("fuel", fuel, self.case.fuel, grouped);
        checks.budget("memory", memory, self.case.memory()?, text::bytes);
        Ok((is_recording && wants_digest).then(|| digest.hex()))
    }

    /// A loader with the plugin in these roles.
    fn loader(&self, plugin: &Plugin, roles: &[Interface]) -> Result<Loader> {
        let (mut host, mut recipe) = (self.host.clone(), self.recipe.clone());
        for interface in roles {
            match interface {
                Interface::Transform => {
                    // Under a name of its own, so that it takes no built-in's place by accident.
                    let mut step = TransformSpec::new("the plugin under evaluation");
                    step.config = self.case.config.clone();
                    (host, recipe) =
                        (host.plugin_as(&step.plugin, plugin.clone()), recipe.transform(step));
                }
                role => host = host.replace(role.name(), plugin.clone())?,
            }
        }
        Ok(Loader::builder(&self.dataset, &recipe).host(&host).build()?)
    }

    fn batches(&self, loader: &Loader) -> Result<Vec<Batch>> {
        Ok(loader.epoch(0).take(self.case.batches).collect::<Result<_, _>>()?)
    }

    fn outputs(&self, plugin: &Plugin) -> Result<Vec<Tensors>> {
        Ok(tensors(&self.batches(&self.loader(plugin, &plugin.manifest().interfaces())?)?))
    }
}

fn tensors(batches: &[Batch]) -> Vec<Tensors> {
    batches.iter().map(|batch| batch.clone().into_map()).collect()
}

fn save(path: &Path, loader: &Loader, batches: &[Batch]) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path)).context(path.display().to_string())?;
    let mut writer = BatchWriter::create(path, loader.schema())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.finish()?)
}

/// Stored arrays, cut into batches of the same sizes as `batches`.
fn cut_like(stored: &Dataset, batches: &[Tensors]) -> Result<Vec<Tensors>> {
    let total = batches.iter().map(samples).sum::<usize>() as u64;
    ensure!(stored.frames() == total, "{total} samples, expected {}", stored.frames());
    let mut end = 0;
    let next = |batch| {
        let rows = end..end + samples(batch) as u64;
        end = rows.end;
        stored.fields().map(|field| Ok((field.name().into(), field.read(rows.clone())?))).collect()
    };
    batches.iter().map(next).collect()
}
