//! Frozen recipes: a recipe, its statistics and its plugins in one file.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tensormill_core::pipeline::{Chain, Provenance, Step, Tensors};
use tensormill_core::recipe::Recipe;
use tensormill_core::{Cpu, Dataset, Error, FieldSchema, Framing, Result, Summary, sha256};
use tensormill_sandbox::{Plugin, builtin};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::Host;
use crate::resolve::HostEnvironment;
use tensormill_files::{read_within, write_atomically};

/// Version 2 adds framings and provenance, and version 3 aliases and cameras of unknown size. A file
/// is written in the lowest version that holds it.
const VERSION: u64 = 3;
const STEPS: &str = "frozen.json";
const RECIPE: &str = "recipe.toml";
const MOST_FILE_BYTES: u64 = 1_000_000_000;
/// What a member other than a plugin may inflate to.
const MOST_TEXT_BYTES: u64 = 256_000_000;

/// A recipe with its fitted statistics and its plugins. It needs no dataset.
///
/// ```
/// use tensormill::{FrozenRecipe, Host, Mode, Recipe, Tensor};
///
/// let recipe = Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MinMax);
/// let frozen = FrozenRecipe::fit(&tensormill::demo_dataset()?, &recipe, &Host::new())?;
/// let frozen = FrozenRecipe::from_bytes("policy.frozen", &frozen.to_bytes()?, &Host::new())?;
///
/// let predicted = Tensor::from_slice(&[16, 2], &[0.0f32; 32])?;
/// let raw = frozen.denormalize([("action".into(), predicted)].into())?;
/// assert_eq!(raw["action"].shape(), [16, 2]);
/// # Ok::<(), tensormill::Error>(())
/// ```
#[derive(Clone)]
pub struct FrozenRecipe {
    pub(crate) recipe: Recipe,
    pub(crate) chain: Chain,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredChain {
    version: u64,
    inputs: Vec<FieldSchema>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    framings: BTreeMap<String, Framing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provenance: Option<Provenance>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    aliases: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsized_cameras: Vec<String>,
    steps: Vec<StoredStep>,
}

#[derive(Serialize, Deserialize)]
struct StoredStep {
    name: String,
    sha256: String,
    /// Whether fingerprints know it by its name, as they must after a newer one has replaced it.
    builtin: bool,
    /// The step's configuration as text, so that the plugin gets the very bytes that it was fitted
    /// with.
    config: String,
    statistics: BTreeMap<String, Summary>,
}

impl FrozenRecipe {
    /// Fits a recipe on a dataset's training episodes.
    pub fn fit(dataset: &Dataset, recipe: &Recipe, host: &Host) -> Result<Self> {
        Chain::fit(dataset, recipe, Cpu, &HostEnvironment(host))
            .map(|(recipe, chain)| Self { recipe, chain })
    }

    /// Takes raw fields to the bits that training fed the model. Random steps run as they do in
    /// validation.
    ///
    /// Give any of the recipe's fields, for one sample or for a batch. A camera's frame may be
    /// `uint8 [height, width, 3]`, of any size with the proportions that it was recorded in.
    pub fn normalize(&self, tensors: Tensors) -> Result<Tensors> {
        self.chain.forward(tensors)
    }

    /// Takes a model's fields back to raw values, through each step's inverse.
    pub fn denormalize(&self, tensors: Tensors) -> Result<Tensors> {
        self.chain.inverse(tensors, Tensors::new())
    }

    /// Like [`denormalize`](Self::denormalize), beside the observation that the model acted on.
    /// Relative actions, in a chunk of any length, become absolute by its raw state.
    pub fn denormalize_with_raw(&self, tensors: Tensors, raw: &Tensors) -> Result<Tensors> {
        let needed = raw.iter().filter(|(name, _)| self.needs_raw(name));
        self.chain.inverse(tensors, needed.map(|(name, it)| (name.clone(), it.clone())).collect())
    }

    /// Whether denormalizing can need this field of the raw observation.
    pub fn needs_raw(&self, name: &str) -> bool {
        self.chain.is_context(self.aliases().get(name).map_or(name, String::as_str))
    }

    /// Other names under which raw fields may be given, each with the field's own.
    pub fn aliases(&self) -> &BTreeMap<String, String> {
        &self.chain.aliases
    }

    /// Whether the recipe's choice or split of episodes was made for other data than this dataset.
    pub fn is_of_other_data(&self, dataset: &Dataset) -> bool {
        self.chain.provenance.as_ref().is_some_and(|it| !it.matches_data(dataset, &self.recipe))
    }

    /// The recipe for a loader of this dataset. On other data than its own, it takes all episodes.
    pub fn recipe_for(&self, dataset: &Dataset) -> Recipe {
        let mut recipe = self.recipe.clone();
        if self.is_of_other_data(dataset) {
            (recipe.episodes, recipe.validation) = (None, 0.0);
        }
        recipe
    }

    /// Refuses other data whose frame rate would change what the windows span.
    pub(crate) fn check_rate(&self, dataset: &Dataset, recipe: &Recipe) -> Result<()> {
        let Some(provenance) = &self.chain.provenance else { return Ok(()) };
        let is_given = recipe.fps != self.recipe.fps;
        let fps = if is_given { recipe.fps } else { dataset.metadata().fps };
        // A rate that was given in training may overrule that dataset's own.
        let is_own = self.recipe.fps.is_some() && !self.is_of_other_data(dataset);
        if is_own && !is_given { Ok(()) } else { provenance.check_rate(dataset, fps) }
    }

    /// Refuses a recipe whose values these steps would not give.
    pub(crate) fn check_compatible(&self, recipe: &Recipe) -> Result<()> {
        let own = &self.recipe;
        let fields =
            || recipe.fields.iter().filter_map(|(name, it)| Some((it, own.fields.get(name)?)));
        macro_rules! differs {
            ($option:ident) => {
                fields().any(|(a, b)| a.$option != b.$option)
            };
        }
        let changes = [
            ("preset", recipe.preset != own.preset),
            ("normalize", recipe.normalize != own.normalize || differs!(normalize)),
            ("statistics", recipe.statistics != own.statistics || differs!(statistics)),
            ("resident", recipe.resident != own.resident || differs!(resident)),
            ("image", recipe.image != own.image || differs!(image)),
            ("cameras", recipe.cameras != own.cameras),
            ("mask", differs!(mask)),
            ("transform", recipe.transforms != own.transforms),
            ("fit_episodes", recipe.fit_episodes != own.fit_episodes),
        ];
        match changes.iter().find(|(_, is_changed)| *is_changed) {
            Some((name, _)) => {
                Err(Error::usage(format!("{name} cannot be changed in a frozen recipe")))
            }
            None => Ok(()),
        }
    }

    /// The last step, if there is one.
    pub fn last_step(&self) -> Option<&Step> {
        self.chain.steps().last().map(|step| &**step)
    }

    /// The recipe.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The names of its batches' texts, which pass through no step.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.chain.texts()
    }

    /// Whether its batches have each sample's task, which passes through no step.
    pub fn has_tasks(&self) -> bool {
        self.chain.has_task()
    }

    /// The fields as they are stored.
    pub fn inputs(&self) -> &[FieldSchema] {
        self.chain.inputs()
    }

    /// The fields as the model gets them.
    pub fn outputs(&self) -> &[FieldSchema] {
        self.chain.outputs()
    }

    /// The name of each step's plugin, in order.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.chain.steps().iter().map(|step| step.component().name())
    }

    /// The statistics that a field is normalized with.
    pub fn statistics(&self, field: &str) -> Option<&Summary> {
        self.chain.statistics(field)
    }

    /// Writes the file, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path, |out| out.write_all(&bytes))
    }

    /// Reads a file. Its plugins run under the host's limits, like any others.
    pub fn load(path: impl AsRef<Path>, host: &Host) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&path.display().to_string(), &read_within(path, MOST_FILE_BYTES)?, host)
    }

    /// Whether a file starts as a frozen recipe does, and not as a TOML one.
    pub fn is_frozen(path: impl AsRef<Path>) -> bool {
        let (path, mut start) = (path.as_ref(), [0; 4]);
        // A pipe would lose the bytes that are read here.
        let read = path.is_file().then(|| fs::File::open(path)?.read_exact(&mut start));
        matches!(read, Some(Ok(()))) && start == *b"PK\x03\x04"
    }

    /// The bytes of the file. The same recipe and data always give the same.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut members = BTreeMap::new();
        let steps = self.chain.steps().iter().map(|step| {
            let (plugin, sha256) = (step.component(), sha256(step.component().bytes()));
            members.insert(plugin_member(&sha256), plugin.bytes().to_vec());
            let statistics = step.statistics().map(|(name, s)| (name.into(), s.clone())).collect();
            StoredStep {
                name: plugin.name().into(),
                builtin: plugin.identity() != sha256,
                sha256,
                config: step.config().into(),
                statistics,
            }
        });
        let (inputs, framings) = (self.inputs().into(), self.chain.framings().clone());
        let provenance = self.chain.provenance.clone();
        let (aliases, steps) = (self.chain.aliases.clone(), steps.collect());
        let unsized_cameras = self.chain.unsized_cameras.clone();
        let earlier = if framings.is_empty() && provenance.is_none() { 1 } else { 2 };
        let version =
            if aliases.is_empty() && unsized_cameras.is_empty() { earlier } else { VERSION };
        let stored =
            StoredChain { version, inputs, framings, provenance, aliases, unsized_cameras, steps };
        members.insert(STEPS.into(), serde_json::to_vec_pretty(&stored).map_err(Error::usage)?);
        members.insert(RECIPE.into(), self.recipe.to_toml()?.into());

        let zip = || -> io::Result<Vec<u8>> {
            let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
            for (name, bytes) in members {
                zip.start_file(
                    name,
                    SimpleFileOptions::default().last_modified_time(zip::DateTime::DEFAULT),
                )?;
                zip.write_all(&bytes)?;
            }
            Ok(zip.finish()?.into_inner())
        };
        zip().map_err(Error::usage)
    }

    /// Reads the bytes of a file. `origin` names it in messages.
    pub fn from_bytes(origin: &str, bytes: &[u8], host: &Host) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::file(origin, format!("it is not a frozen recipe, or is damaged: {cause}"))
        };
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
        let mut member = |name: &str, most: u64| {
            let mut bytes = Vec::new();
            let file = zip.by_name(name).map_err(io::Error::from);
            let read =
                file.and_then(|file| file.take(most.saturating_add(1)).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(|error| damaged(&format!("{name}: {error}")))
        };
        let json = member(STEPS, MOST_TEXT_BYTES)?;
        let Versioned { version } = serde_json::from_slice(&json).map_err(|e| damaged(&e))?;
        if version > VERSION {
            let cause =
                format!("it has version {version}, and this Tensormill reads up to {VERSION}");
            return Err(Error::file(origin, cause));
        }
        let stored: StoredChain = serde_json::from_slice(&json).map_err(|error| damaged(&error))?;
        let recipe = Recipe::parse(origin, &member(RECIPE, MOST_TEXT_BYTES)?)?;
        if !stored.inputs.is_sorted_by(|a, b| a.name < b.name) {
            return Err(damaged(&"its fields are not in name order"));
        }

        let mut chain = Chain::new(stored.inputs, &recipe);
        (chain.provenance, chain.aliases) = (stored.provenance, stored.aliases);
        chain.unsized_cameras = stored.unsized_cameras;
        for (name, framing) in stored.framings {
            chain.frame(&name, framing).map_err(|cause| damaged(&format!("'{name}': {cause}")))?;
        }
        for StoredStep { name, sha256, builtin, config, mut statistics } in stored.steps {
            if host.replacements.contains_key(&name) {
                return Err(Error::file(
                    origin,
                    format!("its step '{name}' is frozen, and cannot be replaced"),
                ));
            }
            let bytes = member(&plugin_member(&sha256), host.policy.limits.file)?;
            let plugin = match builtin {
                true => builtin::stored(&name, bytes)?,
                false => Plugin::from_bytes(&name, bytes)?,
            };
            let component = host.policy.load(&plugin)?;
            if plugin.sha256() != sha256 {
                return Err(damaged(&format!("plugin '{name}' does not have its SHA-256")));
            }
            let step = Step::new(component, config, chain.outputs().into(), |field, _| {
                let summary = statistics.remove(&field.name).filter(|summary| summary.fits(field));
                summary.ok_or_else(|| damaged(&format!("field '{}' lacks statistics", field.name)))
            })?;
            chain.push(Arc::new(step));
        }
        Ok(Self { recipe, chain })
    }
}

fn plugin_member(sha256: &str) -> String {
    format!("plugins/{sha256}.wasm")
}
