//! A recipe's fitted steps, which need no dataset.

use std::sync::Arc;

use super::{Step, Tensors};
use crate::schema::find;
use crate::{Error, FieldSchema, Result, Summary, text};

/// The fitted steps of a recipe, in order.
#[derive(Clone)]
pub struct Chain {
    inputs: Vec<FieldSchema>,
    steps: Vec<Arc<Step>>,
}

impl Chain {
    /// No steps yet, over these fields in name order.
    pub fn new(inputs: Vec<FieldSchema>) -> Self {
        Self { inputs, steps: Vec::new() }
    }

    /// Adds a step that was made for [`outputs`](Self::outputs).
    pub fn push(&mut self, step: Arc<Step>) {
        self.steps.push(step);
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
        self.steps.last().map_or(&self.inputs, |step| step.outputs())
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
        for step in &self.steps {
            let description = step.description();
            let is_complete = description.reads.iter().all(|name| tensors.contains_key(name));
            let is_needed =
                description.writes.iter().any(|field| tensors.contains_key(&field.name));
            if (is_complete || is_needed) && !is_augmentation(step)? {
                step.forward(&mut tensors, &[])?;
            }
            tensors.retain(|name, _| !description.drops.contains(name));
        }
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
        Ok(tensors)
    }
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
