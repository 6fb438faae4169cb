//! Filling in what a recipe leaves to its dataset or to a preset.

use super::cameras::{is_camera, is_depth};
use super::{Channels, FieldSpec, Mode, Offsets, Pad, Pixels, Recipe, named_enum};
use crate::{DType, Dataset, Error, Field, Result, TASK, is_bookkeeping};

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
        self.spelt_out_with(dataset, &|_| true)
    }

    /// The same, where a preset adds only the cameras and the task that `is_default` accepts.
    pub(crate) fn spelt_out_with(
        &self,
        dataset: &Dataset,
        is_default: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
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
            if dataset.has_tasks() && is_default(TASK) {
                recipe.fields.entry(TASK.into()).or_default();
            }
        }
        recipe.add_cameras(dataset, is_default)?;
        recipe.assign_images(dataset)?;
        recipe.check_texts(dataset)?;
        let is_video = |name: &String| dataset.field(name).is_ok_and(|it| it.video().is_some());
        if recipe.shuffle_pool.is_some() && recipe.fields.keys().any(is_video) {
            recipe.shuffle_block.get_or_insert(1);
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

    fn check_texts(&self, dataset: &Dataset) -> Result<()> {
        for (name, spec) in self.fields.iter().filter(|(name, _)| dataset.is_text(name)) {
            let is_scaled = spec.normalize.is_some_and(|mode| mode != Mode::None);
            if spec.window.has_time_axis() || is_scaled || spec.image.is_some() {
                return Err(Error::usage(format!(
                    "field '{name}' is text, and takes only one offset, such as 0"
                )));
            }
        }
        Ok(())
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
        let is_chosen_apart =
            |field: &Field| field.is_on_request() || (field.is_image() && self.cameras.is_some());
        for field in Vec::from_iter(dataset.fields().filter(|field| !is_chosen_apart(field))) {
            let window = self.preset.map_or(Some(0.into()), |it| it.window(field, dataset));
            let spec = window.map(|window| FieldSpec { window, ..FieldSpec::default() });
            self.fields.extend(spec.map(|spec| (field.name().into(), spec)));
        }
        Ok(())
    }
}

impl Preset {
    pub(super) fn observation_window(self) -> Offsets {
        if self == Self::DiffusionPolicy { (0..16).into() } else { 0.into() }
    }

    /// The window of a field that is no camera, if the tool would use that field.
    fn window(self, field: &Field, dataset: &Dataset) -> Option<Offsets> {
        let is = |other: Option<&Field>| other.is_some_and(|it| it.name() == field.name());
        let is_observation = match field.is_image() {
            true => field.dtype() == DType::UInt8 && !is_camera(field),
            false => is(dataset.state()) || field.name().starts_with("obs/"),
        };
        match (self, is(dataset.action())) {
            (_, false) => is_observation.then(|| self.observation_window()),
            (Self::DiffusionPolicy, true) => Some((0..16).into()),
            (Self::LeRobot, true) => Some((0..100).into()),
            (Self::OpenPi, true) => Some((0..50).into()),
        }
    }

    fn fill_in(self, recipe: &mut Recipe, dataset: &Dataset) -> Result<()> {
        if self == Self::DiffusionPolicy && recipe.pad != Some(Pad::None) {
            recipe.pad_before.get_or_insert(1);
            recipe.pad_after.get_or_insert(7);
        }
        recipe.pad.get_or_insert(Pad::Edge);
        let mode = if self == Self::DiffusionPolicy { Mode::MinMax } else { Mode::MeanStd };
        let wants_quantiles =
            matches!(recipe.normalize.get_or_insert(mode), Mode::Quantile | Mode::Quantile10);

        for (name, spec) in recipe.fields.iter_mut().filter(|(name, _)| !dataset.is_text(name)) {
            let field = dataset.field(name)?;
            if is_bookkeeping(name) {
                spec.normalize.get_or_insert(Mode::None);
            } else if field.is_image() {
                self.fill_in_image(spec, field, field.is_on_request() || recipe.image.is_some());
                // ImageNet's statistics have no quantiles.
                let is_float =
                    spec.image.as_ref().is_some_and(|it| it.dtype != Some(Pixels::UInt8));
                if wants_quantiles && is_float && spec.statistics.as_deref() == Some("imagenet") {
                    spec.normalize.get_or_insert(mode);
                }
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

    /// A picture that is no video, in a recipe with no shared `image`, is not `as_camera`: it is
    /// converted and normalized by its type alone.
    fn fill_in_image(self, spec: &mut FieldSpec, field: &Field, as_camera: bool) {
        let (image, is_openpi) = (spec.image.get_or_insert_default(), self == Self::OpenPi);
        image.channels.get_or_insert(if is_openpi { Channels::Last } else { Channels::First });
        if as_camera && is_depth(field) {
            spec.normalize = spec.normalize.or(is_openpi.then_some(Mode::None));
            return;
        }
        let dtype =
            *image.dtype.get_or_insert(if is_openpi { Pixels::UInt8 } else { Pixels::Float32 });
        let is_rgb = field.schema().columns()[0] == 3;
        if is_rgb && !is_openpi {
            spec.statistics.get_or_insert("imagenet".into());
        } else if is_rgb && as_camera && dtype == Pixels::Float32 {
            // openpi's floats run from -1 to 1, and those statistics have the range 0 to 1.
            spec.statistics.get_or_insert("imagenet".into());
            spec.normalize.get_or_insert(Mode::MinMax);
        }
    }
}
