//! Which cameras a recipe takes, and in which form.

use super::preset::is_next_observation;
use super::{ImageSpec, Mode, Pixels, Recipe};
use crate::picture::MOST_CHANNELS;
use crate::{DType, Dataset, Error, Field, Result, text};

/// A float image has no known range, and one of 4 by 4 shows nothing.
pub(super) fn is_camera(field: &Field) -> bool {
    let has_sides = field.shape().iter().filter(|&&axis| axis > MOST_CHANNELS).count() >= 2;
    field.is_on_request() || (field.is_image() && field.dtype() == DType::UInt8 && has_sides)
}

/// A depth map's values are lengths, which a conversion that is meant for colours would ruin.
pub(super) fn is_depth(field: &Field, dataset: &Dataset) -> bool {
    let is_bare = field.is_image() && field.dtype() == DType::UInt16;
    (is_bare && field.schema().columns()[0] == 1) || is_depth_camera(field, dataset)
}

/// Whether the dataset describes a field as a camera, and it holds depths.
pub(super) fn is_depth_camera(field: &Field, dataset: &Dataset) -> bool {
    dataset.metadata().cameras.contains(field.name())
        && field.is_image()
        && field.dtype() != DType::UInt8
        && field.schema().columns()[0] == 1
}

fn is_picture(field: &Field) -> bool {
    field.is_image() && field.schema().columns()[0] <= MOST_CHANNELS
}

impl Recipe {
    /// Adds the chosen cameras, or else those of a preset's that `is_default` accepts.
    pub(super) fn add_cameras(
        &mut self,
        dataset: &Dataset,
        is_default: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let is_camera = |field: &Field| is_camera(field) || is_depth_camera(field, dataset);
        let all = dataset.fields().filter(|field| is_camera(field)).map(Field::name);
        let unreadable = dataset.unreadable_fields().map(|(name, _)| name);
        let all = all.chain(unreadable.filter(|&it| dataset.metadata().cameras.contains(it)));
        let all = Vec::from_iter(all);
        let names = match (&self.cameras, self.preset) {
            (Some(chosen), _) => chosen.clone(),
            (None, Some(_)) => all
                .iter()
                .filter(|it| is_default(it) && !is_next_observation(it))
                .map(|&it| it.into())
                .collect(),
            (None, None) => Vec::new(),
        };
        for name in names {
            match dataset.field(&name) {
                Ok(field) if field.is_image() => {}
                Err(Error::Data { file, field, cause }) if all.contains(&name.as_str()) => {
                    let others = Vec::from_iter(dataset.fields().filter(|it| is_camera(it)));
                    let others = Vec::from_iter(others.into_iter().map(Field::name));
                    let cause = format!("{cause}; to go on without it, set cameras = {others:?}");
                    return Err(Error::Data { file, field, cause });
                }
                _ => {
                    let hint = text::suggest(&name, all);
                    let cause = format!("no such camera; {hint}");
                    return Err(Error::field(dataset.origin(), &name, cause));
                }
            }
            self.fields.entry(name).or_default();
        }
        Ok(())
    }

    /// Moves each form of images to the fields that it is for.
    pub(super) fn assign_images(&mut self, dataset: &Dataset) -> Result<()> {
        for (name, image) in std::mem::take(&mut self.images) {
            let is_known =
                dataset.metadata().cameras.contains(&name) || dataset.field(&name)?.is_image();
            if is_known && self.cameras.is_some() && !self.fields.contains_key(&name) {
                continue;
            }
            let absent = || {
                Error::usage(format!(
                    "field '{name}' has a form for its images, but is not in the batch; give it a \
                     window, or list it in cameras"
                ))
            };
            self.fields.get_mut(&name).ok_or_else(absent)?.image = Some(image);
        }
        let Some(image) = &self.image else { return Ok(()) };
        let has_pictures = |name: &str| dataset.field(name).is_ok_and(is_picture);
        if self.cameras.is_none() && !self.fields.keys().any(|name| has_pictures(name)) {
            return Err(Error::usage(
                "image is set, but the batch has no camera; list some in cameras, or use a preset",
            ));
        }
        for (name, spec) in self.fields.iter_mut().filter(|(name, _)| has_pictures(name)) {
            if spec.image.is_none() && is_depth(dataset.field(name)?, dataset) {
                spec.image = Some(ImageSpec { dtype: None, range: None, ..*image });
                // Whoever asks for bytes wants the frames as they are.
                spec.normalize =
                    spec.normalize.or((image.dtype == Some(Pixels::UInt8)).then_some(Mode::None));
            }
            spec.image.get_or_insert_with(|| image.clone());
        }
        Ok(())
    }
}
