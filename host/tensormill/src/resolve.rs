//! Finding a recipe, and the components and files that it needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensormill_core::component::Component;
use tensormill_core::recipe::{Recipe, TransformSpec};
use tensormill_core::sharing::{Placement, SharedCache};
use tensormill_core::{
    Bound, Environment, Error, Farm, Field, Observer, REMOTE_CONNECTIONS, Result, Role, Tensor,
    Work, Workers, text,
};
use tensormill_files::{read_settings, read_within};
use tensormill_process::fork;
use tensormill_sandbox::{Interface, Plugin, Policy, builtin};

use crate::Host;
use crate::loader::{HelperThreads, Prefetch};

/// The largest tokenizers have about 35 MB.
const MOST_STEP_FILE_BYTES: u64 = 128_000_000;

/// Reads a recipe from a TOML file.
pub fn read_recipe(path: impl AsRef<Path>) -> Result<Recipe> {
    let path = path.as_ref();
    Recipe::parse(&path.display().to_string(), &read_settings(path)?)
}

/// A host as one job's pipelines see it, and the terms that their plugins share.
pub struct HostEnvironment<'a>(&'a Host, Policy);

impl<'a> HostEnvironment<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self(host, host.policy.for_job())
    }

    /// The plugin that a name stands for: a replacement, one that was added, or a built-in.
    fn plugin_named(&self, name: &str) -> Option<Result<Plugin>> {
        let given = self.0.replacements.get(name).or(self.0.plugins.get(name));
        given.cloned().map(Ok).or_else(|| builtin::find(name))
    }

    fn threads(&self, bound: Bound) -> usize {
        if bound == Bound::Network {
            self.0.threads.max(REMOTE_CONNECTIONS)
        } else {
            self.0.threads
        }
    }

    fn unknown(&self, name: &str) -> String {
        let is_step = |plugin: Plugin| plugin.manifest().interfaces().iter().any(|it| it.is_step());
        let transforms = builtin::names()
            .filter(|name| builtin::find(name).is_some_and(|it| it.is_ok_and(is_step)));
        let hint = text::suggest(
            name,
            transforms
                .map(|name| -> &str { name })
                .chain(self.0.plugins.keys().map(String::as_str)),
        );
        format!("there is no plugin '{name}'; {hint} (a file's name must end in .wasm)")
    }
}

impl Environment for HostEnvironment<'_> {
    fn component(&self, role: Role) -> Result<Arc<dyn Component>> {
        let (replacements, name) = (&self.0.replacements, role.builtin());
        // A replacement for `normalize` may bring statistics of its own, or rely on the built-in's.
        let can_play = |plugin: &&Plugin| {
            role != Role::Statistics
                || plugin.manifest().interfaces().contains(&Interface::Statistics)
        };
        let given = replacements.get(role.name()).or(replacements.get(name).filter(can_play));
        self.1.load(&given.cloned().map_or_else(|| builtin::get(name), Ok)?)
    }

    fn plugin(&self, recipe: &Recipe, step: &TransformSpec) -> Result<Arc<dyn Component>> {
        let name = &step.plugin;
        let in_recipe = |cause| Error::file(recipe.origin.as_deref().unwrap_or("recipe"), cause);
        let plugin = if name.ends_with(".wasm") {
            self.0.read_plugin(relative_to_recipe(recipe, name))?
        } else {
            self.plugin_named(name).unwrap_or_else(|| Err(in_recipe(self.unknown(name))))?
        };
        step.check_pin(recipe, plugin.sha256(), self)?;
        self.1.load(&plugin)
    }

    fn observer(&self) -> &dyn Observer {
        &*self.0.policy.observer
    }

    fn is_strict(&self) -> bool {
        self.0.is_strict
    }

    fn file(&self, recipe: &Recipe, path: &str) -> Result<(String, Vec<u8>)> {
        let path = relative_to_recipe(recipe, path);
        Ok((path.display().to_string(), read_settings(&path)?))
    }

    fn step_file(&self, recipe: &Recipe, path: &str) -> Result<Vec<u8>> {
        read_within(&relative_to_recipe(recipe, path), MOST_STEP_FILE_BYTES)
    }

    fn memory_budget(&self, batch_bytes: usize) -> u64 {
        self.0.budgets(batch_bytes).1
    }

    fn memory_gauge(&self) -> fn() -> bool {
        self.0.memory_gauge()
    }

    fn ranks(&self) -> u64 {
        self.0.ranks()
    }

    fn place_field(&self, key: Option<u128>, bytes: u64) -> Placement {
        self.0.sharing.as_ref().map_or(Placement::Private, |it| it.place_field(key, bytes))
    }

    fn shared_cache(&self) -> Option<Arc<dyn SharedCache>> {
        self.0.sharing.as_ref()?.cache()
    }

    fn farm(&self, field: &Field) -> Option<&dyn Farm> {
        self.0.farm_for(field)
    }

    fn workers(&self, bound: Bound) -> Arc<dyn Workers> {
        Arc::new(HelperThreads::new(self.threads(bound), self.0.policy.observer.clone()))
    }

    /// A pass over a dataset holds no lock here, and may take too long for a fork to wait.
    fn progress(&self, task: &str, done: u64, total: u64) -> Result<()> {
        fork::idle(|| ());
        self.0.progress(task, done, total)
    }

    #[cfg(feature = "video")]
    fn frame_store(
        &self,
        form: &str,
        frame_bytes: usize,
        files: &[u128],
    ) -> Result<Option<Arc<dyn tensormill_core::video::FrameStore>>> {
        self.0.frame_store(form, frame_bytes, files)
    }

    fn read_ahead(
        &self,
        count: usize,
        piece_bytes: usize,
        bound: Bound,
        work: Work,
    ) -> Box<dyn Iterator<Item = Result<Tensor>>> {
        let threads = self.threads(bound).min(count);
        let pieces = Prefetch::new(0..count, work, threads, piece_bytes, self.0.budgets(0).0);
        Box::new(pieces.observer(self.0.policy.observer.clone()))
    }
}

/// Where a path leads that is relative to a recipe's file.
fn relative_to_recipe(recipe: &Recipe, path: &str) -> PathBuf {
    let folder = recipe.origin.as_deref().and_then(|origin| Path::new(origin).parent());
    folder.unwrap_or(Path::new("")).join(path)
}
