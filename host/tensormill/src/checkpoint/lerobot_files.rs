//! The files in which LeRobot keeps a policy's processors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tensormill_core::recipe::Mode;
use tensormill_core::{DType, Error, Result, StoredStatistics, Tensor, json};
use tensormill_files::{read_settings, read_within};

pub const BEFORE: &str = "policy_preprocessor";
pub const AFTER: &str = "policy_postprocessor";
pub const STATE: &str = "observation.state";
pub const ACTION: &str = "action";
/// What keeps LeRobot from dividing by 0, and is part of the `lerobot` formulas.
pub const EPSILON: f64 = 1e-8;

pub const RENAME: &str = "rename_observations_processor";
pub const TO_BATCH: &str = "to_batch_processor";
pub const TO_DEVICE: &str = "device_processor";
pub const TO_RELATIVE: &str = "relative_actions_processor";
pub const TO_ABSOLUTE: &str = "absolute_actions_processor";
pub const NORMALIZE: &str = "normalizer_processor";
pub const UNNORMALIZE: &str = "unnormalizer_processor";

pub const MODES: [(&str, Mode); 5] = [
    ("IDENTITY", Mode::None),
    ("MEAN_STD", Mode::MeanStd),
    ("MIN_MAX", Mode::MinMax),
    ("QUANTILES", Mode::Quantile),
    ("QUANTILE10", Mode::Quantile10),
];

const MOST_STATE_BYTES: u64 = 256_000_000;

/// The folder with the processors: that of the model, of a step, or of a whole run.
pub fn find_folder(path: &Path) -> Option<PathBuf> {
    let within =
        ["", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model"];
    let mut folders = within.into_iter().map(|folder| path.join(folder));
    folders.find(|folder| folder.join(format!("{BEFORE}.json")).exists())
}

#[derive(Serialize, Deserialize)]
pub struct Processors {
    #[serde(default)]
    pub name: String,
    pub steps: Vec<Processor>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Processor {
    /// A step that is not registered is known by its class.
    #[serde(alias = "class")]
    pub registry_name: String,
    pub config: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_file: Option<String>,
    /// The file that lists it.
    #[serde(skip)]
    pub listed_in: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalizer {
    #[serde(default = "usual_epsilon")]
    pub eps: f64,
    pub features: BTreeMap<String, Feature>,
    /// The name of the mode for each type of feature.
    pub norm_map: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalize_observation_keys: Option<Vec<String>>,
}

fn usual_epsilon() -> f64 {
    EPSILON
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Feature {
    #[serde(rename = "type")]
    pub kind: String,
    pub shape: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToRelative {
    pub enabled: bool,
    pub exclude_joints: Vec<String>,
    pub action_names: Option<Vec<String>>,
}

impl Processors {
    /// Reads the steps before the policy or those after it.
    pub fn read(folder: &Path, name: &str) -> Result<Vec<Processor>> {
        let path = folder.join(format!("{name}.json"));
        let parsed = json::parse(&read_settings(&path)?)
            .and_then(|json| Self::deserialize(json).map_err(|error| error.to_string()));
        let steps = parsed.map_err(|cause| Error::file(path.display(), cause))?.steps;
        Ok(steps.into_iter().map(|step| Processor { listed_in: path.clone(), ..step }).collect())
    }
}

impl Processor {
    pub fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(self.listed_in.display(), format!("step '{}' {cause}", self.registry_name))
    }

    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        let config = Value::from(self.config.clone());
        T::deserialize(config).map_err(|error| self.refusal(format!("cannot be read: {error}")))
    }

    /// Its statistics. A step without a file has none.
    pub fn statistics(&self) -> Result<StoredStatistics> {
        let origin = self.listed_in.display().to_string();
        let mut statistics = StoredStatistics::from_json(&origin, &Map::new().into())?;
        let Some(name) = &self.state_file else { return Ok(statistics) };
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(self.refusal(format!("keeps its state outside the folder, in '{name}'")));
        }
        let path = self.listed_in.with_file_name(name);
        let damaged = |cause: &dyn std::fmt::Display| Error::file(path.display(), cause);
        let bytes = read_within(&path, MOST_STATE_BYTES)?;
        statistics.origin = path.display().to_string();
        for (key, view) in SafeTensors::deserialize(&bytes).map_err(|it| damaged(&it))?.iter() {
            let dtype = match view.dtype() {
                Dtype::F16 => DType::Float16,
                Dtype::BF16 => DType::BFloat16,
                Dtype::F32 => DType::Float32,
                Dtype::F64 => DType::Float64,
                Dtype::I64 => DType::Int64,
                other => return Err(damaged(&format!("'{key}' holds {other}"))),
            };
            let no_measure = || damaged(&format!("'{key}' is no feature's measure"));
            let (field, measure) = key.rsplit_once('.').ok_or_else(no_measure)?;
            let values = Tensor::from_bytes(dtype, view.shape().into(), view.data().into())?;
            // LeRobot loads every measure as float32.
            let values = values.to_f64().into_iter().map(|value| f64::from(value as f32));
            statistics
                .fields
                .entry(field.into())
                .or_default()
                .insert(measure.into(), values.collect());
        }
        Ok(statistics)
    }
}

/// The bytes of a step's state: float32 tensors, each given with its shape.
pub fn state_file(tensors: &BTreeMap<String, (Vec<usize>, Vec<f64>)>) -> Result<Vec<u8>> {
    let floats = |values: &[f64]| values.iter().flat_map(|&it| (it as f32).to_le_bytes()).collect();
    let bytes: Vec<Vec<u8>> = tensors.values().map(|(_, values)| floats(values)).collect();
    let views = tensors.iter().zip(&bytes).map(|((name, (shape, _)), bytes)| {
        TensorView::new(Dtype::F32, shape.clone(), bytes).map(|view| (name, view))
    });
    let views = views.collect::<Result<Vec<_>, _>>();
    views.and_then(|views| safetensors::serialize(views, None)).map_err(Error::usage)
}
