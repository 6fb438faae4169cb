//! A recipe's fitted steps, which need no dataset.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::deploy::Tables;
use super::{Provenance, Setup, Step};
use crate::component::{Files, Layout, Layouts};
use crate::recipe::{Recipe, Residency};
use crate::schema::find;
use crate::{DType, Error, FieldSchema, Framing, Result, Summary, TASK};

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
    /// Other names under which inputs may be given, each with the input's own.
    pub aliases: BTreeMap<String, String>,
    /// The cameras whose size in training is not known. Their frames keep the size that they have.
    pub unsized_cameras: Vec<String>,
    /// This chain for the sizes that those were last given in.
    pub(super) for_last_sizes: Arc<Mutex<Option<Arc<Self>>>>,
    /// The inputs whose pictures are stored as floats from 0 to 255, if the recipe says so.
    pub(super) floats_to_255: Vec<String>,
    pub(super) tables: Tables,
}

impl Chain {
    /// No steps yet, over the fields that a recipe gathers, in name order.
    pub fn new(inputs: Vec<FieldSchema>, recipe: &Recipe) -> Self {
        let stored = recipe.fields.iter().map(|(name, it)| (name.clone(), it.resident)).collect();
        let ranges =
            recipe.fields.iter().filter_map(|(name, it)| Some((name, it.image.as_ref()?.range?)));
        let to_255 = ranges.filter(|(_, range)| *range == [0.0, 255.0]);
        Self {
            framed: inputs.clone(),
            inputs,
            framings: BTreeMap::new(),
            steps: Vec::new(),
            leading_steps: 0,
            stored,
            resident: recipe.resident,
            provenance: None,
            aliases: BTreeMap::new(),
            unsized_cameras: Vec::new(),
            for_last_sizes: Arc::default(),
            floats_to_255: to_255.map(|(name, _)| name.clone()).collect(),
            tables: Tables::default(),
        }
    }

    /// The same steps and statistics, over inputs of other shapes and under their own names.
    pub(super) fn with_inputs(&self, inputs: Vec<FieldSchema>) -> Result<Self> {
        let (steps, leading_steps, aliases, unsized_cameras, for_last_sizes) = Default::default();
        let framed = inputs.clone();
        let mut chain = Self {
            inputs,
            framed,
            steps,
            leading_steps,
            aliases,
            unsized_cameras,
            for_last_sizes,
            ..self.clone()
        };
        for (name, &framing) in &self.framings {
            chain
                .frame(name, framing)
                .map_err(|why| Error::usage(format!("field '{name}': {why}")))?;
        }
        for step in &self.steps {
            chain.push(Arc::new(step.remade(step.config().into(), chain.outputs().into())?));
        }
        Ok(chain)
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

    /// Adds a step that was made from [`setup`](Self::setup).
    pub fn push(&mut self, step: Arc<Step>) {
        let description = step.description();
        let fitted = description.statistics.iter().map(|request| &request.field);
        let is_stored =
            description.reads.iter().chain(fitted).all(|it| self.stored.contains_key(it));
        if description.is_per_frame() && is_stored && self.leading_steps == self.steps.len() {
            self.leading_steps += 1;
        }
        self.steps.push(step);
        self.tables = Tables::default();
    }

    /// How many of the steps run once, as fields become resident, and not for each batch.
    pub(super) fn leading_steps(&self) -> usize {
        self.leading_steps
    }

    /// The fields that are rounded to float16 after the leading steps.
    pub fn float16_fields(&self) -> Result<Vec<&str>> {
        let is_exact = |own: &Option<Residency>| own.unwrap_or(self.resident) == Residency::Exact;
        if self.stored.values().all(is_exact) {
            return Ok(Vec::new());
        }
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

    /// Whether the task's text is gathered beside the inputs.
    pub fn has_task(&self) -> bool {
        self.input_texts().any(|name| name == TASK)
    }

    /// The names of the texts before the first step, in order.
    pub fn input_texts(&self) -> impl Iterator<Item = &str> {
        self.stored.keys().map(String::as_str).filter(|name| find(&self.inputs, name).is_none())
    }

    /// The names of a batch's texts, in order.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let last = self.steps.last().into_iter().flat_map(|step| step.output_layouts());
        let last = last.filter(|(_, layout)| **layout == Layout::Text).map(|(name, _)| &**name);
        last.chain(self.input_texts().filter(|_| self.steps.is_empty()))
    }

    /// Whether some step reads, writes or drops a text of this name.
    pub fn transforms_text(&self, name: &str) -> bool {
        self.steps.iter().any(|step| {
            let is_text =
                step.is_given_text(name) || step.output_layouts().get(name) == Some(&Layout::Text);
            is_text && (step.replaces(name) || step.description().reads.iter().any(|it| it == name))
        })
    }

    /// The setup of a step that is to come next.
    pub fn setup(&self, config: String, files: Files) -> Setup {
        let first = || Layouts::from_iter(self.input_texts().map(|it| (it.into(), Layout::Text)));
        let layouts = self.steps.last().map_or_else(first, |step| step.output_layouts().clone());
        Setup { config, files, fields: self.outputs().into(), layouts }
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
}
