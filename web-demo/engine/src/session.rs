//! One open dataset, and all that a worker can ask of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tensormill_core::pipeline::survey;
use tensormill_core::{Clip, DType, Dataset, Environment, demo_dataset};
use wasm_bindgen::prelude::*;

use crate::batches::Pipelines;
use crate::environment::{Browser, Listener};
use crate::guest::Guest;
use crate::source::Source;
use crate::{Floats, distribution, message, reply, series};

/// One open dataset. Frames are counted in `f64`, which is what JavaScript has.
#[wasm_bindgen]
pub struct Session {
    dataset: Dataset,
    browser: Browser,
    pipelines: Pipelines,
}

#[derive(Serialize)]
struct Info<'a> {
    frames: u64,
    ends: Floats,
    fields: Vec<FieldInfo<'a>>,
    fps: Option<f64>,
    cameras: Vec<&'a String>,
}

#[derive(Serialize)]
struct FieldInfo<'a> {
    name: &'a str,
    dtype: DType,
    shape: &'a [usize],
    bytes: u64,
    names: Option<&'a Vec<String>>,
}

#[derive(Serialize)]
struct Episode<'a> {
    name: Option<&'a String>,
    tasks: &'a [String],
    clips: BTreeMap<&'a String, &'a Clip>,
}

#[wasm_bindgen]
impl Session {
    /// Opens a dataset, or with no source the synthetic demo.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, source: Option<Source>, listener: Listener) -> Result<Self, String> {
        let open = |source| tensormill_formats::open(name, Arc::new(source));
        let dataset = source.map_or_else(demo_dataset, open).map_err(message)?;
        if dataset.fields().next().is_none() {
            return Err(message(dataset.nothing_readable()));
        }
        let browser = Browser { components: BTreeMap::new(), listener };
        Ok(Self { dataset, browser, pipelines: Pipelines::default() })
    }

    /// The dataset's episodes, and the fields that span them. A field that cannot be read gets a
    /// warning.
    pub fn info(&self) -> Result<JsValue, String> {
        let Self { dataset, browser, .. } = self;
        let warn = |error| browser.observer().warn(&message(error));
        dataset.faulty_fields().for_each(|(_, error)| warn(error.clone()));
        let whole = dataset.fields().filter(|field| dataset.check_length(field).is_ok());
        let fields = whole.map(|field| FieldInfo {
            name: field.name(),
            dtype: field.dtype(),
            shape: field.shape(),
            bytes: field.total_bytes(),
            names: dataset.metadata().names.get(field.name()),
        });
        let ends = Vec::from_iter(dataset.episode_ends().into_iter().map(|end| end as f64));
        reply(Ok(Info {
            frames: dataset.frames(),
            ends: ends[..].into(),
            fields: fields.collect(),
            fps: dataset.metadata().fps,
            cameras: dataset.metadata().videos.keys().collect(),
        }))
    }

    /// What the dataset says of one episode.
    pub fn episode(&self, number: usize) -> Result<JsValue, String> {
        let metadata = self.dataset.metadata();
        let clips = metadata.videos.iter().filter_map(|(name, all)| Some((name, all.get(number)?)));
        let tasks = metadata.tasks.get(number).map_or(&[][..], Vec::as_slice);
        reply(Ok(Episode {
            name: metadata.episode_names.get(number),
            tasks,
            clips: clips.collect(),
        }))
    }

    /// A field's statistics as they came with the dataset, if any did.
    pub fn stored(&self, field: &str) -> Result<JsValue, String> {
        reply(self.dataset.stored_statistics().map(|stored| stored?.fields.remove(field)))
    }

    /// The findings of `tensormill check`, but for fields of more than `most_bytes`.
    pub fn check(&self, most_bytes: f64) -> Result<JsValue, String> {
        reply(tensormill_check::check(&self.dataset, most_bytes as u64, &self.browser))
    }

    /// Warns of damaged files, absent chunks and fields of the wrong length, as `tensormill info` does.
    pub fn survey(&self) -> Result<(), String> {
        survey(&self.dataset, &self.browser).map_err(message)
    }

    /// The first `columns` cells of every `stride`th frame.
    pub fn rows(
        &self,
        field: &str,
        start: f64,
        stop: f64,
        stride: usize,
        columns: usize,
    ) -> Result<Vec<f64>, String> {
        let (field, frames) =
            (self.dataset.field(field).map_err(message)?, start as u64..stop as u64);
        series::rows(field, frames, stride, columns, &self.browser).map_err(message)
    }

    /// The first `columns` cells over time, in about `points` points that keep every peak.
    pub fn curves(
        &self,
        field: &str,
        start: f64,
        stop: f64,
        points: u32,
        columns: usize,
    ) -> Result<JsValue, String> {
        let (field, frames) =
            (self.dataset.field(field).map_err(message)?, start as u64..stop as u64);
        reply(series::curves(field, frames, points.into(), columns, &self.browser))
    }

    /// Lets recipes use a component: a built-in by its name, and any other by its SHA-256.
    #[wasm_bindgen(js_name = addComponent)]
    pub fn add_component(
        &mut self,
        name: String,
        identity: String,
        bytes: Vec<u8>,
        guest: Guest,
    ) -> Result<(), String> {
        self.browser.add(name, identity, bytes, guest).map_err(message)
    }

    /// The statistics and histograms of a field's first `columns` columns.
    pub fn distribution(
        &self,
        field: &str,
        episodes: Option<String>,
        columns: usize,
    ) -> Result<JsValue, String> {
        reply(distribution::of(&self.dataset, field, episodes.as_deref(), columns, &self.browser))
    }

    /// The sample of an episode whose anchor is nearest to one of its frames, if it has any.
    pub fn sample(&mut self, recipe: &str, episode: usize, frame: f64) -> Result<JsValue, String> {
        let fitted = self.pipelines.get(&self.dataset, recipe, &self.browser).map_err(message)?;
        reply(fitted.sample(&self.dataset.episode_ends(), episode, frame as u64))
    }

    /// Runs epoch 0, as `tensormill batches` does.
    pub fn epoch(&mut self, recipe: &str) -> Result<JsValue, String> {
        let fitted = self.pipelines.get(&self.dataset, recipe, &self.browser).map_err(message)?;
        reply(fitted.epoch(&self.browser))
    }
}
