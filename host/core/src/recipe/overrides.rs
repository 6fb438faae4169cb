//! Options that override a recipe's, as the command's flags and Python's keywords do.

use serde::Deserialize;

use super::{FieldSpec, ImageSpec, Mode, Offsets, Pad, Recipe, Residency};

/// An option that does more than replace one value. Where the field's name is optional, `None`
/// stands for the whole recipe.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Override {
    /// Adds a field, or gives it another window.
    Window(String, Offsets),
    /// Gives one camera a form in place of its own, or changes parts of the form for all cameras.
    Image(Option<String>, Option<ImageSpec>),
    /// Sets a mode of normalization.
    Normalize(Option<String>, Option<Mode>),
    /// Sets how fields are kept.
    Resident(Option<String>, Option<Residency>),
    /// Sets where statistics come from.
    Statistics(Option<String>, Option<String>),
    /// Names the field that masks another's statistics.
    Mask(String, Option<String>),
    /// Sets the padding. Without padding, `pad_before` and `pad_after` are dropped.
    Pad(Option<Pad>),
}

/// An [`Override`] for a field that the recipe does not list. Adding the field would silently take
/// all the others out of a batch.
#[derive(Debug, thiserror::Error)]
#[error("field '{0}' has no window")]
pub struct UnlistedField(pub String);

impl Recipe {
    /// Applies an option. Apply windows and the preset before the options that name single fields.
    pub fn apply(&mut self, option: Override) -> Result<(), UnlistedField> {
        match option {
            Override::Window(name, window) => self.fields.entry(name).or_default().window = window,
            Override::Image(None, image) => {
                let earlier = self.image.take().unwrap_or_default();
                self.image = image.map(|image| image.or(&earlier));
            }
            Override::Image(Some(name), image) => {
                self.images.remove(&name);
                match self.fields.get_mut(&name) {
                    Some(field) => field.image = image,
                    // A preset or `cameras` may yet add the field, with a window of its own.
                    None => self.images.extend(image.map(|image| (name, image))),
                }
            }
            Override::Normalize(None, mode) => self.normalize = mode,
            Override::Normalize(Some(name), mode) => self.listed(name)?.normalize = mode,
            Override::Resident(None, resident) => self.resident = resident.unwrap_or_default(),
            Override::Resident(Some(name), resident) => self.listed(name)?.resident = resident,
            Override::Statistics(None, source) => self.statistics = source,
            Override::Statistics(Some(name), source) => self.listed(name)?.statistics = source,
            Override::Mask(name, mask) => self.listed(name)?.mask = mask,
            Override::Pad(pad) => {
                if pad == Some(Pad::None) {
                    (self.pad_before, self.pad_after) = (None, None);
                }
                self.pad = pad;
            }
        }
        Ok(())
    }

    fn listed(&mut self, name: String) -> Result<&mut FieldSpec, UnlistedField> {
        if self.preset.is_none() && !self.fields.contains_key(&name) {
            return Err(UnlistedField(name));
        }
        Ok(self.fields.entry(name).or_default())
    }
}
