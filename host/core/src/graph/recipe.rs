//! How a folder of arrays becomes a graph's steps. `docs/reference/graph-keys.md` describes the file.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::MaskRates;
use crate::named_enum;
use crate::recipe::{Mode, Offsets, Residency, parse_toml};
use crate::{Error, Result};

const VERSION: u64 = 1;
/// The names of a step's tensors that are neither groups nor edge attributes.
const TAKEN: [&str; 8] =
    ["nodes", "ei", "y", "m", "groups_t", "recon_target", "recon_observed", "recon_mask"];
const MOST_STEPS: u32 = 1 << 16;

named_enum! {
    /// What the leading axes of an array count.
    #[derive(Default)]
    pub enum Kind("kind of array") {
        /// `[days, nodes, ..]`.
        #[default]
        Daily = "daily",
        /// `[years, nodes, ..]`.
        Yearly = "yearly",
        /// `[nodes, ..]`.
        Static = "static",
        /// `[days, ..]`, the same for every node.
        Calendar = "calendar",
    }
}

named_enum! {
    /// The type of a group's tensor.
    #[derive(Default)]
    pub enum Values("type of group") {
        /// Measurements.
        #[default]
        Float32 = "float32",
        /// Categories, as an embedding takes them.
        Int64 = "int64",
    }
}

named_enum! {
    /// Which days a group has, and where Python's `window` puts it.
    #[derive(Default)]
    pub enum Place("place of a group") {
        /// Every day of the window, as an entry of each of `groups_t`.
        #[default]
        Groups = "groups",
        /// Every day of the window, as one tensor beside them.
        Window = "window",
        /// Only the window's last day.
        Day = "day",
    }
}

/// Arrays, windows and masks: all that decides the bits of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GraphRecipe {
    /// The days of input, up to and including the step's own.
    pub window: u32,
    /// The days of targets.
    pub horizons: u32,
    /// How many days after the step's own the first target is.
    pub horizon_offset: u32,
    /// The days on which the second and later periods start. No target reaches into the next.
    pub split_days: Vec<u32>,
    /// Decides every draw.
    pub seed: u64,
    /// How float groups and targets are kept.
    pub resident: Residency,
    /// The array of edges, `[2, edges]`.
    pub edges: String,
    /// A matrix `[nodes, nodes]` in the place of `edges`. Its values become `edge_weight`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adjacency: Option<String>,
    /// Whether NaN in a group without `fill` reaches the model, after a warning.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_nan: bool,
    /// The array with each node's fold. Without one all are in fold 0.
    pub folds: Option<String>,
    /// The array with each day's index into the yearly arrays.
    pub years: Option<String>,
    /// The array with each node's x and y, for the viewer's map.
    pub positions: Option<String>,
    /// For each attribute of the edges, its array.
    pub edge_attributes: BTreeMap<String, String>,
    /// What is to be predicted.
    pub targets: Option<Targets>,
    /// How often inputs are hidden.
    pub masking: MaskRates,
    /// The inputs.
    #[serde(rename = "group")]
    pub groups: Vec<Group>,
}

/// The arrays that become `y` and `m`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Targets {
    /// The values, `[days, nodes, ..]`.
    pub array: String,
    /// An array of their shape, with 0 where there is no target. NaN is never one.
    pub mask: Option<String>,
    /// How the values are normalized.
    #[serde(default)]
    pub normalize: Mode,
}

/// Channels that enter a model together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Group {
    /// The name of its tensor.
    pub name: String,
    /// The arrays whose channels it joins.
    pub sources: Vec<Source>,
    /// The element type of the group's tensor.
    #[serde(default)]
    pub dtype: Values,
    /// Which days the group's tensor has.
    #[serde(default)]
    pub place: Place,
    /// What stands in each gap, after normalization. `observed/NAME` then marks the gaps with 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fill: Option<f32>,
    /// The name of its mask, if it is hidden at times and is to be reconstructed.
    pub masked_as: Option<String>,
    /// Whether a blackout hides it.
    #[serde(default)]
    pub blackout: bool,
    /// How many of its leading channels are reconstructed. All, if unset.
    pub reconstruct: Option<usize>,
    /// For each of its leading channels, the channel that says whether that was observed.
    #[serde(default)]
    pub flags: Vec<usize>,
}

/// An array, or some of its channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Source {
    /// The array's path without `.npy`. A member of an npz is `file/member`.
    pub array: String,
    /// What the array's leading axes count.
    #[serde(default)]
    pub kind: Kind,
    /// The channels to take, written as a window is. A single channel drops the axis.
    pub channels: Option<Offsets>,
    /// How each channel is normalized.
    #[serde(default)]
    pub normalize: Mode,
}

impl Group {
    /// The name of the tensor that marks its gaps, if those are filled.
    pub(super) fn observed(&self) -> Option<String> {
        self.fill.map(|_| format!("observed/{}", self.name))
    }
}

impl Targets {
    /// The targets as a group of one source.
    pub(super) fn as_group(&self, name: &str) -> Group {
        let (array, normalize) = (self.array.clone(), self.normalize);
        let sources = vec![Source { array, kind: Kind::Daily, channels: None, normalize }];
        let (dtype, place, fill, masked_as, blackout, reconstruct, flags) = Default::default();
        Group {
            name: name.into(),
            sources,
            dtype,
            place,
            fill,
            masked_as,
            blackout,
            reconstruct,
            flags,
        }
    }
}

impl Default for GraphRecipe {
    fn default() -> Self {
        Self {
            window: 7,
            horizons: 4,
            horizon_offset: 1,
            split_days: Vec::new(),
            seed: 0,
            resident: Residency::Exact,
            edges: "edges".into(),
            adjacency: None,
            keep_nan: false,
            folds: None,
            years: None,
            positions: None,
            edge_attributes: BTreeMap::new(),
            targets: None,
            masking: MaskRates::default(),
            groups: Vec::new(),
        }
    }
}

impl GraphRecipe {
    /// The file in a graph's folder that is its recipe, unless another is given.
    pub const FILE: &str = "graph.toml";

    /// Reads a recipe from the bytes of a TOML file. `origin` names it in messages.
    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self> {
        parse_toml(origin, bytes, VERSION)
    }

    /// The recipe as a TOML file.
    pub fn to_toml(&self) -> Result<String> {
        Ok(format!("version = {VERSION}\n{}", toml::to_string(self).map_err(Error::usage)?))
    }

    /// The groups that are hidden at times, each with the name of its mask.
    pub fn masked(&self) -> impl Iterator<Item = (&Group, &str)> {
        self.groups.iter().filter_map(|group| Some((group, group.masked_as.as_deref()?)))
    }

    pub(super) fn reconstructs(&self) -> bool {
        self.masked().next().is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if !(1..=MOST_STEPS).contains(&self.window) || self.horizons > MOST_STEPS {
            return Err(format!(
                "the window must have 1 to {MOST_STEPS} days, and the horizons no more"
            ));
        }
        let masks = self.masked().map(|(_, mask)| format!("mask/{mask}"));
        let groups =
            self.groups.iter().flat_map(|it| [it.name.clone()].into_iter().chain(it.observed()));
        let mut names = BTreeSet::from(TAKEN.map(String::from));
        for name in groups.chain(self.edge_attributes.keys().cloned()).chain(masks) {
            if !names.insert(name.clone()) {
                return Err(format!("two of a step's tensors would be called '{name}'"));
            }
        }
        self.groups.iter().try_for_each(|group| {
            let is_float_input = (group.dtype, group.place) == (Values::Float32, Place::Groups);
            let has_options =
                group.blackout || group.reconstruct.is_some() || !group.flags.is_empty();
            let is_normalized = group.sources.iter().any(|source| source.normalize != Mode::None);
            let fault = match &group.masked_as {
                _ if group.name.is_empty() => "has no name",
                _ if group.sources.is_empty() => "has no sources",
                _ if is_normalized && group.dtype == Values::Int64 => {
                    "is int64, and cannot be normalized"
                }
                _ if group.fill.is_some() && group.dtype == Values::Int64 => {
                    "is int64, and has no gaps to fill"
                }
                _ if group.fill.is_some_and(|it| !it.is_finite()) => "needs a finite `fill`",
                Some(_) if !is_float_input => {
                    "has a mask, so it must be float32 and among the groups"
                }
                None if has_options => "needs `masked_as` for its blackout, reconstruct or flags",
                _ => return Ok(()),
            };
            Err(format!("group '{}' {fault}", group.name))
        })
    }
}
