//! Filling in what a recipe leaves to its dataset or to a preset.

use super::cameras::{is_camera, is_depth, is_depth_camera};
use super::{Channels, FieldSpec, Mode, Offsets, Pad, Pixels, Recipe};
use crate::named_enum;
use crate::{DType, Dataset, Error, Field, Result, TASK, is_index_or_time};

/// What LeRobot calls the state of the scene, which ACT takes as it is.
const ENVIRONMENT_STATE: &str = "observation.environment_state";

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
    pub fn resolved(&self, dataset: &Dataset) -> Result<Self> {
        self.resolved_with(&dataset.edited(&self.edits)?, &|_| true)
    }

    /// Like [`resolved`](Self::resolved), on a dataset that has been edited. A preset adds only the
    /// fields that `is_default` accepts.
    pub(crate) fn resolved_with(
        &self,
        dataset: &Dataset,
        is_default: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut recipe = self.clone();
        recipe.list_fields(dataset, is_default)?;
        recipe.add_cameras(dataset, is_default)?;
        for (name, spec) in recipe.fields.iter_mut().filter(|(_, spec)| spec.window.is_unset()) {
            let own = self.preset.zip(dataset.field(name).ok()).and_then(|(preset, field)| {
                let of_camera = field.is_image().then(|| preset.observation_window());
                preset.window(field, dataset).or(of_camera)
            });
            spec.window = own.unwrap_or(0.into());
        }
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
        if !std::mem::take(&mut recipe.is_settled) {
            self.preset.map_or(Ok(()), |preset| preset.fill_in(&mut recipe, dataset))?;
            recipe.fill_in_relative_actions(dataset)?;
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

    /// Adds a preset's fields, except its cameras. Without a preset, an empty recipe gets all
    /// fields.
    fn list_fields(&mut self, dataset: &Dataset, is_default: &dyn Fn(&str) -> bool) -> Result<()> {
        let has_windows = self.fields.values().any(|spec| !spec.window.is_unset());
        match (self.preset, dataset.action()) {
            (None, _) if !self.fields.is_empty() => return Ok(()),
            _ if self.fields.is_empty() && dataset.fields().next().is_none() => {
                return Err(dataset.nothing_readable());
            }
            (Some(preset), None) if !has_windows => {
                return Err(Error::file(
                    dataset.origin(),
                    format!("the preset '{preset}' finds no field 'action', so list the fields"),
                ));
            }
            _ => {}
        }
        let is_chosen_apart =
            |field: &Field| field.is_on_request() || (field.is_image() && self.cameras.is_some());
        let is_taken = |field: &Field| {
            // A grid of bytes that is too small for a camera is only a guess at an observation.
            let is_meant = is_default(field.name()) && !(has_windows && field.is_image());
            self.preset.is_none_or(|it| it.window(field, dataset).is_some() && is_meant)
        };
        let fields = dataset.fields().filter(|field| !is_chosen_apart(field) && is_taken(field));
        let has_task = self.preset.is_some() && dataset.has_tasks() && is_default(TASK);
        for name in Vec::from_iter(fields.map(Field::name).chain(has_task.then_some(TASK))) {
            self.fields.entry(name.into()).or_default();
        }
        Ok(())
    }
}

/// robomimic keeps a second copy of each observation, one step on, which no policy is given.
pub(super) fn is_next_observation(name: &str) -> bool {
    name.starts_with("next_obs/")
}

/// Whether robomimic's actions are relative, and so lie between -1 and 1 already.
fn is_within_one(field: &Field, dataset: &Dataset) -> Result<bool> {
    let ends = dataset.episode_ends();
    for (&start, &end) in [0].iter().chain(&ends).zip(&ends) {
        if field.read(start..end)?.to_f64().iter().any(|value| value.abs() > 1.0 + 1e-6) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Preset {
    pub(super) fn observation_window(self) -> Offsets {
        if self == Self::DiffusionPolicy { (0..16).into() } else { 0.into() }
    }

    /// The window of a field that is no camera, if the tool would use that field.
    fn window(self, field: &Field, dataset: &Dataset) -> Option<Offsets> {
        let is = |other: Option<&Field>| other.is_some_and(|it| it.name() == field.name());
        let is_observation = match field.is_image() {
            _ if is_next_observation(field.name()) => false,
            true => field.dtype() == DType::UInt8 && !is_camera(field),
            false if field.name() == ENVIRONMENT_STATE => self == Self::LeRobot,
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
        let own_mode = recipe.normalize.filter(|&own| own != mode);
        recipe.normalize.get_or_insert(mode);

        for (name, spec) in recipe.fields.iter_mut().filter(|(name, _)| !dataset.is_text(name)) {
            let field = dataset.field(name)?;
            let is_left_raw = spec.normalize.is_none()
                && own_mode.is_none()
                && self.leaves_raw(field, dataset)?;
            if is_index_or_time(name, field.dtype()) || is_left_raw {
                spec.normalize.get_or_insert(Mode::None);
            } else if field.is_image() {
                let as_camera = field.is_on_request()
                    || recipe.image.is_some()
                    || is_depth_camera(field, dataset);
                self.fill_in_image(spec, field, dataset, as_camera);
                // Another mode is meant for the robot's numbers, and not for its cameras.
                let is_float =
                    spec.image.as_ref().is_some_and(|it| it.dtype != Some(Pixels::UInt8));
                if own_mode.is_some_and(|it| it != Mode::None)
                    && is_float
                    && spec.statistics.as_deref() == Some("imagenet")
                {
                    spec.normalize.get_or_insert(mode);
                }
            }
        }
        Ok(())
    }

    /// Whether the tool gives a field to its model unnormalized.
    fn leaves_raw(self, field: &Field, dataset: &Dataset) -> Result<bool> {
        let name = field.name();
        let is_robomimic =
            matches!(dataset.metadata().format.as_deref(), Some("robomimic" | "robosuite"));
        Ok(match self {
            Self::LeRobot => name == ENVIRONMENT_STATE,
            Self::DiffusionPolicy if is_robomimic && name == "actions" => {
                is_within_one(field, dataset)?
            }
            Self::DiffusionPolicy => {
                is_robomimic && name.starts_with("obs/") && name.ends_with("quat")
            }
            Self::OpenPi => false,
        })
    }

    /// A picture that is no video, in a recipe with no shared `image`, is not `as_camera`: it is
    /// converted and normalized by its type alone.
    fn fill_in_image(
        self,
        spec: &mut FieldSpec,
        field: &Field,
        dataset: &Dataset,
        as_camera: bool,
    ) {
        let (image, is_openpi) = (spec.image.get_or_insert_default(), self == Self::OpenPi);
        image.channels.get_or_insert(if is_openpi { Channels::Last } else { Channels::First });
        if as_camera && is_depth(field, dataset) {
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
