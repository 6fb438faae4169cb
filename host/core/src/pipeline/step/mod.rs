//! One fitted transform.

mod call;
mod cells;
mod description;
mod files;
mod instances;
mod mapping;
mod setup;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use crate::component::{Arguments, Component, Description, Files, Layout, Layouts, Port, Request};
use crate::schema::find;
use crate::{Error, FieldSchema, Interface, Result, Summary, Tensor};
pub use files::{NamedFile, take_files};
use instances::Instances;
pub use setup::Setup;
use setup::Signature;

/// Tensors by their field's name.
pub type Tensors = BTreeMap<String, Tensor>;

/// A transform with its configuration and statistics. Any number of threads may use it.
pub struct Step {
    component: Arc<dyn Component>,
    setup: Setup,
    /// The fields as the component sees them.
    ports: Vec<Port>,
    description: Description,
    /// The signatures of `forward` and of `inverse`.
    by_samples: [Signature; 2],
    /// The same for each field that a frame step reads.
    by_frames: [Vec<Signature>; 2],
    outputs: Vec<FieldSchema>,
    output_layouts: Layouts,
    statistics: Vec<Summary>,
    instances: Instances,
    for_evaluation: OnceLock<Option<Box<Step>>>,
}

impl Step {
    /// Sets a component up. `fit` supplies each statistic that it asks for.
    pub fn new(
        component: Arc<dyn Component>,
        setup: Setup,
        mut fit: impl FnMut(&FieldSchema, &Request) -> Result<Summary>,
    ) -> Result<Self> {
        let ports = setup.ports(component.step_interface() == Interface::PackedTransform);
        let arguments = Arguments { config: &setup.config, fields: &ports, files: &setup.files };
        let (mut description, breach) = (component.describe(arguments)?, |it| component.breach(it));
        description.check(&ports).map_err(breach)?;
        if component.step_interface() != Interface::PackedTransform
            && let Some(name) = description.layouts.keys().next()
        {
            return Err(breach(format!(
                "field '{name}' is not dense, as only a packed transform's may be"
            )));
        }
        let by_samples = Signature::both(&description, &ports);
        let frames = if description.is_per_frame() { &description.reads[..] } else { &[] };
        let by_frames = by_samples.each_ref().map(|it| it.by_frames(frames));
        setup.complete(&mut description, &ports).map_err(breach)?;
        let (outputs, output_layouts) = setup.after(&description).map_err(breach)?;
        let mut statistics = Vec::new();
        for request in &description.statistics {
            let field = find(&setup.fields, &request.field);
            statistics.extend(field.map(|field| fit(field, request)).transpose()?);
        }
        let instances = Instances::new(component.transformer(arguments, &statistics)?);
        Ok(Self {
            component,
            setup,
            ports,
            description,
            by_samples,
            by_frames,
            outputs,
            output_layouts,
            statistics,
            instances,
            for_evaluation: OnceLock::new(),
        })
    }

    /// The same component, files and statistics, with another configuration or other fields.
    pub fn remade(&self, config: String, fields: Vec<FieldSchema>) -> Result<Self> {
        let setup = Setup { config, fields, ..self.setup.clone() };
        Self::new(self.component.clone(), setup, |field, _| {
            let own = self.statistics().find(|(name, _)| *name == field.name);
            own.map(|(_, summary)| summary.clone()).ok_or_else(|| {
                self.component.breach(format!("it now asks for statistics of '{}'", field.name))
            })
        })
    }

    /// Whether the fields after it have the names, types, shapes and layouts of those before.
    pub fn keeps_fields(&self) -> bool {
        self.setup.fields == self.outputs && self.setup.layouts == self.output_layouts
    }

    /// What stands in for a random step that changes shapes, in validation and deployment: the step
    /// with `"evaluation": true` in its configuration, if it then gives the same fields and is not
    /// random.
    pub fn for_evaluation(&self) -> Result<Option<&Self>> {
        if !self.description.random || self.keeps_fields() {
            return Ok(None);
        }
        if self.for_evaluation.get().is_none() {
            let mut config: Map<String, Value> =
                serde_json::from_str(self.config()).unwrap_or_default();
            config.insert("evaluation".into(), true.into());
            let step = match self.remade(Value::from(config).to_string(), self.inputs().into()) {
                Err(Error::Refused { .. }) => None,
                made => Some(Box::new(made?)),
            };
            let step = step.filter(|it| {
                !it.description.random
                    && (&it.outputs, &it.output_layouts) == (&self.outputs, &self.output_layouts)
            });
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
        &self.setup.config
    }

    /// What the component says that the step does.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The tensors before the step, in name order.
    pub fn inputs(&self) -> &[FieldSchema] {
        &self.setup.fields
    }

    /// The tensors after the step, in name order.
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

    /// Whether a tensor or a text of this name reaches it.
    pub fn is_given(&self, name: &str) -> bool {
        find(self.inputs(), name).is_some() || self.is_given_text(name)
    }

    /// Whether a text of this name reaches it.
    pub fn is_given_text(&self, name: &str) -> bool {
        self.setup.layout(name) == Layout::Text
    }

    /// The texts and the ragged fields before the step.
    pub fn input_layouts(&self) -> &Layouts {
        &self.setup.layouts
    }

    /// The texts and the ragged fields after the step.
    pub fn output_layouts(&self) -> &Layouts {
        &self.output_layouts
    }

    /// Its files.
    pub fn files(&self) -> &Files {
        &self.setup.files
    }
}
