//! A chain on a robot: observations forward, and a model's actions back.

mod camera;
mod relative;
mod tables;

use super::{Chain, Step, Tensors};
use crate::recipe::RELATIVE;
use crate::schema::find;
use crate::{Charge, Error, FieldSchema, Result, float16, text};
pub(super) use tables::Tables;

impl Chain {
    /// Takes raw fields to what the model was fed in training. Any of them may be left out.
    ///
    /// Random steps are taken for augmentation, and run as they do in validation.
    pub fn forward(&self, tensors: Tensors) -> Result<Tensors> {
        let mut tensors = self.under_own_names(tensors)?;
        check_names(&tensors, self.inputs(), || self.input_texts())?;
        if let Some(chain) = self.for_sizes_of(&tensors)? {
            return chain.forward(tensors);
        }
        let mut by_tables = Tensors::new();
        let pictures = self
            .inputs()
            .iter()
            .filter(|it| it.shape.len() >= 3 || self.framings().contains_key(&it.name));
        for field in pictures {
            let Some((name, tensor)) = tensors.remove_entry(&field.name) else { continue };
            let given = self.adopt(field, tensor)?;
            match self.table(field).filter(|_| given.is_picture()) {
                Some(table) => by_tables.insert(name, table.apply(given)?),
                None => tensors.insert(name, given.framed()?),
            };
        }
        self.run_steps(self.steps().len(), &mut tensors)?;
        tensors.append(&mut by_tables);
        Ok(tensors)
    }

    /// Takes a model's fields back to raw values. Any of them may be left out.
    ///
    /// What a step only reads, as `delta-actions` does the state, is taken from `raw` if it is there.
    pub fn inverse(&self, mut tensors: Tensors, raw: Tensors) -> Result<Tensors> {
        check_names(&tensors, self.outputs(), || self.texts())?;
        let mut raw = self.under_own_names(raw)?;
        raw.retain(|name, _| self.is_context(name));
        for (place, step) in self.steps().iter().enumerate().rev() {
            let Some(name) = tensors.keys().find(|name| step.replaces(name)) else { continue };
            let Some(step) = deployed(step)? else { continue };
            if !step.description().invertible {
                let plugin = step.component().name();
                let cause = format!("step '{plugin}' writes field '{name}', and has no inverse");
                return Err(Error::usage(cause));
            }
            let context = self.context_at(place, step, &raw)?;
            let lent = Vec::from_iter(context.into_iter().map(|(name, tensor)| {
                let own = tensors.insert(name.clone(), tensor);
                (name, own)
            }));
            match step.is_builtin(RELATIVE) {
                true => relative::on_any_chunk(step, &mut tensors, Step::inverse)?,
                false => step.inverse(&mut tensors)?,
            }
            for (name, own) in lent {
                tensors.remove(&name);
                tensors.extend(own.map(|own| (name, own)));
            }
        }
        for (name, framing) in self.framings() {
            if let (Some(tensor), Some(field)) = (tensors.get_mut(name), find(self.inputs(), name))
            {
                *tensor = framing.inverse(field, tensor)?;
            }
        }
        Ok(tensors)
    }

    /// Whether some step may need this input in order to undo its work on another field.
    pub fn is_context(&self, name: &str) -> bool {
        let mut descriptions = self.steps().iter().map(|step| (step, step.description()));
        descriptions.any(|(step, it)| {
            !it.is_per_frame() && it.reads.iter().any(|read| read == name) && !step.replaces(name)
        })
    }

    /// The fields that a step only reads, as they reach it from the raw ones.
    fn context_at(&self, place: usize, step: &Step, raw: &Tensors) -> Result<Tensors> {
        let mut context = Tensors::new();
        if step.description().is_per_frame() || raw.is_empty() {
            return Ok(context);
        }
        for (field, tensor) in self.inputs().iter().filter_map(|it| Some((it, raw.get(&it.name)?)))
        {
            context.insert(field.name.clone(), self.adopt(field, tensor.clone())?.framed()?);
        }
        let texts = self.input_texts().filter_map(|name| raw.get_key_value(name));
        context.extend(texts.map(|(name, text)| (name.clone(), text.clone())));
        self.run_steps(place, &mut context)?;
        context.retain(|name, _| step.description().reads.contains(name) && !step.replaces(name));
        Ok(context)
    }

    /// Runs the first `count` steps on framed inputs.
    fn run_steps(&self, count: usize, tensors: &mut Tensors) -> Result<()> {
        let (leading, later) = self.steps()[..count].split_at(self.leading_steps().min(count));
        let charges = &mut Vec::new();
        leading.iter().try_for_each(|step| run(step, tensors, charges))?;
        for name in self.float16_fields()?.into_iter().filter(|_| count >= self.leading_steps()) {
            if let Some(tensor) = tensors.get_mut(name) {
                let rounded = float16::narrow(tensor).and_then(|narrow| float16::widen(&narrow));
                *tensor = rounded.map_err(|why| Error::usage(format!("field '{name}': {why}")))?;
            }
        }
        later.iter().try_for_each(|step| run(step, tensors, charges))
    }

    fn under_own_names(&self, tensors: Tensors) -> Result<Tensors> {
        if self.aliases.is_empty() {
            return Ok(tensors);
        }
        let mut renamed = Tensors::new();
        for (name, tensor) in tensors {
            let own = self.aliases.get(&name).unwrap_or(&name);
            if renamed.insert(own.clone(), tensor).is_some() {
                return Err(Error::usage(format!("field '{own}' is given under two names")));
            }
        }
        Ok(renamed)
    }
}

fn run(step: &Step, tensors: &mut Tensors, charges: &mut Vec<Charge>) -> Result<()> {
    let description = step.description();
    if description.is_per_frame() {
        return step.forward_charging(tensors, &[], charges);
    }
    let is_complete = description.reads.iter().all(|name| tensors.contains_key(name));
    let is_needed = description.writes.iter().any(|field| tensors.contains_key(&field.name));
    match (is_complete || is_needed).then(|| deployed(step)).transpose()?.flatten() {
        Some(step) if step.is_builtin(RELATIVE) => {
            relative::on_any_chunk(step, tensors, |step, tensors| step.forward(tensors, &[]))?
        }
        Some(step) => step.forward_charging(tensors, &[], charges)?,
        None => {}
    }
    tensors.retain(|name, _| !description.drops.contains(name));
    Ok(())
}

/// What runs in a step's place, if anything does.
fn deployed(step: &Step) -> Result<Option<&Step>> {
    if !step.description().random {
        return Ok(Some(step));
    }
    let for_evaluation = step.for_evaluation()?;
    if for_evaluation.is_none() && !step.keeps_fields() {
        let plugin = step.component().name();
        return Err(Error::usage(format!(
            "step '{plugin}' is random and changes the fields' shapes, so it runs only in a loader"
        )));
    }
    Ok(for_evaluation)
}

/// A misspelt field would otherwise pass through unnormalized.
fn check_names<'a, Texts: Iterator<Item = &'a str>>(
    tensors: &Tensors,
    schema: &'a [FieldSchema],
    texts: impl Fn() -> Texts,
) -> Result<()> {
    let is_known = |name: &str| find(schema, name).is_some() || texts().any(|it| it == name);
    let Some(name) = tensors.keys().find(|name| !is_known(name)) else { return Ok(()) };
    let hint = text::suggest(name, schema.iter().map(|field| field.name.as_str()).chain(texts()));
    Err(Error::usage(format!("the recipe has no field '{name}'; {hint}")))
}
