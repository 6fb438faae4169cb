//! One transform on an application's own tensors, with no dataset.

use std::sync::{Arc, Mutex};

use serde::Deserialize;

use super::{Setup, Step, Tensors, mix};
use crate::component::{Component, Files, Layout, Layouts};
use crate::{DType, Error, FieldSchema, Result, text};

/// What the shapes of a batch's tensors do not tell.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Kinds {
    /// The fields whose second axis is time, with the anchor first.
    pub timed: Vec<String>,
    /// The fields that are padded on their second axis, each beside an int64 `NAME_lengths`.
    pub ragged: Vec<String>,
    /// The fields that hold text, as from [`Tensor::from_texts`](crate::Tensor::from_texts).
    pub texts: Vec<String>,
}

/// A transform that is set up for whatever batch it is given. Any number of threads may use it.
pub struct Hosted {
    component: Arc<dyn Component>,
    config: String,
    files: Files,
    /// The step for the fields of the last batch.
    last: Mutex<Option<Arc<Step>>>,
}

impl Hosted {
    /// Nothing of the component runs before the first batch.
    pub fn new(component: Arc<dyn Component>, config: String, files: Files) -> Self {
        Self { component, config, files, last: Mutex::default() }
    }

    /// Applies the transform, and returns the layouts after it. A random one needs a seed.
    pub fn forward(
        &self,
        batch: &mut Tensors,
        kinds: &Kinds,
        seed: Option<u64>,
    ) -> Result<Layouts> {
        let (samples, fields, layouts) = fields_of(batch, kinds)?;
        let last = self.last().filter(|it| it.inputs() == fields && *it.input_layouts() == layouts);
        let step = last.map_or_else(|| self.set_up(fields, layouts), Ok)?;
        let keys = match (step.description().random, seed) {
            (false, _) => Vec::new(),
            (true, Some(seed)) => (0..samples as u64).map(|at| mix(mix(0, seed), at)).collect(),
            (true, None) => return Err(self.refusal("is random; give each call a seed of its own")),
        };
        step.forward(batch, &keys).map(|()| step.output_layouts().clone())
    }

    /// Undoes `forward`, and returns the layouts before it.
    pub fn inverse(&self, batch: &mut Tensors, kinds: &Kinds) -> Result<Layouts> {
        let is_result = |step: &Arc<Step>| {
            step.outputs().iter().filter(|it| step.replaces(&it.name)).all(|field| {
                let own = batch.get(&field.name).map(|it| (it.dtype(), it.shape().get(1..)));
                own == Some((field.dtype, field.batch_shape(0).get(1..)))
            })
        };
        // Without such a call, the fields are taken to have had the types and shapes that they have.
        let step = match self.last().filter(is_result) {
            Some(step) => step,
            None => fields_of(batch, kinds)
                .and_then(|(_, fields, layouts)| self.set_up(fields, layouts))?,
        };
        if !step.description().invertible {
            return Err(self.refusal("has no inverse"));
        }
        let others = kinds.texts.iter().map(|name| (name.clone(), Layout::Text));
        let others = others.chain(kinds.ragged.iter().map(|name| (name.clone(), Layout::Ragged)));
        let mut layouts = Layouts::from_iter(others.filter(|(name, _)| !step.replaces(name)));
        layouts.extend(
            step.input_layouts().clone().into_iter().filter(|(name, _)| step.replaces(name)),
        );
        step.inverse(batch).map(|()| layouts)
    }

    /// The lock is never waited for, since a fork could leave it locked for ever.
    fn last(&self) -> Option<Arc<Step>> {
        self.last.try_lock().ok()?.clone()
    }

    fn set_up(&self, fields: Vec<FieldSchema>, layouts: Layouts) -> Result<Arc<Step>> {
        // The earlier step's memory is needed for this one.
        drop(self.last.try_lock().map(|mut last| last.take()));
        let setup =
            Setup { config: self.config.clone(), files: self.files.clone(), fields, layouts };
        let step = Arc::new(Step::new(self.component.clone(), setup, |field, _| {
            let name = &field.name;
            Err(self.refusal(&format!("needs statistics of '{name}'; freeze a recipe with it")))
        })?);
        drop(self.last.try_lock().map(|mut last| *last = Some(step.clone())));
        Ok(step)
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::usage(format!("step '{}' {cause}", self.component.name()))
    }
}

/// A batch's number of samples, its tensors and its layouts.
fn fields_of(batch: &Tensors, kinds: &Kinds) -> Result<(usize, Vec<FieldSchema>, Layouts)> {
    let Kinds { timed, ragged, texts } = kinds;
    if let Some(name) =
        [timed, ragged, texts].into_iter().flatten().find(|it| !batch.contains_key(*it))
    {
        let hint = text::suggest(name, batch.keys().map(String::as_str));
        return Err(Error::usage(format!("the batch has no field '{name}'; {hint}")));
    }
    let first = batch.values().next().ok_or_else(|| Error::usage("the batch has no fields"))?;
    let (samples, mut fields, mut layouts) = (first.shape().first(), Vec::new(), Layouts::new());
    for (name, tensor) in batch {
        let unfit =
            |cause: &str| Error::usage(format!("field '{name}' is {tensor:?}, but {cause}"));
        let (dtype, is_timed) = (tensor.dtype(), timed.contains(name));
        let shape = tensor.shape().split_first().filter(|(own, _)| Some(*own) == samples);
        let (_, shape) =
            shape.ok_or_else(|| unfit("every field needs the same samples on its first axis"))?;
        if shape.is_empty() && (is_timed || ragged.contains(name) || texts.contains(name)) {
            return Err(unfit("it needs a second axis"));
        }
        if texts.contains(name) {
            layouts.insert(name.clone(), Layout::Text);
            continue;
        }
        if ragged.contains(name) {
            let lengths = batch.get(&FieldSchema::lengths_of(name).name);
            if is_timed
                || lengths.is_none_or(|it| (it.dtype(), it.shape().len()) != (DType::Int64, 1))
            {
                return Err(unfit(&format!(
                    "a ragged field needs an int64 '{name}_lengths', and is not timed"
                )));
            }
            layouts.insert(name.clone(), Layout::Ragged);
        }
        let (steps, shape) = if is_timed { (Some(shape[0]), &shape[1..]) } else { (None, shape) };
        fields.push(FieldSchema {
            name: name.clone(),
            dtype,
            shape: shape.into(),
            steps,
            anchor: Some(0),
        });
    }
    Ok((samples.copied().unwrap_or(0), fields, layouts))
}
