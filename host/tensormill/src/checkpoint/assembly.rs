//! Putting a frozen recipe together from another tool's fields, steps and statistics.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tensormill_core::pipeline::{Chain, IMAGE, Step};
use tensormill_core::recipe::{
    Channels, Fit, ImageSpec, Mode, Pixels, Preset, RELATIVE, Recipe, TransformSpec,
};
use tensormill_core::{
    DType, Environment, Error, FieldSchema, Framing, Result, Role, StoredStatistics,
};

use crate::resolve::HostEnvironment;
use crate::{FrozenRecipe, Host};

pub struct Assembly {
    /// Whose formulas normalize.
    pub preset: Preset,
    pub statistics: StoredStatistics,
    /// Each field with the shape of a frame. A picture has its channels last, as cameras give it.
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// The fields that are pictures.
    pub cameras: Vec<String>,
    pub modes: BTreeMap<String, Mode>,
    /// Set if actions become relative before they are normalized.
    pub relative: Option<Relative>,
    pub aliases: BTreeMap<String, String>,
}

/// Which dimensions of an action are relative to a state.
pub struct Relative {
    pub state: String,
    pub action: String,
    pub mask: Vec<bool>,
}

impl Assembly {
    fn has_colours(&self, name: &String) -> bool {
        self.cameras.contains(name) && self.shapes[name].last() == Some(&3)
    }

    fn recipe(&self) -> Recipe {
        let mut recipe = Recipe::new().preset(self.preset);
        for name in self.shapes.keys() {
            let mode = self.modes.get(name).copied().unwrap_or(Mode::None);
            recipe = recipe.window(name, 0).normalize_field(name, mode);
        }
        for name in &self.cameras {
            let mut image = ImageSpec::default();
            image.channels = Some(Channels::First);
            image.dtype = self.has_colours(name).then_some(Pixels::Float32);
            recipe = recipe.image(name, image);
        }
        recipe.transforms.extend(self.relative.iter().map(|Relative { state, action, mask }| {
            let step = TransformSpec::new(RELATIVE).with("mask", &mask[..]);
            step.with("state", &**state).with("action", &**action)
        }));
        recipe
    }

    /// Each step's name and configuration.
    fn steps(&self, recipe: &Recipe) -> Vec<(&str, Value)> {
        let colours = self.cameras.iter().filter(|name| self.has_colours(name));
        let floats = BTreeMap::from_iter(colours.map(|name| (name, json!({ "dtype": "float32" }))));
        let image = (!floats.is_empty()).then(|| (IMAGE, json!({ "fields": floats })));
        let relative = recipe.transforms.iter().map(|it| (RELATIVE, it.config.clone().into()));
        let config = json!({ "formulas": self.preset, "modes": self.modes });
        let normalize = (!self.modes.is_empty()).then_some((Role::Normalize.name(), config));
        image.into_iter().chain(relative).chain(normalize).collect()
    }

    pub fn finish(self, host: &Host) -> Result<FrozenRecipe> {
        let (recipe, origin) = (self.recipe(), &self.statistics.origin);
        let inputs = self.shapes.iter().map(|(name, shape)| FieldSchema {
            name: name.clone(),
            dtype: if self.has_colours(name) { DType::UInt8 } else { DType::Float32 },
            shape: shape.clone(),
            steps: None,
            anchor: Some(0),
        });
        let mut chain = Chain::new(inputs.collect(), &recipe);
        if let Some(field) = chain.inputs().iter().find(|it| is_absurd(it)) {
            let cause = format!("its shape {:?} is empty or too large", field.shape);
            return Err(Error::field(origin, &field.name, cause));
        }
        for name in &self.cameras {
            let (stored, channels) = (Channels::Last, Channels::First);
            let framing = Framing { stored, channels, size: None, fit: Fit::Stretch, black: 0.0 };
            chain.frame(name, framing).map_err(|cause| Error::field(origin, name, cause))?;
        }
        for (name, config) in self.steps(&recipe) {
            let component =
                HostEnvironment::new(host).plugin(&recipe, &TransformSpec::new(name))?;
            let fit = |field: &_, request: &_| self.statistics.answer(field, request);
            let step =
                Step::new(component, chain.setup(config.to_string(), Default::default()), fit)?;
            chain.push(Arc::new(step));
        }
        chain.aliases = self.aliases;
        Ok(FrozenRecipe(tensormill_core::Frozen::new(recipe, chain)))
    }
}

fn is_absurd(field: &FieldSchema) -> bool {
    !(1..=tensormill_core::Field::MAX_FRAME_BYTES).contains(&(field.frame_bytes() as u64))
}
