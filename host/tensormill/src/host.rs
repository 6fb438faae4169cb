//! The settings that components run under.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tensormill_core::{Error, Limits, Observer, Result, Role, text};
use tensormill_sandbox::{Plugin, Sandbox, builtin};

use crate::farm::SourceFarm;
use crate::memory;
use crate::sharing::Sharing;

/// More threads than this only compete with the model for memory bandwidth.
const MOST_DEFAULT_THREADS: usize = 8;
const DEFAULT_PREFETCH_BYTES: usize = 256_000_000;

/// Plugins, limits and threads. Of these, only the plugins can change a result.
#[derive(Clone)]
pub struct Host {
    sandbox: Sandbox,
    pub(crate) threads: usize,
    prefetch_bytes: Option<usize>,
    pub(crate) memory_bytes: Option<u64>,
    #[cfg(feature = "video")]
    pub(crate) frame_cache: crate::frame_cache::FrameCache,
    pub(crate) plugins: BTreeMap<String, Plugin>,
    /// Set while a loader is built.
    pub(crate) sharing: Option<Arc<Sharing>>,
    pub(crate) farms: Arc<[SourceFarm]>,
}

impl Default for Host {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            sandbox: Sandbox::default(),
            threads: cores.min(MOST_DEFAULT_THREADS),
            prefetch_bytes: None,
            memory_bytes: None,
            #[cfg(feature = "video")]
            frame_cache: Default::default(),
            plugins: BTreeMap::new(),
            sharing: None,
            farms: Arc::default(),
        }
    }
}

impl Host {
    /// The built-in components, the default limits, and warnings on standard error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what components may use.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.sandbox.policy.limits = limits;
        self
    }

    /// Sets how many threads may read and prefetch. With 1, all work is done on the caller's.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, 256), ..self }
    }

    /// Sets how many bytes those threads may have ready before they wait. By default it is 256 MB,
    /// or two batches if that is more.
    pub fn prefetch_bytes(self, prefetch_bytes: usize) -> Self {
        Self { prefetch_bytes: Some(prefetch_bytes), ..self }
    }

    /// Sets the memory for a loader's fields and the batches that wait, over all its ranks and
    /// workers on this machine. Fields beyond it are read as they are needed. By default it is a
    /// third of what the machine or container has.
    pub fn memory_bytes(self, memory_bytes: u64) -> Self {
        Self { memory_bytes: Some(memory_bytes), ..self }
    }

    /// The bytes for work that is done ahead in results of `result_bytes`, and those for fields.
    pub(crate) fn budgets(&self, result_bytes: usize) -> (usize, u64) {
        let all = self.whole_budget();
        let usual = DEFAULT_PREFETCH_BYTES.max(result_bytes.saturating_mul(2));
        let ahead = (self.prefetch_bytes.unwrap_or(usual) as u64).min(self.most_ahead());
        (ahead as usize, all - ahead * self.ranks())
    }

    /// The most that one rank and its workers may have waiting.
    pub(crate) fn most_ahead(&self) -> u64 {
        self.whole_budget() / 4 / self.ranks()
    }

    pub(crate) fn whole_budget(&self) -> u64 {
        static DEFAULT: LazyLock<u64> = LazyLock::new(|| memory::available_bytes() / 3);
        self.memory_bytes.unwrap_or_else(|| *DEFAULT)
    }

    pub(crate) fn ranks(&self) -> u64 {
        self.sharing.as_ref().map_or(1, |sharing| sharing.ranks)
    }

    /// Other programs have the default budget too, and together they could fill the machine.
    pub(crate) fn memory_gauge(&self) -> fn() -> bool {
        if self.memory_bytes.is_some() { || true } else { memory::has_plenty_left }
    }

    /// Turns warnings about the input, such as absent chunks, into errors.
    pub fn strict(mut self, strict: bool) -> Self {
        self.sandbox.is_strict = strict;
        self
    }

    /// Sets the folder for compiled code, or keeps none. It must be private to this user.
    pub fn cache(mut self, folder: Option<PathBuf>) -> Self {
        self.sandbox.policy.cache = folder;
        self
    }

    /// Sets who hears of progress, warnings and plugins' messages.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.sandbox.policy.observer = observer;
        self
    }

    /// Lets recipes use a plugin by its name.
    pub fn plugin(self, plugin: Plugin) -> Self {
        self.plugin_as(plugin.name(), plugin.clone())
    }

    /// Lets recipes use a plugin by another name.
    pub fn plugin_as(mut self, name: &str, plugin: Plugin) -> Self {
        self.plugins.insert(name.into(), plugin);
        self
    }

    /// Puts a plugin in the place of a built-in, or in the role `sampler` or `statistics`.
    pub fn component(mut self, role: &str, plugin: Plugin) -> Result<Self> {
        let known = || {
            Role::NAMES
                .iter()
                .copied()
                .chain(builtin::names().filter(|name| !Role::NAMES.contains(name)))
        };
        if !known().any(|name| name == role) {
            let hint = text::suggest(role, known());
            return Err(Error::usage(format!("there is no role or built-in '{role}'; {hint}")));
        }
        self.sandbox.replacements.insert(role.into(), plugin);
        Ok(self)
    }

    /// Reads a plugin's file, within this host's limit on its size.
    pub fn read_plugin(&self, path: impl AsRef<Path>) -> Result<Plugin> {
        Plugin::from_file_within(path, &self.policy.limits)
    }

    /// Compiles a plugin now, and not when it is first used.
    pub fn compile(&self, plugin: &Plugin) -> Result<()> {
        self.policy.load(plugin).map(drop)
    }
}

/// Stores and latency sources take a [`Sandbox`], so that `&host` serves for them too.
impl Deref for Host {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
