//! `meta/info.json`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::source::Folder;
use crate::{Depth, Quantizer};

pub(crate) const INFO: &str = "meta/info.json";
const VERSIONS: [&str; 3] = ["v2.0", "v2.1", "v3.0"];

pub(super) struct Info {
    pub version: String,
    pub fps: Option<f64>,
    pub robot: Option<String>,
    pub features: BTreeMap<String, Feature>,
    pub data_path: Option<String>,
    pub video_path: Option<String>,
    pub chunks_size: Option<u64>,
    pub total_episodes: Option<u64>,
    pub total_tasks: Option<u64>,
    pub total_frames: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Feature {
    pub dtype: String,
    #[serde(default)]
    pub shape: Vec<u64>,
    #[serde(default)]
    names: Value,
    #[serde(default)]
    info: Value,
    /// What v2.0 calls `info`.
    #[serde(default)]
    video_info: Value,
}

/// Reads one key. Keys are read one at a time, so that an error can name its key.
fn entry<'a, T: Deserialize<'a>>(json: &'a Value, key: &'static str) -> Result<T> {
    T::deserialize(&json[key]).context(key)
}

impl Info {
    pub fn read(root: &Folder) -> Result<Self> {
        let json = root.required(INFO)?.json()?;
        // The version is checked first, since another version may lay the other keys out
        // differently.
        let version = json["codebase_version"].as_str().context("it has no codebase_version")?;
        let (version, known) =
            (format!("v{}", version.trim_start_matches('v')), VERSIONS.join(", "));
        ensure!(
            VERSIONS.contains(&version.as_str()),
            "it is a LeRobot dataset of version {version}, and only {known} are known"
        );
        let info = Self {
            version,
            fps: entry(&json, "fps")?,
            robot: json["robot_type"].as_str().map(String::from),
            features: entry(&json, "features")?,
            data_path: entry(&json, "data_path")?,
            video_path: entry(&json, "video_path")?,
            chunks_size: entry(&json, "chunks_size")?,
            total_episodes: entry(&json, "total_episodes")?,
            total_tasks: entry(&json, "total_tasks")?,
            total_frames: entry(&json, "total_frames")?,
        };
        let storage =
            json["storage_format"].as_str().filter(|it| !["lerobot", "parquet"].contains(it));
        ensure!(
            storage.is_none(),
            "its storage_format is {}, and only Parquet is read",
            storage.unwrap_or("")
        );
        ensure!(info.fps.is_none_or(|fps| fps > 0.0), "its fps is not above 0");
        Ok(info)
    }

    pub fn has_a_file_for_each_episode(&self) -> bool {
        self.version.starts_with("v2")
    }

    /// The features that are videos.
    pub fn cameras(&self) -> impl Iterator<Item = &str> {
        self.features.iter().filter(|(_, it)| it.is_video()).map(|(name, _)| name.as_str())
    }
}

impl Feature {
    pub fn is_video(&self) -> bool {
        self.dtype == "video"
    }

    pub fn is_camera(&self) -> bool {
        self.is_video() || self.dtype == "image"
    }

    /// Whether it holds notes that are neither numbers nor one text.
    pub fn is_annotation(&self) -> bool {
        ["binary", "large_binary", "language"].contains(&self.dtype.as_str())
    }

    /// What is noted of a camera, under either version's key.
    pub fn notes(&self) -> Value {
        let tables = [&self.video_info, &self.info].into_iter().filter_map(Value::as_object);
        Value::Object(tables.flatten().map(|(key, it)| (key.clone(), it.clone())).collect())
    }

    /// Set for a depth map. Only LeRobot's own quantizer leaves its settings here.
    pub fn depth(&self) -> Option<Depth> {
        let Self { info, video_info, .. } = self;
        let flags =
            [&info["is_depth_map"], &info["video.is_depth_map"], &video_info["video.is_depth_map"]];
        let [min, max, shift] =
            ["video.depth_min", "video.depth_max", "video.shift"].map(|key| info[key].as_f64());
        let quantizer = min.or(max).or(shift).map(|_| Quantizer {
            min: min.unwrap_or(0.01),
            max: max.unwrap_or(10.0),
            shift: shift.unwrap_or(3.5),
            is_logarithmic: info["video.use_log"].as_bool().unwrap_or(true),
        });
        flags.contains(&&Value::Bool(true)).then_some(Depth { quantizer })
    }

    /// Whether its frames come in millimetres, while its statistics are stored in metres.
    pub fn has_statistics_in_metres(&self) -> bool {
        let is_quantized = self.depth().is_some_and(|depth| depth.quantizer.is_some());
        let is_picture = self.dtype == "image" && self.depth().is_some();
        (is_picture || self.is_video() && is_quantized) && self.info["depth_unit"] == "m"
    }

    /// The names of the feature's dimensions. Writers give a list, a list in a list, a list under a
    /// key, or a table of indexes.
    pub fn names(&self) -> Option<Vec<String>> {
        fn collect(names: &Value, all: &mut Vec<String>) {
            match names {
                Value::String(name) => all.push(name.clone()),
                Value::Array(items) => items.iter().for_each(|item| collect(item, all)),
                Value::Object(table) if table.values().all(Value::is_u64) => {
                    let mut entries = Vec::from_iter(table);
                    entries.sort_by_key(|(_, index)| index.as_u64());
                    all.extend(entries.into_iter().map(|(name, _)| name.clone()));
                }
                // The order of several keys is lost in reading, and a wrong name is worse than none.
                Value::Object(table) if table.len() == 1 => {
                    table.values().for_each(|it| collect(it, all))
                }
                _ => {}
            }
        }
        let mut all = Vec::new();
        collect(&self.names, &mut all);
        (!all.is_empty()).then_some(all)
    }
}
