//! Checking what a transform says of itself.

use crate::component::{Description, Scope};
use crate::schema::find;
use crate::{Field, FieldSchema, text};

/// More than any model takes, and few enough that checks by name stay quick.
const MOST_NAMES: usize = 4096;
const MOST_AXES: usize = 30;

impl Description {
    /// Whether the step can run on each field's stored frames, with no sample in sight.
    pub(super) fn is_per_frame(&self) -> bool {
        self.scope == Scope::Frame && !self.random
    }

    /// The fields after the step, in name order, or why the description makes no sense.
    pub(super) fn outputs(&self, inputs: &[FieldSchema]) -> Result<Vec<FieldSchema>, String> {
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

        let kept = inputs.iter().filter(|field| !written.contains(&&field.name));
        let mut outputs: Vec<FieldSchema> = kept.chain(&self.writes).cloned().collect();
        outputs.retain(|field| !self.drops.contains(&field.name));
        outputs.sort_by(|a, b| a.name.cmp(&b.name));
        if outputs.is_empty() { Err("it drops every field".into()) } else { Ok(outputs) }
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
        let is_mapped = self.reads.contains(name)
            && find(inputs, name).is_some_and(|input| input.steps == field.steps);
        if self.scope == Scope::Frame && !is_mapped { Err(FRAME_RULE.into()) } else { Ok(()) }
    }
}

const FRAME_RULE: &str = "a frame transform writes exactly the fields that it reads, and keeps \
    their steps; one that combines, adds or drops fields has the sample scope";
