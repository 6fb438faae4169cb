//! The components that a worker has loaded, and the page that hears of progress.

use std::collections::BTreeMap;
use std::sync::Arc;

use tensormill_core::component::Component;
use tensormill_core::recipe::{Recipe, TransformSpec};
use tensormill_core::{Environment, Error, Observer, Result, Role};
use wasm_bindgen::prelude::*;

use crate::guest::{Guest, Transpiled};

/// Of the 4 GiB that wasm32 can address, two pipelines are kept, and batches need some too.
pub const MEMORY_BUDGET_BYTES: u64 = 1_000_000_000;

#[wasm_bindgen]
extern "C" {
    /// `Listener` in `src/worker/protocol.ts`.
    pub type Listener;

    #[wasm_bindgen(method, js_name = progress)]
    fn on_progress(this: &Listener, task: &str, fraction: f64);

    #[wasm_bindgen(method, js_name = warn)]
    fn on_warning(this: &Listener, message: &str);
}

impl Observer for Listener {
    fn progress(&self, task: &str, done: u64, total: u64) {
        self.on_progress(task, done as f64 / total.max(1) as f64);
    }

    fn warn(&self, message: &str) {
        self.on_warning(message);
    }
}

pub struct Browser {
    /// A built-in by its name, and any other by its SHA-256.
    pub components: BTreeMap<String, Arc<Transpiled>>,
    pub listener: Listener,
}

impl Browser {
    /// Adds a built-in by its name, or any other component by its SHA-256.
    pub fn add(
        &mut self,
        name: String,
        identity: String,
        bytes: Vec<u8>,
        guest: Guest,
    ) -> Result<()> {
        let component = Transpiled::new(name, identity.clone(), bytes, guest)?;
        self.components.insert(identity, Arc::new(component));
        Ok(())
    }

    pub fn transpiled(&self, key: &str) -> Result<Arc<Transpiled>> {
        let absent = || Error::usage(format!("plugin '{key}' has not been loaded"));
        self.components.get(key).cloned().ok_or_else(absent)
    }

    fn find(&self, key: &str) -> Result<Arc<dyn Component>> {
        Ok(self.transpiled(key)?)
    }
}

impl Environment for Browser {
    fn component(&self, role: Role) -> Result<Arc<dyn Component>> {
        self.find(role.builtin())
    }

    fn plugin(&self, _: &Recipe, step: &TransformSpec) -> Result<Arc<dyn Component>> {
        self.find(step.sha256.as_ref().unwrap_or(&step.plugin))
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
