//! One open dataset, and all that a worker can ask of it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use tensormill_core::pipeline::survey;
use tensormill_core::{Clip, DType, Dataset, Edit, Environment, Role, Tensor, demo_dataset};
use wasm_bindgen::prelude::*;

use crate::batches::{Fitted, Pipelines, epoch_of, parse, passes};
use crate::environment::{Browser, Host};
use crate::source::Source;
use crate::{Floats, distribution, message, overlay, reply, series};

/// One open dataset. Frames are counted in `f64`, which is what JavaScript has.
#[wasm_bindgen]
pub struct Session {
    pub(crate) dataset: Dataset,
    pub(crate) browser: Rc<Browser>,
    pipelines: Pipelines,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Info<'a> {
    frames: u64,
    ends: Floats,
    fields: Vec<FieldInfo<'a>>,
    fps: Option<f64>,
    cameras: Vec<&'a String>,
    has_tasks: bool,
    is_searchable: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FieldInfo<'a> {
    name: &'a str,
    dtype: DType,
    shape: &'a [usize],
    bytes: u64,
    chunk_frames: u64,
    names: Option<&'a Vec<String>>,
}

#[derive(Serialize)]
struct Episode<'a> {
    name: Option<&'a String>,
    tasks: &'a [String],
    /// The frames at the start of each clip that an edit has cut off.
    skipped: u64,
    clips: BTreeMap<&'a String, &'a Clip>,
}

fn edited(dataset: &Dataset, json: &str) -> tensormill_core::Result<Dataset> {
    dataset.edited(&parse::<Vec<Edit>>(json)?)
}

#[wasm_bindgen]
impl Session {
    /// Opens a dataset, or with no source the synthetic demo, and makes some edits to it.
    #[wasm_bindgen(constructor)]
    pub fn new(
        name: &str,
        source: Option<Source>,
        edits: &str,
        host: &Host,
    ) -> Result<Self, String> {
        let open = |source| tensormill_formats::open(name, Arc::new(source));
        let dataset = source.map_or_else(demo_dataset, open);
        let dataset = dataset.and_then(|it| edited(&it, edits)).map_err(message)?;
        if dataset.fields().next().is_none() {
            return Err(message(dataset.nothing_readable()));
        }
        Ok(Self { dataset, browser: host.0.clone(), pipelines: Pipelines::default() })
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
            chunk_frames: field.reader().chunk_frames(),
            names: dataset.metadata().names.get(field.name()),
        });
        let ends = Vec::from_iter(dataset.episode_ends().into_iter().map(|end| end as f64));
        reply(Ok(Info {
            frames: dataset.frames(),
            ends: ends[..].into(),
            fields: fields.collect(),
            fps: dataset.metadata().fps,
            cameras: dataset.metadata().videos.keys().collect(),
            has_tasks: dataset.has_tasks(),
            is_searchable: dataset.has_tasks() || !dataset.metadata().episode_names.is_empty(),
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
            skipped: metadata.first_frames.get(number).copied().unwrap_or(0),
            clips: clips.collect(),
        }))
    }

    /// A 1 for each episode that has all of these words in its tasks or its name, in any case.
    pub fn search(&self, words: &str) -> Vec<u8> {
        let (metadata, words) = (self.dataset.metadata(), words.to_lowercase());
        let has_all = |episode: usize| {
            let tasks = metadata.tasks.get(episode).into_iter().flatten();
            let texts = tasks.chain(metadata.episode_names.get(episode));
            let texts = Vec::from_iter(texts.map(|text| text.to_lowercase()));
            words.split_whitespace().all(|word| texts.iter().any(|text| text.contains(word)))
        };
        (0..self.dataset.episode_ends().len()).map(|episode| has_all(episode).into()).collect()
    }

    /// A field's statistics as they came with the dataset, if any did.
    pub fn stored(&self, field: &str) -> Result<JsValue, String> {
        reply(self.dataset.stored_statistics().map(|stored| stored?.fields.remove(field)))
    }

    /// The findings of `tensormill check`, but for fields of more than `most_bytes`.
    pub fn check(&self, most_bytes: f64) -> Result<JsValue, String> {
        self.browser.component(Role::Statistics).map_err(message)?;
        reply(tensormill_check::check(&self.dataset, most_bytes as u64, &*self.browser))
    }

    /// Warns of damaged files, absent chunks and fields of the wrong length, as `tensormill info` does.
    pub fn survey(&self) -> Result<(), String> {
        survey(&self.dataset, &*self.browser).map_err(message)
    }

    /// `columns` cells from `skip` on, of every `stride`th frame.
    pub fn rows(
        &self,
        field: &str,
        start: f64,
        stop: f64,
        stride: usize,
        skip: usize,
        columns: usize,
    ) -> Result<Vec<f64>, String> {
        let (field, frames) =
            (self.dataset.field(field).map_err(message)?, start as u64..stop as u64);
        series::rows(field, frames, stride, skip..skip + columns, &*self.browser).map_err(message)
    }

    /// The same cells over time, in about `points` points that keep every peak.
    pub fn curves(
        &self,
        field: &str,
        start: f64,
        stop: f64,
        points: u32,
        skip: usize,
        columns: usize,
    ) -> Result<JsValue, String> {
        let (field, frames) =
            (self.dataset.field(field).map_err(message)?, start as u64..stop as u64);
        reply(series::curves(field, frames, points.into(), skip..skip + columns, &*self.browser))
    }

    /// One cell of some episodes, drawn over each other.
    pub fn overlay(&self, field: &str, cell: usize, kept: &str) -> Result<JsValue, String> {
        let (field, kept) = (self.dataset.field(field), parse::<Vec<_>>(kept).map_err(message)?);
        reply(field.and_then(|field| overlay::of(field, cell, &kept, &*self.browser)))
    }

    /// The statistics and histograms of a field's first `columns` columns, after some edits.
    pub fn distribution(
        &self,
        field: &str,
        edits: &str,
        columns: usize,
    ) -> Result<JsValue, String> {
        let view = edited(&self.dataset, edits);
        reply(view.and_then(|view| distribution::of(&view, field, columns, &*self.browser)))
    }

    /// The sample of an episode whose anchor is nearest to one of its frames, if it has any.
    pub fn sample(&mut self, recipe: &str, episode: usize, frame: f64) -> Result<JsValue, String> {
        let fitted = self.pipelines.get(&self.dataset, recipe, &self.browser).map_err(message)?;
        reply(fitted.sample(episode, frame as u64))
    }

    /// The first sample of pictures that the page has taken from a camera's video.
    pub fn filmed(
        &self,
        recipe: &str,
        camera: &str,
        shape: &[usize],
        pixels: &[u8],
    ) -> Result<JsValue, String> {
        let sample = || {
            let pictures = [(camera, Tensor::from_slice(shape, pixels)?)];
            Fitted::new(&Dataset::from_tensors(pictures, None)?, recipe, &self.browser)?
                .sample(0, 0)
        };
        reply(sample())
    }

    /// About how many times an epoch decodes the recipe's largest field.
    pub fn passes(&self, recipe: &str) -> Result<f64, String> {
        parse(recipe).and_then(|recipe| passes(&self.dataset, &recipe)).map_err(message)
    }

    /// Runs epoch 0, as `tensormill batches` does.
    pub fn epoch(&mut self, recipe: &str) -> Result<JsValue, String> {
        let fitted = self.pipelines.get(&self.dataset, recipe, &self.browser).map_err(message)?;
        reply(epoch_of(&fitted.pipeline, 0, &*self.browser))
    }
}
