//! A frozen recipe's file. `docs/reference/file-formats.md` describes it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tensormill_core::component::Component;
use tensormill_core::graph::{self, FrozenGraph, GraphRecipe};
use tensormill_core::mix::Fitted;
use tensormill_core::pipeline::{Chain, Provenance, Step};
use tensormill_core::recipe::Recipe;
use tensormill_core::{Error, FieldSchema, Framing, Result, Summary, sha256};
use tensormill_files::{read_within, write_atomically};
use tensormill_sandbox::{Plugin, builtin};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::{FrozenRecipe, Host};

/// A file is written in the lowest version that holds it.
const VERSION: u64 = 5;
const STEPS: &str = "frozen.json";
const RECIPE: &str = "recipe.toml";
const MOST_FILE_BYTES: u64 = 1_000_000_000;
/// What a member other than a plugin may inflate to.
const MOST_TEXT_BYTES: u64 = 256_000_000;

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
    /// The names of a mixture's sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sources: Vec<String>,
}

/// What `frozen.json` holds for a graph.
#[derive(Serialize, Deserialize)]
struct StoredGraph {
    version: u64,
    /// Each group's sources, and then the targets.
    arrays: Vec<StoredArray>,
}

#[derive(Serialize, Deserialize)]
struct StoredArray {
    row: Vec<usize>,
    float16: bool,
    normalized: bool,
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

type Members = BTreeMap<String, Vec<u8>>;

impl FrozenRecipe {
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
        if self.membership.is_some() {
            return Err(Error::usage(
                "one source of a mixture is not saved alone; save the mixture",
            ));
        }
        let mut members = Members::new();
        let sources = self.sources().map(String::from).collect();
        match &self.graph {
            Some(graph) => add_graph(graph, &mut members)?,
            None => add_members("", &self.recipe, &self.chain, sources, &mut members)?,
        }
        for (at, Fitted { recipe, chain, .. }) in self.fitted().iter().enumerate() {
            add_members(&source_folder(at), recipe, chain, Vec::new(), &mut members)?;
        }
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
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(origin, error))?;
        let (plugins, text_bytes_left) = (BTreeMap::new(), 2 * MOST_TEXT_BYTES);
        let mut file = Reader { origin, zip, host, plugins, text_bytes_left };
        if file.zip.index_for_name(GraphRecipe::FILE).is_some() {
            return file.graph().map(|graph| Self::with_graph(Arc::new(graph)));
        }
        let (recipe, chain, names) = file.chain("")?;
        let source = |(at, name)| {
            file.chain(&source_folder(at)).map(|(recipe, chain, _)| Fitted { name, recipe, chain })
        };
        let sources = names.into_iter().enumerate().map(source).collect::<Result<Vec<_>>>()?;
        Ok(if sources.is_empty() {
            Self::new(recipe, chain)
        } else {
            Self::of_mixture(&recipe, sources)
        })
    }
}

fn add_members(
    folder: &str,
    recipe: &Recipe,
    chain: &Chain,
    sources: Vec<String>,
    members: &mut Members,
) -> Result<()> {
    let steps = chain.steps().iter().map(|step| {
        let (plugin, sha256) = (step.component(), sha256(step.component().bytes()));
        members.entry(plugin_member(&sha256)).or_insert_with(|| plugin.bytes().to_vec());
        let statistics = step.statistics().map(|(name, s)| (name.into(), s.clone())).collect();
        StoredStep {
            name: plugin.name().into(),
            builtin: plugin.identity() != sha256,
            sha256,
            config: step.config().into(),
            statistics,
        }
    });
    let version = match chain {
        _ if !sources.is_empty() || !recipe.edits.is_empty() => 4,
        it if !it.aliases.is_empty() || !it.unsized_cameras.is_empty() => 3,
        it if !it.framings().is_empty() || it.provenance.is_some() => 2,
        _ => 1,
    };
    let stored = StoredChain {
        version,
        inputs: chain.inputs().into(),
        framings: chain.framings().clone(),
        provenance: chain.provenance.clone(),
        aliases: chain.aliases.clone(),
        unsized_cameras: chain.unsized_cameras.clone(),
        steps: steps.collect(),
        sources,
    };
    members.insert(
        format!("{folder}{STEPS}"),
        serde_json::to_vec_pretty(&stored).map_err(Error::usage)?,
    );
    members.insert(format!("{folder}{RECIPE}"), recipe.to_toml()?.into());
    Ok(())
}

fn add_graph(graph: &FrozenGraph, members: &mut Members) -> Result<()> {
    let mut arrays = Vec::new();
    for (at, graph::Fitted { row, is_half, chain }) in graph.fitted().enumerate() {
        if let Some(chain) = chain {
            let recipe =
                chain.inputs().iter().fold(Recipe::new(), |all, it| all.window(&it.name, 0));
            add_members(&source_folder(at), &recipe, chain, Vec::new(), members)?;
        }
        arrays.push(StoredArray {
            row: row.clone(),
            float16: *is_half,
            normalized: chain.is_some(),
        });
    }
    let stored = serde_json::to_vec_pretty(&StoredGraph { version: 5, arrays });
    members.insert(STEPS.into(), stored.map_err(Error::usage)?);
    members.insert(GraphRecipe::FILE.into(), graph.recipe().to_toml()?.into());
    Ok(())
}

fn damaged(origin: &str, cause: impl Display) -> Error {
    Error::file(origin, format!("it is not a frozen recipe, or is damaged: {cause}"))
}

struct Reader<'a> {
    origin: &'a str,
    zip: ZipArchive<Cursor<&'a [u8]>>,
    host: &'a Host,
    /// The plugins that were read, by name and hash, and by whether they are built-ins.
    plugins: BTreeMap<(String, String, bool), Arc<dyn Component>>,
    /// What all further members other than plugins may inflate to.
    text_bytes_left: u64,
}

impl Reader<'_> {
    fn member(&mut self, name: &str, most: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = self.zip.by_name(name).map_err(io::Error::from);
        let read = file.and_then(|file| file.take(most.saturating_add(1)).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| damaged(self.origin, format!("{name}: {error}")))
    }

    fn text(&mut self, name: &str) -> Result<Vec<u8>> {
        let bytes = self.member(name, self.text_bytes_left.min(MOST_TEXT_BYTES))?;
        self.text_bytes_left = self.text_bytes_left.saturating_sub(bytes.len() as u64);
        Ok(bytes)
    }

    fn plugin(
        &mut self,
        StoredStep { name, sha256, builtin, .. }: &StoredStep,
    ) -> Result<Arc<dyn Component>> {
        if self.host.replacements.contains_key(name) {
            return Err(Error::file(
                self.origin,
                format!("its step '{name}' is frozen, and cannot be replaced"),
            ));
        }
        let key = (name.clone(), sha256.clone(), *builtin);
        if let Some(component) = self.plugins.get(&key) {
            return Ok(component.clone());
        }
        let bytes = self.member(&plugin_member(sha256), self.host.policy.limits.file)?;
        let plugin =
            if *builtin { builtin::stored(name, bytes)? } else { Plugin::from_bytes(name, bytes)? };
        let component = self.host.policy.load(&plugin)?;
        if plugin.sha256() != sha256 {
            return Err(damaged(self.origin, format!("plugin '{name}' does not have its SHA-256")));
        }
        Ok(self.plugins.entry(key).or_insert(component).clone())
    }

    /// A folder's `frozen.json`, if its version is known.
    fn stored<T: DeserializeOwned>(&mut self, folder: &str) -> Result<T> {
        let (origin, json) = (self.origin, self.text(&format!("{folder}{STEPS}"))?);
        let Versioned { version } =
            serde_json::from_slice(&json).map_err(|it| damaged(origin, it))?;
        if version > VERSION {
            let cause =
                format!("it has version {version}, and this Tensormill reads up to {VERSION}");
            return Err(Error::file(origin, cause));
        }
        serde_json::from_slice(&json).map_err(|it| damaged(origin, it))
    }

    fn graph(&mut self) -> Result<FrozenGraph> {
        let (origin, StoredGraph { arrays, .. }) = (self.origin, self.stored("")?);
        let recipe = GraphRecipe::parse(origin, &self.text(GraphRecipe::FILE)?)?;
        let fitted = arrays.into_iter().enumerate().map(|(at, it)| {
            let chain = it.normalized.then(|| self.chain(&source_folder(at))).transpose()?;
            let chain = chain.map(|(_, chain, _)| Arc::new(chain));
            Ok(graph::Fitted { row: it.row, is_half: it.float16, chain })
        });
        FrozenGraph::new(recipe, fitted.collect::<Result<_>>()?).map_err(|it| damaged(origin, it))
    }

    /// The recipe and the steps in one folder, and the sources that it names.
    fn chain(&mut self, folder: &str) -> Result<(Recipe, Chain, Vec<String>)> {
        let (origin, stored): (_, StoredChain) = (self.origin, self.stored(folder)?);
        let recipe = Recipe::parse(origin, &self.text(&format!("{folder}{RECIPE}"))?)?;
        if !stored.inputs.is_sorted_by(|a, b| a.name < b.name) {
            return Err(damaged(origin, "its fields are not in name order"));
        }
        let mut chain = Chain::new(stored.inputs, &recipe);
        (chain.provenance, chain.aliases) = (stored.provenance, stored.aliases);
        chain.unsized_cameras = stored.unsized_cameras;
        for (name, framing) in stored.framings {
            chain
                .frame(&name, framing)
                .map_err(|cause| damaged(origin, format!("'{name}': {cause}")))?;
        }
        for mut step in stored.steps {
            let (component, inputs) = (self.plugin(&step)?, chain.outputs().into());
            let step = Step::new(component, step.config, inputs, |field, _| {
                let summary =
                    step.statistics.remove(&field.name).filter(|summary| summary.fits(field));
                summary.ok_or_else(|| {
                    damaged(origin, format!("field '{}' lacks statistics", field.name))
                })
            })?;
            chain.push(Arc::new(step));
        }
        Ok((recipe, chain, stored.sources))
    }
}

fn source_folder(number: usize) -> String {
    format!("sources/{number}/")
}

fn plugin_member(sha256: &str) -> String {
    format!("plugins/{sha256}.wasm")
}
