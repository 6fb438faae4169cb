//! Recipes: how a dataset becomes batches. `docs/reference/recipe-keys.md` describes the file.

mod cameras;
mod episodes;
mod file;
mod image;
mod names;
mod offsets;
mod overrides;
mod preset;
mod relative;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Edit, named_enum};
pub use episodes::Episodes;
pub use file::parse_toml;
pub use image::{Channels, Fit, ImageSpec, Pixels};
pub use offsets::Offsets;
pub use overrides::{Override, UnlistedField};
pub use preset::Preset;
pub use relative::RELATIVE;
pub(crate) use relative::{IGNORE_NAMES, relative_action};

named_enum! {
    /// How a field is normalized.
    #[derive(Default)]
    pub enum Mode("normalization") {
        /// The values stay as they are.
        #[default]
        None = "none",
        /// Scaled to mean 0 and standard deviation 1.
        MeanStd = "mean-std",
        /// Scaled so that the smallest value is -1 and the largest 1.
        MinMax = "min-max",
        /// Scaled so that the 1st percentile is -1 and the 99th 1.
        Quantile = "quantile",
        /// Scaled so that the 10th percentile is -1 and the 90th 1.
        Quantile10 = "quantile10",
    }
}

named_enum! {
    /// What stands in for frames outside the episode.
    pub enum Pad("padding") {
        /// Nothing: windows stay inside their episode.
        None = "none",
        /// The episode's first or last frame, marked in `<field>_is_pad`.
        Edge = "edge",
    }
}

named_enum! {
    /// How a field is kept on the device.
    #[derive(Default)]
    pub enum Residency("residency") {
        /// The values are kept unchanged.
        #[default]
        Exact = "exact",
        /// Rounded from float32 to half the size. Batches are float32 again.
        Float16 = "float16",
    }
}

named_enum! {
    /// What stands in for a camera that a source of a mixture lacks.
    pub enum Absent("stand-in for absent cameras") {
        /// Zeros. Every camera then has a `<field>_mask`, which is false for those.
        Zeros = "zeros",
    }
}

named_enum! {
    /// A side of a recipe's split by episode.
    #[derive(Default)]
    pub enum Part("part") {
        /// The episodes that are not held out. Without a split, that is all of them.
        #[default]
        Train = "train",
        /// The episodes that are held out.
        Validation = "validation",
    }
}

/// Fields, windows, normalization and transforms: all that decides the bits of a batch.
///
/// Each option can be read and set as a field, and has a method of the same name for chaining.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Recipe {
    /// Another tool, whose formulas are used, and whose choices fill in those that are unset.
    pub preset: Option<Preset>,
    /// The samples in a full batch.
    pub batch_size: u32,
    /// Decides each epoch's order, and every random transform's draws.
    pub seed: u64,
    /// Whether to shuffle.
    pub shuffle: bool,
    /// If set, the shuffle keeps reads local: it orders blocks of this many frames at random, and
    /// mixes the samples of [`shuffle_pool`](field@Self::shuffle_pool) blocks at a time. Over
    /// video, a block goes on to the next keyframe.
    pub shuffle_block: Option<u64>,
    /// How many blocks are mixed at a time. If unset, 8.
    pub shuffle_pool: Option<u64>,
    /// Frames in a second, for windows in seconds. The dataset's, if unset.
    pub fps: Option<f64>,
    /// Whether to leave out a last batch that is not full.
    pub drop_last: bool,
    /// The padding. If unset, it is `Edge` when `pad_before` or `pad_after` is above 0.
    pub pad: Option<Pad>,
    /// How far a window may reach before its episode. If unset, the first frame is an anchor.
    pub pad_before: Option<u64>,
    /// How far a window may reach after its episode. If unset, the last frame is an anchor.
    pub pad_after: Option<u64>,
    /// The mode for fields that have none of their own, except bools, masks, indexes,
    /// timestamps and uint8 images.
    pub normalize: Option<Mode>,
    /// Where statistics come from: `fitted` on the data, which is the default; `stored` with the
    /// dataset; `imagenet`; or the path of a `stats.json` or `norm_stats.json`.
    pub statistics: Option<String>,
    /// How to keep the float32 fields that have no residency of their own.
    pub resident: Residency,
    /// The episodes to use. All, if unset.
    pub episodes: Option<Episodes>,
    /// The fraction of the dataset's episodes that is held out for validation, chosen or not.
    pub validation: f64,
    /// Decides which episodes are held out.
    pub split_seed: u64,
    /// The episodes to fit statistics on. The training part, if unset.
    pub fit_episodes: Option<Episodes>,
    /// The cameras that batches hold. If unset, a preset takes all, and other recipes those that
    /// have a window.
    pub cameras: Option<Vec<String>>,
    /// The form of the images of each camera that has none of its own.
    pub image: Option<ImageSpec>,
    /// Single cameras' forms. Unlike an entry in `fields`, one here adds no window.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImageSpec>,
    /// In a mixture, the width to which each of these vectors is padded after normalization.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub widths: BTreeMap<String, usize>,
    /// In a mixture, what stands in for a camera that a source lacks. If unset, that is an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absent_cameras: Option<Absent>,
    /// Changes to the dataset, made in order before all else.
    #[serde(rename = "edit", skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// The fields of a batch. If there are none, all but videos are taken at offset 0.
    pub fields: BTreeMap<String, FieldSpec>,
    /// The steps, in order. Normalization comes last, unless it is listed.
    #[serde(rename = "transform", skip_serializing_if = "Vec::is_empty")]
    pub transforms: Vec<TransformSpec>,
    /// The file that the recipe came from. Plugins' paths are relative to it.
    #[serde(skip)]
    pub origin: Option<String>,
    /// Set in a frozen recipe, which keeps the choices that the preset made in the release that
    /// froze it.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_settled: bool,
}

/// How one field enters a batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FieldSpec {
    /// Which frames, relative to the anchor. By default the preset's, or else the anchor.
    #[serde(skip_serializing_if = "Offsets::is_unset")]
    pub window: Offsets,
    /// This field's mode of normalization, in place of the recipe's.
    pub normalize: Option<Mode>,
    /// This field's residency, in place of the recipe's.
    pub resident: Option<Residency>,
    /// This field's source of statistics, in place of the recipe's.
    pub statistics: Option<String>,
    /// The form in which its images are wanted.
    pub image: Option<ImageSpec>,
    /// A field whose zeros mark the cells to leave out of this one's statistics.
    pub mask: Option<String>,
}

/// One step of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TransformSpec {
    /// A built-in's name, the name of a plugin that the host was given, or a path.
    #[serde(rename = "use")]
    pub plugin: String,
    /// The SHA-256 that the plugin must have.
    pub sha256: Option<String>,
    /// The plugin's configuration.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub config: serde_json::Map<String, serde_json::Value>,
    /// Whether a random step runs in the validation part too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub validation: bool,
}

impl TransformSpec {
    /// A step with no configuration.
    pub fn new(plugin: &str) -> Self {
        Self {
            plugin: plugin.into(),
            sha256: None,
            config: serde_json::Map::new(),
            validation: false,
        }
    }

    /// Sets [`validation`](field@Self::validation).
    pub fn validation(self, validation: bool) -> Self {
        Self { validation, ..self }
    }

    /// Pins the plugin to a SHA-256.
    pub fn sha256(self, sha256: &str) -> Self {
        Self { sha256: Some(sha256.into()), ..self }
    }

    /// Refuses a plugin with another hash than the pinned one, and warns of a file that a recipe's
    /// file does not pin.
    #[doc(hidden)]
    pub fn check_pin(
        &self,
        recipe: &Recipe,
        actual: &str,
        environment: &dyn crate::Environment,
    ) -> crate::Result<()> {
        let in_recipe =
            |cause| crate::Error::file(recipe.origin.as_deref().unwrap_or("recipe"), cause);
        let name = &self.plugin;
        match &self.sha256 {
            Some(pinned) if !pinned.trim().eq_ignore_ascii_case(actual) => Err(in_recipe(format!(
                "plugin '{name}' is pinned to SHA-256 {pinned}, but has {actual}"
            ))),
            None if name.ends_with(".wasm") && recipe.origin.is_some() => {
                let cause = format!("plugin '{name}' is not pinned; add sha256 = \"{actual}\"");
                environment.warn_or_refuse(in_recipe(cause))
            }
            _ => Ok(()),
        }
    }

    /// Sets one key of the configuration.
    pub fn with(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.config.insert(key.into(), value.into());
        self
    }
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            batch_size: 256,
            seed: 0,
            shuffle: true,
            drop_last: false,
            pad: None,
            pad_before: None,
            pad_after: None,
            normalize: None,
            statistics: None,
            preset: None,
            shuffle_block: None,
            shuffle_pool: None,
            fps: None,
            resident: Residency::Exact,
            episodes: None,
            validation: 0.0,
            split_seed: 0,
            fit_episodes: None,
            cameras: None,
            image: None,
            images: BTreeMap::new(),
            widths: BTreeMap::new(),
            absent_cameras: None,
            edits: Vec::new(),
            fields: BTreeMap::new(),
            transforms: Vec::new(),
            origin: None,
            is_settled: false,
        }
    }
}

macro_rules! setters {
    ($($option:ident: $type:ty),* $(,)?) => {
        $(#[doc = concat!("Sets [`", stringify!($option), "`](field@Self::", stringify!($option), ").")]
        pub fn $option(self, $option: $type) -> Self {
            Self { $option: $option.into(), ..self }
        })*
    };
}

impl Recipe {
    /// Shuffled batches of 256, with no padding and no normalization.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field, at one offset or at a range or list of them.
    pub fn window(mut self, field: &str, offsets: impl Into<Offsets>) -> Self {
        self.fields.entry(field.into()).or_default().window = offsets.into();
        self
    }

    /// Gives one field a mode of its own.
    pub fn normalize_field(mut self, field: &str, mode: Mode) -> Self {
        self.fields.entry(field.into()).or_default().normalize = Some(mode);
        self
    }

    /// Gives one field a residency of its own.
    pub fn resident_field(mut self, field: &str, residency: Residency) -> Self {
        self.fields.entry(field.into()).or_default().resident = Some(residency);
        self
    }

    /// Leaves the cells of `field` where `mask` is 0 out of its statistics.
    pub fn mask(mut self, field: &str, mask: &str) -> Self {
        self.fields.entry(field.into()).or_default().mask = Some(mask.into());
        self
    }

    /// Says in which form a field's images are wanted.
    pub fn image(mut self, field: &str, image: ImageSpec) -> Self {
        self.fields.entry(field.into()).or_default().image = Some(image);
        self
    }

    /// Sets [`image`](field@Self::image), the form for every camera.
    pub fn every_image(self, image: ImageSpec) -> Self {
        Self { image: Some(image), ..self }
    }

    /// Sets [`cameras`](field@Self::cameras).
    pub fn cameras<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { cameras: Some(names.into_iter().map(String::from).collect()), ..self }
    }

    /// Sets [`statistics`](field@Self::statistics).
    pub fn statistics(self, source: &str) -> Self {
        Self { statistics: Some(source.into()), ..self }
    }

    /// Adds an edit.
    pub fn edit(mut self, edit: Edit) -> Self {
        self.edits.push(edit);
        self
    }

    /// Gives a field an entry in [`widths`](field@Self::widths).
    pub fn width(mut self, field: &str, width: usize) -> Self {
        self.widths.insert(field.into(), width);
        self
    }

    /// The dataset after the recipe's edits, and the recipe without them.
    pub(crate) fn split_edits(
        &self,
        dataset: &crate::Dataset,
    ) -> crate::Result<(crate::Dataset, Self)> {
        Ok((dataset.edited(&self.edits)?, Self { edits: Vec::new(), ..self.clone() }))
    }

    /// Adds a step.
    pub fn transform(mut self, step: TransformSpec) -> Self {
        self.transforms.push(step);
        self
    }

    /// Sets [`episodes`](field@Self::episodes).
    pub fn episodes(self, episodes: impl Into<Episodes>) -> Self {
        Self { episodes: Some(episodes.into()), ..self }
    }

    /// Sets [`fit_episodes`](field@Self::fit_episodes).
    pub fn fit_episodes(self, episodes: impl Into<Episodes>) -> Self {
        Self { fit_episodes: Some(episodes.into()), ..self }
    }

    setters! {
        batch_size: u32, seed: u64, shuffle: bool, drop_last: bool,
        absent_cameras: Absent, preset: Preset, shuffle_block: u64, shuffle_pool: u64, fps: f64,
        pad: Pad, pad_before: u64, pad_after: u64,
        normalize: Mode, resident: Residency, validation: f64, split_seed: u64,
    }

    pub(crate) fn padding(&self) -> Pad {
        let is_implied = self.pad_before.max(self.pad_after) > Some(0);
        self.pad.unwrap_or(if is_implied { Pad::Edge } else { Pad::None })
    }
}
