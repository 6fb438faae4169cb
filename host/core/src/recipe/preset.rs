//! Filling in what a recipe leaves to its dataset or to a preset.

use super::{Channels, FieldSpec, ImageSpec, Mode, Offsets, Pad, Pixels, Recipe, named_enum};
use crate::{DType, Dataset, Error, Field, Result, is_bookkeeping};

named_enum! {
    /// A tool whose windows, padding and normalization are reproduced.
    pub enum Preset("preset") {
        /// LeRobot, as it trains ACT.
        LeRobot = "lerobot",
        /// openpi, as it trains π0.
        OpenPi = "openpi",
        /// Diffusion Policy.
        DiffusionPolicy = "diffusion-policy",
    }
}

impl Recipe {
    /// The recipe with its fields listed, its windows in frames, and its preset's choices made.
    pub fn spelt_out(&self, dataset: &Dataset) -> Result<Self> {
        let mut recipe = self.clone();
        if recipe.fields.is_empty() {
            recipe.list_fields(dataset)?;
        }
        if let Some(preset) = recipe.preset {
            for field in [dataset.state(), dataset.action()].into_iter().flatten() {
                let window = preset.window(field, dataset).unwrap_or_default();
                recipe
                    .fields
                    .entry(field.name().into())
                    .or_insert(FieldSpec { window, ..FieldSpec::default() });
            }
        }
        let fps = recipe.fps.or(dataset.metadata().fps);
        for (name, spec) in &mut recipe.fields {
            let in_frames = spec.window.in_frames(fps);
            spec.window = in_frames.map_err(|cause| Error::field(dataset.origin(), name, cause))?;
        }
        if let Some(preset) = recipe.preset {
            preset.fill_in(&mut recipe, dataset)?;
        }
        Ok(recipe)
    }

    fn list_fields(&mut self, dataset: &Dataset) -> Result<()> {
        if dataset.fields().next().is_none() {
            return Err(dataset.nothing_readable());
        }
        if let (Some(preset), None) = (self.preset, dataset.action()) {
            return Err(Error::file(
                dataset.origin(),
                format!("the preset '{preset}' finds no field 'action', so list the fields"),
            ));
        }
        for field in dataset.fields() {
            let window = self.preset.map_or(Some(0.into()), |it| it.window(field, dataset));
            let spec = window.map(|window| FieldSpec { window, ..FieldSpec::default() });
            self.fields.extend(spec.map(|spec| (field.name().into(), spec)));
        }
        Ok(())
    }
}

impl Preset {
    /// A field's window, if the tool would use that field.
    fn window(self, field: &Field, dataset: &Dataset) -> Option<Offsets> {
        let is = |other: Option<&Field>| other.is_some_and(|it| it.name() == field.name());
        // A float image has no known range, so it is taken only when it is asked for.
        let is_observation = match field.is_image() {
            true => field.dtype() == DType::UInt8,
            false => is(dataset.state()) || field.name().starts_with("obs/"),
        };
        match (self, is(dataset.action())) {
            (_, false) if !is_observation => None,
            (Self::DiffusionPolicy, _) => Some((0..16).into()),
            (Self::LeRobot, true) => Some((0..100).into()),
            (Self::OpenPi, true) => Some((0..50).into()),
            (_, false) => Some(0.into()),
        }
    }

    fn fill_in(self, recipe: &mut Recipe, dataset: &Dataset) -> Result<()> {
        if self == Self::DiffusionPolicy && recipe.pad != Some(Pad::None) {
            recipe.pad_before.get_or_insert(1);
            recipe.pad_after.get_or_insert(7);
        }
        recipe.pad.get_or_insert(Pad::Edge);
        let mode = if self == Self::DiffusionPolicy { Mode::MinMax } else { Mode::MeanStd };
        recipe.normalize.get_or_insert(mode);

        for (name, spec) in &mut recipe.fields {
            let field = dataset.field(name)?;
            if is_bookkeeping(name) {
                spec.normalize.get_or_insert(Mode::None);
            } else if field.is_image() {
                self.fill_in_image(spec, field);
            }
        }
        for step in recipe.transforms.iter_mut().filter(|step| step.plugin == "delta-actions") {
            for (key, field) in [("state", dataset.state()), ("action", dataset.action())] {
                if let Some(field) = field {
                    step.config.entry(key).or_insert(field.name().into());
                }
            }
        }
        Ok(())
    }

    fn fill_in_image(self, spec: &mut FieldSpec, field: &Field) {
        let image = spec.image.get_or_insert_with(ImageSpec::default);
        if self == Self::OpenPi {
            image.dtype.get_or_insert(Pixels::UInt8);
            image.channels.get_or_insert(Channels::Last);
        } else {
            image.dtype.get_or_insert(Pixels::Float32);
            image.channels.get_or_insert(Channels::First);
            if field.schema().columns()[0] == 3 {
                spec.statistics.get_or_insert("imagenet".into());
            }
        }
    }
}
