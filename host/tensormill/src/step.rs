//! One transform on an application's own tensors.

use serde_json::Value;
use tensormill_core::component::Layouts;
use tensormill_core::pipeline::{Hosted, Kinds, Tensors, take_files};
use tensormill_core::recipe::{Recipe, TransformSpec};
use tensormill_core::{Environment, Result};
use tensormill_process::fork;

use crate::Host;
use crate::resolve::HostEnvironment;

/// A plugin or a built-in that runs on any batch, with no dataset. Threads may share it.
///
/// ```
/// use tensormill::{Host, Step, Tensor, TransformSpec};
///
/// let step = Step::new(&TransformSpec::new("delta-actions"), &Host::new())?.timed("action");
/// let state = Tensor::from_slice(&[1, 2], &[10.0f32, 20.0])?;
/// let action = Tensor::from_slice(&[1, 2, 2], &[11.0f32, 22.0, 13.0, 24.0])?;
/// let batch = step.forward([("state".into(), state), ("action".into(), action)].into(), None)?;
/// assert_eq!(batch["action"].as_slice::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), tensormill::Error>(())
/// ```
pub struct Step {
    hosted: Hosted,
    kinds: Kinds,
}

impl Step {
    /// Compiles the plugin if need be, and reads the files that its configuration names.
    pub fn new(spec: &TransformSpec, host: &Host) -> Result<Self> {
        let (environment, recipe) = (HostEnvironment::new(host), Recipe::new());
        let (component, mut config) = (environment.plugin(&recipe, spec)?, spec.config.clone());
        let files = take_files(&*component, &mut config, None, |path| {
            environment.step_file(&recipe, path)
        })?;
        let hosted = Hosted::new(component, Value::from(config).to_string(), files);
        Ok(Self { hosted, kinds: Kinds::default() })
    }

    /// Says that a field's second axis is time, with the anchor first.
    pub fn timed(mut self, field: &str) -> Self {
        self.kinds.timed.push(field.into());
        self
    }

    /// Says that a field is padded on its second axis, beside an int64 field `NAME_lengths`.
    pub fn ragged(mut self, field: &str) -> Self {
        self.kinds.ragged.push(field.into());
        self
    }

    /// Says that a field is from [`Tensor::from_texts`](crate::Tensor::from_texts).
    pub fn text(mut self, field: &str) -> Self {
        self.kinds.texts.push(field.into());
        self
    }

    /// Applies the step to a batch, whose tensors have the samples on their first axis. A random
    /// step needs a seed, and gives the same for the same seed.
    pub fn forward(&self, mut batch: Tensors, seed: Option<u64>) -> Result<Tensors> {
        self.forward_as(&mut batch, &self.kinds, seed).map(|_| batch)
    }

    /// Undoes [`forward`](Self::forward).
    pub fn inverse(&self, mut batch: Tensors) -> Result<Tensors> {
        self.inverse_as(&mut batch, &self.kinds).map(|_| batch)
    }

    /// For fronts that tell each batch's kinds themselves.
    #[doc(hidden)]
    pub fn forward_as(
        &self,
        batch: &mut Tensors,
        kinds: &Kinds,
        seed: Option<u64>,
    ) -> Result<Layouts> {
        fork::enter().and_then(|_busy| self.hosted.forward(batch, kinds, seed))
    }

    /// The same for the inverse.
    #[doc(hidden)]
    pub fn inverse_as(&self, batch: &mut Tensors, kinds: &Kinds) -> Result<Layouts> {
        fork::enter().and_then(|_busy| self.hosted.inverse(batch, kinds))
    }
}
