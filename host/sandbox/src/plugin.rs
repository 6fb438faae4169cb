//! Plugins, and compiling each of them once.

use std::borrow::Cow;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tensormill_core::{Error, Fault, Limit, Limits, Result, sha256};
use wasmtime::component::InstancePre;

use crate::meter::Meter;
use crate::roles::Loaded;
use crate::{Manifest, Policy, Usage, builtin, compiling};

/// A WebAssembly component. It is compiled when first used, once for all its clones and threads.
#[derive(Clone)]
pub struct Plugin(Arc<Inner>, Arc<Usage>);

struct Inner {
    name: String,
    bytes: Cow<'static, [u8]>,
    sha256: String,
    is_builtin: bool,
    manifest: Manifest,
    compiled: OnceLock<InstancePre<Meter>>,
}

impl Plugin {
    /// A plugin from the bytes of its file. `name` stands for it in messages and recipes.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(name, bytes.into().into(), false)
    }

    /// A plugin from a file, named after it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file_within(path, &Limits::default())
    }

    /// Like [`from_file`](Self::from_file), but with the `file` limit from these limits.
    pub fn from_file_within(path: impl AsRef<Path>, limits: &Limits) -> Result<Self> {
        let path = path.as_ref();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut bytes = Vec::new();
        let most = limits.file.saturating_add(1);
        let read = File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        read.map_err(|error| Error::file(path.display(), error))?;
        check_size(&name, &bytes, limits)?;
        Self::from_bytes(&name, bytes)
    }

    /// Every `.wasm` file in a folder, in name order.
    pub fn from_folder(folder: impl AsRef<Path>, limits: &Limits) -> Result<Vec<Self>> {
        let folder = folder.as_ref();
        let paths =
            fs::read_dir(folder).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        let mut paths: Vec<PathBuf> =
            paths.map_err(|error| Error::file(folder.display(), error))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "wasm"));
        paths.sort();
        paths.iter().map(|path| Self::from_file_within(path, limits)).collect()
    }

    pub(crate) fn new(name: &str, bytes: Cow<'static, [u8]>, is_builtin: bool) -> Result<Self> {
        let manifest =
            Manifest::read(&bytes).map_err(|why| Error::plugin(name, Fault::Load(why)))?;
        let (name, sha256, compiled) = (name.into(), sha256(&bytes), OnceLock::new());
        Ok(Self(
            Arc::new(Inner { name, bytes, sha256, is_builtin, manifest, compiled }),
            Arc::default(),
        ))
    }

    /// Its name in messages and recipes.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The bytes of its file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The SHA-256 of its file, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.0.sha256
    }

    /// What it imports and exports.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// The fuel and memory that it and its clones have used.
    pub fn usage(&self) -> &Usage {
        &self.1
    }

    /// A clone whose [`usage`](Self::usage) starts from nothing.
    #[doc(hidden)]
    pub fn with_new_usage(&self) -> Self {
        Self(self.0.clone(), Arc::default())
    }

    pub(crate) fn identity(&self) -> &str {
        if self.0.is_builtin { self.name() } else { self.sha256() }
    }

    /// Whether it is one of this release's built-ins, and not what a file calls one.
    pub(crate) fn is_embedded(&self) -> bool {
        matches!(self.0.bytes, Cow::Borrowed(_))
    }

    /// Whether its instances share one memory limit with other plugins'. The built-ins' memory
    /// follows from the job, but a tokenizer's follows from its file.
    fn is_counted(&self) -> bool {
        !self.is_embedded() || self.name() == "tokenize"
    }

    pub(crate) fn fault(&self, fault: Fault) -> Error {
        Error::plugin(self.name(), fault)
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plugin({:?}, sha256 {})", self.name(), self.sha256())
    }
}

pub(crate) fn compile(plugin: &Plugin, policy: &Policy) -> Result<Loaded> {
    check_size(plugin.name(), plugin.bytes(), &policy.limits)?;
    let mut policy = policy.clone();
    if policy.limits.device == 0 && builtin::is_trusted_with_device(plugin) {
        policy.limits.device = u64::MAX;
    }
    if plugin.manifest().needs_device() && policy.limits.device == 0 {
        let cause = "it needs the device capability; grant that with a quota, as in \
            `--limit device=2GB`, or with `device` in the host's limits";
        return Err(plugin.fault(Fault::Load(cause.into())));
    }
    let compiled = match plugin.0.compiled.get() {
        Some(compiled) => compiled.clone(),
        None => {
            let compiled = compiling::compile(plugin, &policy)?;
            plugin.0.compiled.get_or_init(|| compiled).clone()
        }
    };
    let account = plugin.is_counted().then(|| policy.account.limited_to(policy.limits.memory));
    Ok(Loaded {
        plugin: plugin.clone(),
        compiled,
        account,
        step: plugin.manifest().step_interface(),
        policy,
    })
}

fn check_size(name: &str, bytes: &[u8], limits: &Limits) -> Result<()> {
    if bytes.len() as u64 > limits.file {
        return Err(Error::plugin(name, limits.exceeded(Limit::File)));
    }
    Ok(())
}
