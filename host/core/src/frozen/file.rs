//! A frozen recipe's file. `docs/reference/file-formats.md` describes it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use crate::component::{Component, Files};
use crate::graph::{self, FrozenGraph, GraphRecipe};
use crate::mix::Fitted;
use crate::pipeline::{Chain, MOST_STEPS, Provenance, Step};
use crate::recipe::Recipe;
use crate::{Error, FieldSchema, Framing, Limit, Limits, Result, Summary, sha256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::Frozen;

const VERSION: u64 = 6;
const STEPS: &str = "frozen.json";
const RECIPE: &str = "recipe.toml";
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
    /// The SHA-256 of each of its files, by key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
}

/// A plugin in a frozen recipe's file.
pub struct StoredPlugin<'a> {
    /// Its name in messages.
    pub name: &'a str,
    /// Whether it was a built-in when it was frozen, as the file says.
    pub is_builtin: bool,
    /// Its bytes, which have the SHA-256 that the file gives.
    pub bytes: Vec<u8>,
}

type Load<'a> = &'a dyn Fn(StoredPlugin<'_>) -> Result<Arc<dyn Component>>;

type Members = BTreeMap<String, Vec<u8>>;

impl Frozen {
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
    #[doc(hidden)]
    pub fn read(origin: &str, bytes: &[u8], limits: &Limits, load: Load<'_>) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(origin, error))?;
        let (plugins, text_bytes_left) = (BTreeMap::new(), 2 * MOST_TEXT_BYTES);
        let mut file =
            Reader { origin, zip, limits, load, plugins, files: Files::new(), text_bytes_left };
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
        let files = step.files().iter().map(|(key, bytes)| {
            let sha256 = crate::sha256(bytes);
            members.entry(file_member(&sha256)).or_insert_with(|| bytes.to_vec());
            (key.clone(), sha256)
        });
        StoredStep {
            files: files.collect(),
            name: plugin.name().into(),
            builtin: plugin.identity() != sha256,
            sha256,
            config: step.config().into(),
            statistics,
        }
    });
    let stored = StoredChain {
        version: VERSION,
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
    let stored = serde_json::to_vec_pretty(&StoredGraph { version: VERSION, arrays });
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
    limits: &'a Limits,
    load: Load<'a>,
    /// The steps' files that were read, by hash.
    files: Files,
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
        let key = (name.clone(), sha256.clone(), *builtin);
        if let Some(component) = self.plugins.get(&key) {
            return Ok(component.clone());
        }
        let bytes = self.member(&plugin_member(sha256), self.limits.file)?;
        if bytes.len() as u64 > self.limits.file {
            return Err(Error::plugin(name, self.limits.exceeded(Limit::File)));
        }
        if crate::sha256(&bytes) != *sha256 {
            return Err(damaged(self.origin, format!("plugin '{name}' does not have its SHA-256")));
        }
        let component = (self.load)(StoredPlugin { name, is_builtin: *builtin, bytes })?;
        Ok(self.plugins.entry(key).or_insert(component).clone())
    }

    fn file(&mut self, sha256: &str) -> Result<Arc<[u8]>> {
        if let Some(bytes) = self.files.get(sha256) {
            return Ok(bytes.clone());
        }
        let bytes = self.text(&file_member(sha256))?;
        if crate::sha256(&bytes) != sha256 {
            return Err(damaged(self.origin, "a step's file does not have its SHA-256"));
        }
        Ok(self.files.entry(sha256.into()).or_insert(bytes.into()).clone())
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
        // `image` and `normalize` need not be listed.
        if stored.steps.len() > MOST_STEPS + 2 {
            return Err(damaged(origin, format!("it has more than {MOST_STEPS} steps")));
        }
        for mut step in stored.steps {
            let component = self.plugin(&step)?;
            let files =
                step.files.iter().map(|(key, sha256)| Ok((key.clone(), self.file(sha256)?)));
            let setup = chain.setup(step.config, files.collect::<Result<_>>()?);
            let step = Step::new(component, setup, |field, _| {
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

fn file_member(sha256: &str) -> String {
    format!("files/{sha256}")
}
