//! The terms that components run on, and which plugin plays each role.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use tensormill_core::component::Component;
use tensormill_core::graph::GraphComponent;
use tensormill_core::mix::MixerComponent;
use tensormill_core::{Error, Limits, MemoryAccount, Observer, Result, text};
use wasmtime::Store;
use wasmtime::component::{self as wasm, InstancePre};

use crate::meter::Meter;
use crate::plugin::compile;
use crate::{Instance, Interface, Plugin, builtin};

/// The terms that one plugin runs on.
#[derive(Clone)]
pub struct Policy {
    /// What its instances may use.
    pub limits: Limits,
    /// The memory that they take, together with other plugins' of the same job.
    pub account: MemoryAccount,
    /// The folder for compiled code, if it is to be kept.
    pub cache: Option<PathBuf>,
    /// Whether new code is added to that folder.
    pub fills_cache: bool,
    /// Who gets the plugin's messages, and may cancel its calls.
    pub observer: Arc<dyn Observer>,
}

/// The part of a `Host` that every role needs. Pass `&host` wherever one is asked for.
#[derive(Clone)]
#[allow(missing_docs, reason = "users set these through `Host`")]
pub struct Sandbox {
    #[doc(hidden)]
    pub policy: Policy,
    #[doc(hidden)]
    pub is_strict: bool,
    /// Plugins, by the name of the role or the built-in that they replace.
    #[doc(hidden)]
    pub replacements: BTreeMap<String, Plugin>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let cache = match std::env::var_os("TENSORMILL_CACHE") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => choose_native_strategy().ok().map(|it| it.cache_dir().join("tensormill")),
        };
        let (limits, account) = Default::default();
        let policy =
            Policy { limits, account, cache, fills_cache: true, observer: Arc::new(StandardError) };
        Self { policy, is_strict: false, replacements: BTreeMap::new() }
    }
}

impl Sandbox {
    /// Warns of a likely fault in the input, or returns it as an error if the host is strict.
    pub fn warn_or_refuse(&self, fault: Error) -> Result<()> {
        if self.is_strict {
            return Err(fault);
        }
        self.policy.observer.warn(&fault.to_string());
        Ok(())
    }

    /// Reports progress, and fails if the user has asked to stop.
    pub fn progress(&self, task: &str, done: u64, total: u64) -> Result<()> {
        self.policy.observer.progress(task, done, total);
        tensormill_process::go_on(&*self.policy.observer)
    }

    /// The plugin for a role whose built-in has the role's name: its replacement, or that built-in.
    pub fn playing(&self, role: Interface) -> Result<Plugin> {
        self.replacements.get(role.name()).cloned().map_or_else(|| builtin::get(role.name()), Ok)
    }
}

impl Policy {
    /// The same terms, with a memory limit that no earlier plugin has drawn on.
    pub fn for_job(&self) -> Self {
        Self { account: MemoryAccount::default(), ..self.clone() }
    }

    /// Compiles a plugin if need be, as a component of the pipeline.
    pub fn load(&self, plugin: &Plugin) -> Result<Arc<dyn Component>> {
        Ok(Arc::new(compile(plugin, self)?))
    }

    /// Compiles a plugin if need be, as a mixer.
    pub fn load_mixer(&self, plugin: &Plugin) -> Result<Arc<dyn MixerComponent>> {
        Ok(Arc::new(compile(plugin, self)?))
    }

    /// Compiles a plugin if need be, as a graph sampler.
    pub fn load_graph_sampler(&self, plugin: &Plugin) -> Result<Arc<dyn GraphComponent>> {
        Ok(Arc::new(compile(plugin, self)?))
    }

    /// Compiles a plugin if need be, and starts an instance for a role that has its own bindings.
    /// `bind` finds the role's functions, with the `GuestIndices` that `bindgen!` has generated.
    pub fn instantiate<Guest>(
        &self,
        plugin: &Plugin,
        role: Interface,
        bind: impl FnOnce(
            &InstancePre<Meter>,
            &mut Store<Meter>,
            &wasm::Instance,
        ) -> wasmtime::Result<Guest>,
    ) -> Result<(Instance, Guest)> {
        let loaded = compile(plugin, self)?;
        loaded.instantiate(role, |store, exports| bind(&loaded.compiled, store, exports))
    }
}

struct StandardError;

impl Observer for StandardError {
    fn warn(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "warning: {}", text::printable(message));
    }

    fn notice(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "{}", text::printable(message));
    }

    fn log(&self, plugin: &str, message: &str) {
        let _ =
            writeln!(std::io::stderr(), "{}", text::printable(&format!("[{plugin}] {message}")));
    }
}
