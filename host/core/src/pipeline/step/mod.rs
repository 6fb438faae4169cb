//! One fitted transform.

mod call;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use crate::component::{Component, Description, Inputs, Request, Scope};
use crate::schema::find;
use crate::{Error, FieldSchema, Result, Summary, Tensor, try_with_capacity};
use call::Idle;

/// Where its scope allows, a transform gets about this much in one call, which stays in the cache.
const BLOCK_BYTES: usize = 1 << 18;

/// Tensors by their field's name.
pub type Tensors = BTreeMap<String, Tensor>;

/// A transform with its configuration and statistics. Any number of threads may use it.
pub struct Step {
    component: Arc<dyn Component>,
    config: String,
    description: Description,
    inputs: Vec<FieldSchema>,
    outputs: Vec<FieldSchema>,
    statistics: Vec<Summary>,
    idle: Idle,
    for_evaluation: OnceLock<Option<Box<Step>>>,
}

#[derive(Clone, Copy)]
enum Direction<'a> {
    Forward { keys: &'a [u64] },
    Inverse,
}

/// A field that a call must return, and its shape.
type Expected<'a> = (&'a FieldSchema, Vec<usize>);

impl Step {
    /// Sets a component up for these fields. `fit` supplies each statistic that it asks for.
    pub fn new(
        component: Arc<dyn Component>,
        config: String,
        inputs: Vec<FieldSchema>,
        mut fit: impl FnMut(&FieldSchema, &Request) -> Result<Summary>,
    ) -> Result<Self> {
        let description = component.describe(&config, &inputs)?;
        let outputs = description.outputs(&inputs).map_err(|cause| component.breach(cause))?;
        let mut statistics = Vec::new();
        for request in &description.statistics {
            statistics.extend(find(&inputs, &request.field).map(|f| fit(f, request)).transpose()?);
        }
        let idle = Idle::new(&*component, &config, &inputs, &statistics)?;
        let for_evaluation = OnceLock::new();
        Ok(Self {
            component,
            config,
            description,
            inputs,
            outputs,
            statistics,
            idle,
            for_evaluation,
        })
    }

    /// The same component and statistics, with another configuration or other fields.
    pub fn remade(&self, config: String, inputs: Vec<FieldSchema>) -> Result<Self> {
        Self::new(self.component.clone(), config, inputs, |field, _| {
            let own = self.statistics().find(|(name, _)| *name == field.name);
            own.map(|(_, summary)| summary.clone()).ok_or_else(|| {
                self.component.breach(format!("it now asks for statistics of '{}'", field.name))
            })
        })
    }

    /// What stands in for a random step that changes shapes, in validation and deployment: the step
    /// with `"evaluation": true` in its configuration, if it then gives the same fields and is not
    /// random.
    pub fn for_evaluation(&self) -> Result<Option<&Self>> {
        if !self.description.random || self.inputs == self.outputs {
            return Ok(None);
        }
        if self.for_evaluation.get().is_none() {
            let mut config: Map<String, Value> =
                serde_json::from_str(&self.config).unwrap_or_default();
            config.insert("evaluation".into(), true.into());
            let step = match self.remade(Value::from(config).to_string(), self.inputs.clone()) {
                Err(Error::Refused { .. }) => None,
                made => Some(Box::new(made?)),
            };
            let step = step.filter(|it| !it.description.random && it.outputs == self.outputs);
            self.for_evaluation.get_or_init(|| step);
        }
        Ok(self.for_evaluation.get().and_then(Option::as_deref))
    }

    /// Whether it is the built-in of this name.
    pub fn is_builtin(&self, name: &str) -> bool {
        self.component.identity() == name
    }

    /// The component that does the work.
    pub fn component(&self) -> &dyn Component {
        &*self.component
    }

    /// Its configuration, as JSON.
    pub fn config(&self) -> &str {
        &self.config
    }

    /// What the component says that the step does.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The fields before the step, in name order.
    pub fn inputs(&self) -> &[FieldSchema] {
        &self.inputs
    }

    /// The fields after the step, in name order.
    pub fn outputs(&self) -> &[FieldSchema] {
        &self.outputs
    }

    /// The statistics that it was fitted with, by field.
    pub fn statistics(&self) -> impl Iterator<Item = (&str, &Summary)> {
        let fields = self.description.statistics.iter().map(|request| request.field.as_str());
        fields.zip(&self.statistics)
    }

    /// Whether the field is written or dropped.
    pub fn replaces(&self, name: &str) -> bool {
        let Description { writes, drops, .. } = &self.description;
        find(writes, name).is_some() || drops.iter().any(|dropped| dropped == name)
    }

    /// Applies the step to a batch. A random step needs a key for each sample.
    ///
    /// A frame step maps whichever of its fields are there. Any other needs all that it reads.
    pub fn forward(&self, tensors: &mut Tensors, keys: &[u64]) -> Result<()> {
        let Description { reads, writes, drops, .. } = &self.description;
        if self.description.is_per_frame() {
            self.map_each(tensors, Direction::Forward { keys })?;
        } else if !reads.is_empty() {
            let given = self.inputs.iter().filter(|field| reads.contains(&field.name));
            self.map_samples(tensors, given, writes.iter(), Direction::Forward { keys })?;
        }
        tensors.retain(|name, _| !drops.contains(name));
        Ok(())
    }

    /// Undoes the step, which must be invertible.
    pub fn inverse(&self, tensors: &mut Tensors) -> Result<()> {
        if self.description.is_per_frame() {
            return self.map_each(tensors, Direction::Inverse);
        }
        let is_read = |field: &&FieldSchema| self.description.reads.contains(&field.name);
        let given =
            self.outputs.iter().filter(|field| is_read(field) || self.replaces(&field.name));
        let restored =
            self.inputs.iter().filter(|field| is_read(field) && self.replaces(&field.name));
        self.map_samples(tensors, given, restored.clone(), Direction::Inverse)?;
        let is_restored = |name: &str| restored.clone().any(|field| field.name == name);
        tensors.retain(|name, _| !self.replaces(name) || is_restored(name));
        Ok(())
    }

    /// Applies a frame step to one field.
    pub(super) fn forward_frames(&self, name: &str, frames: Tensor) -> Result<Tensor> {
        self.map_frames(name, &frames, Direction::Forward { keys: &[] })
            .map(|new| new.unwrap_or(frames))
    }

    fn map_each(&self, tensors: &mut Tensors, direction: Direction<'_>) -> Result<()> {
        for (name, tensor) in tensors {
            if let Some(mapped) = self.map_frames(name, tensor, direction)? {
                *tensor = mapped;
            }
        }
        Ok(())
    }

    /// Maps a field with any leading axes. Returns `None` if the step leaves that field alone.
    fn map_frames(
        &self,
        name: &str,
        tensor: &Tensor,
        way: Direction<'_>,
    ) -> Result<Option<Tensor>> {
        let (Some(input), Some(output)) =
            (find(&self.inputs, name), find(&self.description.writes, name))
        else {
            return Ok(None);
        };
        let (from, to) =
            if let Direction::Inverse = way { (output, input) } else { (input, output) };
        let leading = tensor.shape().strip_suffix(&from.shape[..]);
        let Some(leading) = leading.filter(|_| tensor.dtype() == from.dtype) else {
            return Err(self.misfit(from, tensor));
        };
        let frames = leading.iter().product();
        let mut flat = tensor.view();
        flat.shape = from.frames_shape(frames);
        let mapped = self.call_in_blocks(&[(name, flat)], &[(to, to.frames_shape(frames))], way)?;
        mapped.into_iter().next().map(|new| new.reshape([leading, &to.shape].concat())).transpose()
    }

    /// Maps a batch, or one sample that has no batch axis.
    fn map_samples<'a>(
        &self,
        tensors: &mut Tensors,
        given: impl Iterator<Item = &'a FieldSchema>,
        returned: impl Iterator<Item = &'a FieldSchema>,
        direction: Direction<'_>,
    ) -> Result<()> {
        let mut inputs = Vec::new();
        let mut leading: Option<Option<usize>> = None;
        for field in given {
            let (plugin, name) = (self.component.name(), &field.name);
            let absent = || Error::usage(format!("step '{plugin}' needs field '{name}' too"));
            let tensor = tensors.get(name).ok_or_else(absent)?;
            let axes = field.shape.len() + usize::from(field.steps.is_some());
            let own = (tensor.shape().len() > axes).then(|| tensor.shape()[0]);
            let mut view = tensor.view();
            view.shape.splice(..0, own.is_none().then_some(1));
            let fits =
                view.dtype == field.dtype && view.shape == field.batch_shape(own.unwrap_or(1));
            if !fits || own != *leading.get_or_insert(own) {
                return Err(self.misfit(field, tensor));
            }
            inputs.push((name.as_str(), view));
        }
        let samples = leading.flatten();
        let expected: Vec<Expected<'_>> =
            returned.map(|field| (field, field.batch_shape(samples.unwrap_or(1)))).collect();
        let outputs = self.call_in_blocks(&inputs, &expected, direction)?;
        for ((field, shape), tensor) in expected.into_iter().zip(outputs) {
            let tensor =
                if samples.is_some() { tensor } else { tensor.reshape(shape[1..].into())? };
            tensors.insert(field.name.clone(), tensor);
        }
        Ok(())
    }

    fn misfit(&self, field: &FieldSchema, tensor: &Tensor) -> Error {
        let (plugin, name) = (self.component.name(), &field.name);
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        Error::usage(format!(
            "field '{name}' is {dtype} {shape:?}, but step '{plugin}' takes {field} for each sample"
        ))
    }

    /// Cuts the first axis into blocks, where the scope allows, and joins the results.
    fn call_in_blocks(
        &self,
        inputs: &Inputs<'_>,
        expected: &[Expected<'_>],
        direction: Direction<'_>,
    ) -> Result<Vec<Tensor>> {
        let rows = inputs.first().map_or(0, |(_, view)| view.shape[0]);
        let bytes: usize = inputs.iter().map(|(_, view)| view.bytes.len()).sum();
        // Joining costs a copy, which only pays once the input has outgrown the cache.
        if self.description.scope == Scope::Batch || bytes <= 4 * BLOCK_BYTES || rows == 1 {
            return self.call(inputs, expected, direction);
        }
        let size = |(field, shape): &Expected<'_>| crate::byte_len(field.dtype, shape);
        let joined =
            expected.iter().map(|output| try_with_capacity(size(output).unwrap_or(usize::MAX)));
        let mut joined = joined.collect::<Result<Vec<Vec<u8>>>>()?;
        let block_rows = (BLOCK_BYTES / (bytes / rows)).max(1);
        for start in (0..rows).step_by(block_rows) {
            let block = start..rows.min(start + block_rows);
            let inputs =
                Vec::from_iter(inputs.iter().map(|(name, view)| (*name, view.rows(block.clone()))));
            let mut expected = expected.to_vec();
            expected.iter_mut().for_each(|(_, shape)| shape[0] = block.len());
            let direction = match direction {
                Direction::Forward { keys } => {
                    Direction::Forward { keys: keys.get(block).unwrap_or(&[]) }
                }
                Direction::Inverse => Direction::Inverse,
            };
            for (bytes, part) in joined.iter_mut().zip(self.call(&inputs, &expected, direction)?) {
                bytes.extend_from_slice(part.bytes());
            }
        }
        let tensor = |((field, shape), bytes): (&Expected<'_>, _)| {
            Tensor::from_bytes(field.dtype, shape.clone(), bytes)
        };
        expected.iter().zip(joined).map(tensor).collect()
    }
}
