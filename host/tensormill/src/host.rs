//! The settings that components run under.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tensormill_core::component::Component;
use tensormill_core::{Environment, Error, Limits, Observer, Result, Role, text};
use tensormill_sandbox::{Interface, Plugin, Policy};

use crate::frame_cache::Room;
use crate::resolve::Native;
use crate::{builtin, memory};

/// More threads than this only compete with the model for memory bandwidth.
const MOST_DEFAULT_THREADS: usize = 8;
const DEFAULT_PREFETCH_BYTES: usize = 256_000_000;
const DEFAULT_FRAME_CACHE_BYTES: u64 = 100_000_000_000;

/// Plugins, limits and threads. Of these, only the plugins can change a result.
#[derive(Clone)]
pub struct Host {
    pub(crate) policy: Policy,
    pub(crate) threads: usize,
    prefetch_bytes: Option<usize>,
    pub(crate) memory_bytes: Option<u64>,
    pub(crate) frame_cache: Option<Arc<Room>>,
    frame_cache_bytes: u64,
    pub(crate) strict: bool,
    /// By the role or the built-in that they replace.
    pub(crate) replacements: BTreeMap<String, Plugin>,
    pub(crate) plugins: BTreeMap<String, Plugin>,
}

impl Default for Host {
    fn default() -> Self {
        let cache = match std::env::var_os("TENSORMILL_CACHE") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => dirs::cache_dir().map(|folder| folder.join("tensormill")),
        };
        let (limits, observer) = (Limits::default(), Arc::new(StandardError));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            policy: Policy { limits, cache, observer },
            threads: cores.min(MOST_DEFAULT_THREADS),
            prefetch_bytes: None,
            memory_bytes: None,
            frame_cache: None,
            frame_cache_bytes: DEFAULT_FRAME_CACHE_BYTES,
            strict: false,
            replacements: BTreeMap::new(),
            plugins: BTreeMap::new(),
        }
    }
}

impl Host {
    /// The built-in components, the default limits, and warnings on standard error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what each instance of a component may use.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.policy.limits = limits;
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

    /// Sets the memory for a loader's fields and the batches that wait. Fields beyond it are read
    /// as they are needed. By default it is a third of what the machine or container has.
    pub fn memory_bytes(self, memory_bytes: u64) -> Self {
        Self { memory_bytes: Some(memory_bytes), ..self }
    }

    /// Keeps the decoded frames of videos in a folder, for later epochs, other ranks and later runs.
    pub fn frame_cache(self, folder: impl AsRef<Path>) -> Self {
        let room = Room::new(folder.as_ref(), self.frame_cache_bytes);
        Self { frame_cache: Some(Arc::new(room)), ..self }
    }

    /// Sets the most that the [frame cache](Self::frame_cache) may hold. By default it is 100 GB.
    pub fn frame_cache_bytes(self, frame_cache_bytes: u64) -> Self {
        let resized = |room: Arc<Room>| Arc::new(Room::new(room.folder(), frame_cache_bytes));
        Self { frame_cache: self.frame_cache.map(resized), frame_cache_bytes, ..self }
    }

    /// The bytes for work that is done ahead in results of `result_bytes`, and those for fields.
    pub(crate) fn budgets(&self, result_bytes: usize) -> (usize, u64) {
        static DEFAULT: LazyLock<u64> = LazyLock::new(|| memory::available_bytes() / 3);
        let all = self.memory_bytes.unwrap_or_else(|| *DEFAULT);
        let usual = DEFAULT_PREFETCH_BYTES.max(result_bytes.saturating_mul(2));
        let ahead = (self.prefetch_bytes.unwrap_or(usual) as u64).min(all / 4);
        (ahead as usize, all - ahead)
    }

    /// Turns warnings about the input, such as absent chunks, into errors.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets the folder for compiled code, or keeps none. It must be private to this user.
    pub fn cache(mut self, folder: Option<PathBuf>) -> Self {
        self.policy.cache = folder;
        self
    }

    /// Sets who hears of progress, warnings and plugins' messages.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.policy.observer = observer;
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
        self.replacements.insert(role.into(), plugin);
        Ok(self)
    }

    /// Reads a plugin's file, within this host's limit on its size.
    pub fn read_plugin(&self, path: impl AsRef<Path>) -> Result<Plugin> {
        Plugin::from_file_within(path, &self.policy.limits)
    }

    /// Compiles a plugin now, and not when it is first used.
    pub fn compile(&self, plugin: &Plugin) -> Result<()> {
        self.load(plugin).map(drop)
    }

    /// Passes on a doubt about the input as a warning, or returns it if the host is strict.
    #[doc(hidden)]
    pub fn doubt(&self, doubt: Error) -> Result<()> {
        Native(self).doubt(doubt)
    }

    /// The plugin for a role that has a built-in of its name: the replacement, or that built-in.
    pub(crate) fn playing(&self, role: Interface) -> Result<Plugin> {
        let given = self.replacements.get(role.name()).cloned().map(Ok);
        let plugin = given.or_else(|| builtin::find(role.name()));
        plugin.unwrap_or_else(|| Err(Error::usage(format!("no built-in plays the role '{role}'"))))
    }

    pub(crate) fn load(&self, plugin: &Plugin) -> Result<Arc<dyn Component>> {
        tensormill_sandbox::load(plugin, &self.policy)
    }
}

struct StandardError;

impl Observer for StandardError {
    fn warn(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "warning: {}", text::printable(message));
    }

    fn log(&self, plugin: &str, message: &str) {
        let _ =
            writeln!(std::io::stderr(), "{}", text::printable(&format!("[{plugin}] {message}")));
    }
}
