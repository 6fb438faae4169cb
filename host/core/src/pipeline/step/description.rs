//! Checking what a transform says of itself.

use crate::component::{Description, Layout, Port, Scope};
use crate::schema::find;
use crate::{DType, Field, FieldSchema, text};

/// More than any model takes, and few enough that checks by name stay quick.
const MOST_NAMES: usize = 4096;
const MOST_AXES: usize = 30;

impl Description {
    /// Whether the step can run on each field's stored frames, with no sample in sight.
    pub(crate) fn is_per_frame(&self) -> bool {
        self.scope == Scope::Frame && !self.random
    }

    pub(super) fn layout_of_written(&self, name: &str) -> Layout {
        self.layouts.get(name).copied().unwrap_or(Layout::Dense)
    }

    /// Says why the description makes no sense for these fields, if it does not.
    pub(super) fn check(&self, ports: &[Port]) -> Result<(), String> {
        let inputs = &Vec::from_iter(ports.iter().map(|port| port.field.clone()));
        let written: Vec<&String> = self.writes.iter().map(|field| &field.name).collect();
        let fitted: Vec<&String> = self.statistics.iter().map(|request| &request.field).collect();
        let (read, dropped) = (Vec::from_iter(&self.reads), Vec::from_iter(&self.drops));
        for (verb, names) in
            [("reads", &read), ("writes", &written), ("drops", &dropped), ("fits", &fitted)]
        {
            if names.len() > MOST_NAMES {
                return Err(format!("it {verb} more than {MOST_NAMES} fields"));
            }
            for (at, name) in names.iter().enumerate() {
                if names[..at].contains(name) {
                    return Err(format!("it {verb} field '{name}' twice"));
                }
                if verb != "writes" && find(inputs, name).is_none() {
                    return Err(format!("it {verb} field '{name}', which does not reach it"));
                }
            }
        }
        self.writes.iter().try_for_each(|field| self.check_written(field, inputs))?;
        if self.scope == Scope::Frame && (written.len() != read.len() || !dropped.is_empty()) {
            return Err(FRAME_RULE.into());
        }
        for Port { field: FieldSchema { name, .. }, .. } in
            ports.iter().filter(|port| port.layout != Layout::Dense)
        {
            if fitted.contains(&name) || self.scope == Scope::Frame && read.contains(&name) {
                return Err(format!(
                    "field '{name}' is not dense, and so has no frames to map or fit"
                ));
            }
        }
        Ok(())
    }

    fn check_written(&self, field: &FieldSchema, inputs: &[FieldSchema]) -> Result<(), String> {
        let name = &field.name;
        if name.is_empty() || self.drops.contains(name) {
            return Err(format!("it writes field '{name}', which has no name or is dropped"));
        }
        if self.reads.is_empty() {
            return Err(format!("it writes field '{name}', but reads nothing"));
        }
        if field.shape.len() > MOST_AXES || field.frame_bytes() as u64 > Field::MAX_FRAME_BYTES {
            let most = text::bytes(Field::MAX_FRAME_BYTES);
            return Err(format!("a frame of field '{name}' has over {most} or {MOST_AXES} axes"));
        }
        if field.anchor >= Some(field.steps.unwrap_or(1)) {
            return Err(format!("the anchor of field '{name}' is not among its steps"));
        }
        let is_shaped = match self.layout_of_written(name) {
            Layout::Dense => true,
            _ if field.steps.is_some() || self.scope == Scope::Frame => false,
            Layout::Ragged => !field.shape.is_empty(),
            Layout::Text => field.shape.is_empty() && field.dtype == DType::UInt8,
        };
        if !is_shaped {
            return Err(format!(
                "field '{name}' has a shape, steps or scope that its layout rules out"
            ));
        }
        let is_mapped = self.reads.contains(name)
            && find(inputs, name).is_some_and(|input| input.steps == field.steps);
        if self.scope == Scope::Frame && !is_mapped { Err(FRAME_RULE.into()) } else { Ok(()) }
    }
}

const FRAME_RULE: &str = "a frame transform writes exactly the fields that it reads, and keeps \
    their steps; one that combines, adds or drops fields has the sample scope";
