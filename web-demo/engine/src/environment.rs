//! The components that a worker has loaded, and the program that hears of progress.
//!
//! The engine cannot await anything. So a job that lacks a component fails, and leaves word of it.
//! JavaScript loads that component and starts the job again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use tensormill_core::component::Component;
use tensormill_core::pipeline::IMAGE;
use tensormill_core::recipe::{Recipe, TransformSpec};
use tensormill_core::{
    Environment, Error, Fault, Limit, Limits, Manifest, MemoryAccount, Observer, Result, Role,
    StoredPlugin, sha256, text,
};
use wasm_bindgen::prelude::*;

use crate::guest::{Guest, Transpiled};
use crate::{message, reply};

/// Of the 4 GiB that wasm32 can address, two pipelines are kept, and batches need some too.
pub const MEMORY_BUDGET_BYTES: u64 = 1_000_000_000;

#[wasm_bindgen]
extern "C" {
    /// `Listener` in `package/src/worker/notices.ts`.
    pub type Listener;

    #[wasm_bindgen(method, js_name = progress)]
    fn on_progress(this: &Listener, task: &str, fraction: f64);

    #[wasm_bindgen(method, js_name = warn)]
    fn on_warning(this: &Listener, message: &str);

    /// `Surroundings` in `package/src/worker/components.ts`.
    pub type Surroundings;

    #[wasm_bindgen(method, catch)]
    fn file(this: &Surroundings, path: &str) -> Result<Vec<u8>, js_sys::Error>;

    #[wasm_bindgen(method)]
    fn plugin(this: &Surroundings, name: &str) -> Option<Vec<u8>>;

    #[wasm_bindgen(method)]
    fn builtins(this: &Surroundings) -> Vec<String>;
}

impl Observer for Listener {
    fn progress(&self, task: &str, done: u64, total: u64) {
        self.on_progress(task, done as f64 / total.max(1) as f64);
    }

    fn warn(&self, message: &str) {
        self.on_warning(message);
    }
}

/// A component that a job has asked for in vain.
#[derive(Serialize)]
struct Wanted {
    name: String,
    /// Unset for one of this release's built-ins.
    #[serde(with = "serde_bytes")]
    bytes: Option<Vec<u8>>,
    #[serde(skip)]
    key: Key,
}

/// A component's name, its identity in fingerprints, and the SHA-256 of any bytes that were given.
type Key = (String, String, Option<String>);

pub struct Browser {
    components: RefCell<BTreeMap<Key, Arc<Transpiled>>>,
    wanted: RefCell<Option<Wanted>>,
    pub limits: Limits,
    account: MemoryAccount,
    listener: Listener,
    surroundings: Surroundings,
}

/// A worker's components and limits, which all that it opens share.
#[wasm_bindgen]
pub struct Host(pub(crate) Rc<Browser>);

#[derive(Serialize)]
struct Caps {
    seconds: f64,
    #[serde(rename = "compileSeconds")]
    compile_seconds: f64,
    memory: f64,
}

#[wasm_bindgen]
impl Host {
    /// `limits` is a JSON object of the command's limits, each as text.
    #[wasm_bindgen(constructor)]
    pub fn new(
        limits: &str,
        listener: Listener,
        surroundings: Surroundings,
    ) -> Result<Self, String> {
        const KEPT: [&str; 4] = ["time", "memory", "file", "compile-time"];
        let given: BTreeMap<String, String> = serde_json::from_str(limits).map_err(message)?;
        let mut limits = Limits::default();
        for (name, value) in given {
            if !KEPT.contains(&&*name) {
                return Err(format!(
                    "JavaScript has no limit '{name}'; {}",
                    text::suggest(&name, KEPT)
                ));
            }
            limits.set(&name, &value).map_err(message)?;
        }
        let (account, (components, wanted)) =
            (MemoryAccount::default().limited_to(limits.memory), Default::default());
        Ok(Self(Rc::new(Browser { components, wanted, limits, account, listener, surroundings })))
    }

    /// The limits that JavaScript must keep.
    pub fn caps(&self) -> Result<JsValue, String> {
        let Limits { time, compile_time, memory, .. } = self.0.limits;
        let [seconds, compile_seconds] = [time, compile_time].map(|it| it.as_secs_f64());
        reply(Ok(Caps { seconds, compile_seconds, memory: memory as f64 }))
    }

    /// The component that the last job lacked, if it did.
    pub fn wanted(&self) -> Result<JsValue, String> {
        reply(Ok(&*self.0.wanted.borrow()))
    }

    /// Supplies that component, or without one forgets it.
    pub fn supply(&self, bytes: Vec<u8>, guest: Option<Guest>) -> Result<(), String> {
        let (Some(Wanted { key, bytes: given, .. }), Some(guest)) = (self.0.wanted.take(), guest)
        else {
            return Ok(());
        };
        let (name, identity, _) = key.clone();
        let account = (given.is_some() || name == "tokenize").then(|| self.0.account.clone());
        let component = Transpiled::new(name, identity, bytes, guest, account).map_err(message)?;
        self.0.components.borrow_mut().insert(key, Arc::new(component));
        Ok(())
    }
}

impl Browser {
    fn find(&self, key: Key, bytes: Option<Vec<u8>>) -> Result<Arc<Transpiled>> {
        if let Some(component) = self.components.borrow().get(&key) {
            return Ok(component.clone());
        }
        let name = key.0.clone();
        if let Some(bytes) = &bytes {
            if bytes.len() as u64 > self.limits.file {
                return Err(Error::plugin(&name, self.limits.exceeded(Limit::File)));
            }
            let objection = Manifest::read(bytes).map_or_else(Some, |it| it.objection());
            objection.map_or(Ok(()), |why| Err(Error::plugin(&name, Fault::Load(why))))?;
        }
        let error = Error::usage(format!("plugin '{name}' has not been loaded"));
        self.wanted.replace(Some(Wanted { name, bytes, key }));
        Err(error)
    }

    pub fn builtin(&self, name: &str) -> Result<Arc<Transpiled>> {
        self.find((name.into(), name.into(), None), None)
    }

    pub fn stored(&self, plugin: StoredPlugin<'_>) -> Result<Arc<dyn Component>> {
        let StoredPlugin { name, is_builtin, bytes } = plugin;
        // This release's own has been transpiled ahead.
        if is_builtin && self.surroundings.builtins().iter().any(|it| it == name) {
            let own = self.builtin(name)?;
            if own.bytes() == bytes {
                return Ok(own);
            }
        }
        let sha256 = sha256(&bytes);
        let identity = if is_builtin { name.into() } else { sha256.clone() };
        Ok(self.find((name.into(), identity, Some(sha256)), Some(bytes))?)
    }

    /// Asks for a recipe's components, so that no work is done before one of them is missed.
    pub fn prepare(&self, recipe: &Recipe) -> Result<()> {
        self.component(Role::Sampler).and_then(|_| self.component(Role::Normalize))?;
        let has_images = recipe.image.is_some() || recipe.preset.is_some();
        has_images.then(|| self.builtin(IMAGE)).transpose()?;
        recipe.transforms.iter().try_for_each(|step| self.plugin(recipe, step).map(drop))
    }
}

impl Environment for Browser {
    fn component(&self, role: Role) -> Result<Arc<dyn Component>> {
        Ok(self.builtin(role.builtin())?)
    }

    fn plugin(&self, recipe: &Recipe, step: &TransformSpec) -> Result<Arc<dyn Component>> {
        let (name, builtins) = (step.plugin.as_str(), self.surroundings.builtins());
        let bytes = match self.surroundings.plugin(name) {
            None if name.ends_with(".wasm") => Some(self.step_file(recipe, name)?),
            None if !builtins.iter().any(|it| it == name) => {
                let hint = text::suggest(name, builtins.iter().map(String::as_str));
                return Err(Error::usage(format!("there is no plugin '{name}'; {hint}")));
            }
            given => given,
        };
        let Some(bytes) = bytes else {
            let builtin = self.builtin(name)?;
            return step.check_pin(recipe, &sha256(builtin.bytes()), self).map(|()| builtin as _);
        };
        let sha256 = sha256(&bytes);
        step.check_pin(recipe, &sha256, self)?;
        let stem = name.rsplit(['/', '\\']).next().unwrap_or(name).trim_end_matches(".wasm");
        Ok(self.find((stem.into(), sha256.clone(), Some(sha256)), Some(bytes))?)
    }

    fn file(&self, recipe: &Recipe, path: &str) -> Result<(String, Vec<u8>)> {
        Ok((path.into(), self.step_file(recipe, path)?))
    }

    fn step_file(&self, _: &Recipe, path: &str) -> Result<Vec<u8>> {
        self.surroundings
            .file(path)
            .map_err(|error| Error::file(path, String::from(error.message())))
    }

    fn observer(&self) -> &dyn Observer {
        &self.listener
    }

    fn memory_budget(&self, _: usize) -> u64 {
        MEMORY_BUDGET_BYTES
    }

    fn is_strict(&self) -> bool {
        false
    }
}
