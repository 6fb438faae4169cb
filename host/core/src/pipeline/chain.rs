//! A recipe's fitted steps, which need no dataset.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Provenance, Step, Tensors};
use crate::recipe::{Recipe, Residency};
use crate::schema::find;
use crate::{DType, Error, FieldSchema, Framing, Result, Summary, TASK, Tensor, float16, text};

/// The fitted steps of a recipe, in order.
#[derive(Clone)]
pub struct Chain {
    inputs: Vec<FieldSchema>,
    framings: BTreeMap<String, Framing>,
    /// The inputs once their pictures are framed.
    framed: Vec<FieldSchema>,
    steps: Vec<Arc<Step>>,
    leading_steps: usize,
    /// The inputs that come from the dataset, as pad masks do not, and their own residencies.
    stored: BTreeMap<String, Option<Residency>>,
    resident: Residency,
    /// Set if the recipe would mean something else on other data.
    pub provenance: Option<Provenance>,
}

impl Chain {
    /// No steps yet, over the fields that a recipe gathers, in name order.
    pub fn new(inputs: Vec<FieldSchema>, recipe: &Recipe) -> Self {
        let stored = recipe.fields.iter().map(|(name, it)| (name.clone(), it.resident)).collect();
        let (framings, steps, leading_steps) = Default::default();
        let (framed, resident) = (inputs.clone(), recipe.resident);
        Self { inputs, framings, framed, steps, leading_steps, stored, resident, provenance: None }
    }

    /// Resizes and lays out an input's pictures before the steps. No step has been added yet.
    pub fn frame(&mut self, name: &str, framing: Framing) -> Result<(), String> {
        let at = self.inputs.iter().position(|field| field.name == name);
        let at = at.ok_or("it is no input of the recipe")?;
        self.framed[at] = framing.output(&self.inputs[at])?;
        self.framings.insert(name.into(), framing);
        Ok(())
    }

    /// How each input's pictures are framed, if they are.
    pub fn framings(&self) -> &BTreeMap<String, Framing> {
        &self.framings
    }

    fn map_pictures(
        &self,
        tensors: &mut Tensors,
        map: fn(&Framing, &FieldSchema, &Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        for (name, framing) in &self.framings {
            if let (Some(tensor), Some(field)) = (tensors.get_mut(name), find(&self.inputs, name)) {
                *tensor = map(framing, field, tensor)?;
            }
        }
        Ok(())
    }

    /// Adds a step that was made for [`outputs`](Self::outputs).
    pub fn push(&mut self, step: Arc<Step>) {
        let description = step.description();
        let fitted = description.statistics.iter().map(|request| &request.field);
        let is_stored =
            description.reads.iter().chain(fitted).all(|it| self.stored.contains_key(it));
        if description.is_per_frame() && is_stored && self.leading_steps == self.steps.len() {
            self.leading_steps += 1;
        }
        self.steps.push(step);
    }

    /// How many of the steps run once, as fields become resident, and not for each batch.
    pub(super) fn leading_steps(&self) -> usize {
        self.leading_steps
    }

    /// The fields that are rounded to float16 after the leading steps.
    pub(super) fn float16_fields(&self) -> Result<Vec<&str>> {
        let last = self.steps[..self.leading_steps].last();
        let mut names = Vec::new();
        for FieldSchema { name, dtype, .. } in last.map_or(self.inputs(), |step| step.outputs()) {
            let Some(&own) = self.stored.get(name) else { continue };
            match (own.unwrap_or(self.resident), dtype) {
                (Residency::Exact, _) | (_, DType::Float16) => {}
                (Residency::Float16, DType::Float32) => names.push(name.as_str()),
                (Residency::Float16, _) if own.is_none() => {}
                (Residency::Float16, _) => {
                    return Err(Error::usage(format!(
                        "field '{name}' holds {dtype}, and only float32 can be kept as float16; \
                         normalizing it gives float32"
                    )));
                }
            }
        }
        Ok(names)
    }

    /// Whether batches have the task's text beside these fields.
    pub fn has_task(&self) -> bool {
        self.texts().any(|name| name == TASK)
    }

    /// The names of a batch's texts, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.stored.keys().map(String::as_str).filter(|name| find(&self.inputs, name).is_none())
    }

    /// The steps.
    pub fn steps(&self) -> &[Arc<Step>] {
        &self.steps
    }

    /// The fields before the first step.
    pub fn inputs(&self) -> &[FieldSchema] {
        &self.inputs
    }

    /// The fields after the last step.
    pub fn outputs(&self) -> &[FieldSchema] {
        self.steps.last().map_or(&self.framed, |step| step.outputs())
    }

    /// The statistics of a field that the last step to ask for them was fitted with.
    pub fn statistics(&self, field: &str) -> Option<&Summary> {
        let all = self.steps.iter().flat_map(|step| step.statistics());
        all.filter(|&(name, _)| name == field).last().map(|(_, summary)| summary)
    }

    /// Takes raw fields to what the model was fed in training. Any of them may be left out.
    ///
    /// Random steps are taken for augmentation and skipped.
    pub fn forward(&self, mut tensors: Tensors) -> Result<Tensors> {
        check_names(&tensors, &self.inputs)?;
        self.map_pictures(&mut tensors, Framing::forward)?;
        let (leading, later) = self.steps.split_at(self.leading_steps);
        leading.iter().try_for_each(|step| deploy(step, &mut tensors))?;
        for name in self.float16_fields()? {
            if let Some(tensor) = tensors.get_mut(name) {
                let rounded = float16::narrow(tensor).and_then(|narrow| float16::widen(&narrow));
                *tensor = rounded.map_err(|why| Error::usage(format!("field '{name}': {why}")))?;
            }
        }
        later.iter().try_for_each(|step| deploy(step, &mut tensors))?;
        Ok(tensors)
    }

    /// Takes a model's fields back to raw values. Any of them may be left out.
    pub fn inverse(&self, mut tensors: Tensors) -> Result<Tensors> {
        check_names(&tensors, self.outputs())?;
        for step in self.steps.iter().rev() {
            let Some(name) = tensors.keys().find(|name| step.replaces(name)) else { continue };
            if is_augmentation(step)? {
                continue;
            }
            if !step.description().invertible {
                let plugin = step.component().name();
                let cause = format!("step '{plugin}' writes field '{name}', and has no inverse");
                return Err(Error::usage(cause));
            }
            step.inverse(&mut tensors)?;
        }
        self.map_pictures(&mut tensors, Framing::inverse)?;
        Ok(tensors)
    }
}

fn deploy(step: &Step, tensors: &mut Tensors) -> Result<()> {
    let description = step.description();
    let is_complete = description.reads.iter().all(|name| tensors.contains_key(name));
    let is_needed = description.writes.iter().any(|field| tensors.contains_key(&field.name));
    if (is_complete || is_needed) && !is_augmentation(step)? {
        step.forward(tensors, &[])?;
    }
    tensors.retain(|name, _| !description.drops.contains(name));
    Ok(())
}

fn is_augmentation(step: &Step) -> Result<bool> {
    if step.description().random && step.inputs() != step.outputs() {
        let plugin = step.component().name();
        return Err(Error::usage(format!(
            "step '{plugin}' is random and changes the fields' shapes, so it runs only in a loader"
        )));
    }
    Ok(step.description().random)
}

/// A misspelt field would otherwise pass through unnormalized.
fn check_names(tensors: &Tensors, schema: &[FieldSchema]) -> Result<()> {
    let Some(name) = tensors.keys().find(|name| find(schema, name).is_none()) else {
        return Ok(());
    };
    let hint = text::suggest(name, schema.iter().map(|field| field.name.as_str()));
    Err(Error::usage(format!("the recipe has no field '{name}'; {hint}")))
}
